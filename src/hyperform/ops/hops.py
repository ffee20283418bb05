"""What one layer of a network is given of a graph: all of it, or the part around some of its nodes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hyperform.ops.edges import Adjacency


class Cut(NamedTuple):
    """What a part must know of its whole graph, to weigh its edges as the whole does."""

    targets: int  # the nodes whose result is wanted, which are the first of the sources
    scale: Tensor  # [targets]: how many of its edges each one that was drawn stands for
    incoming: Tensor  # [sources]: the weight of all their edges in
    outgoing: Tensor  # [sources]: and out
    loop: Tensor  # [sources]: the weight of their edge to themselves, or NaN


class Hop(NamedTuple):
    edges: Adjacency
    edge_weight: Tensor | None
    edge_attr: Tensor | None
    cut: Cut | None = None

    def own(self, x: Tensor) -> Tensor:
        """The targets' rows among the sources'."""
        return x if self.cut is None else x[: self.cut.targets]


def trimmed(
    whole: Hop, count: int, nodes: list[int] | None, edges: list[int] | None, layers: int, against: bool
) -> list[Hop]:
    """For each layer, a sample of `count` nodes less as many of its last hops, as PyG's `trim_to_layer` has it.

    With `against`, messages flow against the edges.
    """
    index: Any = whole.edges
    if nodes is None or edges is None or len(edges) < layers - 1 or index.layout != torch.strided:
        raise ValueError("Trimming needs a [2, E] edge_index, and the numbers of both nodes and edges for each hop.")
    weight = torch.ones(index.size(1), device=index.device) if whole.edge_weight is None else whole.edge_weight
    outgoing, incoming = (
        weight.new_zeros(count).index_add(0, ends, weight) for ends in (index.flip(0) if against else index)
    )
    hops = []
    for layer in range(layers):
        kept, last = count - sum(nodes[len(nodes) - layer :]), index.size(1) - sum(edges[len(edges) - layer :])
        cut = Cut(kept, weight.new_ones(kept), incoming[:kept], outgoing[:kept], weight.new_full((kept,), torch.nan))
        own_weight, own_attr = (None if own is None else own[:last] for own in (whole.edge_weight, whole.edge_attr))
        hops.append(Hop(index[:, :last], own_weight, own_attr, cut))
    return hops
