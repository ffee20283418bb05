"""The source and target columns (the ends) of a table of edges, and whether its first row is a header.

A table arrives with its first row as `header`, even if that row is really an edge, so columns are given by index.
`ids` are the ids of the nodes, or None if there is no table of nodes.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from hyperform.data.columns.rule import (
    MAX_ROWS,
    MIN_ROWS,
    gives_names,
    is_row_number_column,
    requested_columns,
    stop,
    words,
)
from hyperform.errors import InputError, listing
from hyperform.io import numerals, times
from hyperform.io.table import Table, canonical

END_NAMES = [("source", "target"), ("src", "dst"), ("from", "to"), ("source_id", "target_id")]
# Two names that differ only in one of these pairs of words, such as :START_ID and :END_ID, are the two ends.
_PAIRED_WORDS = [
    *END_NAMES[:3],
    *(("src", "dest"), ("src", "tgt"), ("source", "destination"), ("origin", "destination"), ("start", "end")),
    *(("head", "tail"), ("subject", "object"), ("sender", "receiver"), ("1", "2"), ("a", "b"), ("u", "v"), ("h", "t")),
]
_USER = re.compile(r"(user|customer)[\W_]?(id)?", re.IGNORECASE)
_ITEM = re.compile(r"(item|product|movie)[\W_]?(id)?", re.IGNORECASE)
_RELATION = re.compile(r"\W?(type|(edge|rel(ation(ship)?)?|interaction)([\W_]?(type|label))?|predicate)", re.IGNORECASE)
_NO_END = re.compile(r"weight|rating|count|score|(.*[\W_])?(date|time|timestamp)|edge[\W_]?id", re.IGNORECASE)
# A column with at most this many values may hold ratings or relations.
_FEW_VALUES = 10
_MAX_COLUMNS = 20
_NAME_THE_ENDS = "Name the source and target with --ends, as in --ends {},{}."

Pair = tuple[int, int]


def find_ends(
    edges: Table,
    ids: np.ndarray | None,
    requested: list[str] | None = None,
    no_header: bool = False,
    with_role: Collection[str] = (),
    bipartite: bool = False,
) -> tuple[Table, list[str]]:
    """Find the source and target columns.

    Args:
        edges: The table of edges.
        ids: The ids of the nodes, if they are known.
        requested: The value of --ends.
        no_header: Whether the user has said that the first row is an edge.
        with_role: The columns to which flags give another role.
        bipartite: Whether sources and targets are separate sets, so that they need not share any node.

    Returns:
        The table, and the names of the two columns. If the first row is an edge, this is a new table with a header.
    """
    if len(edges.header) < 2:
        raise stop(edges, "it needs two columns, source and target", "If it has them, pass --delimiter.")
    if requested:
        pair = _requested_ends(edges, requested, no_header, with_role)
        has_header = gives_names(requested)
    elif not no_header and (named := _ends_with_standard_names(edges)):
        pair, has_header = named, True
    elif transposed := _with_an_edge_in_each_column(edges):
        return transposed, transposed.header
    else:
        _refuse_adjacency_matrix(edges)
        candidates = _possible_ends(edges, ids, with_role)
        named = None if no_header else _ends_by_name(edges, candidates, ids)
        pair = named or _ends_by_structure(edges, candidates, bipartite)
        has_header = named is not None or (not no_header and is_row_number_column(edges, edges.header[0]))

    ends = [edges.header[index] for index in pair]
    if has_header or (not no_header and _has_header(edges, pair, ids)):
        if not requested and tuple(map(str.lower, ends)) not in END_NAMES:
            edges.notes.append(f"{edges.name}: took {ends[0]!r} and {ends[1]!r} as the names of source and target.")
        return edges, ends
    if not no_header and not edges.settings.get("skip_rows"):
        _refuse_row_of_counts(edges, pair)
    end_names = dict(zip(pair, END_NAMES[0], strict=True))
    header = [end_names.get(index, f"column {index + 1}") for index in range(len(edges.header))]
    return edges.with_header_as_row(header), list(END_NAMES[0])


def check_structure(edges: Table, ends: list[str], bipartite: bool) -> None:
    """Stop if every edge has an end that no other edge has, as when a column of row ids was taken for an end."""
    nodes = pd.factorize(np.concatenate([edges[end] for end in ends]))[0].reshape(2, -1)
    if bipartite:
        nodes[1] += nodes.size
    nodes = nodes[:, ~pd.Index(nodes[0] * 2 * nodes.size + nodes[1]).duplicated()]
    if nodes.shape[1] >= MIN_ROWS and (np.bincount(nodes.ravel()) == 1)[nodes].any(0).all():
        cause = f"with the ends {ends[0]!r} and {ends[1]!r}, every edge has an end that no other edge has"
        advice = "No link can be learned from that. Check the columns with --ends, and their --delimiter."
        raise stop(edges, cause, advice)


def relation_columns(edges: Table, ends: list[str]) -> list[str]:
    """The columns that hold the type of each edge: by their name, or as the third column of text of a triple."""
    others = [name for name in edges.header if name not in ends]
    if len(others) == 1 and (others[0] == edges.header[1] or not edges.header_line):
        cells = edges[others[0]][:MAX_ROWS]
        if numerals.share_of_numbers(cells) == 0 and not times.is_date(cells):
            return others
    return [name for name in edges.header if name not in ends and _RELATION.fullmatch(name)]


def has_documented_names(edges: Table, ids: np.ndarray | None) -> bool:
    """Whether the first row names the ends in one of the documented ways."""
    return bool(_ends_with_standard_names(edges) or _ends_by_name(edges, list(range(len(edges.header))), ids))


def _requested_ends(edges: Table, requested: list[str], no_header: bool, with_role: Collection[str]) -> Pair:
    if no_header and gives_names(requested):
        raise InputError(f"With --no-header, --ends takes the numbers of columns, from 1 to {len(edges.header)}.")
    indices = requested_columns(edges, requested, "--ends")
    if len(indices) != 2 or indices[0] == indices[1]:
        raise InputError(f"--ends needs two columns, as in --ends from,to or --ends 1,3, not {listing(requested)}.")
    if gives_names(requested) and (taken := [edges.header[i] for i in indices if edges.header[i] in with_role]):
        raise InputError(f"{edges.name}: --ends names {taken[0]!r}, to which another flag gives another role.")
    return indices[0], indices[1]


def _ends_with_standard_names(edges: Table) -> Pair | None:
    for names in END_NAMES:
        source, target = map(edges.find, names)
        if source and target:
            return edges.header.index(source), edges.header.index(target)
    return None


def _possible_ends(edges: Table, ids: np.ndarray | None, with_role: Collection[str]) -> list[int]:
    """The columns that may hold ends. Each test applies only if it leaves at least two columns."""
    header = edges.header[:_MAX_COLUMNS]
    columns = edges.cells[:MAX_ROWS, :_MAX_COLUMNS].T
    # A first row of ids may repeat a cell, so a flag's column is the last one that has its name.
    flagged = {index for name, index in {name: i for i, name in enumerate(header)}.items() if name in with_role}
    candidates = [index for index in range(len(header)) if index not in flagged]
    if len(candidates) < 2:
        raise stop(edges, "the flags leave fewer than two columns for the ends", _NAME_THE_ENDS.format(1, 2))
    values = [set(map(canonical, set(column))) for column in columns] if len(candidates) > 2 else []
    known_ids = set() if ids is None or len(candidates) == 2 else set(map(canonical, ids))

    def has_name_of_an_end(index: int) -> bool:
        name = header[index]
        return not (_NO_END.fullmatch(name) or _RELATION.fullmatch(name) or is_row_number_column(edges, name))

    def holds_ids(index: int) -> bool:
        has_fractions = all(map(numerals.is_number, values[index])) and not all(map(numerals.is_whole, values[index]))
        return not (has_fractions or "" in values[index] or times.is_date(columns[index]))

    def holds_known_ids(index: int) -> bool:
        return values[index] <= known_ids

    def holds_recurring_nodes(index: int) -> bool:
        if len(edges) < MIN_ROWS or any(values[index] & values[other] for other in candidates if other != index):
            return True
        return 1 < len(values[index]) < len(columns[index])

    def is_no_other_name(index: int) -> bool:
        """Whether the column does more than give another name to the nodes of an earlier one."""
        alike = [other for other in candidates if other < index and len(values[other]) == len(values[index])]
        pair_counts = (len(set(zip(columns[other], columns[index], strict=True))) for other in alike)
        return len(values[index]) not in pair_counts or len(values[index]) == len(columns[index])

    for test in (has_name_of_an_end, holds_known_ids, holds_ids, holds_recurring_nodes, is_no_other_name):
        if len(candidates) > 2 and len(remaining := list(filter(test, candidates))) >= 2:
            candidates = remaining
    return candidates


def _ends_by_name(edges: Table, candidates: list[int], ids: np.ndarray | None) -> Pair | None:
    """Two columns with paired names, of which one is among the first two candidates; or users and their items."""
    header = edges.header
    pairs = [(a, b) for a, b in permutations(candidates[:_MAX_COLUMNS], 2) if min(a, b) in candidates[:2]]
    named = [(a, b) for a, b in sorted(pairs, key=sorted) if _are_paired_names(header[a], header[b])]
    users, items = ([index for index in candidates if name.fullmatch(header[index])] for name in (_USER, _ITEM))
    if len(users) == 1 and (len(items) == 1 or len(candidates) == 2):
        named.append((users[0], next(index for index in items or candidates if index != users[0])))
    # A first row of ids, such as n1 and n2, may look like paired names.
    return next((pair for pair in named if not _first_row_is_like_the_rest(edges, pair, ids)), None)


def _are_paired_names(first: str, second: str) -> bool:
    if len(words(first)) != len(words(second)) or numerals.is_number(first):
        return False
    differences = [(a, b) for a, b in zip(words(first), words(second), strict=True) if a != b]
    return len(differences) == 1 and differences[0] in _PAIRED_WORDS


def _ends_by_structure(edges: Table, candidates: list[int], bipartite: bool) -> Pair:
    """The first two candidates, unless other columns share their nodes clearly more, as the ends of a graph do."""
    first_two = candidates[0], candidates[1]
    if len(candidates) == 2 or len(edges) < MIN_ROWS:
        return first_two
    values = {index: set(edges.cells[:MAX_ROWS, index]) for index in candidates}
    is_text = {index: not all(map(numerals.is_number, values[index])) for index in candidates}

    def overlap(pair: Pair) -> float:
        """The Jaccard similarity of two columns' values, reduced where they have fewer than five."""
        first, second = values[pair[0]], values[pair[1]]
        return len(first & second) / max(5, len(first | second))

    def is_better(pair: Pair) -> bool:
        if is_text[pair[0]] and not overlap(first_two):
            # Numbers may coincide by chance, but names do not.
            return overlap(pair) > 0 and len(values[pair[0]]) > _FEW_VALUES
        return overlap(pair) >= max(0.5, overlap(first_two) + 0.15)

    better = [pair for pair in combinations(candidates, 2) if (is_text[pair[0]] or not bipartite) and is_better(pair)]
    if len(better) == 1 and any(is_text[index] for index in candidates[:3]):
        return better[0]
    # A column of ratings or of relations has far fewer values than the ends have.
    varied = [index for index in candidates if len(values[index]) > _FEW_VALUES]
    fewest = min(len(values[index]) for index in first_two)
    if not better and fewest <= _FEW_VALUES and sum(len(values[index]) > 2 * fewest for index in varied) > 1:
        better = [(varied[0], varied[1])]
    if not better and not overlap(first_two):
        # Nothing proves the first two, so another column of names or of users may just as well be an end.
        others = [index for index in candidates[2:] if is_text[index] or _USER.fullmatch(edges.header[index])]
        better = [(candidates[0], index) for index in others if len(values[index]) > _FEW_VALUES]
    if better:
        first, second, a, b = (index + 1 for index in (*first_two, *better[0]))
        cause = f"the ends may be the columns {first} and {second}, or {a} and {b}"
        raise stop(edges, cause, _NAME_THE_ENDS.format(a, b))
    return first_two


