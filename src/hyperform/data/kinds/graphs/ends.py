"""Which two columns of a table of edges are the ends, and whether its first row is a header."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from hyperform.data.kinds.roles import numbers_rows
from hyperform.errors import InputError, listing
from hyperform.io import numerals
from hyperform.io.table import Table, canonical

END_NAMES = [("source", "target"), ("src", "dst"), ("from", "to"), ("source_id", "target_id")]
# Two names that differ only in one of these pairs of words, such as :START_ID and :END_ID, name two ends.
_PAIRED = "source target, src dst, src dest, src tgt, from to, start end, head tail, subject object, 1 2, a b, u v"
_PAIRS = [pair.split() for pair in _PAIRED.split(",")]
_RELATION = re.compile(r"(edge|rel(ation)?|interaction)?[ _:]?(type|label)?|rel(ationship)?|predicate", re.IGNORECASE)
_HEADINGS = """
    account actor airport article author buyer callee caller child cited citing city col column customer destination
    disease doc drug dst edge employee end entity first follower followee following friend from gene head hypernym
    hyponym id item left manager member movie name neighbor neighbour node object origin page paper parent person player
    product protein receiver recipient right row second seller sender source src start station subject tail target term
    to user vertex who whom word
"""
# Names of columns that say something of an edge, and are not its end.
_OF_THE_ROW = re.compile(r"(edge|link|row|interaction)[\W_]?id|date|time|timestamp|datetime|year", re.IGNORECASE)
_AMOUNT = re.compile(r"weight|time|timestamp|rating|count|score|value|amount|n", re.IGNORECASE)
_JUDGED_ROWS = 100_000
_FLAG = "Name the two columns of ends with --ends, as in --ends 1,3."


def find_ends(
    edges: Table, ids: np.ndarray | None, scope: str | None = None, given: list[str] | None = None, bare: bool = False
) -> tuple[Table, list[str]]:
    """Find the columns of sources and targets. A table that had no header is returned with one.

    `ids` are the nodes, if they are known. The user may have `given` the columns, or said that the table is `bare`.
    """
    if len(edges.header) < 2:
        raise InputError(f"{edges.name} needs two columns, source and target, but has only {listing(edges.header)}.")
    places, headed = _given(edges, given, bare) if given else _guessed(edges, ids, scope, bare)
    ends = [edges.header[place] for place in places]
    if not bare and (headed or _has_header(edges, places, ids)):
        if not given and tuple(map(str.lower, ends)) not in END_NAMES:
            edges.notes.append(f"{edges.name}: took {ends[0]!r} and {ends[1]!r} as the names of source and target.")
        return edges, ends
    if not bare and not edges.settings.get("skip_rows"):
        _refuse_counts(edges, places)
    names = dict(zip(places, END_NAMES[0], strict=True))
    header = [names.get(place, f"column {place + 1}") for place in range(len(edges.header))]
    return edges.with_header_as_row(header), list(END_NAMES[0])


def first_edition(edges: Table, ids: np.ndarray | None, scope: str | None) -> tuple[Table, list[str]]:
    """The ends by the rules of edition 1: the usual names, or else the first two columns."""
    if len(edges.header) < 2 or _usual(edges, scope):
        return find_ends(edges, ids, scope)
    bare = _recur(edges, [0, 1], ids) or numerals.share_of_numbers(np.array(edges.header[:2], dtype=object)) == 1
    return find_ends(edges, ids, None, ["1", "2"], bare=True) if bare else (edges, edges.header[:2])


def has_names(edges: Table, ids: np.ndarray | None) -> bool:
    """Whether the first row plainly names columns, as node1 and node2 do above n1 and n2."""
    first, rest = edges.header[:2], edges.cells[:_JUDGED_ROWS, :2].ravel()
    if _recur(edges, [0, 1], ids) or any(map(numerals.is_number, first)) or _count_on(first, rest):
        return False
    return _are_paired(*first) or any(map(_is_heading, first))


def _is_heading(name: str) -> bool:
    return any(word.removesuffix("s") in _HEADINGS.split() for word in _words(name)[:1])


def _count_on(first: list[str], cells: np.ndarray) -> bool:
    """Whether these are numbered as the cells are: user1 and user2 above user3 are no header."""
    stems = {stem for cell in cells if (stem := re.sub(r"\d+$", "", cell)) != cell}
    return all(name[-1:].isdigit() and re.sub(r"\d+$", "", name) in stems for name in first)


def _guessed(edges: Table, ids: np.ndarray | None, scope: str | None, bare: bool) -> tuple[list[int], bool]:
    """The places of the ends, and whether finding them has shown that there is a header."""
    if not bare and (places := _usual(edges, scope)):
        return places, True
    _refuse_matrix(edges)
    if not bare and (places := _named(edges, ids)):
        return places, True
    # Only a header has a column without a name.
    headed = not bare and len(edges.header) > 2 and numbers_rows(edges, edges.header[0])
    _refuse_doubtful(edges, places := [1, 2] if headed else [0, 1])
    return places, headed


def _given(edges: Table, given: list[str], bare: bool) -> tuple[list[int], bool]:
    """The places of the columns in --ends, and whether it names them, which shows that there is a header."""
    parts = [part.strip() for part in (given if len(given) > 1 else given[0].split(","))]
    if len(parts) != 2 or parts[0].casefold() == parts[1].casefold():
        raise InputError(f"--ends needs two columns, as in --ends from,to or --ends 1,3, not {listing(parts)}.")
    if all(part.isdecimal() and 1 <= int(part) <= len(edges.header) for part in parts):
        return [int(part) - 1 for part in parts], False
    if bare:
        raise InputError(f"With --no-header, --ends takes the numbers of columns, from 1 to {len(edges.header)}.")
    return [edges.header.index(edges.column(part, "--ends")) for part in parts], True


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _are_paired(first: str, second: str) -> bool:
    own, other = _words(first), _words(second)
    return len(own) == len(other) and [[a, b] for a, b in zip(own, other, strict=True) if a != b] in (
        [p] for p in _PAIRS
    )


def _usual(edges: Table, scope: str | None) -> list[int]:
    header = edges.header
    for names in END_NAMES:
        if len(ends := list(filter(None, map(edges.find, names)))) == 2:
            return list(map(header.index, ends))
    if scope:
        raise InputError(f"{edges.name} needs the columns source and target, but has {listing(header)}. {_FLAG}")
    return []


def _named(edges: Table, ids: np.ndarray | None) -> list[int]:
    """The places of the two columns whose names say that they are the ends, if there are such."""
    header = edges.header
    # A first row of ids, such as n1 and n2, may look like names.
    if len(header) == 2 or any(numerals.is_number(name) for name in header):
        return []
    tried = [pair for a in (0, 1) for b in range(a + 1, len(header)) for pair in ([a, b], [b, a])]
    found = [[a, b] for a, b in tried if _are_paired(header[a], header[b])]
    if not found and header[1] and _RELATION.fullmatch(header[1]) and len(header) == 3:
        found = [[0, 2]] * bool(set(edges.cells[:_JUDGED_ROWS, 0]) & set(edges.cells[:_JUDGED_ROWS, 2]))
    later = [[a, b] for a, b in combinations(range(2, len(header[:100])), 2) if _are_paired(header[a], header[b])]
    found += later * bool(_OF_THE_ROW.fullmatch(header[0]))
    if ids is not None:
        others = [] if _among(edges, [0, 1], ids) else later
        found = [places for places in (*found, *others) if _among(edges, places, ids)] or found
    return next((places for places in found if not _recur(edges, places, ids)), [])


def _among(edges: Table, places: list[int], ids: np.ndarray) -> bool:
    return bool(pd.Index(edges.cells[:_JUDGED_ROWS, places].ravel(), dtype=object).isin(ids).all())


def _recur(edges: Table, places: list[int], ids: np.ndarray | None) -> bool:
    """Whether a cell of the first row is a node."""
    first = pd.Index([edges.header[place] for place in places], dtype=object)
    return bool(first.isin(edges.cells[:, places].ravel() if ids is None else ids).any())


def _has_header(edges: Table, places: list[int], ids: np.ndarray | None) -> bool:
    first, rest = [edges.header[place] for place in places], edges.cells[:_JUDGED_ROWS]
    numeric = [numerals.share_of_numbers(column) == 1 for column in rest.T]
    # pandas numbers the columns that have no names.
    if edges.header == list(map(str, range(len(edges.header)))) and not (edges.header_line and numeric[places[0]]):
        return True
    if _recur(edges, places, ids) or all(map(numerals.is_number, first)):
        return False
    if ids is not None or not edges.header_line or not len(rest):
        return True
    if above_numbers := [name for name, holds in zip(edges.header, numeric, strict=True) if holds]:
        return not all(map(numerals.is_number, above_numbers))
    if places == [0, 1] and has_names(edges, ids):
        return True
    row = f"{edges.name}, row {edges.header_line}: {first[0]!r} and {first[1]!r}"
    as_header = f"pass --ends {first[0]},{first[1]}"
    if edges.spaced and not any(map(_is_heading, first)):
        edges.notes.append(f"{row} are taken as an edge. If they are a header, {as_header}.")
        return False
    if _count_on(first, rest[:, places].ravel()):
        raise InputError(
            f"{row} may be a header or an edge. For an edge pass --no-header, and for a header {as_header}."
        )
    edges.notes.append(f"{row} are taken as a header. If they are an edge, pass --no-header.")
    return True


def _renames(rows: np.ndarray, place: int, other: int) -> bool:
    """Whether one column has a value for each of another's, as names have for ids."""
    distinct = len(set(rows[:, other]))
    return len(set(map(tuple, rows[:, [place, other]]))) == len(set(rows[:, place])) == distinct


