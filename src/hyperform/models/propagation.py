"""Propagation of a network's outputs over the graph by personalised PageRank, as in APPNP (Gasteiger et al., 2019)."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from hyperform.nn.aggregation import gcn_sum, neighbour_sum
from hyperform.ops.hops import Hop

# The teleport probability: the weight of a node's original output in the result of each step.
TELEPORT = 0.1


def propagated(outputs: Tensor, edge_index: Tensor, edge_weight: Tensor | None, steps: int) -> Tensor:
    """Apply `steps` steps of z <- (1 - TELEPORT) A z + TELEPORT outputs, where A is a GCN's normalised adjacency."""
    if not steps:
        return outputs
    (source, target), weight = gcn_norm(edge_index, edge_weight, outputs.size(0), dtype=outputs.dtype)
    z = outputs
    for _ in range(steps):
        z = neighbour_sum(z, weight, source, target, z.size(0)).lerp(outputs, TELEPORT)
    return z


class _Layered(Protocol):
    """The interface of an `encoder.Stack`, which this module cannot import because that module imports this one."""

    depth: int
    steps: int
    training: bool

    def input_layer(self, x: Tensor) -> Tensor: ...
    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor: ...
    def read(self, points: Tensor, /) -> Tensor: ...


class InHops(nn.Module):
    """Presents the propagation steps of a `Stack` as further layers, so that they too can run on sampled subgraphs.

    Each step needs the network's original outputs, so after the network's own layers a node's row is [z, outputs].
    """

    def __init__(self, network: _Layered) -> None:
        super().__init__()
        self.network = network
        self.depth = network.depth + network.steps
        self.training = network.training

    def input_layer(self, x: Tensor) -> Tensor:
        """Apply the network's `input_layer`."""
        return self._start_propagation_if_due(self.network.input_layer(x), layers_done=0)

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """Apply one of the network's layers or, after those, one step of propagation."""
        if layer < self.network.depth:
            return self._start_propagation_if_due(self.network.apply_layer(layer, x, hop), layers_done=layer + 1)
        z, outputs = x.chunk(2, 1)
        z = gcn_sum(z.contiguous(), hop.edges, hop.edge_weight, hop.cut)
        target_outputs = hop.target_rows(outputs)
        return torch.cat([z.lerp(target_outputs, TELEPORT), target_outputs], 1)

    def _start_propagation_if_due(self, x: Tensor, layers_done: int) -> Tensor:
        """After the network's last layer, return the rows [z, outputs] with z = outputs. Before that, return `x`."""
        if layers_done == self.network.depth:
            return self.network.read(x).repeat(1, 2)
        return x

    def read(self, x: Tensor) -> Tensor:
        """Return the propagated outputs z."""
        z, _ = x.chunk(2, 1)
        return z