def _first_row_has_node(edges: Table, pair: Pair, ids: np.ndarray | None) -> bool:
    """Whether one of these cells of the first row is a node: one of the `ids`, or without those, a later cell."""
    first_row = pd.Index([edges.header[index] for index in pair], dtype=object)
    return bool(first_row.isin(edges.cells[:, pair].ravel() if ids is None else ids).any())


def _first_row_is_like_the_rest(edges: Table, pair: Pair, ids: np.ndarray | None) -> bool:
    """Whether the first row has a node, or continues the numbering of the cells, as user1 above user3 does."""
    stems = {cell.rstrip("0123456789") for cell in edges.cells[:1000, pair].ravel() if cell[-1:].isdecimal()}
    first_row = [edges.header[index] for index in pair]
    is_numbered = all(name[-1:].isdecimal() and name.rstrip("0123456789") in stems for name in first_row)
    return (is_numbered and ids is None) or _first_row_has_node(edges, pair, ids)


def _has_header(edges: Table, pair: Pair, ids: np.ndarray | None) -> bool:
    """Decide whether a first row without documented names is a header or an edge."""
    source, target = (edges.header[index] for index in pair)
    is_numeric = [numerals.share_of_numbers(column) == 1 for column in edges.cells[:MAX_ROWS].T]
    if edges.has_numbered_header() and not (edges.header_line and is_numeric[pair[0]]):
        return True
    if _first_row_has_node(edges, pair, ids) or (numerals.is_number(source) and numerals.is_number(target)):
        return False
    if ids is not None or not edges.header_line or not len(edges):
        return True
    if above_numbers := [name for name, numeric in zip(edges.header, is_numeric, strict=True) if numeric]:
        return not all(map(numerals.is_number, above_numbers))

    # The cells do not tell, so the format does: an edge list with spaces has no header, and a CSV file has one.
    subject = f"row {edges.header_line}, {source!r} and {target!r},"
    for_header = f"pass --ends {source},{target}"
    if edges.spaced:
        edges.notes.append(f"{edges.name}: {subject} is taken as an edge. If it is a header, {for_header}.")
        return False
    if _first_row_is_like_the_rest(edges, pair, ids):
        advice = f"For an edge pass --no-header, and for a header {for_header}."
        raise stop(edges, f"{subject} may be a header or an edge", advice)
    edges.notes.append(f"{edges.name}: {subject} is taken as a header. If it is an edge, pass --no-header.")
    return True


