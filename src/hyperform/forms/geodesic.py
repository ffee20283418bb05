"""Geodesic simplices: their points, and the tangent frames there."""

from itertools import combinations

import torch
from torch import Tensor

from hyperform.geometry import Lorentz, Space, hyperboloid
from hyperform.geometry.precision import result_type


def geodesic_frames(space: Space, vertices: Tensor, barycentric: Tensor) -> tuple[Tensor, Tensor]:
    """Return the quadrature points of geodesic simplices, and the tangent frame at each point.

    The point with barycentric coordinates b is the centroid of the vertices under the weights sinh(b_i D), where D is
    the root mean square of the side lengths. These weights traverse an edge at constant speed. The weights b_i
    themselves would crowd the points of a long simplex into its middle, and the quadrature would converge slowly.

    Args:
        space: The space of the vertices and of the results.
        vertices: `[S, k + 1, n]`, the vertices of S simplices.
        barycentric: `[Q, k + 1]`, the barycentric coordinates of the quadrature points.

    Returns:
        `[Q, S, n]` points and `[Q, S, k, n]` frames. A frame holds the point's derivatives as b moves from vertex 0
        towards each of the other vertices.
    """
    lifted = space.lift(vertices.transpose(0, 1).contiguous())
    dtype = result_type(vertices)
    find_coefficients = _edge_coefficients if len(lifted) == 2 else _simplex_coefficients
    coefficients, derivatives = find_coefficients(lifted, barycentric.to(lifted))

    # Lorentz coordinates are a multiple of the lifted ones, so they can be combined directly, in their own dtype.
    is_lorentz = isinstance(space, Lorentz)
    corners = vertices.transpose(0, 1).to(dtype) if is_lorentz else lifted
    points = _linear_combination(coefficients, corners)
    frames = torch.stack([_linear_combination(derivative, corners) for derivative in derivatives], 2)
    if is_lorentz:
        return points, frames
    return space.lower(points, dtype), space.lower_tangent(points.unsqueeze(2), frames, dtype)


def _cosh_minus_one(first: Tensor, second: Tensor, first_time: Tensor, second_time: Tensor) -> Tensor:
    """Return cosh d - 1 for two lifted points, as half the squared Minkowski norm of their difference."""
    difference = first - second
    return (hyperboloid.dot(difference, difference) - (first_time - second_time).square()).clamp_min(0) / 2


def _edge_coefficients(lifted: Tensor, barycentric: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Compute `_simplex_coefficients` for k = 1, where the coefficients have the closed form sinh(b D) / sinh(D)."""
    first, second = lifted.unbind()
    first_time, second_time = hyperboloid.time(lifted).unbind()
    cosh_minus_one = _cosh_minus_one(first, second, first_time, second_time)
    sinh_square = cosh_minus_one * (cosh_minus_one + 2)
    length_over_sinh = hyperboloid.asinhc(sinh_square)
    length_square = sinh_square * length_over_sinh.square()

    b = barycentric.T[:, :, None, None]
    weights = b * hyperboloid.sinhc(b.square() * length_square)  # sinh(b D) / D
    signs = length_over_sinh.new_tensor([-1, 1]).view(2, 1, 1, 1)
    coefficients = weights * length_over_sinh
    derivative = (1 + length_square * weights.square()).sqrt() * (signs * length_over_sinh)
    return coefficients, [derivative]


def _simplex_coefficients(lifted: Tensor, barycentric: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Express each quadrature point as a linear combination of the `[k + 1, S, n]` lifted vertices.

    Returns:
        The `[k + 1, Q, S, 1]` coefficients, and their k derivatives along the sides that start at vertex 0.
    """
    corners = lifted.unbind()
    times = hyperboloid.time(lifted).unbind()
    count = len(corners)
    one = torch.ones_like(times[0])
    cosh = [[one] * count for _ in corners]
    side_squares = []
    for i, j in combinations(range(count), 2):
        cosh_minus_one = _cosh_minus_one(corners[i], corners[j], times[i], times[j])
        cosh[i][j] = cosh[j][i] = 1 + cosh_minus_one
        sinh_square = cosh_minus_one * (cosh_minus_one + 2)
        side_squares.append(sinh_square * hyperboloid.asinhc(sinh_square).square())
    mean_square = torch.stack(side_squares).mean(0)  # D^2

    b = barycentric.T[:, :, None, None]
    weights = b * hyperboloid.sinhc(b.square() * mean_square)  # sinh(b D) / D
    # With the Gram matrix G_ij = cosh d(x_i, x_j), the weighted sum of the vertices has the squared norm w . G w.
    gram = torch.stack([torch.stack(row) for row in cosh])
    gram_weights = (gram.unsqueeze(2) * weights).sum(1)
    inverse_norm = (weights * gram_weights).sum(0).rsqrt()
    coefficients = weights * inverse_norm

    # The derivative of a weight in its b is cosh(b D). `partials[i, j]` is the derivative of coefficient j in b_i.
    weight_derivatives = (1 + mean_square * weights.square()).sqrt() * inverse_norm
    identity = torch.eye(count, dtype=lifted.dtype, device=lifted.device)[:, :, None, None, None]
    partials = weight_derivatives.unsqueeze(1) * (identity - (gram_weights * inverse_norm).unsqueeze(1) * coefficients)
    return coefficients, list(partials[1:] - partials[0])


def _linear_combination(coefficients: Tensor, corners: Tensor) -> Tensor:
    """Sum `[k + 1, Q, S, 1]` coefficients times `[k + 1, S, n]` corners, to `[Q, S, n]`.

    The sum is taken over differences from corner 0, because large coefficients of close corners would cancel.
    """
    total = coefficients.sum(0).to(corners.dtype) * corners[0]
    for coefficient, corner in zip(coefficients[1:].to(corners.dtype), corners[1:], strict=True):
        total = total.addcmul(coefficient, corner - corners[0])
    return total
