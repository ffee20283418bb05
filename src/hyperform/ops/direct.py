"""HKConv with `relative=False`, computed by the fused kernel.

The kernel always maps relative positions. A neighbour's position relative to the origin is the neighbour itself, so it
is enough to put every target at the origin.
"""

import torch
from torch import Tensor

from hyperform.ops import centroids, fused
from hyperform.ops.edges import Edges, WeightedEdges
from hyperform.ops.filter import Filter


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: WeightedEdges, accuracy: torch.dtype) -> Tensor:
    """Compute the same result as `reference.hkconv`, to the accuracy of the dtype `accuracy`."""
    layer = layer._replace(relative=True)
    if graph.attr is not None or graph.weight is not None or layer.attention is not None:
        return fused.hkconv(layer, x_source, torch.zeros_like(x_target), graph, accuracy)

    # A node now sends the same message along all its edges. Compute it once, on a self loop, and then average.
    num_sources = x_source.size(0)
    node_ids = torch.arange(num_sources, dtype=torch.int32, device=x_source.device)
    self_loops = Edges(
        index=node_ids.repeat(2, 1),
        order=node_ids,
        largest_degree=torch.tensor(1, device="cpu"),
        counts=(num_sources, num_sources),
    )
    messages = fused.hkconv(layer, x_source, torch.zeros_like(x_source), WeightedEdges(self_loops), accuracy)
    origins = messages.new_zeros(x_target.size(0), messages.size(1))
    return centroids.centroid(messages, origins, centroids.uniform(messages, graph.edges), 1.0)
