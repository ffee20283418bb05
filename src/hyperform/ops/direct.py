"""HKConv with `relative=False`, on the fused kernel: a neighbour itself is that neighbour as seen from the origin."""

import torch
from torch import Tensor

from hyperform.ops import centroids, fused
from hyperform.ops.edges import Edges, Weighted
from hyperform.ops.filter import Filter


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: Weighted, accuracy: torch.dtype) -> Tensor:
    """The same as `reference.hkconv`, to the accuracy of the given type."""
    layer = layer._replace(relative=True)
    if graph.attr is not None or graph.weight is not None or layer.attention is not None:
        return fused.hkconv(layer, x_source, torch.zeros_like(x_target), graph, accuracy)
    # A node then sends one message along all its edges.
    sources = len(x_source)
    each = torch.arange(sources, dtype=torch.int32, device=x_source.device)
    pairs = Edges(each.repeat(2, 1), each, torch.tensor(1, device="cpu"), (sources, sources))
    message = fused.hkconv(layer, x_source, torch.zeros_like(x_source), Weighted(pairs), accuracy)
    origins = message.new_zeros(len(x_target), message.size(1))
    return centroids.centroid(message, origins, centroids.equally(message, graph.edges), 1.0)
