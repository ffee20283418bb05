"""Hierarchies in tables: a child and its parent in each row, or a path from the root."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from hyperform.data.files import numerals, read_table
from hyperform.data.files.access import suffix
from hyperform.data.files.table import Table, canonical
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.terms import TEXTLESS_SUFFIXES, Found, Term, read_lines, terms_of
from hyperform.errors import InputError, listing

_CHILD = re.compile(r"(child|hyponym|narrower|sub-?class)([ _]?(id|code|name|term))?", re.IGNORECASE)
_PARENT = re.compile(
    r"(parent|hypernym|broader|super-?class|is[ _]?a)s?([ _]?(id|code|name|term|category))?", re.IGNORECASE
)
_PATH_HEADER = re.compile(r"((category|full|taxonomy)[ _]?)?(path|category|categories|breadcrumbs?|lineage)", re.I)
_NUMBERED = re.compile(r"(\d+) - (.*)")
_NO_PARENT = {"", "NA", "NaN", "nan", "NULL", "null", "None", "#N/A", "\\N"}


def read_rows(inputs: Inputs) -> Found:
    source = inputs.hierarchy
    if isinstance(source, str | Path) and suffix(source) not in TEXTLESS_SUFFIXES and not inputs.ends:
        lines = [line for _, line in read_lines(source)][inputs.skip_rows or 0 :]
        # A name may hold a comma, so the first line or the suffix must show that there are columns.
        delimited = lines and ("\t" in lines[0] or (suffix(source) == ".csv" and '"' in "".join(lines)))
        columns = lines and ">" not in lines[0] and suffix(source) == ".csv" and re.search("[,;|]", lines[0])
        if _are_paths(lines) and not delimited and not columns:
            return _of_paths(str(source), lines[bool(_PATH_HEADER.fullmatch(lines[0])) :], None, None)
    table = read_table(source, "edges", inputs.skip_rows)
    table.name = table.name.replace("the edges table", "the hierarchy")
    paths = (
        [name for name in table.header if _are_paths(table[name])]
        if len(set(table.header)) == len(table.header)
        else []
    )
    if paths and not inputs.ends and not any(map(_PARENT.fullmatch, table.header)):
        return _of_path_column(table, paths[0], inputs)
    table, child, parent = _ends(table, inputs)
    children, parents = (list(map(canonical, cells)) for cells in (table.filled(child, "child"), table[parent]))
    known = set(children)
    links = [link for link in zip(children, parents, strict=True) if link[1] in known or link[1] not in _NO_PARENT]
    texts = terms_of(table, child, [parent]) if table.header_line or not isinstance(source, str | Path) else []
    terms = dict.fromkeys(children, Term()) | dict(zip(children, texts, strict=False))
    return Found(links, terms, table.notes)


def _are_paths(cells: list[str] | np.ndarray) -> bool:
    return 2 * sum(">" in cell for cell in cells) >= max(1, len(cells))


def _ends(table: Table, inputs: Inputs) -> tuple[Table, str, str]:
    """The table with a header, and its columns of children and of parents."""
    if len(table.header) < 2:
        raise InputError(f"{table.name} needs the columns child and parent, or paths such as a > b > c.")
    asked = [part.strip() for end in inputs.ends or () for part in ([end] if table.find(end) else end.split(","))]
    children, parents = (list(filter(form.fullmatch, table.header)) for form in (_CHILD, _PARENT))
    named = bool(parents) or bool(children) or any(table.find(end) and not end.isdecimal() for end in asked)
    in_file = bool(table.header_line)
    if inputs.no_header or (in_file and not named and np.isin(table.header, table.cells).any()):
        table = table.with_header_as_row([str(place + 1) for place in range(len(table.header))])
        children = parents = []
    if asked:
        places = {str(place + 1): name for place, name in enumerate(table.header)}
        ends = [table.find(end) or places.get(end) or table.column(end, "--ends") for end in asked]
        if len(set(ends)) != 2:
            raise InputError(f"--ends takes two columns, the child and the parent, not {listing(asked)}.")
        return table, ends[0], ends[1]
    free = [name for name in table.header if name not in parents]
    if parents:
        # parent_id goes with id, and parent with whatever column holds the same texts.
        shared = Counter({name: np.isin(table[parents[0]].astype(str), table[name].astype(str)).sum() for name in free})
        return table, (children or [max(free, key=lambda name: (shared[name], name.lower() == "id"))])[0], parents[0]
    first = table.cells[:, 0]
    if len(free) > 2 and numerals.share_of_numbers(first) == 1 > numerals.share_of_numbers(table.cells[:, 1]):
        free = free[1:]
    child, parent = [*children, *(name for name in free if name not in children)][:2]
    if table.header_line or not in_file:
        table.notes.append(f"{table.name}: took {child!r} as the child and {parent!r} as its parent. See --ends.")
    return table, child, parent


def _of_path_column(table: Table, column: str, inputs: Inputs) -> Found:
    if (
        inputs.no_header
        or ">" in column
        or (table.header_line and any(cell.startswith(f"{column} >") for cell in table[column]))
    ):
        place = table.header.index(column)
        table = table.with_header_as_row([f"{n + 1}" if n != place else "path" for n in range(len(table.header))])
        column, key = "path", "1" if place else None
    else:
        key = table.find("id", "code", "category_id")
    table = table.take(np.flatnonzero(table[column] != ""))
    if len(set(table[column])) < len(table) and len(table.header) > 1:
        note = f"{table.name}: rows share their {column!r}, so the other columns are not used."
        return _of_paths(table.name, list(table[column]), None, None)._replace(notes=[*table.notes, note])
    ids = key and list(map(canonical, table.filled(key, "id")))
    found = _of_paths(table.name, list(table[column]), ids or None, terms_of(table, column, [key or ""]))
    return found._replace(notes=table.notes)


def _of_paths(name: str, lines: list[str], ids: list[str] | None, texts: list[Term] | None) -> Found:
    """A term's id is its own, as in "7 - a > b", or else its path: one name may stand under several parents."""
    numbered = [_NUMBERED.fullmatch(line) for line in lines]
    if ids is None and all(numbered):
        ids, lines = ([found[part] for found in numbered if found] for part in (1, 2))
    paths = [tuple(filter(None, map(str.strip, re.split("-*>", canonical(line))))) for line in lines]
    own = dict(zip(paths, ids or (), strict=False))
    if len(set(own.values())) < len(own):
        twice = Counter(own.values()).most_common(1)[0][0]
        raise InputError(f"{name}: two paths have the id {twice!r}.")
    links, terms, keys = [], {}, dict[tuple[str, ...], str]()
    for path in paths:
        known = next(end for end in range(len(path), -1, -1) if not end or path[:end] in keys)
        for end in range(known + 1, len(path) + 1):
            keys[path[:end]] = own.get(path[:end]) or " > ".join(path[:end])
            terms[keys[path[:end]]] = Term(path[end - 1])
            links += [(keys[path[:end]], keys[path[: end - 1]])] if end > 1 else []
    terms |= {keys[path]: text.over(terms[keys[path]]) for path, text in zip(paths, texts or (), strict=False) if path}
    return Found(links, terms, [])
