"""Rules that find the source and target columns (the ends) of a table of edges, and decide whether it has a header.

A table arrives with its first row as `header`, even if that row is really an edge. Throughout, `indices` are the
indices of two columns, and `ids` are the ids of the nodes, or None if there is no table of nodes.
"""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from hyperform.data.kinds.roles import is_row_number_column
from hyperform.errors import InputError, listing
from hyperform.io import numerals
from hyperform.io.table import Table, canonical

END_NAMES = [("source", "target"), ("src", "dst"), ("from", "to"), ("source_id", "target_id")]
# Two column names that differ only in one of these pairs of words, such as :START_ID and :END_ID, are the two ends.
_PAIRED = "source target, src dst, src dest, src tgt, from to, start end, head tail, subject object, 1 2, a b, u v"
_WORD_PAIRS = [pair.split() for pair in _PAIRED.split(",")]
_RELATION_NAME = re.compile(
    r"(edge|rel(ation)?|interaction)?[ _:]?(type|label)?|rel(ationship)?|predicate", re.IGNORECASE
)
# Words with which the name of a column of nodes often begins.
_NODE_WORDS = """
    account actor airport article author buyer callee caller child cited citing city col column customer destination
    disease doc drug dst edge employee end entity first follower followee following friend from gene head hypernym
    hyponym id item left manager member movie name neighbor neighbour node object origin page paper parent person player
    product protein receiver recipient right row second seller sender source src start station subject tail target term
    to user vertex who whom word
"""
# Names of columns that describe an edge, and so are not its ends.
_EDGE_ID_OR_TIME = re.compile(r"(edge|link|row|interaction)[\W_]?id|date|time|timestamp|datetime|year", re.IGNORECASE)
_QUANTITY_NAME = re.compile(r"weight|time|timestamp|rating|count|score|value|amount|n", re.IGNORECASE)
_ROWS_EXAMINED = 100_000


def find_ends(
    edges: Table,
    ids: np.ndarray | None,
    scope: str | None = None,
    requested: list[str] | None = None,
    no_header: bool = False,
) -> tuple[Table, list[str]]:
    """Find the source and target columns.

    Args:
        edges: The table of edges.
        ids: The ids of the nodes, if they are known.
        scope: The column of graph ids, if there is one. The ends must then have standard names, or be `requested`.
        requested: The value of --ends.
        no_header: Whether the user has said that the first row is an edge.

    Returns:
        The table, and the names of the two columns. If the first row is an edge, this is a new table with a header.
    """
    if len(edges.header) < 2:
        raise InputError(f"{edges.name} needs two columns, source and target, but has only {listing(edges.header)}.")
    if requested:
        indices, header_is_certain = _requested_ends(edges, requested, no_header)
    else:
        indices, header_is_certain = _guess_ends(edges, ids, scope, no_header)
    ends = [edges.header[index] for index in indices]
    if not no_header and (header_is_certain or _has_header(edges, indices, ids)):
        if not requested and tuple(map(str.lower, ends)) not in END_NAMES:
            edges.notes.append(f"{edges.name}: took {ends[0]!r} and {ends[1]!r} as the names of source and target.")
        return edges, ends
    if not no_header and not edges.settings.get("skip_rows"):
        _refuse_row_of_counts(edges, indices)
    end_names = dict(zip(indices, END_NAMES[0], strict=True))
    header = [end_names.get(index, f"column {index + 1}") for index in range(len(edges.header))]
    return edges.with_header_as_row(header), list(END_NAMES[0])


def starts_with_column_names(edges: Table, ids: np.ndarray | None) -> bool:
    """Whether the first two cells are clearly column names, as node1 and node2 are above n1 and n2."""
    first_row = edges.header[:2]
    cells = edges.cells[:_ROWS_EXAMINED, :2].ravel()
    if _first_row_has_node(edges, [0, 1], ids) or any(map(numerals.is_number, first_row)):
        return False
    if _is_numbered_like(first_row, cells):
        return False
    return _are_paired_names(*first_row) or any(map(_is_node_column_name, first_row))


