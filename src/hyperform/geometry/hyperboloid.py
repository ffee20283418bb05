"""The formulas of hyperbolic space, written once: on the hyperboloid of curvature -1.

A point is its spatial coordinates x, with time t(x) = sqrt(1 + |x|^2) derived. Every function is smooth at
the origin and for equal points, and computes in the type that it is given; callers `widen` first.
"""

from collections.abc import Callable

import torch
from torch import Tensor

# Below this squared norm, three terms of a Taylor series are exact in float64.
_SERIES_BELOW = 1e-6


def dot(x: Tensor, y: Tensor) -> Tensor:
    """The Euclidean product over the last dimension, which is kept."""
    return (x * y).sum(-1, keepdim=True)


def time(x: Tensor) -> Tensor:
    return (1 + dot(x, x)).sqrt()


def ambient(x: Tensor) -> Tensor:
    """[t(x); x]."""
    return torch.cat([time(x), x], -1)


def safe_sqrt(square: Tensor) -> Tensor:
    """The square root, with the subgradient 0 in place of infinity at 0."""
    zero = square == 0
    return square.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def _over_argument(function: Callable[[Tensor], Tensor], square: Tensor, c2: float, c4: float) -> Tensor:
    """function(r) / r from r^2, for an odd function r + c2 r^3 + c4 r^5 + ..."""
    small = square < _SERIES_BELOW
    r = square.masked_fill(small, 1).sqrt()
    return torch.where(small, 1 + square * (c2 + c4 * square), function(r) / r)


def sinhc(square: Tensor) -> Tensor:
    """sinh(r) / r from r^2."""
    return _over_argument(torch.sinh, square, 1 / 6, 1 / 120)


def asinhc(square: Tensor) -> Tensor:
    """asinh(r) / r from r^2."""
    return _over_argument(torch.asinh, square, -1 / 6, 3 / 40)


def expmap0(v: Tensor) -> Tensor:
    return v * sinhc(dot(v, v))


def logmap0(x: Tensor) -> Tensor:
    return x * asinhc(dot(x, x))


def _separation(u: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With p(x) = x / (1 + t(x)) in the Poincare ball: (1 + t(u)) (1 + t(x)) (p(u) - p(x)), t(u) and t(x).

    It is built from u - x, so its relative error for close points is eps t, where that of the Minkowski
    product is eps t^2 / d^2.
    """
    tu, tx = time(u), time(x)
    difference, total = u - x, u + x
    time_difference = dot(difference, total) / (tu + tx)
    return difference * (1 + (tu + tx) / 2) - total * (time_difference / 2), tu, tx


def dist(x: Tensor, y: Tensor) -> Tensor:
    """The geodesic distance, with the last dimension kept."""
    gap, ty, tx = _separation(y, x)
    return 2 * torch.asinh(safe_sqrt(dot(gap, gap) / ((1 + ty) * (1 + tx))) / 2)


def pairwise_dist(x: Tensor, y: Tensor) -> Tensor:
    """`[..., n]`, `[M, n]` -> `[..., M]`, by one matrix product. Its error for close points is t sqrt(eps)."""
    cosh_excess = (time(x) * time(y).mT - x @ y.mT - 1).clamp_min(0)
    return 2 * torch.asinh(safe_sqrt(cosh_excess / 2))


def relative(u: Tensor, x: Tensor) -> Tensor:
    """Eq. 7: `u` under the boost that takes `x` to the origin."""
    gap, tu, tx = _separation(u, x)
    cosh_excess = dot(gap, gap) / (2 * (1 + tu) * (1 + tx))
    return (gap - cosh_excess * x) / (1 + tx)


def translate(x: Tensor, u: Tensor) -> Tensor:
    """`u` under the boost that takes the origin to `x`."""
    return u + x * (time(u) + dot(x, u) / (1 + time(x)))


def from_origin(x: Tensor, v: Tensor) -> Tensor:
    """Parallel transport of `v` from the origin to `x`."""
    return v + x * (dot(x, v) / (1 + time(x)))


def to_origin(x: Tensor, v: Tensor) -> Tensor:
    """Parallel transport of `v` from `x` to the origin."""
    t = time(x)
    return v - x * (dot(x, v) / (t * (1 + t)))


def normalize(total: Tensor, total_time: Tensor, total_weight: Tensor | float) -> Tensor:
    """The centroid, from the weighted sums of the points and of their times. No weight gives the origin."""
    square = total_time.square() - dot(total, total)
    # The Minkowski norm is at least the total weight. The floor acts only past radius 17 or so, where
    # rounding has destroyed the difference above, and keeps the result finite there.
    square = square.clamp_min(total_weight**2 / 4)
    empty = square == 0
    return total * square.masked_fill(empty, 1).rsqrt().masked_fill(empty, 0)


def mean(x: Tensor, weight: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """The centroid in closed form, where `reduce` sums over each group. Its error is eps t^2."""
    return normalize(reduce(weight * x), reduce(weight * time(x)), reduce(weight))


def centroid(
    x: Tensor,
    weight: Tensor,
    reduce: Callable[[Tensor], Tensor],
    spread: Callable[[Tensor], Tensor] = lambda centre: centre,
) -> Tensor:
    """`mean`, accurate at any radius: taken again as seen from a first estimate.

    `spread` gives each point the value of its group. The result does not depend on the estimate, which
    therefore needs no gradient.
    """
    estimate = mean(x.detach(), weight.detach(), reduce)
    return translate(estimate, mean(relative(x, spread(estimate)), weight, reduce))


def bound(x: Tensor, limit: Tensor | float) -> Tensor:
    """Shrink `x` smoothly so that its norm stays under `limit`. Near 0 this is the identity."""
    return x * (1 + dot(x, x) / limit**2).rsqrt()
