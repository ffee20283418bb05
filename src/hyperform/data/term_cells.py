"""What one cell of a hierarchy holds: an id, a list of ids, or a path.

In codes such as ICD-9, the ids 250 and 250.0 are different terms.
"""

import re
import unicodedata
from collections.abc import Container, Iterable

# What a table has in place of the parent of a root.
MISSING = frozenset({"", "NA", "NaN", "nan", "NULL", "null", "None", "#N/A", "\\N"})
# A cell may list several parents.
_WHOLE_FLOATS = re.compile(r"-?\d+\.0(\s*[|;,]\s*-?\d+\.0)*")
_DECIMAL = re.compile(r"(^|[|;,])\s*-?\d+\.\d+\s*($|[|;,])")
# A list as Python, JSON, NumPy or PostgreSQL writes it, and one entry of such a list.
_LIST = re.compile(r"\[(.*)]|\{(.*)}", re.DOTALL)
_LIST_ENTRY = re.compile(r"""'((?:\\.|[^'])*)'|"((?:\\.|[^"])*)"|([^\s,][^,]*)""")
_SPACED_ARROW = re.compile(r"\s-*>\s")
# The confidence that mothur writes after each name of a lineage, as in Firmicutes(99).
_CONFIDENCE = re.compile(r"(?<=\S)\(\d{1,3}\)$")
# A rank without a name in a lineage of Greengenes or GTDB, such as g__.
_EMPTY_RANK = re.compile(r"[a-zA-Z]__")


def normalised(text: str) -> str:
    """The text in Unicode's composed form, because programs store accents in either form."""
    return unicodedata.normalize("NFC", text)


def has_decimals(ids: Iterable[str]) -> bool:
    """Whether some id is a number with a decimal point."""
    return any(map(_DECIMAL.search, ids))


def column_ids(cells: Iterable[str]) -> list[str]:
    """The ids of one column. If all look like 12.0, they are integers that were stored as floats, and lose the .0.

    pandas writes a column of integers in that way if one of its cells is empty.
    """
    ids = list(map(normalised, cells))
    if all(term_id in MISSING or _WHOLE_FLOATS.fullmatch(term_id) for term_id in ids):
        return [term_id.replace(".0", "") for term_id in ids]
    return ids


def matching_ids(first: Iterable[str], second: Iterable[str]) -> tuple[list[str], list[str]]:
    """The ids of two columns that refer to the same terms.

    They are read as by `column_ids`, unless a decimal number remains in either. The point is then part of the codes,
    and both columns are taken as written.
    """
    as_written = list(map(normalised, first)), list(map(normalised, second))
    as_integers = column_ids(as_written[0]), column_ids(as_written[1])
    return as_written if any(map(has_decimals, as_integers)) else as_integers


def listed_ids(cell: str, terms: Container[str], whole_cells: Container[str]) -> list[str]:
    """The ids that a cell lists: in brackets, or separated by | or ; or commas.

    A name may contain those characters too, so the cell is split only if it is not one of the `terms` itself, and its
    parts are known: as `terms`, or as `whole_cells` of the same column. With a |, one known part is enough.
    """
    if cell in terms:
        return [cell]
    if match := _LIST.fullmatch(cell):
        entries = map("".join, _LIST_ENTRY.findall(match[1] or match[2] or ""))
        return [re.sub(r"\\(.)", r"\1", entry).strip() for entry in entries]
    for separators, enough in (("[|]", any), (";", all), ("[|;,]", all)):
        parts = list(filter(None, map(str.strip, re.split(separators, cell))))
        if parts != [cell] and enough(part in terms or part in whole_cells for part in parts):
            return parts
    return [cell]


def is_arrow_path(text: str) -> bool:
    """Whether a text looks like a > b, as opposed to HTML or XML."""
    return ">" in text and not re.search(r"</?\w[^<>]*>", text)


def split_path(text: str, separator: str) -> tuple[str, ...]:
    """The names along a path.

    The separator > also stands for ->. If some separator has spaces around it, one without spaces is part of a name.
    """
    text = normalised(text)
    if separator == ">":
        names = re.split(_SPACED_ARROW if _SPACED_ARROW.search(text) else "(?<!-)-*>", text)
    else:
        names = text.split(f" {separator} " if f" {separator} " in text else separator)
    if separator == ";":
        names = [_CONFIDENCE.sub("", name) for name in names]
    return tuple(name for name in map(str.strip, names) if name and not _EMPTY_RANK.fullmatch(name))
