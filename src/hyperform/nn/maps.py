"""The parameters of K hyperbolic linear maps, which `HyperbolicLinear` and `HKConv` share."""

import math

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry.precision import widen
from hyperform.geometry.spaces import Space
from hyperform.nn.flat_maps import FlatSpatialMaps, FlatTangentMaps
from hyperform.ops.linear import Maps, SpatialMaps, TangentMaps

_INITIAL_SCALE = 2.0


class LinearMaps(nn.Module):
    """The parameters of `count` linear maps of one kind: "spatial" (Eq. 4) or "tangent" (Eq. 1).

    Calling the module returns the maps, which are then applied to points. With `in_channels=-1`, the weight is
    uninitialised until `materialise` is called.
    """

    def __init__(self, kind: str, count: int, in_channels: int, out_channels: int, edge_dim: int | None = None) -> None:
        super().__init__()
        check_choice("linear", kind, ("spatial", "tangent"))
        if count < 1 or out_channels < 1 or (in_channels < 1 and in_channels != -1):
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
        """Whether the input dimension is still unknown."""
        return isinstance(self.weight, nn.UninitializedParameter)

    @property
    def is_spatial(self) -> bool:
        """Whether these are the maps of Eq. 4."""
        return self.log_scale is not None

    def in_channels_of(self, weight: Tensor) -> int:
        """Return the input dimension of maps of this kind that have the given weight."""
        return weight.size(2) - 1 if self.is_spatial else weight.size(2)

    def materialise(self, in_channels: int) -> None:
        """Create and initialise the lazy weight."""
        assert isinstance(self.weight, nn.UninitializedParameter)
        count, rows = self.bias.shape
        columns = in_channels + 1 if self.is_spatial else in_channels
        self.weight.materialize((count, rows, columns))
        _glorot_uniform(self.weight)

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        """Store an uninitialised weight as it is, because it cannot be detached."""
        super()._save_to_state_dict(state, prefix, keep_vars or self.is_lazy)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: object) -> None:
        """Let lazy maps take their input dimension from the weight that they load."""
        weight = state.get(prefix + "weight")
        if self.is_lazy and weight is not None:
            if nn.parameter.is_lazy(weight):
                return
            self.materialise(self.in_channels_of(weight))
        super()._load_from_state_dict(state, prefix, *arguments)

    def reset_parameters(self) -> None:
        for matrix in (self.weight, self.edge_weight):
            if matrix is not None and not nn.parameter.is_lazy(matrix):
                _glorot_uniform(matrix)
        nn.init.zeros_(self.bias)
        if self.log_scale is not None:
            nn.init.constant_(self.log_scale, math.log(_INITIAL_SCALE))

    def forward(self, space: Space | None = None) -> Maps:
        """Return the maps, with their weights in float64. They are hyperbolic unless `space` is Euclidean."""
        is_flat = space is not None and space.is_flat
        weight = widen(self.weight)
        bias = widen(self.bias)
        edge_weight = None if self.edge_weight is None else widen(self.edge_weight)
        if self.log_scale is None:
            return (FlatTangentMaps if is_flat else TangentMaps)(weight, bias, edge_weight)
        scale = widen(self.log_scale).exp()
        maps_class = FlatSpatialMaps if is_flat else SpatialMaps
        return maps_class(weight[:, :-1], bias[:, :-1], weight[:, -1:], bias[:, -1:], scale, edge_weight)


def _glorot_uniform(matrices: Tensor) -> None:
    """Initialise each matrix of a `[count, rows, columns]` stack by Glorot's uniform distribution."""
    bound = math.sqrt(6 / (matrices.size(1) + matrices.size(2)))
    nn.init.uniform_(matrices, -bound, bound)