def _with_an_edge_in_each_column(edges: Table) -> Table | None:
    """Transpose a table that has a row of sources and a row of targets, as PyG's `edge_index` has."""
    if len(edges.header) < MIN_ROWS:
        return None
    has_index = not edges.header[0]
    if len(edges) == 2 and edges.header[has_index:] == list(map(str, range(len(edges.header) - has_index))):
        rows = edges.cells[:, int(has_index) :]
    elif len(edges) == 1 and (len(set(edges.header)) < len(edges.header) or numerals.is_number(edges.header[0])):
        rows = np.vstack([np.array(edges.header, object), edges.cells])
    else:
        return None
    edges.notes.append(f"{edges.name}: took its two rows as the sources and the targets of {rows.shape[1]:,} edges.")
    return replace(edges, header=list(END_NAMES[0]), cells=rows.T, lines=edges.lines[-1:].repeat(rows.shape[1]))


def _refuse_adjacency_matrix(edges: Table) -> None:
    """Raise an error for a square of numbers, or a block of mostly zeros, with or without row and column names."""
    height, width = edges.cells.shape
    block = edges.cells[:100, 1:]
    if width < 3 or height < 2 or numerals.share_of_numbers(block.ravel()) < 1:
        return
    is_square = height in (width, width - 1)
    rows_match_columns = edges.header[1:] == edges.cells[:, 0].tolist()
    has_zero_diagonal = is_square and set(map(canonical, edges.cells[:, width - height :].diagonal())) == {"0"}
    is_binary = set(block.ravel()) <= {"0", "1"} and (is_square or width > 3)
    is_sparse = np.isin(block[:, 0], ("", "0", "0.0")).mean() > 0.5 and np.isin(block, ("", "0", "0.0")).mean() > 0.5
    if rows_match_columns or has_zero_diagonal or is_binary or (width > 5 and (is_square or is_sparse)):
        advice = "Write a row for each edge, or save it as Matrix Market (.mtx). If it is such a list, pass --ends."
        raise stop(edges, "it looks like an adjacency matrix", advice)


def _refuse_row_of_counts(edges: Table, pair: Pair) -> None:
    """Raise an error if the first row may be "nodes edges", or "rows columns entries" as in Matrix Market."""
    first_row = list(map(canonical, edges.header))
    edge_count = str(len(edges))
    if len(edges) <= 3 or edge_count not in first_row[1:3] or not first_row[0].isdecimal():
        return
    ids = pd.unique(edges.cells[:, pair].ravel())
    largest_id = max((int(text) for text in ids if text.isdecimal()), default=0)
    if int(first_row[0]) in (len(ids), largest_id, largest_id + 1) and first_row[1] in (edge_count, first_row[0]):
        advice = f"Pass --no-header for an edge, or remove it or pass --skip-rows {edges.header_line}."
        raise stop(edges, f"row {edges.header_line} may be an edge, or the numbers of nodes and edges", advice)
