"""Data sets whose items are pairs of nodes."""

from dataclasses import replace

import numpy as np

from hyperform.data.dataset import Dataset, Pairs, Split, numbered, target_table
from hyperform.io.table import Table
from hyperform.data.kinds.graphs.ends import find_ends
from hyperform.data.kinds.graphs.tables import places_among
from hyperform.errors import InputError
from hyperform.tasks.links.space import PairSpace

TARGET = "link"
# A twentieth validates, and that must be at least one link and one pair without.
_FEWEST = 20
_VALIDATED_FROM, _TESTED_FROM = 0.85, 0.9


def with_links(graph: Dataset, seed: int, own_split: bool = True) -> Dataset:
    """The graph's links, and as many random pairs without one, as labelled items. Times or parts are its own split."""
    space, random = PairSpace.of(graph), np.random.default_rng(seed)
    links = space.links(graph.edge_index)
    if min(len(links), others := space.count - len(links)) < _FEWEST:
        raise InputError(
            f"{graph.name} has {len(links):,} pairs of nodes with a link and {others:,} without. "
            f"--task link needs {_FEWEST} of each."
        )
    ranks = np.sort(random.choice(others, min(others, len(links)), replace=False))
    dataset = with_pairs(graph, np.hstack([space.pairs(links), space.unlinked(links)(ranks)]))
    targets = target_table(graph.name, np.repeat([1, 0], [len(links), len(ranks)]), [TARGET])
    dataset = replace(dataset, targets=targets, defaults={"objective": "classification"})
    if not own_split or (graph.edge_time is None and graph.edge_part is None):
        return dataset
    parts = _by_time(graph, links) if graph.edge_part is None else _as_given(graph, links)
    if graph.edge_part is not None:
        # A link's rows in a later part would add to its weight.
        own = parts[links.searchsorted(space.numbers(graph.edge_index)).clip(max=len(links) - 1)]
        dataset = _with_edges(dataset, np.flatnonzero(graph.edge_part <= own * np.not_equal(*graph.edge_index)))
    carried = graph.edge_time is not None or not (parts == 1).any()
    if not (parts == 1).any():
        parts[random.permutation(np.flatnonzero(parts == 0))[::_FEWEST]] = 1
    parts = np.append(parts, random.permutation(np.sort(parts)[np.linspace(0, len(parts) - 1, len(ranks)).astype(int)]))
    assert dataset.pairs is not None
    split = Split(*(np.flatnonzero(parts == part) for part in range(3)))
    return replace(dataset, splits=[split], pairs=dataset.pairs._replace(carried=carried))


