"""Propagation of a network's outputs over the graph, without parameters (Gasteiger et al., 2019)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from hyperform.ops.hops import Cut, Hop
from hyperform.ops.neighbours import neighbour_sum

# At each step, so much of a node's result is its own output again.
TELEPORT = 0.1


def propagated(outputs: Tensor, edge_index: Tensor, edge_weight: Tensor | None, steps: int) -> Tensor:
    """So many steps of personalised PageRank, with a GCN's weights on the edges."""
    if not steps:
        return outputs
    (index, shares), z = gcn_norm(edge_index, edge_weight, len(outputs), dtype=outputs.dtype), outputs
    for _ in range(steps):
        z = neighbour_sum(z, shares, *index, len(z)).lerp(outputs, TELEPORT)
    return z


def gcn_sum(x: Tensor, index: Any, weight: Tensor | None, cut: Cut | None) -> Tensor:
    """The neighbours under PyG's `gcn_norm`, which gives a loop of weight 1 to each node that has none."""
    if cut is None:
        index, shares = gcn_norm(index, weight, len(x), dtype=x.dtype)
        return neighbour_sum(x, shares, *index, len(x))
    (source, target), count = index, cut.targets
    factors = (cut.incoming + cut.loop.isnan()).to(x).rsqrt().nan_to_num(posinf=0)
    shares = factors[source] * (factors[:count] * cut.scale)[target] * (source != target)
    around = neighbour_sum(x, shares if weight is None else shares * weight, source, target, count)
    return around + x[:count] * (cut.loop.nan_to_num(1) * factors.square())[:count, None]


class InHops(nn.Module):
    """A `Stack` with its steps as further layers, to be run on parts of a graph. Those carry its outputs along."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network, self.depth, self.training = network, network.depth + network.steps, network.training

    def enter(self, x: Tensor) -> Tensor:
        return self._after(0, self.network.enter(x))

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        if layer < self.network.depth:
            return self._after(layer + 1, self.network.advance(layer, x, hop))
        z, outputs = x.chunk(2, 1)
        z = gcn_sum(z.contiguous(), hop.edges, hop.edge_weight, hop.cut)
        return torch.cat([z.lerp(hop.own(outputs), TELEPORT), hop.own(outputs)], 1)

    def _after(self, layers: int, x: Tensor) -> Tensor:
        return self.network.read(x).repeat(1, 2) if layers == self.network.depth else x

    def read(self, x: Tensor) -> Tensor:
        return x.chunk(2, 1)[0]
