"""The feed of a graph that is too large to pass through a network at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Dataset
from hyperform.models import PublishedHKN
from hyperform.ops.hops import Hop
from hyperform.training import teams
from hyperform.training.feeds import shuffled_batches
from hyperform.training.preparation import Preparation

# Without gradients, a layer takes as many nodes and edges at once as have about this many coordinates.
_COORDINATES_A_CHUNK = 2**22


class SampledGraph:
    """Nodes or pairs of them. Training draws `fanout` neighbours at each layer; all else is exact, layer by layer."""

    def __init__(
        self, dataset: Dataset, preparation: Preparation, batch_size: int, fanout: int, device: torch.device
    ) -> None:
        self.batch_size, self.fanout, self.device = batch_size, fanout, device
        self.features, self.graph = preparation.in_parts(dataset)
        self.nodes, self.pairs = self.graph.nodes, dataset.pairs.ends if dataset.pairs else None
        self._stored = dataset.nodes.numbers.size // self.nodes

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return shuffled_batches(items, self.batch_size) if training else [items]

    def outputs(self, network: Any, items: np.ndarray) -> Tensor:
        if self.pairs is None:
            return network.read(self.points(network, items))
        return network.logits(self.squares(network, self.pairs[:, items]))

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The place of one edge of each link, and `[2, links]` its ends."""
        ends = self.graph.ends(np.arange(len(self.graph.sources)))
        return (places := np.flatnonzero(np.less(*ends))), ends[:, places]

    def squares(self, network: Any, pairs: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
        """The squared distances of `[2, P]` pairs, in training without the links at the places `hidden`."""
        nodes, places = np.unique(pairs, return_inverse=True)
        points = self.points(network.encoder, nodes, hidden)
        return network.squares(points, torch.from_numpy(places.reshape(2, -1)).to(self.device))

    def points(self, encoder: Any, nodes: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
        """Those of distinct nodes."""
        if not encoder.training:
            return self._exact(encoder, nodes).to(self.device)
        hops = list(self.graph.hops(nodes, encoder.depth, self.fanout, hidden))[::-1]
        x = encoder.enter(self.features(hops[0][0] if hops else nodes).to(self.device))
        for layer, (_, hop) in enumerate(hops):
            x = encoder.advance(layer, x, self._moved(hop))
        return x

    def _exact(self, encoder: Any, nodes: np.ndarray) -> Tensor:
        """Each layer is finished before the next, for just the nodes that the rest depends on."""
        wanted = [nodes]
        for _ in range(encoder.depth):
            wanted.insert(0, self.graph.around(wanted[0]))
        # The published networks make sparse features dense.
        some = self.features(nodes[:64])
        sparse = some.is_sparse and not isinstance(encoder, PublishedHKN)
        width = 64 + self._stored + (4 * len(some.values()) // len(some) if sparse else some.size(1))
        table = _tabled(lambda part: encoder.enter(self.features(part).to(self.device)), wanted[0], width)
        rows = np.empty(self.nodes, np.int32)
        for layer, targets in enumerate(wanted[1:]):
            rows[wanted[layer]] = np.arange(len(table))
            costs = (self.graph.degrees(targets) + 1) * table.size(1)
            table = _tabled(partial(self._advanced, encoder, layer, table, rows), targets, costs)
        return table

    def _advanced(self, encoder: Any, layer: int, table: Tensor, rows: np.ndarray, targets: np.ndarray) -> Tensor:
        sources, hop = self.graph.hop(targets)
        x = table.index_select(0, torch.from_numpy(rows[sources]))
        return encoder.advance(layer, x.to(self.device), self._moved(hop))

    def _moved(self, parts: Any) -> Hop:
        """A hop, and its cut, on the device."""
        moved = (
            self._moved(p) if isinstance(p, tuple) else p.to(self.device) if isinstance(p, Tensor) else p for p in parts
        )
        return type(parts)(*moved)


def _tabled(compute: Callable[[np.ndarray], Tensor], nodes: np.ndarray, costs: np.ndarray | int) -> Tensor:
    """A row for each node, in main memory, computed in chunks that the team divides."""
    filled = np.broadcast_to(costs, len(nodes)).cumsum() // _COORDINATES_A_CHUNK
    table, start = None, 0
    for rows in teams.current().each(compute, np.split(nodes, np.flatnonzero(np.diff(filled)) + 1)):
        table = torch.empty(len(nodes), rows.size(1), dtype=rows.dtype) if table is None else table
        table[start : (start := start + len(rows))] = rows
    assert table is not None
    return table