def _refuse_doubtful(edges: Table, places: list[int]) -> None:
    """Stop if the cells suggest that the ends are other columns than those in these places."""
    rows, (first, second) = edges.cells[:_JUDGED_ROWS, :20], places
    paired = _are_paired(edges.header[first], edges.header[second])
    if rows.shape[1] <= second + 1 or (paired and not _recur(edges, places, None)):
        return
    values = [set(column) for column in rows.T]

    def shared(a: int, b: int) -> float:
        return len(values[a] & values[b]) / max(5, len(values[a] | values[b]))

    def counts_rows(place: int) -> bool:
        return len(values[place]) == len(rows) and all(map(str.isdecimal, values[place]))

    others = [place for place in range(second + 1, len(values)) if not counts_rows(place)]
    others = [place for place in others if not _AMOUNT.fullmatch(edges.header[place])]
    rivals = [(first, place) for place in others] + [(second, place) for place in others]
    rivals = [pair for pair in rivals if shared(*pair) >= max(0.5, shared(first, second) + 0.25)]
    if not shared(first, second) and not any(map(numerals.is_number, values[second])):
        # In subject, relation and object, the middle column has few words, and the last many.
        names = (place for place in others if not any(text[:1].isdigit() or not text for text in values[place]))
        names = (place for place in names if not _renames(rows, place, first) and not _renames(rows, place, second))
        rivals += [(first, place) for place in names if len(values[place]) > 3 * len(values[second])]
        rivals += [(first, second + 1)] * (len(values[second]) == 1 < len(values[second + 1]) < len(rows))
    # The first column may number or date the edges.
    heading, *ends = edges.header[first : second + 2]
    if _OF_THE_ROW.fullmatch(heading) or (heading.lower() == "id" and counts_rows(first) and not shared(first, second)):
        rivals += [(second, second + 1)] * all(map(_is_heading, ends))
    for a, b in rivals[:1]:
        cause = f"the ends may be the columns {first + 1} and {second + 1}, or {a + 1} and {b + 1}"
        raise InputError(
            f"{edges.name}: {cause}. Name them source and target, or pass --ends, as in --ends {a + 1},{b + 1}."
        )


