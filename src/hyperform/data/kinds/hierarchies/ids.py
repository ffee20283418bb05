"""How the ids of terms are spelled. In codes such as ICD-9, 250 and 250.0 are different terms."""

import re
import unicodedata
from collections.abc import Iterable

# What a table has in place of the parent of a root.
MISSING = frozenset({"", "NA", "NaN", "nan", "NULL", "null", "None", "#N/A", "\\N"})
# A cell may list several parents.
_WHOLE_FLOATS = re.compile(r"-?\d+\.0(\s*[|;,]\s*-?\d+\.0)*")
_DECIMAL = re.compile(r"(^|[|;,])\s*-?\d+\.\d+\s*($|[|;,])")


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
