"""Kernel points: far from each other, and near the origin (Eq. 5)."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.spaces import Space, as_space

_STARTS = 12
_STEPS = 1500


def kernel_points(count: int, dim: int, manifold: str | Space = "lorentz", radius: float | None = None) -> Tensor:
    """The `[count, dim]` points that minimise Eq. 5 at curvature -1, scaled by 1 / sqrt(c).

    The result is the same at every call, and no random state is touched.

    Args:
        count: The number of points. One is the origin, and two are a symmetric pair.
        dim: The dimension of the space.
        manifold: A space, or the name of a model.
        radius: If given, all distances from the origin are scaled so that the largest is this.

    >>> kernel_points(2, 3, radius=math.asinh(1))
    tensor([[ 1.,  0.,  0.],
            [-1.,  0.,  0.]])
    """
    if count < 1 or dim < 1:
        raise ValueError(f"count and dim must be at least 1, not {count} and {dim}.")
    if radius is not None and not 0 < radius < math.inf:
        raise ValueError(f"radius must be positive, not {radius}.")
    space = as_space(manifold)
    # The origin is the median of the best points, so they span at most count - 1 dimensions.
    solved = torch.tensor(_minimiser(count, max(1, min(dim, count - 1))), device="cpu")
    lifted = torch.nn.functional.pad(solved, (0, dim - solved.size(1)))
    if radius is not None and count > 1:
        steps = hyperboloid.logmap0(lifted)
        lifted = hyperboloid.expmap0(steps * (radius * math.sqrt(space.c.item()) / steps.norm(dim=1).max()))
    return space.lower(lifted.to(space.c.device), torch.get_default_dtype(), counted=True).detach()


@cache
def _minimiser(count: int, dim: int) -> np.ndarray:
    """The best of several descents. The loss has a kink at the origin, so half of them pin a point there."""
    if count == 1:
        return np.zeros((1, dim))
    if count == 2:
        return math.sinh(math.sqrt(0.5)) * np.array([[1.0], [-1.0]])
    free = np.ones((_STARTS, count, 1))
    free[::2, 0] = 0
    x = free * np.random.default_rng(0).normal(size=(_STARTS, count, dim)) / math.sqrt(dim)
    velocity = np.zeros_like(x)
    for step in range(_STEPS):
        gradient = _loss_and_gradient(x)[1] * free
        # Two points that start close repel each other without bound.
        gradient /= np.maximum(1, np.linalg.norm(gradient, axis=-1, keepdims=True))
        velocity = 0.9 * velocity - 0.05 * min(1, 3 * (1 - step / _STEPS)) ** 2 * gradient
        x = x + velocity
    return x[_loss_and_gradient(x)[0].argmin()]


def _loss_and_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 5 for `[starts, count, dim]` points, and its Riemannian gradient."""
    others = 1 - np.eye(x.shape[1])
    norm = np.linalg.norm(x, axis=-1, keepdims=True)
    t = np.sqrt(1 + norm**2)
    cosh = np.maximum(t * t.swapaxes(1, 2) - x @ x.swapaxes(1, 2), 1 + 1e-12)
    distance = np.arccosh(cosh)
    loss = (others / distance).sum((1, 2)) + np.arcsinh(norm).sum((1, 2))
    # The gradient of d(x, y) at x is (x cosh d - y) / sinh d.
    push = 2 * others / (distance**2 * np.sqrt(cosh**2 - 1))
    gradient = push @ x - (push * cosh).sum(-1, keepdims=True) * x + t * x / np.maximum(norm, 1e-300)
    return loss, gradient