def _refuse_matrix(edges: Table) -> None:
    """Stop at a block of 0 and 1, or at a square of numbers, with or without names above it and beside it."""
    (rows, width), block = edges.cells.shape, edges.cells[:100, 1:]
    if width < 3 or rows < 2 or numerals.share_of_numbers(block.ravel()) < 1:
        return
    square, named = rows in (width, width - 1), edges.header[1:] == edges.cells[:, 0].tolist()
    hollow = square and set(map(canonical, edges.cells[:, width - rows :].diagonal())) == {"0"}
    if named or hollow or (square and width > 5) or (set(block.ravel()) <= {"0", "1"} and (square or width > 3)):
        cure = "Write a row for each edge, or save it as Matrix Market (.mtx). If it is such a list, pass --ends."
        raise InputError(f"{edges.name} looks like an adjacency matrix. {cure}")


def _refuse_counts(edges: Table, places: list[int]) -> None:
    """Stop at a first row that holds the numbers of nodes and of edges."""
    first = list(map(canonical, edges.header))
    if len(edges) > 3 and str(len(edges)) in first[1:3] and first[0].isdecimal():
        ids = pd.unique(edges.cells[:, places].ravel())
        largest = max((int(text) for text in ids if text.isdecimal()), default=0)
        if int(first[0]) in (len(ids), largest, largest + 1) and (first[1] == str(len(edges)) or first[0] == first[1]):
            cause = f"{edges.name}, row {edges.header_line} may be an edge, or the numbers of nodes and edges."
            raise InputError(
                f"{cause} Pass --no-header for an edge, or remove it or pass --skip-rows {edges.header_line}."
            )
