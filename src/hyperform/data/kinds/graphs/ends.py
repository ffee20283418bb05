"""Which two columns of a table of edges are the ends, and whether its first row is a header."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from hyperform.data.files import numerals
from hyperform.data.files.table import Table, canonical
from hyperform.data.kinds.roles import numbers_rows
from hyperform.errors import InputError, listing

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
    if given:
        places, headed = _given(edges, given, bare)
    elif not bare and (places := _named(edges, ids, scope)):
        headed = True
    else:
        _refuse_matrix(edges)
        # Only a header has a column without a name.
        headed = not bare and len(edges.header) > 2 and numbers_rows(edges, edges.header[0])
        places = [1, 2] if headed else [0, 1]
        _refuse_doubtful(edges, places)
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


def _named(edges: Table, ids: np.ndarray | None, scope: str | None) -> list[int]:
    """The places of the two columns whose names say that they are the ends, if there are such."""
    header = edges.header
    for names in END_NAMES:
        if len(ends := list(filter(None, map(edges.find, names)))) == 2:
            return list(map(header.index, ends))
    if scope:
        raise InputError(f"{edges.name} needs the columns source and target, but has {listing(header)}. {_FLAG}")
    # A first row of ids, such as n1 and n2, may look like names.
    if len(header) == 2 or any(numerals.is_number(name) for name in header):
        return []
    tried = [pair for a in (0, 1) for b in range(a + 1, len(header)) for pair in ([a, b], [b, a])]
    found = [[a, b] for a, b in tried if _are_paired(header[a], header[b])]
    if not found and header[1] and _RELATION.fullmatch(header[1]) and len(header) == 3:
        found = [[0, 2]]
    if ids is not None and len(header) < 100:
        later = ([a, b] for a, b in combinations(range(2, len(header)), 2) if _are_paired(header[a], header[b]))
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
    if any(word.removesuffix("s") in _HEADINGS.split() for name in first for word in _words(name)[:1]):
        # Below user1 and user2 may stand user3.
        stems = {re.sub(r"\d+$", "", cell) for cell in rest[:, places].ravel()}
        if not all(re.sub(r"\d+$", "", name) in stems for name in first):
            return True
    alike = all(_shape(edges.header[place]) in set(map(_shape, rest[:, place])) for place in places)
    if _are_paired(*first) and (not alike or len(first[0]) == 1):
        return True
    row = f"{edges.name}, row {edges.header_line}: {first[0]!r} and {first[1]!r}"
    as_header = f"pass --ends {first[0]},{first[1]}"
    if edges.spaced:
        edges.notes.append(f"{row} are taken as an edge. If they are a header, {as_header}.")
        return False
    if alike:
        raise InputError(
            f"{row} may be a header or an edge. For an edge pass --no-header, and for a header {as_header}."
        )
    edges.notes.append(f"{row} are taken as a header. If they are an edge, pass --no-header.")
    return True


def _shape(text: str) -> str:
    """What ids of one kind have in common: Oslo is Aa, and p53 is a0."""
    kinds = "".join("0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text)
    return re.sub(r"(.)\1+", r"\1", kinds)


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
    others = [place for place in others if edges.header[place].lower() not in ("weight", "time", "timestamp", "rating")]
    rivals = [(first, place) for place in others] + list(combinations([second, *others], 2)) * counts_rows(first)
    rivals = [pair for pair in rivals if shared(*pair) >= max(0.5, shared(first, second) + 0.25)]
    if not shared(first, second) and not any(map(numerals.is_number, values[second])):
        # In subject, relation and object, the middle column has few words, and the last many.
        names = (place for place in others if not any(text[:1].isdigit() or not text for text in values[place]))
        rivals += [(first, place) for place in names if len(values[place]) > 3 * len(values[second])]
    for a, b in rivals[:1]:
        cause = f"the ends may be the columns {first + 1} and {second + 1}, or {a + 1} and {b + 1}"
        raise InputError(
            f"{edges.name}: {cause}. Name them source and target, or pass --ends, as in --ends {a + 1},{b + 1}."
        )


def _refuse_matrix(edges: Table) -> None:
    """Stop at a square of numbers, with or without names above it and beside it."""
    rows, width = edges.cells.shape
    if width > 2 and rows in (width, width - 1):
        cells = edges.cells[:100, 1:].ravel()
        if set(cells) <= {"0", "1"} or (width > 5 and numerals.share_of_numbers(cells) == 1):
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