def _words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words and numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _is_node_column_name(name: str) -> bool:
    words = _words(name)
    return bool(words) and words[0].removesuffix("s") in _NODE_WORDS.split()


def _are_paired_names(first: str, second: str) -> bool:
    """Whether two names differ in exactly one word, and those two words are one of the `_WORD_PAIRS`."""
    first_words = _words(first)
    second_words = _words(second)
    if len(first_words) != len(second_words):
        return False
    differences = [[a, b] for a, b in zip(first_words, second_words, strict=True) if a != b]
    return len(differences) == 1 and differences[0] in _WORD_PAIRS


def _is_numbered_like(first_row: list[str], cells: np.ndarray) -> bool:
    """Whether the first row continues the numbering of the cells: user1 and user2 above user3 are not a header."""

    def stem(text: str) -> str:
        return re.sub(r"\d+$", "", text)

    stems = {stem(cell) for cell in cells if cell[-1:].isdecimal()}
    return all(name[-1:].isdigit() and stem(name) in stems for name in first_row)


def _guess_ends(edges: Table, ids: np.ndarray | None, scope: str | None, no_header: bool) -> tuple[list[int], bool]:
    """Guess the indices of the ends. Also returns whether the guess has shown that the first row is a header."""
    if not no_header and (indices := _ends_with_standard_names(edges, scope)):
        return indices, True
    _refuse_adjacency_matrix(edges)
    if not no_header and (indices := _ends_with_suggestive_names(edges, ids)):
        return indices, True
    # Only a header can have an empty cell above a column of row numbers.
    has_row_numbers = not no_header and len(edges.header) > 2 and is_row_number_column(edges, edges.header[0])
    indices = [1, 2] if has_row_numbers else [0, 1]
    _refuse_ambiguous_ends(edges, indices)
    return indices, has_row_numbers


def _requested_ends(edges: Table, requested: list[str], no_header: bool) -> tuple[list[int], bool]:
    """The indices of the columns in --ends, and whether it gives them by name, which shows that there is a header."""
    parts = [part.strip() for part in (requested if len(requested) > 1 else requested[0].split(","))]
    if len(parts) != 2 or parts[0].casefold() == parts[1].casefold():
        raise InputError(f"--ends needs two columns, as in --ends from,to or --ends 1,3, not {listing(parts)}.")
    if all(part.isdecimal() and 1 <= int(part) <= len(edges.header) for part in parts):
        return [int(part) - 1 for part in parts], False
    if no_header:
        raise InputError(f"With --no-header, --ends takes the numbers of columns, from 1 to {len(edges.header)}.")
    return [edges.header.index(edges.column(part, "--ends")) for part in parts], True


def _ends_with_standard_names(edges: Table, scope: str | None) -> list[int]:
    """The indices of two columns with one of the pairs of `END_NAMES`, or an empty list."""
    for names in END_NAMES:
        ends = list(filter(None, map(edges.find, names)))
        if len(ends) == 2:
            return list(map(edges.header.index, ends))
    if scope:
        raise InputError(
            f"{edges.name} needs the columns source and target, but has {listing(edges.header)}. "
            "Name the two columns of ends with --ends, as in --ends 1,3."
        )
    return []


def _ends_with_suggestive_names(edges: Table, ids: np.ndarray | None) -> list[int]:
    """The indices of two columns whose names suggest that they are the ends, or an empty list."""
    header = edges.header
    # A first row of ids, such as n1 and n2, may look like names.
    if len(header) == 2 or any(numerals.is_number(name) for name in header):
        return []
    early_pairs = [pair for a in (0, 1) for b in range(a + 1, len(header)) for pair in ([a, b], [b, a])]
    candidates = [[a, b] for a, b in early_pairs if _are_paired_names(header[a], header[b])]
    if not candidates and len(header) == 3 and header[1] and _RELATION_NAME.fullmatch(header[1]):
        # The columns are a subject, a relation and an object, if some subject is also an object.
        rows = edges.cells[:_ROWS_EXAMINED]
        if set(rows[:, 0]) & set(rows[:, 2]):
            candidates = [[0, 2]]

    # Paired names further to the right count only if there is a sign that the first two columns are not the ends.
    late_pairs = combinations(range(2, len(header[:100])), 2)
    late_candidates = [[a, b] for a, b in late_pairs if _are_paired_names(header[a], header[b])]
    if _EDGE_ID_OR_TIME.fullmatch(header[0]):
        candidates += late_candidates
    if ids is not None:
        extra = [] if _are_all_nodes(edges, [0, 1], ids) else late_candidates
        candidates = [pair for pair in (*candidates, *extra) if _are_all_nodes(edges, pair, ids)] or candidates
    return next((pair for pair in candidates if not _first_row_has_node(edges, pair, ids)), [])


