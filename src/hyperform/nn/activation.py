"""Activations of hyperbolic points."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn.resolver import activation_resolver

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type
from hyperform.geometry.spaces import Space, as_space

Activation = str | Callable[[Tensor], Tensor] | None

# From this many numbers, torch's dropout on the CPU takes longer than the convolution that follows it.
_MANY = 2**21


def _dropout(x: Tensor, rate: float) -> Tensor:
    """Dropout that draws 16 bits for each number, where torch's draws 64."""
    if not rate or torch.compiler.is_compiling() or not x.is_cpu or x.numel() < _MANY:
        return functional.dropout(x, rate)
    draws = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    dropped = int(rate * 2**16)
    kept = draws[: x.numel()].view(x.shape) >= dropped - 2**15
    return x * kept.to(x.dtype).mul_(2**16 / (2**16 - dropped))


class Tau(nn.Module):
    """An activation and then dropout, on coordinates: the paper's tau."""

    def __init__(self, act: Activation, dropout: float) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must lie in [0, 1), not {dropout}.")
        self.act, self.dropout = None if act is None else activation_resolver(act), dropout

    @property
    def active(self) -> bool:
        """Whether it changes anything, in training or out of it."""
        return self.act is not None or self.dropout > 0

    def reset_parameters(self) -> None:
        getattr(self.act, "reset_parameters", lambda: None)()

    def forward(self, x: Tensor, *further: Any) -> Tensor:
        if self.act is not None:
            # Geometry is in float64, and an activation with weights of its own takes only their type.
            weight = next(self.parameters(), x)
            own = x.to(weight.dtype, copy=getattr(self.act, "inplace", False))
            x = self.act(own, *further).to(x.dtype)
        return _dropout(x, self.dropout) if self.training else x


class HyperbolicActivation(nn.Module):
    """Eq. 3: `expmap0(act(logmap0(x)))`, with the tangent vector's length its distance at curvature -1.

    Args:
        act: A function, or its name as PyG knows it.
        manifold: A space, or the name of a model.
        dropout: Dropout on the tangent vector.
    """

    def __init__(self, act: Activation = "relu", manifold: str | Space = "lorentz", dropout: float = 0.0) -> None:
        super().__init__()
        self.space, self.tau = as_space(manifold), Tau(act, dropout)

    def forward(self, x: Tensor) -> Tensor:
        """`[..., n]` -> `[..., n]`."""
        step = self.tau(hyperboloid.logmap0(self.space.lift(x)))
        return self.space.lower(hyperboloid.expmap0(step), result_type(x))
