"""Rules of integration on the simplex that do not depend on the order of its vertices."""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

Rule = tuple[np.ndarray, np.ndarray]


def quadrature(k: int, degree: int) -> tuple[Tensor, Tensor]:
    """Barycentric points `[Q, k + 1]` and weights `[Q]` that give the mean of any polynomial up to `degree`.

    The rule is the same under each permutation of the vertices. The weights are float64 and sum to 1. They are
    positive for edges and triangles.

    >>> quadrature(2, 1)
    (tensor([[0.3333, 0.3333, 0.3333]], dtype=torch.float64), tensor([1.], dtype=torch.float64))
    """
    if k < 0 or degree < 0:
        raise ValueError(f"k and degree must not be negative, but are {k} and {degree}.")
    points, weights = _rule(k, degree)
    return torch.tensor(points), torch.tensor(weights)


@cache
def _rule(k: int, degree: int) -> Rule:
    if k == 0 or degree <= 1:
        return np.full((1, k + 1), 1 / (k + 1)), np.ones(1)
    if k == 1:
        along, weights = _gauss(degree, 0)
        return np.stack([along[::-1], along], 1), weights
    if degree == 2:
        return _orbit(k, (1 - (k + 2) ** -0.5) / (k + 1)), np.full(k + 1, 1 / (k + 1))
    if k == 2 and degree <= 5:
        return _radon()
    # Cones are stable at any degree, but their points multiply with each dimension.
    return _cones(k, degree) if k <= 3 and degree > 5 else _grundmann_moeller(k, degree)


def _orbit(k: int, share: float) -> np.ndarray:
    """The k + 1 points that have this share of all vertices but one."""
    return share + (1 - (k + 1) * share) * np.eye(k + 1)


def _gauss(degree: int, power: int) -> Rule:
    """Gauss's rule for the mean over [0, 1] under the density r^power, from the eigenvalues of Jacobi's matrix."""
    i = np.arange(1, degree // 2 + 1)
    twice = 2 * i + power
    diagonal = np.append(power / (power + 2), power**2 / (twice * (twice + 2)))
    beside = 2 * i * (i + power) / (twice * np.sqrt(twice**2 - 1))
    roots, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
    return (1 + roots) / 2, vectors[0] ** 2


def _radon() -> Rule:
    """Radon's seven points of degree 5."""
    roots = np.array([-1, 1]) * math.sqrt(15)
    points = np.vstack([np.full(3, 1 / 3), *(_orbit(2, (6 + root) / 21) for root in roots)])
    return points, np.append(9 / 40, np.repeat((155 + roots) / 1200, 3))


def _cones(k: int, degree: int) -> Rule:
    """The simplex as a cone from its centre over each facet."""
    (facet, facet_weights), (radii, radial_weights) = _rule(k - 1, degree), _gauss(degree, k - 1)
    rim = np.vstack([np.insert(facet, vertex, 0, axis=1) for vertex in range(k + 1)])
    points = (1 - radii[:, None, None]) / (k + 1) + radii[:, None, None] * rim
    return points.reshape(-1, k + 1), np.outer(radial_weights, np.tile(facet_weights, k + 1)).ravel() / (k + 1)


def _grundmann_moeller(k: int, degree: int) -> Rule:
    """Grundmann and Moeller (1978): few points in any dimension, with weights of both signs."""
    s, points, weights = degree // 2, [], []
    for i in range(s + 1):
        scale = 2 * (s - i) + k + 1
        divisor = 4**s * math.factorial(i) * math.factorial(scale + i)
        for vertices in combinations_with_replacement(range(k + 1), s - i):
            points.append([(2 * vertices.count(vertex) + 1) / scale for vertex in range(k + 1)])
            weights.append((-1) ** i * scale ** (2 * s + 1) * math.factorial(k) / divisor)
    return np.array(points), np.array(weights)
