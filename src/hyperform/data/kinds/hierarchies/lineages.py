"""Hierarchies as lineages from the top down: paths such as a > b > c, a column for each level, or an outline."""

import re
from collections import Counter

import numpy as np

from hyperform import limits
from hyperform.data.columns.hierarchies import PARENT_COLUMN, PATH_COLUMN, Lineage, find_separator, id_column
from hyperform.data.columns.rule import MIN_ROWS, stop, words
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term, terms_of
from hyperform.data.kinds.hierarchies.tree import ANCESTOR_PAIRS
from hyperform.data.term_cells import MISSING, column_ids, is_arrow_path, normalised, split_path
from hyperform.errors import InputError
from hyperform.io import numerals
from hyperform.io.table import Table

# A line that starts with its own id, as in "7 - a > b", "7 a > b" or "k7 : a > b".
_ID_AND_PATH = re.compile(r"(\d+)(?: -)? +([^\s>].*)|(\S+)\s+: (.*)")
_HEADER_WORDS = {"path", "category", "categories", "breadcrumb", "breadcrumbs", "lineage", "taxonomy", "taxon", "type"}
_BULLET = re.compile(r"^[-*+\u2022] +")

_Path = tuple[str, ...]  # the names of the terms from a root down to one term


def read_lines(name: str, lines: list[str], is_csv: bool, separator: str | None) -> RawHierarchy | None:
    """Read an indented outline, or a path on each line. Return None if the lines are neither, and so may be a table."""
    if _is_outline(lines):
        return _from_paths(name, _outline_paths(name, lines))
    lines = [line.strip() for line in lines]
    if not lines or any("\t" in line for line in lines[:3]):
        return None
    has_header = _HEADER_WORDS & set(words(lines[0])) and not re.search("[>;|/]", lines[0])
    ids, texts = _without_ids(lines[1:] if has_header and not any(lines[0] in line for line in lines[1:]) else lines)
    separator = separator or (">" if any(map(is_arrow_path, texts)) else find_separator(texts))
    if not separator or _has_columns(lines, is_csv, separator):
        return None
    paths = [split_path(text, separator) for text in texts]
    return None if _share_no_root(paths) else _from_paths(name, paths, ids)


def _share_no_root(paths: list[_Path]) -> bool:
    """Whether each path would be a tree of its own, as when an id was taken for a part of its first term."""
    return len({path[:1] for path in paths}) == len(paths) >= MIN_ROWS


def read_lineage_table(table: Table, lineage: Lineage) -> RawHierarchy:
    """Read the lineage in each row. If no two rows share one, the other columns describe its last term."""
    columns = [table[name] for name in lineage.columns]
    table = table.take(np.flatnonzero(np.any([column != "" for column in columns], 0)))
    ids = None
    if lineage.separator:
        ids, cells = _without_ids(list(table[lineage.columns[0]]))
        paths = [split_path(cell, lineage.separator) for cell in cells]
    else:
        paths = _level_paths(np.stack([table[name] for name in lineage.columns], 1))
    if _share_no_root(paths):
        advice = "If the paths start with ids, give those a column of their own. See --levels and --separator."
        raise stop(table, "no two of its lineages start with the same term", advice)
    if len(set(paths)) < len(paths):
        if len(table.header) > len(columns):
            table.notes.append(f"{table.name}: rows share their lineage, so the other columns are not used.")
        return _from_paths(table.name, paths, ids)._replace(notes=table.notes)

    key = id_column(table, lineage.columns)
    if key and len(set(table[key]) - {""}) == len(table):
        ids = column_ids(table.ids(key))
    texts = terms_of(table, [key or "", *lineage.columns])
    return _from_paths(table.name, paths, ids, texts)._replace(notes=table.notes)


def _has_columns(lines: list[str], is_csv: bool, separator: str) -> bool:
    """Whether lines with paths are a table. A name may contain a comma, so only a header or the suffix shows that."""
    if separator in ";|" and len({line.count(separator) for line in lines}) == 1:
        return True
    delimiter = re.compile(f"[{',;|'.replace(separator, '')}]")
    cells = [cell.strip() for cell in delimiter.split(lines[0])]
    has_column_name = any(PATH_COLUMN.fullmatch(cell) or PARENT_COLUMN.search(cell) for cell in cells)
    has_header = len(cells) > 1 and separator not in lines[0] and has_column_name
    return has_header or (is_csv and (all(map(delimiter.search, lines)) or '"' in "".join(lines)))


def _without_ids(lines: list[str]) -> tuple[list[str] | None, list[str]]:
    """If every line starts with an id, the ids and the rest of the lines. Otherwise None and the lines."""
    matches = list(filter(None, map(_ID_AND_PATH.fullmatch, lines)))
    ids = [match[1] or match[3] for match in matches]
    # A number that several lines start with is a part of a name, as in "3 piece suits".
    if len(matches) < len(lines) or 2 * len(set(ids)) <= len(ids) > 2:
        return None, lines
    return ids, [match[2] or match[4] for match in matches]


def _level_paths(rows: np.ndarray) -> list[_Path]:
    """The path of each row of levels. Empty cells before its first term repeat those above, as merged cells do."""
    paths = []
    previous: list[str] = []
    for row in rows:
        first = next(level for level, cell in enumerate(row) if cell)
        previous = [*previous[:first], *row[first:]]
        paths.append(tuple(normalised(cell) for cell in previous if cell not in MISSING))
    return paths


def _is_outline(lines: list[str]) -> bool:
    """Whether at least half of the lines are indented, and they are neither rows of a table nor paths."""
    if 2 * sum(line[0].isspace() for line in lines) < len(lines) or not lines or lines[0][0].isspace():
        return False
    texts = [line.strip() for line in lines]
    are_numbers = all(numerals.is_number(word) for text in texts for word in text.split())
    return not are_numbers and 2 * sum("\t" in text or is_arrow_path(text) for text in texts) < len(texts)


def _outline_paths(name: str, lines: list[str]) -> list[_Path]:
    """Put each line under the last line above it that is indented less."""
    paths = []
    ancestors: list[tuple[int, _Path]] = [(-1, ())]  # the indentation and the path of each
    for line in (line.expandtabs(4) for line in lines):
        indentation = len(line) - len(line.lstrip())
        while ancestors[-1][0] >= indentation:
            ancestors.pop()
        limits.check(name, len(ancestors) - 1, "levels or more", limits.DEPTH)
        paths.append((*ancestors[-1][1], normalised(_BULLET.sub("", line.strip()))))
        ancestors.append((indentation, paths[-1]))
    return paths


def _from_paths(
    name: str, paths: list[_Path], ids: list[str] | None = None, texts: list[Term] | None = None
) -> RawHierarchy:
    """Make a term of every prefix of every path. `ids` and `texts` belong to the last term of each path.

    A term without an id gets its whole path as its id, because the same name may occur under several parents.
    """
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
