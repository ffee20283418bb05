"""Output layers, which map hyperbolic points to Euclidean vectors."""

import math

import torch
from torch import Tensor, nn

from hyperform.geometry import hyperboloid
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
        distance = self.space._scale(hyperboloid.pairwise_dist(self.space.lift(x), widen(self.points)), -1)
        logits = -distance.to(result_type(x))
        return logits if self.bias is None else logits + self.bias
