"""The paper's two hyperbolic linear maps, K at a time, on the hyperboloid of curvature -1."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.hyperboloid import dot

Transform = Callable[[Tensor], Tensor]

# Eq. 4 divides by the norm of a vector. Below this squared norm the vector counts as 0, and the result is the origin.
MIN_SQUARED_NORM = 1e-24
# The tangent map shortens its tangent vector to this length, and moves its bias point to within this distance of the
# origin. The rounding error of a centroid's gradient grows like e^(2 radius), and beyond the sum of these two limits it
# would exceed the gradient's fourth digit even in float64.
MAX_TANGENT_NORM = 10.0
MAX_BIAS_RADIUS = 4.0


def _clamp_norm(x: Tensor, limit: float) -> Tensor:
    """Shorten the vectors that are longer than `limit` to that length, and leave the others as they are."""
    return x * (dot(x, x) / limit**2).clamp_min(1).rsqrt()


def _apply_matrices(weight: Tensor, x: Tensor) -> Tensor:
    """Multiply each vector with each of K matrices: `[K, n, m]`, `[..., m]` -> `[..., K, n]`.

    With a weight of shape `[N, K, n, m]`, each of N vectors has its own matrices.
    """
    if weight.dim() == 4:
        return (weight * x[:, None, None]).sum(-1)
    return (x @ weight.flatten(0, 1).T).unflatten(-1, weight.shape[:2])


class SpatialMaps(NamedTuple):
    """K spatial linear maps (Eq. 4).

    The result has the direction of W tau([t; x]) + b, and the norm lambda sigmoid(v . [t; x] + b'). Edge features are
    multiplied by U, and added to the vector and to the gate.
    """

    weight: Tensor  # W: [K, n, m + 1]
    bias: Tensor  # b: [K, n]
    gate_weight: Tensor  # v: [K, 1, m + 1]
    gate_bias: Tensor  # b': [K, 1]
    scale: Tensor  # lambda: [K, 1]
    edge_weight: Tensor | None  # U: [K, n + 1, edge_dim], whose last row feeds the gate

    def __call__(self, x: Tensor, tau: Transform | None = None, edge_attr: Tensor | None = None) -> Tensor:
        """Apply each map to each point: `[..., m]` -> `[..., K, n]`. `tau` is the activation and dropout."""
        x = hyperboloid.ambient(x)
        vector = _apply_matrices(self.weight, tau(x) if tau else x) + self.bias
        gate = _apply_matrices(self.gate_weight, x) + self.gate_bias
        if edge_attr is not None and self.edge_weight is not None:
            vector = vector + _apply_matrices(self.edge_weight[:, :-1], edge_attr)
            gate = gate + _apply_matrices(self.edge_weight[:, -1:], edge_attr)
        square = dot(vector, vector)
        inverse_norm = square.masked_fill(square < MIN_SQUARED_NORM, torch.inf).rsqrt()
        return vector * (self.scale * gate.sigmoid() * inverse_norm)


class TangentMaps(NamedTuple):
    """K tangent linear maps (Eq. 1 to 3).

    The result is the bias point b, translated to expmap0(W tau(logmap0(x))). Edge features are multiplied by U, and
    added to the tangent vector. Unlike in the paper, the tangent vector and the bias point are bounded, by
    `MAX_TANGENT_NORM` and `MAX_BIAS_RADIUS`.
    """

    weight: Tensor  # W: [K, n, m]
    bias: Tensor  # b, a point: [K, n]
    edge_weight: Tensor | None  # U: [K, n, edge_dim]

    def bounded_bias(self) -> Tensor:
        """Return the bias points, moved to within `MAX_BIAS_RADIUS` of the origin."""
        return _clamp_norm(self.bias, math.sinh(MAX_BIAS_RADIUS))

    def __call__(self, x: Tensor, tau: Transform | None = None, edge_attr: Tensor | None = None) -> Tensor:
        """Apply each map to each point: `[..., m]` -> `[..., K, n]`. `tau` is the activation and dropout."""
        x = hyperboloid.logmap0(x)
        vector = _apply_matrices(self.weight, tau(x) if tau else x)
        if edge_attr is not None and self.edge_weight is not None:
            vector = vector + _apply_matrices(self.edge_weight, edge_attr)
        return hyperboloid.translate(hyperboloid.expmap0(_clamp_norm(vector, MAX_TANGENT_NORM)), self.bounded_bias())


Maps = SpatialMaps | TangentMaps
