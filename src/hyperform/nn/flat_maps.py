"""The Euclidean twins of the paper's two linear maps. They have the same weights, in the same layout."""

import torch
from torch import Tensor

from hyperform.geometry import flat
from hyperform.geometry.hyperboloid import dot
from hyperform.ops.linear import MIN_SQUARED_NORM, SpatialMaps, TangentMaps, Transform, _apply_matrices


class FlatSpatialMaps(SpatialMaps):
    """K spatial linear maps (Eq. 4) of points whose time coordinate is 1."""

    def __call__(self, x: Tensor, tau: Transform | None = None, edge_attr: Tensor | None = None) -> Tensor:
        """Apply each map to each point: `[..., m]` -> `[..., K, n]`. `tau` is the activation and dropout."""
        x = flat.ambient(x)
        vector = _apply_matrices(self.weight, tau(x) if tau else x) + self.bias
        gate = _apply_matrices(self.gate_weight, x) + self.gate_bias
        if edge_attr is not None and self.edge_weight is not None:
            edge_terms = _apply_matrices(self.edge_weight, edge_attr)
            vector = vector + edge_terms[..., :-1]
            gate = gate + edge_terms[..., -1:]
        square = dot(vector, vector)
        inverse_norm = square.masked_fill(square < MIN_SQUARED_NORM, torch.inf).rsqrt()
        return vector * (self.scale * gate.sigmoid() * inverse_norm)


class FlatTangentMaps(TangentMaps):
    """K tangent linear maps (Eq. 1 to 3), which in Euclidean space are the affine maps W tau(x) + b."""

    def __call__(self, x: Tensor, tau: Transform | None = None, edge_attr: Tensor | None = None) -> Tensor:
        """Apply each map to each point: `[..., m]` -> `[..., K, n]`. `tau` is the activation and dropout."""
        vector = _apply_matrices(self.weight, tau(x) if tau else x) + self.bias
        if edge_attr is not None and self.edge_weight is not None:
            vector = vector + _apply_matrices(self.edge_weight, edge_attr)
        return vector
