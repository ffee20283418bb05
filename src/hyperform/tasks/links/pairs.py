"""Data sets whose items are pairs of nodes. A link has no direction."""

import math
from dataclasses import replace

import numpy as np

from hyperform.data.dataset import Dataset, Pairs, numbered, target_table
from hyperform.data.files.table import Table
from hyperform.data.kinds.graphs.ends import find_ends
from hyperform.data.kinds.graphs.tables import places_among
from hyperform.data.structure import link_numbers, numbered_pairs, pair_numbers, unlinked
from hyperform.errors import InputError

TARGET = "link"
# A twentieth validates, and that must be at least one link and one pair without.
_FEWEST = 20


def with_links(graph: Dataset, seed: int) -> Dataset:
    """The graph's links, and as many random pairs without one, as labelled items."""
    if graph.layout.directed:
        raise InputError("--task link scores a pair by its distance, which has no direction. Leave out --directed.")
    links = link_numbers(graph.edge_index)
    others = math.comb(len(graph.ids), 2) - len(links)
    if min(len(links), others) < _FEWEST:
        raise InputError(
            f"{graph.name} has {len(links):,} pairs of nodes with a link and {others:,} without. "
            f"--task link needs {_FEWEST} of each."
        )
    ranks = np.sort(np.random.default_rng(seed).choice(others, min(others, len(links)), replace=False))
    dataset = with_pairs(graph, np.hstack([numbered_pairs(links), unlinked(links)(ranks)]))
    targets = target_table(graph.name, np.repeat([1, 0], [len(links), len(ranks)]), [TARGET])
    return replace(dataset, targets=targets, defaults={"objective": "classification", "metric": "auroc"})


def with_pairs(graph: Dataset, index: np.ndarray, names: np.ndarray | None = None) -> Dataset:
    pairs = Pairs(index, graph.ids[index] if names is None else names, graph.ids)
    return replace(graph, ids=numbered(index.shape[1]), pairs=pairs, targets=None, splits=[], groups=None)


def with_table(graph: Dataset, table: Table, target: str | None = None) -> Dataset:
    """The pairs of a user's table, with the labels in `target`. A pair with an unknown node keeps its row."""
    table, ends = find_ends(table, graph.ids)
    if not len(table):
        raise InputError(f"{table.name} has a header, but no pairs.")
    names = np.stack([table[end] for end in ends])
    index = places_among(graph.ids, names.ravel()).reshape(2, -1)
    errors = {
        int(row): f"row {table.lines[row]}: {names[end, row]!r} is not a node of {graph.name}"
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


def without(dataset: Dataset, items: np.ndarray) -> Dataset:
    """The data set with no edge, in either direction, between the two nodes of any of these items."""
    assert dataset.pairs is not None
    hidden = np.isin(pair_numbers(dataset.edge_index), link_numbers(dataset.pairs.ends[:, items]))
    kept = np.flatnonzero(~hidden | np.equal(*dataset.edge_index))
    edges = None if dataset.edges is None else dataset.edges.take(kept)
    weight = None if dataset.edge_weight is None else dataset.edge_weight[kept]
    return replace(dataset, edge_index=dataset.edge_index[:, kept], edges=edges, edge_weight=weight)
