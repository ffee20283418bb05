"""The graph that one layer of a network sees: the whole graph, or a subgraph around some of its nodes."""

from typing import NamedTuple

import torch
from torch import Tensor

from hyperform.ops.edges import Adjacency


class Cut(NamedTuple):
    """What a subgraph needs to know about the whole graph, to normalise its edges as the whole graph would."""

    targets: int  # the number of nodes whose output is needed. They are the first rows of the sources
    scale: Tensor  # [targets]: how many of a target's edges each of its sampled edges represents
    incoming: Tensor  # [sources]: the total weight of each node's incoming edges in the whole graph
    outgoing: Tensor  # [sources]: the same for its outgoing edges
    loop: Tensor  # [sources]: the weight of each node's self loop, or NaN if it has none


class Hop(NamedTuple):
    """The graph arguments of one layer."""

    edges: Adjacency
    edge_weight: Tensor | None
    edge_attr: Tensor | None
    cut: Cut | None = None  # None for a whole graph
    batch: Tensor | None = None  # each node's graph, for norms that treat each graph separately
    batch_size: int | None = None

    def target_rows(self, x: Tensor) -> Tensor:
        """Return the rows of the targets, from a tensor with a row for each source."""
        return x if self.cut is None else x[: self.cut.targets]


def trimmed_hops(
    edge_index: Tensor,
    edge_weight: Tensor | None,
    edge_attr: Tensor | None,
    num_nodes: int,
    nodes_per_hop: list[int] | None,
    edges_per_hop: list[int] | None,
    num_layers: int,
    reverse_flow: bool,
) -> list[Hop]:
    """Return the subgraph for each layer of a `NeighborLoader` sample, as PyG's `trim_to_layer` does.

    Layer l drops the nodes and edges of the last l hops, which can no longer reach the seed nodes. With
    `reverse_flow`, messages flow from the second row of `edge_index` to the first.
    """
    if (
        nodes_per_hop is None
        or edges_per_hop is None
        or len(edges_per_hop) < num_layers - 1
        or edge_index.layout != torch.strided
    ):
        raise ValueError("Trimming needs a [2, E] edge_index, and the numbers of both nodes and edges for each hop.")
    weight = torch.ones(edge_index.size(1), device=edge_index.device) if edge_weight is None else edge_weight
    source, target = edge_index.flip(0) if reverse_flow else edge_index
    outgoing = weight.new_zeros(num_nodes).index_add(0, source, weight)
    incoming = weight.new_zeros(num_nodes).index_add(0, target, weight)

    hops = []
    for layer in range(num_layers):
        kept_nodes = num_nodes - sum(nodes_per_hop[len(nodes_per_hop) - layer :])
        kept_edges = edge_index.size(1) - sum(edges_per_hop[len(edges_per_hop) - layer :])
        cut = Cut(
            targets=kept_nodes,
            scale=weight.new_ones(kept_nodes),
            incoming=incoming[:kept_nodes],
            outgoing=outgoing[:kept_nodes],
            loop=weight.new_full((kept_nodes,), torch.nan),
        )
        kept_weight = None if edge_weight is None else edge_weight[:kept_edges]
        kept_attr = None if edge_attr is None else edge_attr[:kept_edges]
        hops.append(Hop(edge_index[:, :kept_edges], kept_weight, kept_attr, cut))
    return hops
