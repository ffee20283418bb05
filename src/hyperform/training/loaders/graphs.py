"""The loaders of one graph: as a whole, or by neighbour sampling if it is too large for that."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Graph
from hyperform.data.preprocessing.preparation import EncodedGraph, Preparation
from hyperform.ops.hops import Cut, Hop
from hyperform.training.loaders import shuffled_batches
from hyperform.training.loaders.neighbourhoods import Neighbourhoods


class WholeGraph:
    """Holds a whole encoded graph on the device, for full-batch training."""

    batch_size = math.inf

    def __init__(self, graph: EncodedGraph, device: torch.device) -> None:
        self.graph = graph.to(device)
        self.nodes = len(graph.x)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return [items]

    def ends(self) -> np.ndarray:
        """`[2, E]`: the source and target of every edge."""
        return self.graph.edge_index.cpu().numpy()

    def without(self, hidden: np.ndarray | None) -> EncodedGraph:
        """The graph without the edges whose indices are `hidden`, and without their reverses."""
        graph = self.graph
        if hidden is None:
            return graph
        kept = torch.ones(graph.edge_index.size(1), dtype=torch.bool, device=graph.x.device)
        kept[hidden] = False
        kept[self._reverse_edges[hidden]] = False
        edge_weight = None if graph.edge_weight is None else graph.edge_weight[kept]
        edge_attr = None if graph.edge_attr is None else graph.edge_attr[kept]
        return EncodedGraph(graph.x, graph.edge_index[:, kept], edge_weight, edge_attr)

    @cached_property
    def _reverse_edges(self) -> Tensor:
        """For each edge of an undirected graph, the index of its reverse. Edges are sorted by target, then source."""
        return self.graph.edge_index[0].argsort(stable=True)


class SampledGraph:
    """Loads the subgraph around some nodes: `fanout` random neighbours of each node, or all of them."""

    def __init__(
        self, dataset: Graph, preparation: Preparation, batch_size: int, fanout: int, device: torch.device
    ) -> None:
        self.batch_size = batch_size
        self.fanout = fanout
        self.device = device
        self.nodes = len(dataset.nodes)
        self._encode, edges = preparation.in_parts(dataset)
        self.graph = Neighbourhoods(self.nodes, *edges)
        # The mean number of values that a node's features store, which for sparse features is below their width.
        self.stored_width = dataset.nodes.numbers.size // self.nodes

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return shuffled_batches(items, self.batch_size) if training else [items]

    def ends(self) -> np.ndarray:
        """`[2, E]`: the source and target of every edge."""
        return self.graph.ends(np.arange(len(self.graph.sources)))

    @cached_property
    def all_edges(self) -> tuple[Tensor, Tensor | None]:
        """The whole graph's edge index and edge weights, on the device."""
        return torch.from_numpy(self.ends()).to(self.device), self._optional_to_device(self.graph.edge_weight)

    def features(self, nodes: np.ndarray) -> Tensor:
        """The encoded features of these nodes, on the device."""
        return self._encode(nodes).to(self.device)

    def sample(self, nodes: np.ndarray, depth: int, hidden: np.ndarray | None) -> tuple[Tensor, list[Hop]]:
        """Sample the edges that `depth` layers need to compute these nodes, leaving out the edges `hidden`.

        Returns:
            The features of the first layer's source nodes, and the edges of each layer, first layer first.
        """
        layers = list(self.graph.hops(nodes, depth, self.fanout, hidden))[::-1]
        input_nodes = layers[0][0] if layers else nodes
        return self.features(input_nodes), [self._hop_to_device(hop) for _, hop in layers]

    def whole_hop(self, targets: np.ndarray) -> tuple[np.ndarray, Hop]:
        """The sources of all the edges into these nodes, and those edges."""
        sources, hop = self.graph.hop(targets)
        return sources, self._hop_to_device(hop)

    def _hop_to_device(self, hop: Hop) -> Hop:
        assert isinstance(hop.edges, Tensor)
        assert hop.cut is not None
        cut = Cut._make(part.to(self.device) if isinstance(part, Tensor) else part for part in hop.cut)
        edge_weight = self._optional_to_device(hop.edge_weight)
        return Hop(hop.edges.to(self.device), edge_weight, self._optional_to_device(hop.edge_attr), cut)

    def _optional_to_device(self, tensor: Tensor | None) -> Tensor | None:
        return None if tensor is None else tensor.to(self.device)
