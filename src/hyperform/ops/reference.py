"""HKConv as the paper prints it. It serves every option, device and order of derivative."""

from typing import Any

import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen
from hyperform.ops.edges import Weighted
from hyperform.ops.filter import Filter
from hyperform.recompute import recomputed

# Numbers in one [edges, K, n] tensor of a chunk: on a CPU about what the cache holds, on a GPU enough to fill it.
CHUNK = {"cpu": 2**19, "other": 2**24}


def messages(layer: Filter, neighbour: Tensor, centre: Tensor, edge_attr: Tensor | None) -> Tensor:
    """Steps 1 and 2: `[E, m]`, `[E, m]` -> `[E, n]`."""
    seen = hyperboloid.relative(neighbour, centre)  # Eq. 7
    mapped = layer.maps(seen if layer.relative else neighbour, layer.tau, edge_attr)  # Eq. 8
    # Appendix E moves the kernel points to the centre in place of this, which gives the same distances.
    correlated = seen.unsqueeze(1) if layer.point_correlation else mapped
    weight = hyperboloid.dist(correlated, layer.kernel_points)
    weight = weight + (weight == 0).all(1, keepdim=True)
    message = hyperboloid.mean(mapped, weight, lambda terms: terms.sum(1))  # Eq. 9 and 10
    return layer.message_map(message).squeeze(1) if layer.message_map else message


def _sums(
    layer: Filter, x_source: Tensor, x_target: Tensor, index: Tensor, attr: Tensor | None, weight: Tensor | None
) -> tuple[Tensor, Tensor]:
    """For each target, the weighted sum of [1; t; message], and the score that its weights are under."""
    (source, target), attr, targets = index.long(), None if attr is None else widen(attr), x_target.size(0)
    message = messages(layer, x_source.index_select(0, source), x_target.index_select(0, target), attr)
    terms = torch.nn.functional.pad(hyperboloid.ambient(message), (1, 0), value=1.0)
    peak = terms.new_full((targets, 1), torch.finfo(terms.dtype).min)
    if layer.attention is not None:
        # A centroid ignores a common factor of its weights, so the softmax needs no denominator.
        score = hyperboloid.dot(hyperboloid.logmap0(message), layer.attention)
        peak = peak.scatter_reduce(0, target.unsqueeze(1), score.detach(), "amax")
        terms = terms * (score - peak[target]).exp()
    if weight is not None:
        terms = terms * weight.unsqueeze(1)
    return terms.new_zeros(targets, terms.size(1)).index_add(0, target, terms), peak


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: Weighted) -> Tensor:
    """Step 3, over chunks of edges that the backward pass computes again."""
    (count, width), edges = layer.maps.bias.shape, graph.edges
    # A chunk also costs a pass over all nodes, so it grows with them: the time stays linear in the edges.
    budget = CHUNK["cpu" if x_source.is_cpu else "other"]
    size = max(1, budget // (count * max(width, x_source.size(1))), sum(edges.counts) // count)
    pieces = [edges.index.split(size, 1)]
    pieces += [(None,) * len(pieces[0]) if t is None else t.split(size) for t in graph[1:]]
    chunks = list(zip(*pieces, strict=True))

    def sums(*tensors: Any) -> tuple[Tensor, Tensor]:
        return _sums(layer.with_tensors(tensors[5:]), *tensors[:5])

    total, peak = _sums(layer, x_source, x_target, *chunks[0])
    for chunk in chunks[1:]:
        part, part_peak = recomputed(sums, x_source, x_target, *chunk, *layer.tensors())
        if layer.attention is not None:
            highest = torch.maximum(peak, part_peak.detach())
            total, part, peak = total * (peak - highest).exp(), part * (part_peak.detach() - highest).exp(), highest
        total = total + part
    return hyperboloid.normalize(total[:, 2:], total[:, 1:2], total[:, :1])  # Eq. 11
