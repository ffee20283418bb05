"""HKConv in plain torch, following the paper's equations. It supports every option, device and order of derivative."""

import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.filter import Filter
from hyperform.recompute import recomputed

# The number of elements in a chunk's [edges, K, n] tensors: on a CPU about what the cache holds, and on a GPU enough to
# keep it busy.
CHUNK = {"cpu": 2**19, "other": 2**24}


def messages(layer: Filter, neighbour: Tensor, centre: Tensor, edge_attr: Tensor | None) -> Tensor:
    """Return the message of each edge (Eq. 7 to 10), from its two points: `[E, m]`, `[E, m]` -> `[E, n]`."""
    relative = hyperboloid.relative(neighbour, centre)  # Eq. 7
    mapped = layer.maps(relative if layer.relative else neighbour, layer.tau, edge_attr)  # Eq. 8
    # Appendix E translates the kernel points to the centre instead, which gives the same distances.
    compared = relative.unsqueeze(1) if layer.point_correlation else mapped
    weight = hyperboloid.dist(compared, layer.kernel_points)
    # Weights that are all zero count as equal.
    weight = weight + (weight == 0).all(1, keepdim=True)
    message = hyperboloid.mean(mapped, weight, lambda terms: terms.sum(1))  # Eq. 9 and 10
    return layer.message_map(message).squeeze(1) if layer.message_map else message


def _sum_messages(
    layer: Filter,
    x_source: Tensor,
    x_target: Tensor,
    edge_index: Tensor,
    edge_attr: Tensor | None,
    edge_weight: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Sum the messages of one chunk of edges.

    Returns:
        For each target, the weighted sum of [1; t(message); message] as `[targets, 2 + n]`, and its highest attention
        score as `[targets, 1]`. With attention, each weight has the factor exp(score - highest score).
    """
    source, target = edge_index.long()
    num_targets = x_target.size(0)
    edge_attr = None if edge_attr is None else widen(edge_attr)
    message = messages(layer, x_source.index_select(0, source), x_target.index_select(0, target), edge_attr)
    terms = torch.nn.functional.pad(hyperboloid.ambient(message), (1, 0), value=1.0)
    max_score = terms.new_full((num_targets, 1), torch.finfo(terms.dtype).min)
    if layer.attention is not None:
        # A centroid ignores a common factor of its weights, so the softmax needs no denominator.
        score = hyperboloid.dot(hyperboloid.logmap0(message), layer.attention)
        max_score = max_score.scatter_reduce(0, target.unsqueeze(1), score.detach(), "amax")
        terms = terms * (score - max_score[target]).exp()
    if edge_weight is not None:
        terms = terms * edge_weight.unsqueeze(1)
    return terms.new_zeros(num_targets, terms.size(1)).index_add(0, target, terms), max_score


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: WeightedEdges) -> Tensor:
    """Return the centroid of each target's messages (Eq. 11): `[sources, m]`, `[targets, m]` -> `[targets, n]`.

    The edges are processed in chunks. All chunks but the first are recomputed in the backward pass, to save memory.
    """
    if torch.compiler.is_exporting():
        # A number of chunks would fix the number of edges in the exported program.
        total, _ = _sum_messages(layer, x_source, x_target, graph.edges.index, graph.attr, graph.weight)
        return hyperboloid.normalize(total[:, 2:], total_time=total[:, 1:2], total_weight=total[:, :1])
    kernel_size, out_channels = layer.maps.bias.shape
    elements_per_edge = kernel_size * max(out_channels, x_source.size(1))
    elements_per_chunk = CHUNK["cpu" if x_source.is_cpu else "other"]
    # Each chunk also costs a pass over all nodes, so chunks grow with the nodes to keep the time linear in the edges.
    chunk_size = max(1, elements_per_chunk // elements_per_edge, sum(graph.edges.counts) // kernel_size)
    indices = graph.edges.index.split(chunk_size, 1)
    attrs = (None,) * len(indices) if graph.attr is None else graph.attr.split(chunk_size)
    weights = (None,) * len(indices) if graph.weight is None else graph.weight.split(chunk_size)

    def sum_chunk(
        x_source: Tensor,
        x_target: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None,
        edge_weight: Tensor | None,
        *layer_tensors: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Call `_sum_messages` with every tensor as an argument, as `recomputed` requires."""
        return _sum_messages(layer.with_tensors(layer_tensors), x_source, x_target, edge_index, edge_attr, edge_weight)

    total, max_score = _sum_messages(layer, x_source, x_target, indices[0], attrs[0], weights[0])
    for index, attr, weight in zip(indices[1:], attrs[1:], weights[1:], strict=True):
        chunk_total, chunk_max = recomputed(sum_chunk, x_source, x_target, index, attr, weight, *layer.tensors())
        if layer.attention is not None:
            # Rescale both sums to the higher of their maximum scores.
            new_max = torch.maximum(max_score, chunk_max.detach())
            total = total * (max_score - new_max).exp()
            chunk_total = chunk_total * (chunk_max.detach() - new_max).exp()
            max_score = new_max
        total = total + chunk_total
    return hyperboloid.normalize(total[:, 2:], total_time=total[:, 1:2], total_weight=total[:, :1])  # Eq. 11
