"""The formulas of hyperbolic geometry, on the hyperboloid of curvature -1.

A point is stored as its spatial coordinates x, of shape `[..., n]`. Its time coordinate t(x) = sqrt(1 + |x|^2) is
derived, and [t(x); x] is its ambient vector. Scalars such as times and distances keep the last dimension, so their
shape is `[..., 1]`. "Eq." refers to Qu et al. (2024), "Hyperbolic Kernel Convolution: A Generic Framework".

Every function is smooth at the origin and for equal points. It computes in the dtype of its arguments, so callers
cast them with `precision.widen` first. In the error estimates, eps is the machine epsilon of that dtype.
"""

from collections.abc import Callable

import torch
from torch import Tensor

# Below this squared norm, three terms of a Taylor series are exact in float64.
_SERIES_BELOW = 1e-6


def dot(x: Tensor, y: Tensor) -> Tensor:
    """Return the Euclidean dot product over the last dimension: `[..., n]`, `[..., n]` -> `[..., 1]`."""
    return (x * y).sum(-1, keepdim=True)


def time(x: Tensor) -> Tensor:
    """Return the time coordinate t(x) = sqrt(1 + |x|^2): `[..., n]` -> `[..., 1]`."""
    return (1 + dot(x, x)).sqrt()


def ambient(x: Tensor) -> Tensor:
    """Return the ambient vector [t(x); x]: `[..., n]` -> `[..., 1 + n]`."""
    return torch.cat([time(x), x], -1)


def safe_sqrt(square: Tensor) -> Tensor:
    """Return the square root, whose gradient at 0 is taken to be 0 instead of infinity."""
    is_zero = square == 0
    return square.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)


def _divided_by_argument(function: Callable[[Tensor], Tensor], square: Tensor, c2: float, c4: float) -> Tensor:
    """Return function(r) / r, given `square` = r^2.

    The function must be odd, with the Taylor series r + c2 r^3 + c4 r^5 + ..., which is used near r = 0.
    """
    is_small = square < _SERIES_BELOW
    r = square.masked_fill(is_small, 1).sqrt()
    return torch.where(is_small, 1 + square * (c2 + c4 * square), function(r) / r)


def sinhc(square: Tensor) -> Tensor:
    """Return sinh(r) / r, given `square` = r^2."""
    return _divided_by_argument(torch.sinh, square, 1 / 6, 1 / 120)


def asinhc(square: Tensor) -> Tensor:
    """Return asinh(r) / r, given `square` = r^2."""
    return _divided_by_argument(torch.asinh, square, -1 / 6, 3 / 40)


def expmap0(v: Tensor) -> Tensor:
    """Map tangent vectors at the origin to points: v sinh(|v|) / |v|."""
    return v * sinhc(dot(v, v))


def logmap0(x: Tensor) -> Tensor:
    """Map points to tangent vectors at the origin: x asinh(|x|) / |x|. This is the inverse of `expmap0`."""
    return x * asinhc(dot(x, x))


def expmap_volume(v: Tensor) -> Tensor:
    """Return the logarithm of (sinh(|v|) / |v|)^(n - 1), the factor by which `expmap0` stretches volume at `v`."""
    return (v.size(-1) - 1) * sinhc(dot(v, v)).log()


