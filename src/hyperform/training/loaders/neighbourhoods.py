"""The neighbours of some nodes of a large graph: all of them, or a few drawn at random."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hyperform.data.structure import pair_numbers
from hyperform.ops.cpu.jit import kernel
from hyperform.ops.hops import Cut, Hop

_EDGES_A_CHUNK = 2**22


class Neighbourhoods:
    """A graph's edges grouped by target, in four bytes each. It is made from what `structure.edge_keys` gives."""

    def __init__(self, nodes: int, keys: np.ndarray, edge_attr: Tensor | None, edge_weight: Tensor | None) -> None:
        self.nodes, self.edge_attr, self.edge_weight = nodes, edge_attr, edge_weight
        self.starts, self.sources = keys.searchsorted(np.arange(nodes + 1) * nodes), np.empty(len(keys), np.int32)
        # A row for each node, so that one look at memory finds a `Cut`'s three numbers.
        totals = np.full((nodes, 3), [0, 0, np.nan])
        for start in range(0, len(keys), _EDGES_A_CHUNK):
            part = slice(start, start + _EDGES_A_CHUNK)
            target, self.sources[part] = np.divmod(keys[part], nodes)
            source, weight = self.sources[part], self._weights(part, len(target))
            totals[:, :2] += np.stack([np.bincount(ends, weight, nodes) for ends in (target, source)], 1)
            totals[target[source == target], 2] = weight[source == target]
        self._totals = torch.from_numpy(totals).float()
        self._numbers, self._drawn = np.full(nodes, -1, np.int32), np.zeros(np.diff(self.starts).max(), bool)

    def _weights(self, places: slice | np.ndarray, count: int) -> np.ndarray:
        return np.ones(count) if self.edge_weight is None else self.edge_weight.numpy()[places]

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.starts[nodes + 1] - self.starts[nodes]

    def ends(self, places: np.ndarray) -> np.ndarray:
        """`[2, places]`: the sources and targets of the edges at these places."""
        return np.stack([self.sources[places], self.starts.searchsorted(places, side="right") - 1])

    def around(self, nodes: np.ndarray) -> np.ndarray:
        """These nodes and all their neighbours, ascending."""
        reached = np.zeros(self.nodes, bool)
        _reach(self.starts, self.sources, nodes, reached)
        return np.flatnonzero(reached)

    def hop(self, targets: np.ndarray, fanout: int | None = None) -> tuple[np.ndarray, Hop]:
        """Edges into distinct `targets`, and their sources. Each has all, or `fanout` drawn by torch's generator."""
        degrees = self.degrees(targets)
        counts = degrees if fanout is None else degrees.clip(max=fanout)
        places = np.empty(counts.sum(), np.int64)
        uniform = torch.rand(0 if fanout is None else len(places), dtype=torch.float64).numpy()
        _draw(self.starts[targets], degrees, counts, uniform, self._drawn, places)
        index = np.stack([self.sources[places], np.repeat(np.arange(len(targets)), counts)])
        nodes = np.concatenate([targets, np.empty(len(places), np.int64)])
        nodes = nodes[: _renumber(index[0], nodes, len(targets), self._numbers)]
        scale = torch.from_numpy(degrees / counts.clip(1)).float()
        cut = Cut(len(targets), scale, *self._totals.index_select(0, torch.from_numpy(nodes)).T)
        weight, attr = (None if values is None else values[places] for values in (self.edge_weight, self.edge_attr))
        return nodes, Hop(torch.from_numpy(index), weight, attr, cut)

    def hops(
        self, targets: np.ndarray, depth: int, fanout: int, hidden: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Hop]]:
        """A `hop` for each layer, from the last back, as if the links at the places `hidden` were not in the graph."""
        for _ in range(depth):
            targets, hop = self.hop(targets, fanout)
            yield targets, hop if hidden is None else self._without(hidden, targets, hop)

    def _without(self, hidden: np.ndarray, nodes: np.ndarray, hop: Hop) -> Hop:
        assert hop.cut is not None
        assert isinstance(hop.edges, Tensor)
        ends = self.ends(hidden)
        touched, place = np.unique(ends, return_inverse=True)
        lost = np.bincount(place.ravel(), np.tile(self._weights(hidden, len(hidden)), 2))
        self._numbers[touched] = np.arange(len(touched))
        found, index = self._numbers[nodes], hop.edges.numpy()
        self._numbers[touched] = -1
        doubtful = np.flatnonzero((found[index] >= 0).all(0) & np.not_equal(*index))
        kept = np.ones(index.shape[1], bool)
        kept[doubtful] = ~np.isin(pair_numbers(nodes[index[:, doubtful]]), pair_numbers(ends))
        less = torch.from_numpy(np.append(lost, 0)[found]).float()
        cut = hop.cut._replace(incoming=(hop.cut.incoming - less).relu(), outgoing=(hop.cut.outgoing - less).relu())
        weight, attr = (None if values is None else values[kept] for values in (hop.edge_weight, hop.edge_attr))
        return Hop(hop.edges[:, kept], weight, attr, cut)


@kernel
def _draw(
    firsts: np.ndarray, degrees: np.ndarray, counts: np.ndarray, uniform: np.ndarray, drawn: np.ndarray, out: np.ndarray
) -> None:
    """Floyd's uniform sample without replacement, whose cost is that of the sample and not of the degree."""
    start = 0
    for node in range(len(firsts)):
        stop = start + counts[node]
        for slot in range(start, stop):
            last = degrees[node] - (stop - slot)
            pick = last if counts[node] == degrees[node] else int(uniform[slot] * (last + 1))
            out[slot] = last if drawn[pick] else pick
            drawn[out[slot]] = True
        for slot in range(start, stop):
            drawn[out[slot]] = False
            out[slot] += firsts[node]
        start = stop


@kernel
def _renumber(ends: np.ndarray, nodes: np.ndarray, count: int, numbers: np.ndarray) -> int:
    """Turn `ends` into places in `nodes`, to whose first `count` the new ones are added. Returns the new count."""
    for place in range(count):
        numbers[nodes[place]] = place
    for edge in range(len(ends)):
        if numbers[ends[edge]] < 0:
            numbers[ends[edge]], nodes[count] = count, ends[edge]
            count += 1
        ends[edge] = numbers[ends[edge]]
    for place in range(count):
        numbers[nodes[place]] = -1
    return count


@kernel
def _reach(starts: np.ndarray, sources: np.ndarray, nodes: np.ndarray, reached: np.ndarray) -> None:
    for node in nodes:
        reached[node] = True
        for edge in range(starts[node], starts[node + 1]):
            reached[sources[edge]] = True
