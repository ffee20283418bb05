"""The two hyperbolic linear maps, K at a time, on the hyperboloid of curvature -1."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.hyperboloid import dot

Transform = Callable[[Tensor], Tensor]

# Eq. 4 divides by the norm of a vector. Under this squared norm it has no direction, and gives the origin.
NO_DIRECTION = 1e-24


def _product(weight: Tensor, x: Tensor) -> Tensor:
    """`[K, n, m]`, `[..., m]` -> `[..., K, n]`. Each of N points may have its own weight, in `[N, K, n, m]`."""
    if weight.dim() == 4:
        return (weight * x[:, None, None]).sum(-1)
    return (x @ weight.flatten(0, 1).T).unflatten(-1, weight.shape[:2])


class SpatialMaps(NamedTuple):
    """Eq. 4: the direction of W tau([t; x]) + b, at the norm lambda sigmoid(v . [t; x] + b')."""

    weight: Tensor  # W: [K, n, m + 1]
    bias: Tensor  # b: [K, n]
    gate_weight: Tensor  # v: [K, 1, m + 1]
    gate_bias: Tensor  # b': [K, 1]
    scale: Tensor  # lambda: [K, 1]
    edge_weight: Tensor | None  # U: [K, n + 1, edge_dim], whose last row feeds the gate

    def __call__(self, x: Tensor, tau: Transform | None = None, edge_attr: Tensor | None = None) -> Tensor:
        """`[..., m]` -> `[..., K, n]`."""
        x = hyperboloid.ambient(x)
        vector = _product(self.weight, tau(x) if tau else x) + self.bias
        gate = _product(self.gate_weight, x) + self.gate_bias
        if edge_attr is not None and self.edge_weight is not None:
            vector = vector + _product(self.edge_weight[:, :-1], edge_attr)
            gate = gate + _product(self.edge_weight[:, -1:], edge_attr)
        square = dot(vector, vector)
        inverse_norm = square.masked_fill(square < NO_DIRECTION, torch.inf).rsqrt()
        return vector * (self.scale * gate.sigmoid() * inverse_norm)


class TangentMaps(NamedTuple):
    """Eq. 1 to 3: expmap0(W tau(logmap0(x))), then the bias point carried there."""

    weight: Tensor  # W: [K, n, m]
    bias: Tensor  # b, a point: [K, n]
    edge_weight: Tensor | None  # U: [K, n, edge_dim]

    def __call__(self, x: Tensor, tau: Transform | None = None, edge_attr: Tensor | None = None) -> Tensor:
        """`[..., m]` -> `[..., K, n]`."""
        x = hyperboloid.logmap0(x)
        vector = _product(self.weight, tau(x) if tau else x)
        if edge_attr is not None and self.edge_weight is not None:
            vector = vector + _product(self.edge_weight, edge_attr)
        return hyperboloid.translate(hyperboloid.expmap0(vector), self.bias)


Maps = SpatialMaps | TangentMaps
