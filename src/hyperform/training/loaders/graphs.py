"""The loaders of one graph: in one piece, or by sampling if it is too large for that."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Dataset
from hyperform.data.preprocessing.preparation import EncodedGraph, Preparation
from hyperform.ops.hops import Hop
from hyperform.training.loaders import shuffled_batches
from hyperform.training.loaders.neighbourhoods import Neighbourhoods


class WholeGraph:
    batch_size = math.inf

    def __init__(self, graph: EncodedGraph, device: torch.device) -> None:
        self.graph, self.nodes = graph.to(device), len(graph.x)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return [items]

    def ends(self) -> np.ndarray:
        """`[2, E]`: the source and target of every edge."""
        return self.graph.edge_index.cpu().numpy()

    def without(self, hidden: np.ndarray | None) -> EncodedGraph:
        """The graph without the edges at the places `hidden`, and without their reverses."""
        if hidden is None:
            return self.graph
        x, index, *values = self.graph
        kept = torch.ones(index.size(1), dtype=torch.bool, device=x.device)
        kept[hidden] = kept[self._reversed[hidden]] = False
        weight, attr = (None if part is None else part[kept] for part in values)
        return EncodedGraph(x, index[:, kept], weight, attr)

    @cached_property
    def _reversed(self) -> Tensor:
        """For each edge of an undirected graph, the place of its reverse."""
        return self.graph.edge_index[0].argsort(stable=True)


class SampledGraph:
    """Loads the part of a graph around some nodes: `fanout` random neighbours of each, or all of them."""

    def __init__(
        self, dataset: Dataset, preparation: Preparation, batch_size: int, fanout: int, device: torch.device
    ) -> None:
        self.batch_size, self.fanout, self.device = batch_size, fanout, device
        self._encode, edges = preparation.in_parts(dataset)
        self.nodes, self.graph = len(dataset.nodes), Neighbourhoods(len(dataset.nodes), *edges)
        self.stored_width = dataset.nodes.numbers.size // self.nodes

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return shuffled_batches(items, self.batch_size) if training else [items]

    def ends(self) -> np.ndarray:
        """`[2, E]`: the source and target of every edge."""
        return self.graph.ends(np.arange(len(self.graph.sources)))

    @cached_property
    def all_edges(self) -> tuple[Tensor, Tensor | None]:
        """The whole graph's edge index and edge weights, on the device."""
        weights = self.graph.edge_weight
        return torch.from_numpy(self.ends()).to(self.device), None if weights is None else weights.to(self.device)

    def features(self, nodes: np.ndarray) -> Tensor:
        return self._encode(nodes).to(self.device)

    def sample(self, nodes: np.ndarray, depth: int, hidden: np.ndarray | None) -> tuple[Tensor, list[Hop]]:
        """Draw the edges of each layer, first layer first, and load the features of the nodes that they start from."""
        hops = list(self.graph.hops(nodes, depth, self.fanout, hidden))[::-1]
        return self.features(hops[0][0] if hops else nodes), [self._moved(hop) for _, hop in hops]

    def whole_hop(self, targets: np.ndarray) -> tuple[np.ndarray, Hop]:
        """All the edges into these nodes, and the nodes that they come from."""
        sources, hop = self.graph.hop(targets)
        return sources, self._moved(hop)

    def _moved(self, parts: Any) -> Hop:
        """A hop, and its cut, on the device."""
        moved = (
            self._moved(p) if isinstance(p, tuple) else p.to(self.device) if isinstance(p, Tensor) else p for p in parts
        )
        return type(parts)(*moved)
