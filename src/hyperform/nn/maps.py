"""The parameters of K hyperbolic linear maps, which `HyperbolicLinear` and `HKConv` share."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry.precision import widen
from hyperform.ops.linear import Maps, SpatialMaps, TangentMaps

_INITIAL_SCALE = 2.0


class LinearMaps(nn.Module):
    """`count` maps of one kind: "spatial" (Eq. 4) or "tangent" (Eq. 1). Calling it gives the maps.

    With `in_channels` of -1, the weights wait for `materialise`.
    """

    def __init__(self, kind: str, count: int, in_channels: int, out_channels: int, edge_dim: int | None = None) -> None:
        super().__init__()
        check_choice("linear", kind, ("spatial", "tangent"))
        if min(count, 1 if in_channels == -1 else in_channels, out_channels) < 1:
            raise ValueError(f"Sizes must be at least 1, not {in_channels} -> {out_channels}, {count} times.")
        # Eq. 4 also reads the time coordinate, in column 0, and has a gate, in the last row.
        extra = int(kind == "spatial")
        shape = (count, out_channels + extra, in_channels + extra)
        self.weight = nn.UninitializedParameter() if in_channels == -1 else nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(count, out_channels + extra))
        self.log_scale = nn.Parameter(torch.empty(count, 1)) if extra else None
        self.edge_weight = nn.Parameter(torch.empty(count, out_channels + extra, edge_dim)) if edge_dim else None
        self.point_parameters = () if extra else ("bias",)
        self.undecayed_parameters = ("log_scale",)
        self.reset_parameters()

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.weight, nn.UninitializedParameter)

    def width_of(self, weight: Tensor) -> int:
        """The dimension of the points that such weights take."""
        return weight.size(2) - (self.log_scale is not None)

    def materialise(self, in_channels: int) -> None:
        weight: Any = self.weight
        weight.materialize((*self.bias.shape, in_channels + (self.log_scale is not None)))
        nn.init.uniform_(weight, *_bounds(weight))

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Weights that wait cannot be detached."""
        super()._save_to_state_dict(state, prefix, keep_vars or self.is_lazy)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if self.is_lazy and (weight := state.get(prefix + "weight")) is not None:
            if nn.parameter.is_lazy(weight):
                return
            self.materialise(self.width_of(weight))
        super()._load_from_state_dict(state, prefix, *rest)

    def reset_parameters(self) -> None:
        for matrix in (self.weight, self.edge_weight):
            if matrix is not None and not nn.parameter.is_lazy(matrix):
                nn.init.uniform_(matrix, *_bounds(matrix))
        nn.init.zeros_(self.bias)
        if self.log_scale is not None:
            nn.init.constant_(self.log_scale, math.log(_INITIAL_SCALE))

    def forward(self) -> Maps:
        weight, bias = widen(self.weight), widen(self.bias)
        edge_weight = None if self.edge_weight is None else widen(self.edge_weight)
        if self.log_scale is None:
            return TangentMaps(weight, bias, edge_weight)
        scale = widen(self.log_scale).exp()
        return SpatialMaps(weight[:, :-1], bias[:, :-1], weight[:, -1:], bias[:, -1:], scale, edge_weight)


def _bounds(matrices: Tensor) -> tuple[float, float]:
    """Glorot's, for each of a stack."""
    bound = math.sqrt(6 / (matrices.size(1) + matrices.size(2)))
    return -bound, bound
