"""The formulas of Euclidean geometry, under the names and with the shapes of those in `hyperboloid`.

Each is the limit of its hyperbolic counterpart as the curvature goes to 0, in which every time coordinate is 1.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from hyperform.geometry.hyperboloid import coordinate_distances, dot, safe_sqrt


def ambient(x: Tensor) -> Tensor:
    """Return the homogeneous coordinates [1; x]."""
    return pad(x, (1, 0), value=1.0)


def expmap0(v: Tensor) -> Tensor:
    """Return the vector, which is its own end point."""
    return v


def logmap0(x: Tensor) -> Tensor:
    """Return the point, which is its own position vector."""
    return x


def expmap_volume(v: Tensor) -> Tensor:
    """Return 0, the logarithm of the factor by which `expmap0` stretches volume."""
    return torch.zeros_like(v[..., :1])


def dist(x: Tensor, y: Tensor) -> Tensor:
    """Return |x - y|."""
    difference = x - y
    return safe_sqrt(dot(difference, difference))


def cdist(x: Tensor, y: Tensor) -> Tensor:
    """Return the distances of all pairs, as accurately as `dist`."""
    return coordinate_distances(x, y)


def pairwise_dist(x: Tensor, y: Tensor) -> Tensor:
    """Return the distances of all pairs by one matrix product, which is less accurate for close points."""
    return safe_sqrt((dot(x, x) + dot(y, y).squeeze(-1) - 2 * x @ y.mT).clamp_min(0))


def hyperplane_dist(x: Tensor, normal: Tensor, offset: Tensor) -> Tensor:
    """Return the signed distance from each point to each hyperplane."""
    return x @ normal.mT - offset


def ranking_vectors(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return [1; -2 x] and [|x|^2; x], whose product for two points x and y is |x - y|^2 - |x|^2."""
    centred = x - x.mean(0)  # Far from the origin, the two terms of the product would cancel.
    return ambient(-2 * centred), torch.cat([dot(centred, centred), centred], -1)


def geodesic(x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    """Return (1 - t) x + t y."""
    return (1 - t) * x + t * y


def relative(u: Tensor, x: Tensor) -> Tensor:
    """Return u - x."""
    return u - x


def translate(x: Tensor, u: Tensor) -> Tensor:
    """Return x + u."""
    return x + u


def transport_to_origin(x: Tensor, v: Tensor) -> Tensor:
    """Return `v`, broadcast against `x`."""
    return torch.broadcast_tensors(x, v)[1]


def transport(x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """Return `v`, broadcast against `x` and `y`."""
    return torch.broadcast_tensors(x, y, v)[2]


def normalize(total: Tensor, total_time: Tensor, total_weight: Tensor | float) -> Tensor:
    """Divide a weighted sum of points by `total_time`, which is the sum of the weights. An empty sum stays 0."""
    return total / total_time.masked_fill(total_time == 0, 1)


def centroid(
    x: Tensor,
    weight: Tensor,
    reduce: Callable[[Tensor], Tensor],
    broadcast: Callable[[Tensor], Tensor] = lambda centre: centre,
) -> Tensor:
    """Return the weighted mean of each group of points."""
    total_weight = reduce(weight)
    return normalize(reduce(weight * x), total_weight, total_weight)
