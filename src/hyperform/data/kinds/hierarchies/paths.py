"""Hierarchies as paths from the root, such as a > b > c: one on each line, or in a column of a table."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from hyperform import limits
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.ids import column_ids, normalised
from hyperform.data.kinds.hierarchies.terms import (
    BINARY_TABLE_SUFFIXES,
    PARENT_COLUMN,
    RawHierarchy,
    Term,
    content_lines,
    is_path,
    terms_of,
)
from hyperform.data.kinds.hierarchies.tree import ANCESTOR_PAIRS
from hyperform.errors import InputError
from hyperform.io.access import suffix
from hyperform.io.table import Table

_PATH_COLUMN = re.compile(r"(\w+[ _])?(path|category|categories|breadcrumbs?|lineage|taxonomy|type)", re.IGNORECASE)
_ID_AND_PATH = re.compile(r"(\d+) - (.*)")

_Path = tuple[str, ...]  # the names of the terms from a root down to one term


def read_path_lines(inputs: Inputs) -> RawHierarchy | None:
    """Read a file that has one path on each line, or return None if the input is not such a file."""
    source = inputs.hierarchy
    if not isinstance(source, str | Path) or suffix(source) in BINARY_TABLE_SUFFIXES:
        return None
    lines = content_lines(source)[inputs.skip_rows or 0 :]
    if not any(map(is_path, lines)) or _has_columns(lines, suffix(source) == ".csv"):
        return None
    if _PATH_COLUMN.fullmatch(lines[0]):
        lines = lines[1:]
    return _from_paths(str(source), lines)


def _has_columns(lines: list[str], is_csv: bool) -> bool:
    """Whether these lines are a table. A name may contain a comma, so only a header, the suffix or a tab shows that."""
    cells = [cell.strip() for cell in re.split("[,;|]", lines[0])]
    has_column_name = any(_PATH_COLUMN.fullmatch(cell) or PARENT_COLUMN.search(cell) for cell in cells)
    has_header = len(cells) > 1 and not is_path(lines[0]) and has_column_name
    is_delimited = is_csv and (all(re.search("[,;|]", line) for line in lines) or '"' in "".join(lines))
    return has_header or is_delimited or any("\t" in line for line in lines[:3])


def read_path_column(table: Table, inputs: Inputs) -> RawHierarchy | None:
    """Read a table's column of paths, or return None if it has no such column, or has a column of parents."""
    path_shares = [np.mean([0, *map(is_path, cells[:1000])]) for cells in table.cells.T]
    index = int(np.argmax(path_shares))
    column = table.header[index]
    holds_paths = path_shares[index] >= 0.4 or (path_shares[index] > 0 and _PATH_COLUMN.fullmatch(column))
    if not holds_paths or any(map(PARENT_COLUMN.search, table.header)):
        return None

    id_column = table.find("id", "code", "category_id")
    first_cell_is_root = any(cell.startswith(f"{column} >") for cell in table.cells[:, index])
    if table.header_line and (inputs.no_header or is_path(column) or first_cell_is_root):
        # The first row is data. The ids are in the first column, or in the second of two if the first has the paths.
        table = table.with_header_as_row([str(number + 1) for number in range(len(table.header))])
        column = str(index + 1)
        if index > 0:
            id_column = "1"
        elif len(table.header) == 2:
            id_column = "2"
        else:
            id_column = None

    table = table.take(np.flatnonzero(table[column] != ""))
    cells = list(table[column])
    if len(set(cells)) < len(cells) and len(table.header) > 1:
        note = f"{table.name}: rows share their {column!r}, so the other columns are not used."
        return _from_paths(table.name, cells)._replace(notes=[*table.notes, note])
    ids = column_ids(table.filled(id_column, "id")) if id_column else None
    texts = terms_of(table, column, [id_column or ""], only_named=True)
    return _from_paths(table.name, cells, ids, texts)._replace(notes=table.notes)


def _from_paths(
    name: str, lines: list[str], ids: list[str] | None = None, texts: list[Term] | None = None
) -> RawHierarchy:
    """Make a term of every prefix of every path. `ids` and `texts` belong to the last term of each line.

    An id may also precede the path, as in "7 - a > b". A term without an id gets its whole path as its id, because the
    same name may occur under several parents.
    """
    matches = list(filter(None, map(_ID_AND_PATH.fullmatch, lines)))
    if ids is None and len(matches) == len(lines):
        ids = [match[1] for match in matches]
        lines = [match[2] for match in matches]
    paths = list(map(_split_path, lines))
    _check_size(name, paths)
    given_ids = dict(zip(paths, ids or (), strict=False))
    if len(set(given_ids.values())) < len(given_ids):
        duplicate = Counter(given_ids.values()).most_common(1)[0][0]
        raise InputError(f"{name}: two paths have the id {duplicate!r}.")

    links = []
    terms = {}
    id_of: dict[_Path, str] = {}
    for path in paths:
        known_length = next(length for length in range(len(path), -1, -1) if not length or path[:length] in id_of)
        for length in range(known_length + 1, len(path) + 1):
            prefix = path[:length]
            term_id = given_ids.get(prefix) or " > ".join(prefix)
            id_of[prefix] = term_id
            terms[term_id] = Term(prefix[-1])
            if length > 1:
                links.append((term_id, id_of[prefix[:-1]]))
    for path, text in zip(paths, texts or (), strict=False):
        if path:
            terms[id_of[path]] = text.completed_by(Term(path[-1]))
    return RawHierarchy(links, terms, [])


def _check_size(name: str, paths: list[_Path]) -> None:
    """Apply the limits before the ids are built, because the ids along a path take memory quadratic in its depth."""
    limits.check(name, max(map(len, paths), default=0) - 1, "levels", limits.DEPTH)
    term_numbers: dict[tuple[int, str], int] = {}  # by the number of the term's parent, and the term's name
    pair_count = 0
    character_count = 0
    for path in paths:
        parent = -1
        id_length = 0
        for depth, term_name in enumerate(path):
            id_length += len(term_name) + len(" > ")
            if (parent, term_name) not in term_numbers:
                term_numbers[parent, term_name] = len(term_numbers)
                pair_count += depth
                character_count += id_length
            parent = term_numbers[parent, term_name]
        limits.check(name, pair_count, ANCESTOR_PAIRS, limits.CLOSURE)
        limits.check(name, character_count, "characters in the paths of its terms, or more", limits.BYTES)


def _split_path(text: str) -> _Path:
    """Split a path at > or ->. If some separator has spaces around it, a > without spaces is part of a name."""
    text = normalised(text)
    spaced_separator = r"\s-*>\s"
    names = re.split(spaced_separator if re.search(spaced_separator, text) else "(?<!-)-*>", text)
    return tuple(filter(None, map(str.strip, names)))
