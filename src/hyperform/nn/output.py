"""Output layers, which map hyperbolic points to Euclidean vectors."""

import math

import torch
from torch import Tensor, nn

from hyperform.geometry.hyperboloid import dot, safe_sqrt
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space
from hyperform.ops import nodes


def logmap0(space: Space, x: Tensor) -> Tensor:
    """Return `space.logmap0(x)`, by the CPU kernel where that applies."""
    return nodes.logmap0(x) if space._kernels_accept(x) else space.logmap0(x)


class TangentOutput(nn.Module):
    """An output layer that applies a linear layer to `logmap0(x)` (Eq. 15).

    Args:
        in_channels: The dimension of the space.
        out_channels: The number of outputs.
        manifold: A space, or the name of a model.
    """

    def __init__(self, in_channels: int, out_channels: int, manifold: str | Space = "lorentz") -> None:
        super().__init__()
        self.space = as_space(manifold)
        self.lin = nn.Linear(in_channels, out_channels)

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()

    def forward(self, x: Tensor, *, _lifted: bool = False) -> Tensor:
        """Map `[..., in_channels]` points to `[..., out_channels]` outputs."""
        if _lifted:  # A traced `HKN` passes Lorentz coordinates at curvature -1.
            x = self.space.lower(x, x.dtype)
        return self.lin(logmap0(self.space, x))


class DistanceOutput(nn.Module):
    """An output layer whose logits are the negated distances to learned points (Eq. 16).

    Args:
        in_channels: The dimension of the space.
        out_channels: The number of points.
        manifold: A space, or the name of a model.
        bias: Whether to add a learned bias to each output.
    """

    point_parameters = ("points",)

    def __init__(
        self, in_channels: int, out_channels: int, manifold: str | Space = "lorentz", bias: bool = False
    ) -> None:
        super().__init__()
        self.space = as_space(manifold)
        self.points = nn.Parameter(torch.empty(out_channels, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.points, std=1 / math.sqrt(self.points.size(1)))
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        """Map `[..., in_channels]` points to `[..., out_channels]` logits."""
        distance = self.space.formulas.pairwise_dist(self.space.lift(x), widen(self.points))
        logits = -self.space._scale(distance, -1).to(result_type(x))
        return logits if self.bias is None else logits + self.bias


class HyperplaneOutput(nn.Module):
    r"""Hyperbolic multinomial logistic regression (Ganea et al., 2018), whose logits are distances to hyperplanes.

    Hyperplane k is orthogonal to the geodesic from the origin in the direction of the weight :math:`z_k`, and crosses
    it at the distance :math:`r_k` (Shimizu et al., 2021). Its logit is the signed distance from it, times
    :math:`|z_k|`. In Lorentz coordinates at curvature -1, that is

    .. math:: |z_k| \, \mathrm{asinh}(\cosh(r_k) \, x \cdot z_k / |z_k| - \sinh(r_k) \, t(x))

    Both parameters are ordinary vectors, so any optimiser can train them. In Euclidean space this is a linear layer.

    Args:
        in_channels: The dimension of the space.
        out_channels: The number of hyperplanes.
        manifold: A space, or the name of a model.
        bias: Whether to learn the offsets :math:`r_k`. Without them every hyperplane contains the origin.

    >>> HyperplaneOutput(8, 3)(torch.randn(5, 8)).shape
    torch.Size([5, 3])
    """

    def __init__(
        self, in_channels: int, out_channels: int, manifold: str | Space = "lorentz", bias: bool = True
    ) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"Sizes must be at least 1, not {in_channels} -> {out_channels}.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.space = as_space(manifold)
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels))
        # The offsets are distances at curvature -1, like the coordinates of every learned point.
        self.offset = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=1 / math.sqrt(self.in_channels))
        if self.offset is not None:
            nn.init.zeros_(self.offset)

    def forward(self, x: Tensor) -> Tensor:
        """Map `[..., in_channels]` points to `[..., out_channels]` logits."""
        weight = widen(self.weight)
        # A weight of 0 has no direction. Taking its norm as 1 gives it a gradient, so that it can leave 0.
        norm = safe_sqrt(dot(weight, weight))
        norm = norm.masked_fill(norm == 0, 1)
        offset = weight.new_zeros(self.out_channels) if self.offset is None else widen(self.offset)
        distance = self.space.formulas.hyperplane_dist(self.space.lift(x), weight / norm, offset)
        return (self.space._scale(distance, -1) * norm.squeeze(1)).to(result_type(x))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels})"
