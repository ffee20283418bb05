"""The kernel points of HKConv, which lie far from each other but near the origin (Eq. 5)."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from hyperform.geometry.spaces import Space, as_space

_RESTARTS = 12
_STEPS = 1500


def kernel_points(count: int, dim: int, manifold: str | Space = "lorentz", radius: float | None = None) -> Tensor:
    """Return the `[count, dim]` points that minimise Eq. 5 at curvature -1, scaled by 1 / sqrt(c).

    The result is the same at every call, and no random state is touched.

    Args:
        count: The number of points. A single point is the origin, and two points lie opposite each other.
        dim: The dimension of the space.
        manifold: A space, or the name of a model. Euclidean space gets the Lorentz coordinates at curvature -1, so
            that a layer and its Euclidean twin have the same kernel points.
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
    # The origin is the geometric median of the optimal points, so they span at most count - 1 dimensions.
    spanned_dim = max(1, min(dim, count - 1))
    solution = torch.tensor(_minimise(count, spanned_dim), device="cpu")
    points = torch.nn.functional.pad(solution, (0, dim - solution.size(1)))
    if radius is not None and count > 1:
        tangents = space.formulas.logmap0(points)
        unit_length = 1.0 if space.is_flat else math.sqrt(space.c.item())
        points = space.formulas.expmap0(tangents * (radius * unit_length / tangents.norm(dim=1).max()))
    return space.lower(points.to(space.c.device), torch.get_default_dtype(), count_clamped=True).detach()


@cache
def _minimise(count: int, dim: int) -> np.ndarray:
    """Return the `[count, dim]` points that minimise Eq. 5, as the best of several runs of gradient descent.

    The loss is not differentiable at the origin, so half of the runs fix one point there.
    """
    if count == 1:
        return np.zeros((1, dim))
    if count == 2:
        return math.sinh(math.sqrt(0.5)) * np.array([[1.0], [-1.0]])
    is_free = np.ones((_RESTARTS, count, 1))
    is_free[::2, 0] = 0
    x = is_free * np.random.default_rng(0).normal(size=(_RESTARTS, count, dim)) / math.sqrt(dim)
    velocity = np.zeros_like(x)
    for step in range(_STEPS):
        _, gradient = _loss_and_gradient(x)
        gradient = gradient * is_free
        # Clip the gradient, because two points that start close repel each other without bound.
        gradient /= np.maximum(1, np.linalg.norm(gradient, axis=-1, keepdims=True))
        learning_rate = 0.05 * min(1, 3 * (1 - step / _STEPS)) ** 2
        velocity = 0.9 * velocity - learning_rate * gradient
        x = x + velocity
    loss, _ = _loss_and_gradient(x)
    return x[loss.argmin()]


def _loss_and_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss of Eq. 5 and its Riemannian gradient, for `[restarts, count, dim]` points.

    The loss is the sum of 1 / d(x_i, x_j) over all ordered pairs, plus the sum of the distances from the origin.
    """
    off_diagonal = 1 - np.eye(x.shape[1])
    norm = np.linalg.norm(x, axis=-1, keepdims=True)
    t = np.sqrt(1 + norm**2)
    cosh = np.maximum(t * t.swapaxes(1, 2) - x @ x.swapaxes(1, 2), 1 + 1e-12)
    distance = np.arccosh(cosh)
    loss = (off_diagonal / distance).sum((1, 2)) + np.arcsinh(norm).sum((1, 2))
    # The gradient of d(x, y) at x is (x cosh d - y) / sinh d.
    repulsion = 2 * off_diagonal / (distance**2 * np.sqrt(cosh**2 - 1))
    gradient = repulsion @ x - (repulsion * cosh).sum(-1, keepdims=True) * x + t * x / np.maximum(norm, 1e-300)
    return loss, gradient