def _are_all_nodes(edges: Table, indices: list[int], ids: np.ndarray) -> bool:
    return bool(pd.Index(edges.cells[:_ROWS_EXAMINED, indices].ravel(), dtype=object).isin(ids).all())


def _first_row_has_node(edges: Table, indices: list[int], ids: np.ndarray | None) -> bool:
    """Whether one of these cells of the first row is a node: one of the `ids`, or without those, a later cell."""
    first_row = pd.Index([edges.header[index] for index in indices], dtype=object)
    return bool(first_row.isin(edges.cells[:, indices].ravel() if ids is None else ids).any())


def _has_header(edges: Table, indices: list[int], ids: np.ndarray | None) -> bool:
    """Decide whether the first row is a header or an edge. A doubtful case gets a note, and a toss-up is refused."""
    first_row = [edges.header[index] for index in indices]
    rows = edges.cells[:_ROWS_EXAMINED]
    is_numeric = [numerals.share_of_numbers(column) == 1 for column in rows.T]
    # pandas names the columns 0, 1, 2 and so on if they have no names.
    has_pandas_names = edges.header == list(map(str, range(len(edges.header))))
    if has_pandas_names and not (edges.header_line and is_numeric[indices[0]]):
        return True
    if _first_row_has_node(edges, indices, ids) or all(map(numerals.is_number, first_row)):
        return False
    if ids is not None or not edges.header_line or not len(rows):
        return True
    if above_numbers := [name for name, numeric in zip(edges.header, is_numeric, strict=True) if numeric]:
        return not all(map(numerals.is_number, above_numbers))
    if indices == [0, 1] and starts_with_column_names(edges, ids):
        return True

    subject = f"{edges.name}, row {edges.header_line}: {first_row[0]!r} and {first_row[1]!r}"
    for_header = f"pass --ends {first_row[0]},{first_row[1]}"
    if edges.spaced and not any(map(_is_node_column_name, first_row)):
        edges.notes.append(f"{subject} are taken as an edge. If they are a header, {for_header}.")
        return False
    if _is_numbered_like(first_row, rows[:, indices].ravel()):
        raise InputError(
            f"{subject} may be a header or an edge. For an edge pass --no-header, and for a header {for_header}."
        )
    edges.notes.append(f"{subject} are taken as a header. If they are an edge, pass --no-header.")
    return True


def _are_one_to_one(rows: np.ndarray, first: int, second: int) -> bool:
    """Whether the values of two columns correspond one to one, as names and ids do."""
    pair_count = len(set(map(tuple, rows[:, [first, second]])))
    return pair_count == len(set(rows[:, first])) == len(set(rows[:, second]))


def _refuse_ambiguous_ends(edges: Table, indices: list[int]) -> None:
    """Raise an error if the cells suggest that the ends are other columns than these."""
    first, second = indices
    rows = edges.cells[:_ROWS_EXAMINED, :20]
    has_paired_names = _are_paired_names(edges.header[first], edges.header[second])
    if rows.shape[1] <= second + 1 or (has_paired_names and not _first_row_has_node(edges, indices, None)):
        return
    if alternatives := _alternative_ends(edges.header, rows, first, second):
        a, b = alternatives[0]
        cause = f"the ends may be the columns {first + 1} and {second + 1}, or {a + 1} and {b + 1}"
        raise InputError(
            f"{edges.name}: {cause}. Name them source and target, or pass --ends, as in --ends {a + 1},{b + 1}."
        )


