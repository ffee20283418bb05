"""Quadrature rules on the simplex that do not depend on the order of its vertices."""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

# A quadrature rule: its points and their weights.
Rule = tuple[np.ndarray, np.ndarray]


def quadrature(k: int, degree: int) -> tuple[Tensor, Tensor]:
    """Return the barycentric points `[Q, k + 1]` and the weights `[Q]` of a quadrature rule on the k-simplex.

    The weighted sum over the points is the exact mean of any polynomial up to `degree`. The rule is invariant under
    permutations of the vertices. The weights are float64 and sum to 1. They are positive for edges and triangles.

    >>> quadrature(2, 1)
    (tensor([[0.3333, 0.3333, 0.3333]], dtype=torch.float64), tensor([1.], dtype=torch.float64))
    """
    if k < 0 or degree < 0:
        raise ValueError(f"k and degree must not be negative, but are {k} and {degree}.")
    points, weights = _rule(k, degree)
    return torch.tensor(points), torch.tensor(weights)


@cache
def _rule(k: int, degree: int) -> Rule:
    """Choose a rule for the k-simplex that is exact up to `degree`."""
    if k == 0 or degree <= 1:
        return np.full((1, k + 1), 1 / (k + 1)), np.ones(1)
    if k == 1:
        positions, weights = _gauss_jacobi(degree, 0)
        return np.stack([positions[::-1], positions], 1), weights
    if degree == 2:
        return _orbit(k, (1 - (k + 2) ** -0.5) / (k + 1)), np.full(k + 1, 1 / (k + 1))
    if k == 2 and degree <= 5:
        return _radon()
    # The cone rule is numerically stable at any degree, but its number of points multiplies with each dimension.
    if k <= 3 and degree > 5:
        return _cone_rule(k, degree)
    return _grundmann_moeller(k, degree)


def _orbit(k: int, coordinate: float) -> np.ndarray:
    """Return the k + 1 points whose barycentric coordinates all equal `coordinate`, except for one."""
    return coordinate + (1 - (k + 1) * coordinate) * np.eye(k + 1)


def _gauss_jacobi(degree: int, power: int) -> Rule:
    """Return the Gauss rule for the mean over [0, 1] under a density proportional to r^power.

    The points and weights come from the eigenvalues and eigenvectors of the Jacobi matrix (Golub and Welsch).
    """
    i = np.arange(1, degree // 2 + 1)
    twice = 2 * i + power
    diagonal = np.append(power / (power + 2), power**2 / (twice * (twice + 2)))
    subdiagonal = 2 * i * (i + power) / (twice * np.sqrt(twice**2 - 1))
    roots, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(subdiagonal, -1))
    return (1 + roots) / 2, vectors[0] ** 2


def _radon() -> Rule:
    """Return Radon's rule for triangles, which has seven points and degree 5."""
    roots = np.array([-1, 1]) * math.sqrt(15)
    points = np.vstack([np.full(3, 1 / 3), *(_orbit(2, (6 + root) / 21) for root in roots)])
    return points, np.append(9 / 40, np.repeat((155 + roots) / 1200, 3))


def _cone_rule(k: int, degree: int) -> Rule:
    """Divide the simplex into cones from its centre over each facet, and return the union of their rules.

    A cone's rule is the product of the facet's rule and a Gauss rule along the radius.
    """
    facet, facet_weights = _rule(k - 1, degree)
    radii, radial_weights = _gauss_jacobi(degree, k - 1)
    facet_points = np.vstack([np.insert(facet, vertex, 0, axis=1) for vertex in range(k + 1)])
    points = (1 - radii[:, None, None]) / (k + 1) + radii[:, None, None] * facet_points
    return points.reshape(-1, k + 1), np.outer(radial_weights, np.tile(facet_weights, k + 1)).ravel() / (k + 1)


def _grundmann_moeller(k: int, degree: int) -> Rule:
    """Return the rule of Grundmann and Moeller (1978), which has few points in any dimension but negative weights."""
    s = degree // 2
    points = []
    weights = []
    for i in range(s + 1):
        scale = 2 * (s - i) + k + 1
        divisor = 4**s * math.factorial(i) * math.factorial(scale + i)
        for vertices in combinations_with_replacement(range(k + 1), s - i):
            points.append([(2 * vertices.count(vertex) + 1) / scale for vertex in range(k + 1)])
            weights.append((-1) ** i * scale ** (2 * s + 1) * math.factorial(k) / divisor)
    return np.array(points), np.array(weights)
