"""Hierarchies as paths from the root, such as a > b > c: one a line, or in a column of a table."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from hyperform import limits
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.ids import column_ids, normalised
from hyperform.data.kinds.hierarchies.terms import PARENT, TEXTLESS_SUFFIXES, Found, Term, is_path, read_lines, terms_of
from hyperform.errors import InputError
from hyperform.io.access import suffix
from hyperform.io.table import Table

_HEADER = re.compile(r"(\w+[ _])?(path|category|categories|breadcrumbs?|lineage|taxonomy|type)", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d+) - (.*)")


def of_lines(inputs: Inputs) -> Found | None:
    """Read a file with one path a line, if this is one."""
    if not isinstance(source := inputs.hierarchy, str | Path) or suffix(source) in TEXTLESS_SUFFIXES:
        return None
    lines = [line for _, line in read_lines(source)][inputs.skip_rows or 0 :]
    if not any(map(is_path, lines)):
        return None
    # A name may hold a comma, so the suffix or a header must show that there are columns.
    cells = [cell.strip() for cell in re.split("[,;|]", lines[0])]
    headed = len(cells) > 1 and not is_path(lines[0]) and any(_HEADER.fullmatch(c) or PARENT.search(c) for c in cells)
    delimited = suffix(source) == ".csv" and (all(re.search("[,;|]", line) for line in lines) or '"' in "".join(lines))
    if headed or delimited or any("\t" in line for line in lines[:3]):
        return None
    return _of_paths(str(source), lines[bool(_HEADER.fullmatch(lines[0])) :], None, None)


def of_column(table: Table, inputs: Inputs) -> Found | None:
    """Read a table's column of paths, if it has one, and none of parents."""
    shares = [np.mean([0, *map(is_path, cells[:1000])]) for cells in table.cells.T]
    column = table.header[place := int(np.argmax(shares))]
    if not (shares[place] >= 0.4 or (shares[place] and _HEADER.fullmatch(column))) or any(
        map(PARENT.search, table.header)
    ):
        return None
    key = table.find("id", "code", "category_id")
    begins_others = any(cell.startswith(f"{column} >") for cell in table.cells[:, place])
    if table.header_line and (inputs.no_header or is_path(column) or begins_others):
        table = table.with_header_as_row([str(n + 1) for n in range(len(table.header))])
        column, key = str(place + 1), "1" if place else "2" * (len(table.header) == 2)
    table = table.take(np.flatnonzero(table[column] != ""))
    if len(set(table[column])) < len(table) and len(table.header) > 1:
        note = f"{table.name}: rows share their {column!r}, so the other columns are not used."
        return _of_paths(table.name, list(table[column]), None, None)._replace(notes=[*table.notes, note])
    ids = column_ids(table.filled(key, "id")) if key else None
    found = _of_paths(table.name, list(table[column]), ids, terms_of(table, column, [key or ""], only_named=True))
    return found._replace(notes=table.notes)


def _of_paths(name: str, lines: list[str], ids: list[str] | None, texts: list[Term] | None) -> Found:
    """A term's id is its own, as in "7 - a > b", or else its path: one name may stand under several parents."""
    numbered = [_NUMBERED.fullmatch(line) for line in lines]
    if ids is None and all(numbered):
        ids, lines = ([found[part] for found in numbered if found] for part in (1, 2))
    paths = [tuple(filter(None, map(str.strip, _steps(normalised(line))))) for line in lines]
    _check_size(name, paths)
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


def _check_size(name: str, paths: list[tuple[str, ...]]) -> None:
    """Apply the limits before the ids are built, because the ids along a path take memory quadratic in its depth."""
    limits.check(name, max(map(len, paths), default=0) - 1, "levels", limits.DEPTH)
    numbers: dict[tuple[int, str], int] = {}  # of each term, by its parent's number and its name
    pairs = characters = 0
    for path in paths:
        parent, id_length = -1, 0
        for depth, step in enumerate(path):
            id_length += len(step) + len(" > ")
            if (parent, step) not in numbers:
                numbers[parent, step] = len(numbers)
                pairs += depth
                characters += id_length
            parent = numbers[parent, step]
        limits.check(name, pairs, "pairs of a term and an ancestor, or more", limits.CLOSURE)
        limits.check(name, characters, "characters in the paths of its terms, or more", limits.BYTES)


def _steps(path: str) -> list[str]:
    """Where > stands between blanks, any other is a part of a name."""
    return re.split(r"\s-*>\s" if re.search(r"\s-*>\s", path) else "(?<!-)-*>", path)