def _least(graph: Dataset, links: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of these links, which are ascending, the least value among its edges."""
    numbers, least = PairSpace.of(graph).numbers(graph.edge_index), np.full(len(links), np.inf)
    own = np.isin(numbers, links) & np.not_equal(*graph.edge_index)
    np.minimum.at(least, links.searchsorted(numbers[own]), values[own])
    return least


def first_times(graph: Dataset, links: np.ndarray) -> np.ndarray:
    assert graph.edge_time is not None
    return _least(graph, links, graph.edge_time)


def _by_time(graph: Dataset, links: np.ndarray) -> np.ndarray:
    """Each link's part, by when it was first made. Links of one moment are in one part."""
    moments, moment, counts = np.unique(first_times(graph, links), return_inverse=True, return_counts=True)
    if len(moments) < 3:
        raise InputError(f"{graph.name}: a split by time needs links of three different times or more.")
    tested = np.clip(counts.cumsum().searchsorted(_TESTED_FROM * len(links)) + 1, 2, len(moments) - 1)
    validated = np.clip(counts.cumsum().searchsorted(_VALIDATED_FROM * len(links)) + 1, 1, tested - 1)
    return (moment >= validated).astype(int) + (moment >= tested)


def _as_given(graph: Dataset, links: np.ndarray) -> np.ndarray:
    """Each link's part, by the user's column. A link in several is in the earliest, and an empty cell trains."""
    assert graph.edge_part is not None
    parts = graph.edge_part.clip(0)
    first, last = _least(graph, links, parts), -_least(graph, links, -parts)
    if repeated := int((first != last).sum()):
        graph.notes.append(f"{graph.name}: {repeated:,} links are in two parts of the split, and count in the earlier.")
    return first.astype(int)


def with_pairs(graph: Dataset, index: np.ndarray, names: np.ndarray | None = None) -> Dataset:
    pairs = Pairs(index, graph.ids[index] if names is None else names, graph.ids)
    return replace(graph, ids=numbered(index.shape[1]), pairs=pairs, targets=None, splits=[], groups=None)


def with_table(graph: Dataset, table: Table, target: str | None = None) -> Dataset:
    """The pairs of a user's table, with the labels in `target`. A pair with an unknown node keeps its row."""
    trained = graph.layout.tables.get("edges", {}).get("ends", [])
    named = trained and all(table.find(end) and not end.isdecimal() for end in trained)
    table, ends = find_ends(table, graph.ids, None, trained if named else None)
    space = PairSpace.of(graph)
    if not len(table):
        raise InputError(f"{table.name} has a header, but no pairs.")
    names = np.stack([table[end] for end in ends])
    sides = zip((space.sources, space.targets), names, strict=True)
    index = np.stack([np.append(nodes, -1)[places_among(graph.ids[nodes], own)] for nodes, own in sides])
    kinds = ("node", "node") if graph.sides is None else ("source", "target")
    errors = {
        int(row): f"row {table.lines[row]}: {names[end, row]!r} is not a {kinds[end]} of {graph.name}"
        for row, end in np.argwhere(index.T < 0)
    }
    dataset = replace(with_pairs(graph, index, names), name=table.name, errors=errors, notes=graph.notes + table.notes)
    if target is None:
        return dataset
    column = table.column(target, "1 for a link, and 0 for none")
    labels = table.numbers(column, "Write 1 for a link, and 0 for none.")
    for row in np.flatnonzero(~(np.isin(labels, (0, 1)) | np.isnan(labels)))[:1]:
        raise table.mistake(row, column, f"{table[column][row]!r} is neither 1, for a link, nor 0.")
    return replace(dataset, targets=target_table(table.name, labels, [TARGET]))


def are_links(dataset: Dataset, items: np.ndarray) -> np.ndarray:
    assert dataset.targets is not None
    return dataset.targets.take(items).numbers(TARGET) == 1


def latest(dataset: Dataset, items: np.ndarray, seed: int) -> np.ndarray:
    """A twentieth of these items' links, the latest if they have times, and as many of their other pairs."""
    items, count = np.random.default_rng(seed).permutation(items), 1 + len(items) // (2 * _FEWEST)
    links, others = items[linked := are_links(dataset, items)], items[~linked]
    if dataset.edge_time is not None:
        assert dataset.pairs is not None
        links = np.sort(links)
        links = links[first_times(dataset, PairSpace.of(dataset).numbers(dataset.pairs.ends[:, links])).argsort()]
    return np.append(links[-count:], others[:count])


def without(dataset: Dataset, items: np.ndarray, earlier: bool = True) -> Dataset:
    """The data set with no edge that links the two nodes of any of these items. See `unlinking`."""
    assert dataset.pairs is not None
    return unlinking(dataset, PairSpace.of(dataset).links(dataset.pairs.ends[:, items]), earlier)


def unlinking(graph: Dataset, links: np.ndarray, earlier: bool = True) -> Dataset:
    """The graph without these links. If `earlier`, and edges have times, it is as it was before the first of them."""
    hidden = np.isin(PairSpace.of(graph).numbers(graph.edge_index), links) & np.not_equal(*graph.edge_index)
    if earlier and graph.edge_time is not None and hidden.any():
        hidden = graph.edge_time >= graph.edge_time[hidden].min()
    return _with_edges(graph, np.flatnonzero(~hidden))


def _with_edges(graph: Dataset, kept: np.ndarray) -> Dataset:
    values = {name: getattr(graph, name) for name in ("edge_weight", "edge_time", "edge_part")}
    own = {name: value[kept] for name, value in values.items() if value is not None}
    edges = None if graph.edges is None else graph.edges.take(kept)
    return replace(graph, edge_index=graph.edge_index[:, kept], edges=edges, **own)
