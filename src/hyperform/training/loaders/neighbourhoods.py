"""Neighbour sampling in a large graph: all the neighbours of some nodes, or a few of them at random."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hyperform.data.structure import pair_numbers
from hyperform.ops.cpu.jit import kernel
from hyperform.ops.hops import Cut, Hop

_EDGES_A_CHUNK = 2**22


class Neighbourhoods:
    """A graph's edges in compressed sparse form, grouped by target, in four bytes each.

    It is made from the result of `structure.edge_keys`.

    Attributes:
        starts: `[nodes + 1]`. The edges into the node n have the indices from `starts[n]` up to `starts[n + 1]`.
        sources: `[E]`, the source of each edge.
    """

    def __init__(self, nodes: int, keys: np.ndarray, edge_attr: Tensor | None, edge_weight: Tensor | None) -> None:
        self.nodes = nodes
        self.edge_attr = edge_attr
        self.edge_weight = edge_weight
        self.starts = keys.searchsorted(np.arange(nodes + 1) * nodes)
        self.sources = np.empty(len(keys), np.int32)
        # Each node's incoming weight, outgoing weight and self-loop weight, which a `Cut` needs. They share a row so
        # that one memory access finds all three.
        totals = np.full((nodes, 3), [0, 0, np.nan])
        for start in range(0, len(keys), _EDGES_A_CHUNK):
            chunk = slice(start, start + _EDGES_A_CHUNK)
            target, self.sources[chunk] = np.divmod(keys[chunk], nodes)
            source = self.sources[chunk]
            weight = self._weights(chunk, len(target))
            totals[:, 0] += np.bincount(target, weight, nodes)
            totals[:, 1] += np.bincount(source, weight, nodes)
            totals[target[source == target], 2] = weight[source == target]
        self._totals = torch.from_numpy(totals).float()
        # Scratch arrays. Whatever uses one restores it to -1 or False, so that sampling never allocates `[nodes]`.
        self._local_index = np.full(nodes, -1, np.int32)
        self._is_drawn = np.zeros(np.diff(self.starts).max(), bool)

    def _weights(self, edges: slice | np.ndarray, count: int) -> np.ndarray:
        return np.ones(count) if self.edge_weight is None else self.edge_weight.numpy()[edges]

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        """The in-degree of each of these nodes."""
        return self.starts[nodes + 1] - self.starts[nodes]

    def ends(self, edges: np.ndarray) -> np.ndarray:
        """`[2, len(edges)]`: the sources and targets of the edges with these indices."""
        return np.stack([self.sources[edges], self.starts.searchsorted(edges, side="right") - 1])

    def around(self, nodes: np.ndarray) -> np.ndarray:
        """These nodes and all their neighbours, in ascending order."""
        reached = np.zeros(self.nodes, bool)
        _mark_neighbours(self.starts, self.sources, nodes, reached)
        return np.flatnonzero(reached)

    def hop(self, targets: np.ndarray, fanout: int | None = None) -> tuple[np.ndarray, Hop]:
        """The edges into some distinct nodes: all of them, or at most `fanout` each, drawn by torch's generator.

        Returns:
            The nodes involved, with the `targets` first, and the edges, whose ends are indices into those nodes.
        """
        degrees = self.degrees(targets)
        counts = degrees if fanout is None else degrees.clip(max=fanout)
        edges = np.empty(counts.sum(), np.int64)
        uniform = torch.rand(0 if fanout is None else len(edges), dtype=torch.float64).numpy()
        _sample_edges(self.starts[targets], degrees, counts, uniform, self._is_drawn, edges)

        edge_index = np.stack([self.sources[edges], np.repeat(np.arange(len(targets)), counts)])
        nodes = np.concatenate([targets, np.empty(len(edges), np.int64)])
        node_count = _to_local_indices(edge_index[0], nodes, len(targets), self._local_index)
        nodes = nodes[:node_count]

        scale = torch.from_numpy(degrees / counts.clip(1)).float()
        cut = Cut(len(targets), scale, *self._totals.index_select(0, torch.from_numpy(nodes)).T)
        edge_weight = None if self.edge_weight is None else self.edge_weight[edges]
        edge_attr = None if self.edge_attr is None else self.edge_attr[edges]
        return nodes, Hop(torch.from_numpy(edge_index), edge_weight, edge_attr, cut)

    def hops(
        self, targets: np.ndarray, depth: int, fanout: int, hidden: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Hop]]:
        """A `hop` for each layer, last layer first, as if the edges with the indices `hidden` were not in the graph."""
        for _ in range(depth):
            targets, hop = self.hop(targets, fanout)
            yield targets, hop if hidden is None else self._without(hidden, targets, hop)

    def _without(self, hidden: np.ndarray, nodes: np.ndarray, hop: Hop) -> Hop:
        """Remove the edges `hidden` and their reverses from a hop, and their weights from the totals of its `nodes`."""
        assert hop.cut is not None
        assert isinstance(hop.edges, Tensor)
        hidden_ends = self.ends(hidden)
        touched, inverse = np.unique(hidden_ends, return_inverse=True)
        hidden_weight = np.bincount(inverse.ravel(), np.tile(self._weights(hidden, len(hidden)), 2))
        self._local_index[touched] = np.arange(len(touched))
        index_in_touched = self._local_index[nodes]
        self._local_index[touched] = -1

        # Only an edge between two touched nodes can be hidden, so only those are looked up.
        edge_index = hop.edges.numpy()
        candidates = np.flatnonzero((index_in_touched[edge_index] >= 0).all(0) & np.not_equal(*edge_index))
        kept = np.ones(edge_index.shape[1], bool)
        kept[candidates] = ~np.isin(pair_numbers(nodes[edge_index[:, candidates]]), pair_numbers(hidden_ends))

        # The index -1 of an untouched node selects the appended 0.
        lost = torch.from_numpy(np.append(hidden_weight, 0)[index_in_touched]).float()
        cut = hop.cut._replace(incoming=(hop.cut.incoming - lost).relu(), outgoing=(hop.cut.outgoing - lost).relu())
        edge_weight = None if hop.edge_weight is None else hop.edge_weight[kept]
        edge_attr = None if hop.edge_attr is None else hop.edge_attr[kept]
        return Hop(hop.edges[:, kept], edge_weight, edge_attr, cut)


@kernel
def _sample_edges(
    first_edges: np.ndarray,
    degrees: np.ndarray,
    counts: np.ndarray,
    uniform: np.ndarray,
    is_drawn: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write to `out` the indices of `counts[n]` of the edges into each node n, drawn without replacement.

    This is Floyd's algorithm, whose cost is that of the sample and not of the degree.
    """
    start = 0
    for node in range(len(first_edges)):
        stop = start + counts[node]
        for slot in range(start, stop):
            last = degrees[node] - (stop - slot)
            pick = last if counts[node] == degrees[node] else int(uniform[slot] * (last + 1))
            out[slot] = last if is_drawn[pick] else pick
            is_drawn[out[slot]] = True
        for slot in range(start, stop):
            is_drawn[out[slot]] = False
            out[slot] += first_edges[node]
        start = stop


@kernel
def _to_local_indices(sources: np.ndarray, nodes: np.ndarray, count: int, local_index: np.ndarray) -> int:
    """Replace `sources` in place by their indices in `nodes`.

    The first `count` entries of `nodes` are filled, and new nodes are appended to them. Returns the new count.
    """
    for index in range(count):
        local_index[nodes[index]] = index
    for edge in range(len(sources)):
        source = sources[edge]
        if local_index[source] < 0:
            local_index[source] = count
            nodes[count] = source
            count += 1
        sources[edge] = local_index[source]
    for index in range(count):
        local_index[nodes[index]] = -1
    return count


@kernel
def _mark_neighbours(starts: np.ndarray, sources: np.ndarray, nodes: np.ndarray, reached: np.ndarray) -> None:
    for node in nodes:
        reached[node] = True
        for edge in range(starts[node], starts[node + 1]):
            reached[sources[edge]] = True
