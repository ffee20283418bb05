"""Weighted sums and centroids over each node's neighbourhood, in any space and under any transform of `torch.func`."""

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from hyperform.geometry import Space
from hyperform.geometry.precision import widen
from hyperform.geometry.tracing import is_transformed
from hyperform.ops import centroids, neighbours
from hyperform.ops.centroids import Neighbourhoods
from hyperform.ops.edges import Adjacency, Edges
from hyperform.ops.hops import Cut


def neighbour_sum(x: Tensor, weight: Tensor, source: Tensor, target: Tensor, num_targets: int) -> Tensor:
    """Add `weight * x[source]` to `out[target]` for each edge, and return the `[num_targets, n]` sums `out`."""
    if not is_transformed():
        return neighbours.neighbour_sum(x, weight, source, target, num_targets)
    terms = x.index_select(0, source) * weight.to(x.dtype).unsqueeze(1)
    return terms.new_zeros(num_targets, x.size(1)).index_add(0, target, terms)


def gcn_neighbourhoods(like: Tensor, edges: Edges, edge_weight: Tensor | None, cut: Cut | None) -> Neighbourhoods:
    """Return the weights of a GCN that adds a self loop to every node, on the device of `like`."""
    if edge_weight is None and is_transformed():
        # The result for unweighted edges is cached, and a tensor that was made inside `vmap` must not outlive it.
        edge_weight = torch.ones(edges.index.size(1), device=like.device)
    return centroids.as_in_gcn(like, edges, edge_weight, cut)


def shared_sum(source: Tensor, target: Tensor, neighbourhoods: Neighbourhoods, share: Tensor | float) -> Tensor:
    """Return (1 - share) times each target's vector, plus `share` times the weighted sum over its neighbourhood."""
    source_index, target_index = neighbourhoods.edge_index
    total = neighbour_sum(widen(source), neighbourhoods.weight, source_index, target_index, target.size(0))
    return _self_weight(neighbourhoods, share) * widen(target) + share * total


def shared_centroid(
    space: Space, source: Tensor, target: Tensor, neighbourhoods: Neighbourhoods, share: Tensor | float
) -> Tensor:
    """Return each target's centroid under the weights of `shared_sum`, in the coordinates of `space.lift`.

    Unlike the kernel `ops.centroids.centroid`, this supports Euclidean space and every kind of derivative.
    """
    ambient = space.formulas.ambient
    total = shared_sum(ambient(widen(source)), ambient(widen(target)), neighbourhoods, share)
    return space.formulas.normalize(total[:, 1:], total[:, :1], _self_weight(neighbourhoods, share))


def _self_weight(neighbourhoods: Neighbourhoods, share: Tensor | float) -> Tensor:
    """Return the `[targets, 1]` weight of each target itself: 1 - share, plus the share of its self loop."""
    return (1 - share + share * neighbourhoods.loop_weight).unsqueeze(1)


def gcn_sum(x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None, cut: Cut | None) -> Tensor:
    """Return A x for the normalised adjacency A of PyG's `gcn_norm`, on a `[2, E]` edge list.

    As in `gcn_norm`, each node without a self loop gets one of weight 1. With a `cut`, the edges are a sample: the
    degrees are then those of the whole graph, and the result has a row for each of the cut's targets.
    """
    assert isinstance(edge_index, Tensor)
    if cut is None:
        (source, target), weight = gcn_norm(edge_index, edge_weight, x.size(0), dtype=x.dtype)
        return neighbour_sum(x, weight, source, target, x.size(0))

    source, target = edge_index
    num_targets = cut.targets
    degree = cut.incoming + cut.loop.isnan()
    inverse_sqrt_degree = degree.to(x).rsqrt().nan_to_num(posinf=0)
    # Sampled self loops are left out here, because every target's self loop is added below.
    weight = inverse_sqrt_degree[source] * (inverse_sqrt_degree[:num_targets] * cut.scale)[target] * (source != target)
    if edge_weight is not None:
        weight = weight * edge_weight
    total = neighbour_sum(x, weight, source, target, num_targets)
    loop_weight = cut.loop.nan_to_num(1) * inverse_sqrt_degree.square()
    return total + x[:num_targets] * loop_weight[:num_targets, None]
