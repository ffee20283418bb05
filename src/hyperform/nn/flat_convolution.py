"""The Euclidean twin of HKConv: Eq. 7 to 12 with differences, Euclidean distances and weighted means."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hyperform.geometry import flat
from hyperform.geometry.hyperboloid import dot
from hyperform.nn.aggregation import neighbour_sum
from hyperform.nn.maps import LinearMaps
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.filter import Filter
from hyperform.ops.linear import Maps
from hyperform.recompute import recomputed

if TYPE_CHECKING:
    from hyperform.nn.convolution import HKConvBase

# The number of elements in a chunk's [edges, K, n] tensors.
CHUNK = {"cpu": 2**19, "other": 2**24}


def convolve(
    conv: "HKConvBase", source: Tensor, target: Tensor | None, graph: WeightedEdges, dtype: torch.dtype
) -> Tensor:
    """Apply a layer whose space is Euclidean. If `target` is None, the targets are the first sources.

    No formula cancels here, so the layer computes in `dtype`, the dtype of its input, and not in float64.
    """
    if conv.backend == "fused":
        raise ValueError('The fused kernel does not support Euclidean space. Use backend="auto".')

    def cast(tensor: Tensor | None) -> Tensor | None:
        return None if tensor is None else tensor.to(dtype)

    def flat_maps(module: LinearMaps) -> Maps:
        maps = module(conv.space)
        return maps._make(map(cast, maps))

    layer = conv._filter()._replace(
        maps=flat_maps(conv.maps),
        message_map=None if conv.message_map is None else flat_maps(conv.message_map),
        kernel_points=conv.kernel_points.to(dtype),
        attention=cast(conv.attention),
    )
    source = source.to(dtype)
    target = source if target is None else target.to(dtype)
    graph = WeightedEdges(graph.edges, cast(graph.attr), cast(graph.weight))
    with torch.autocast(source.device.type, enabled=False):
        out, total_weight = _mean_of_messages(layer, source, target, graph)
        if conv.update_map is None:
            return out
        # Eq. 12 applies another linear map, whose bias must not move a node without neighbours from the origin.
        return flat_maps(conv.update_map)(out).squeeze(1) * (total_weight > 0)


def _mean_of_messages(layer: Filter, source: Tensor, target: Tensor, graph: WeightedEdges) -> tuple[Tensor, Tensor]:
    """Return the weighted mean of each target's messages (Eq. 11), and the `[targets, 1]` sum of their weights."""
    num_targets = graph.edges.counts[1]
    source_index, target_index = graph.edges.index.long()

    if layer.relative or layer.point_correlation or layer.tau is not None or graph.attr is not None:
        messages = _edge_messages(layer, source, target, graph)
        message_of_edge = torch.arange(source_index.size(0), device=source.device)
    else:
        # A node sends the same message along all its edges, so that message is computed once.
        messages = _messages(layer, source, source, None)
        message_of_edge = source_index

    weight = source.new_ones(source_index.size(0)) if graph.weight is None else graph.weight
    if layer.attention is not None:
        # A mean ignores a common factor of its weights, so the softmax needs no denominator.
        score = dot(messages, layer.attention).squeeze(1)[message_of_edge]
        max_score = score.new_full((num_targets,), -torch.inf).scatter_reduce(0, target_index, score.detach(), "amax")
        weight = weight * (score - max_score[target_index]).exp()
    total = neighbour_sum(flat.ambient(messages), weight, message_of_edge, target_index, num_targets)
    total_weight = total[:, :1]
    return flat.normalize(total[:, 1:], total_weight, total_weight), total_weight


def _messages(layer: Filter, neighbour: Tensor, centre: Tensor, edge_attr: Tensor | None) -> Tensor:
    """Return the message of each edge (Eq. 7 to 10), from its two points: `[E, m]`, `[E, m]` -> `[E, n]`."""
    relative = neighbour - centre
    mapped = layer.maps(relative if layer.relative else neighbour, layer.tau, edge_attr)
    weight = flat.dist(relative.unsqueeze(1) if layer.point_correlation else mapped, layer.kernel_points)
    # Weights that are all zero count as equal.
    weight = weight + (weight == 0).all(1, keepdim=True)
    message = flat.centroid(mapped, weight, lambda terms: terms.sum(1))
    return layer.message_map(message).squeeze(1) if layer.message_map else message


def _edge_messages(layer: Filter, source: Tensor, target: Tensor, graph: WeightedEdges) -> Tensor:
    """Return the `[E, n]` messages. All chunks of edges but the first are recomputed in the backward pass."""

    def chunk_messages(
        source: Tensor, target: Tensor, edge_index: Tensor, edge_attr: Tensor | None, *layer_tensors: Tensor | None
    ) -> tuple[Tensor]:
        neighbour = source.index_select(0, edge_index[0])
        centre = target.index_select(0, edge_index[1])
        return (_messages(layer.with_tensors(layer_tensors), neighbour, centre, edge_attr),)

    index = graph.edges.index.long()
    attr = graph.attr
    if torch.compiler.is_exporting():
        # A number of chunks would fix the number of edges in the exported program.
        return chunk_messages(source, target, index, attr, *layer.tensors())[0]

    kernel_size, out_channels = layer.maps.bias.shape
    elements_per_edge = kernel_size * max(out_channels, source.size(1))
    # A chunk's backward pass visits all nodes, so chunks grow with the nodes to keep the time linear in the edges.
    chunk_size = max(
        1, CHUNK["cpu" if source.is_cpu else "other"] // elements_per_edge, sum(graph.edges.counts) // kernel_size
    )
    indices = index.split(chunk_size, 1)
    attrs = (None,) * len(indices) if attr is None else attr.split(chunk_size)
    chunks = list(chunk_messages(source, target, indices[0], attrs[0], *layer.tensors()))
    for chunk_index, chunk_attr in zip(indices[1:], attrs[1:], strict=True):
        chunks += recomputed(chunk_messages, source, target, chunk_index, chunk_attr, *layer.tensors())
    return torch.cat(chunks)
