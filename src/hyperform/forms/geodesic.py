"""Geodesic simplices: their points, and the tangent frames there."""

from itertools import combinations

import torch
from torch import Tensor

from hyperform.geometry import Lorentz, Space, hyperboloid
from hyperform.geometry.precision import result_type


def geodesic_frames(space: Space, vertices: Tensor, barycentric: Tensor) -> tuple[Tensor, Tensor]:
    """`[S, k + 1, n]` vertices and `[Q, k + 1]` coordinates -> `[Q, S, n]` points and `[Q, S, k, n]` frames.

    A point is the centroid of the vertices under the weights sinh(b_i D), for barycentric b and the root mean
    square D of the sides. That runs along an edge at constant speed. The weights b_i themselves would crowd the
    points of a long simplex into its middle, where a quadrature converges slowly.
    """
    lifted, dtype = space.lift(vertices.transpose(0, 1).contiguous()), result_type(vertices)
    shares, slopes = (_edge_shares if len(lifted) == 2 else _centroid_shares)(lifted, barycentric.to(lifted))
    if isinstance(space, Lorentz):
        # These coordinates are the hyperboloid's own, so the vectors need not be widened.
        corners = vertices.transpose(0, 1).to(dtype)
        return _combined(shares, corners), torch.stack([_combined(slope, corners) for slope in slopes], 2)
    points = _combined(shares, lifted)
    frames = torch.stack([_combined(slope, lifted) for slope in slopes], 2)
    return space.lower(points, dtype), space.lower_tangent(points.unsqueeze(2), frames, dtype)


def _edge_shares(lifted: Tensor, barycentric: Tensor) -> tuple[Tensor, list[Tensor]]:
    """`_centroid_shares` for edges, where they are sinh(b D) / sinh(D)."""
    (first, second), (start, end) = lifted.unbind(), hyperboloid.time(lifted).unbind()
    excess = (hyperboloid.dot(gap := first - second, gap) - (start - end).square()).clamp_min(0) / 2
    sinh_square = excess * (excess + 2)
    ratio = hyperboloid.asinhc(sinh_square)
    square, b = sinh_square * ratio.square(), barycentric.T[:, :, None, None]
    weights = b * hyperboloid.sinhc(b.square() * square)
    signs = ratio.new_tensor([-1, 1]).view(2, 1, 1, 1)
    return weights * ratio, [(1 + square * weights.square()).sqrt() * (signs * ratio)]


def _centroid_shares(lifted: Tensor, barycentric: Tensor) -> tuple[Tensor, list[Tensor]]:
    """`[k + 1, Q, S, 1]` factors of the `[k + 1, S, n]` vertices, and their derivatives along each side from 0."""
    corners, times = lifted.unbind(), hyperboloid.time(lifted).unbind()
    count, one = len(corners), torch.ones_like(times[0])
    cosh, squares = [[one] * count for _ in corners], []
    for i, j in combinations(range(count), 2):
        gap = corners[i] - corners[j]
        excess = (hyperboloid.dot(gap, gap) - (times[i] - times[j]).square()).clamp_min(0) / 2
        cosh[i][j] = cosh[j][i] = 1 + excess
        sinh_square = excess * (excess + 2)
        squares.append(sinh_square * hyperboloid.asinhc(sinh_square).square())
    square, b = torch.stack(squares).mean(0), barycentric.T[:, :, None, None]
    weights = b * hyperboloid.sinhc(b.square() * square)
    pulls = (torch.stack([torch.stack(row) for row in cosh]).unsqueeze(2) * weights).sum(1)
    inverse_norm = (weights * pulls).sum(0).rsqrt()
    shares, rates = weights * inverse_norm, (1 + square * weights.square()).sqrt() * inverse_norm
    own = torch.eye(count, dtype=lifted.dtype, device=lifted.device)[:, :, None, None, None]
    partials = rates.unsqueeze(1) * (own - (pulls * inverse_norm).unsqueeze(1) * shares)
    return shares, list(partials[1:] - partials[0])


def _combined(factors: Tensor, corners: Tensor) -> Tensor:
    """The sum of factors times corners, through the sides: large factors of close corners would cancel."""
    total = factors.sum(0).to(corners.dtype) * corners[0]
    for factor, corner in zip(factors[1:].to(corners.dtype), corners[1:], strict=True):
        total = total.addcmul(factor, corner - corners[0])
    return total
