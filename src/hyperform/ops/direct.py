"""HKConv with `relative=False`, on the fused kernel: a neighbour itself is that neighbour as seen from the origin."""

import torch
from torch import Tensor

from hyperform.geometry.precision import widen
from hyperform.ops import fused, nodes
from hyperform.ops.edges import Edges, Weighted
from hyperform.ops.filter import Filter
from hyperform.ops.neighbours import neighbour_sum


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: Weighted, accuracy: torch.dtype) -> Tensor:
    """The same as `reference.hkconv`, to the accuracy of the given type."""
    layer = layer._replace(relative=True)
    if graph.attr is not None or graph.weight is not None or layer.attention is not None:
        return fused.hkconv(layer, x_source, torch.zeros_like(x_target), graph, accuracy)
    # A node then sends one message along all its edges.
    (j, i), (sources, targets) = graph.edges.index, graph.edges.size
    each = torch.arange(sources, dtype=torch.int32, device=j.device)
    pairs = Edges(each.repeat(2, 1), each, torch.tensor(1, device="cpu"), (sources, sources))
    message = widen(fused.hkconv(layer, x_source, torch.zeros_like(x_source), Weighted(pairs), accuracy))
    ones = message.new_ones(j.size(0))
    degree = message.new_zeros(targets).index_add(0, i, ones).clamp_min(1).unsqueeze(1)
    return nodes.centroid(neighbour_sum(nodes.ambient(message), ones, j, i, targets) / degree)