def _scaled_ball_difference(u: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (1 + t(u)) (1 + t(x)) (p(u) - p(x)), t(u) and t(x), where p(x) = x / (1 + t(x)) is x in the Poincare ball.

    The difference is computed from u - x, so for points at a small distance d its relative error is eps t. The
    relative error of the Minkowski product would be eps t^2 / d^2.
    """
    time_u = time(u)
    time_x = time(x)
    difference = u - x
    total = u + x
    time_difference = dot(difference, total) / (time_u + time_x)
    return difference * (1 + (time_u + time_x) / 2) - total * (time_difference / 2), time_u, time_x


def dist(x: Tensor, y: Tensor) -> Tensor:
    """Return the geodesic distance: `[..., n]`, `[..., n]` -> `[..., 1]`."""
    gap, time_y, time_x = _scaled_ball_difference(y, x)
    return 2 * torch.asinh(safe_sqrt(dot(gap, gap) / ((1 + time_y) * (1 + time_x))) / 2)


def coordinate_distances(x: Tensor, y: Tensor) -> Tensor:
    """Return the Euclidean distances of all pairs of vectors, from their differences and without storing those."""
    return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")


def cdist(x: Tensor, y: Tensor) -> Tensor:
    """Return the distances of all pairs, with an error of eps t: `[..., P, n]`, `[..., R, n]` -> `[..., P, R]`.

    With p(x) = x / (1 + t(x)) in the Poincare ball, 2 sinh(d / 2) = |p(x) - p(y)| sqrt((1 + t(x)) (1 + t(y))).
    """
    scale_x = 1 + time(x)
    scale_y = 1 + time(y)
    ball_distances = coordinate_distances(x / scale_x, y / scale_y)
    return 2 * torch.asinh(ball_distances * (scale_x.sqrt() / 2) * scale_y.sqrt().mT)


def pairwise_dist(x: Tensor, y: Tensor) -> Tensor:
    """Return the distance from each point of `x` to each point of `y`: `[..., n]`, `[M, n]` -> `[..., M]`.

    This takes one matrix product, and is less accurate than `cdist`: its error for close points is t sqrt(eps).
    """
    cosh_minus_one = (time(x) * time(y).mT - x @ y.mT - 1).clamp_min(0)
    return 2 * torch.asinh(safe_sqrt(cosh_minus_one / 2))


def hyperplane_dist(x: Tensor, normal: Tensor, offset: Tensor) -> Tensor:
    """Return the signed distance from each point to each hyperplane: `[..., n]`, `[M, n]`, `[M]` -> `[..., M]`.

    A hyperplane is orthogonal to the geodesic from the origin in the direction of its unit `normal`, and crosses that
    geodesic at the signed distance `offset`.
    """
    return torch.asinh(offset.cosh() * (x @ normal.mT) - offset.sinh() * time(x))


def ranking_vectors(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return a query and a key for each of `[N, n]` points, such that a query's products rank the keys by distance.

    They are [t(x); -x] and [t(x); x], whose product for two points is the hyperbolic cosine of their distance.
    """
    return ambient(-x), ambient(x)


def geodesic(x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    """Return the point at the `[..., 1]` fraction `t` of the way from `x` to `y`.

    For points at the distance d it is (sinh((1 - t) d) x + sinh(t d) y) / sinh(d). Going through the tangent space at
    `x` instead would lose all digits where `x` is far from the origin and the result is near it.
    """
    gap, time_y, time_x = _scaled_ball_difference(y, x)
    half_sinh_square = dot(gap, gap) / (4 * (1 + time_y) * (1 + time_x))  # sinh(d / 2)^2
    square = 4 * half_sinh_square * asinhc(half_sinh_square).square()  # d^2, which unlike d is smooth at 0
    weight_x, weight_y = (part * sinhc(part.square() * square) / sinhc(square) for part in (1 - t, t))
    return weight_x * x + weight_y * y


def relative(u: Tensor, x: Tensor) -> Tensor:
    """Return the position of `u` relative to `x` (Eq. 7): `u` under the Lorentz boost that takes `x` to the origin."""
    gap, time_u, time_x = _scaled_ball_difference(u, x)
    cosh_minus_one = dot(gap, gap) / (2 * (1 + time_u) * (1 + time_x))
    return (gap - cosh_minus_one * x) / (1 + time_x)


def translate(x: Tensor, u: Tensor) -> Tensor:
    """Return `u` under the Lorentz boost that takes the origin to `x`. This undoes `relative(u, x)`."""
    return u + x * (time(u) + dot(x, u) / (1 + time(x)))


def transport_from_origin(x: Tensor, v: Tensor) -> Tensor:
    """Parallel-transport the tangent vector `v` from the origin to `x`."""
    return v + x * (dot(x, v) / (1 + time(x)))


def transport_to_origin(x: Tensor, v: Tensor) -> Tensor:
    """Parallel-transport the tangent vector `v` from `x` to the origin."""
    t = time(x)
    return v - x * (dot(x, v) / (t * (1 + t)))


def transport(x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """Parallel-transport a tangent vector from `x` to `y`. `v` is that vector after `transport_to_origin`."""
    relative_y = relative(y, x)
    # The formula is v + <y, v> (x + y) / (1 + cosh d). Both <y, v> and cosh d are computed relative to x, which avoids
    # cancellation.
    correction = (x + y) * dot(relative_y, v) / (1 + time(relative_y))
    return transport_from_origin(x, v) + correction


def normalize(total: Tensor, total_time: Tensor, total_weight: Tensor | float) -> Tensor:
    """Scale a weighted sum of ambient vectors back onto the hyperboloid, which gives the points' centroid.

    Args:
        total: `[..., n]`, the weighted sum of the spatial coordinates.
        total_time: `[..., 1]`, the weighted sum of the time coordinates.
        total_weight: The sum of the weights. Where it is 0, the result is the origin.
    """
    square = total_time.square() - dot(total, total)
    # The Minkowski norm is at least the total weight. The clamp acts only beyond a radius of about 17, where
    # rounding has destroyed the difference above, and keeps the result finite there.
    square = square.clamp_min(total_weight**2 / 4)
    is_empty = square == 0
    return total * square.masked_fill(is_empty, 1).rsqrt().masked_fill(is_empty, 0)


def mean(x: Tensor, weight: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the weighted centroid of each group of points, in closed form, with an error of eps t^2.

    `weight` is `[..., 1]`, and `reduce` sums a tensor over the points of each group.
    """
    return normalize(reduce(weight * x), reduce(weight * time(x)), reduce(weight))


def centroid(
    x: Tensor,
    weight: Tensor,
    reduce: Callable[[Tensor], Tensor],
    broadcast: Callable[[Tensor], Tensor] = lambda centre: centre,
) -> Tensor:
    """Return the same centroids as `mean`, but accurately at any distance from the origin.

    `mean` gives a first estimate, and is then applied again to the points relative to that estimate. `broadcast` maps
    one value per group to one value per point. The result does not depend on the estimate, which therefore needs no
    gradient.
    """
    estimate = mean(x.detach(), weight.detach(), reduce)
    return translate(estimate, mean(relative(x, broadcast(estimate)), weight, reduce))


def bound(x: Tensor, limit: Tensor | float) -> Tensor:
    """Shrink `x` smoothly so that its Euclidean norm stays below `limit`. Near 0 this is the identity."""
    return x * (1 + dot(x, x) / limit**2).rsqrt()