def _alternative_ends(header: list[str], rows: np.ndarray, first: int, second: int) -> list[tuple[int, int]]:
    """Other pairs of columns that look as much like the ends as the columns `first` and `second` do."""
    values = [set(column) for column in rows.T]

    def overlap(a: int, b: int) -> float:
        """The Jaccard similarity of two columns' values, reduced where they have fewer than five."""
        return len(values[a] & values[b]) / max(5, len(values[a] | values[b]))

    def numbers_the_rows(index: int) -> bool:
        return len(values[index]) == len(rows) and all(map(str.isdecimal, values[index]))

    def holds_other_names(index: int) -> bool:
        if any(text[:1].isdigit() or not text for text in values[index]):
            return False
        return not _are_one_to_one(rows, index, first) and not _are_one_to_one(rows, index, second)

    # The two ends draw on the same nodes, so their values overlap.
    later = [index for index in range(second + 1, len(values)) if not numbers_the_rows(index)]
    later = [index for index in later if not _QUANTITY_NAME.fullmatch(header[index])]
    pairs = [(end, index) for end in (first, second) for index in later]
    alternatives = [pair for pair in pairs if overlap(*pair) >= max(0.5, overlap(first, second) + 0.25)]

    # In a table of subject, relation and object, the middle column has few distinct words, and the last has many.
    if not overlap(first, second) and not any(map(numerals.is_number, values[second])):
        for index in filter(holds_other_names, later):
            if len(values[index]) > 3 * len(values[second]):
                alternatives.append((first, index))
        if len(values[second]) == 1 < len(values[second + 1]) < len(rows):
            alternatives.append((first, second + 1))

    # The first column may hold the ids or the dates of the edges.
    first_name, *next_names = header[first : second + 2]
    is_edge_id = first_name.lower() == "id" and numbers_the_rows(first) and not overlap(first, second)
    if (_EDGE_ID_OR_TIME.fullmatch(first_name) or is_edge_id) and all(map(_is_node_column_name, next_names)):
        alternatives.append((second, second + 1))
    return alternatives


def _refuse_adjacency_matrix(edges: Table) -> None:
    """Raise an error for a block of 0 and 1, or a square of numbers, with or without row and column names."""
    height, width = edges.cells.shape
    block = edges.cells[:100, 1:]
    if width < 3 or height < 2 or numerals.share_of_numbers(block.ravel()) < 1:
        return
    is_square = height in (width, width - 1)
    rows_match_columns = edges.header[1:] == edges.cells[:, 0].tolist()
    has_zero_diagonal = is_square and set(map(canonical, edges.cells[:, width - height :].diagonal())) == {"0"}
    is_binary = set(block.ravel()) <= {"0", "1"}
    if rows_match_columns or has_zero_diagonal or (is_square and width > 5) or (is_binary and (is_square or width > 3)):
        advice = "Write a row for each edge, or save it as Matrix Market (.mtx). If it is such a list, pass --ends."
        raise InputError(f"{edges.name} looks like an adjacency matrix. {advice}")


def _refuse_row_of_counts(edges: Table, indices: list[int]) -> None:
    """Raise an error if the first row may hold the numbers of nodes and of edges instead of an edge."""
    first_row = list(map(canonical, edges.header))
    edge_count = str(len(edges))
    if len(edges) <= 3 or edge_count not in first_row[1:3] or not first_row[0].isdecimal():
        return
    ids = pd.unique(edges.cells[:, indices].ravel())
    largest_id = max((int(text) for text in ids if text.isdecimal()), default=0)
    counts_nodes = int(first_row[0]) in (len(ids), largest_id, largest_id + 1)
    # The row may be "nodes edges", or "rows columns entries" as in Matrix Market.
    if counts_nodes and first_row[1] in (edge_count, first_row[0]):
        raise InputError(
            f"{edges.name}, row {edges.header_line} may be an edge, or the numbers of nodes and edges. "
            f"Pass --no-header for an edge, or remove it or pass --skip-rows {edges.header_line}."
        )
