"""Activations and dropout for hyperbolic points."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn.resolver import activation_resolver

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type
from hyperform.geometry.spaces import Space, as_space
from hyperform.geometry.tracing import is_transformed
from hyperform.ops import nodes

Activation = str | Callable[[Tensor], Tensor] | None

# From this many elements on, torch's dropout on the CPU takes longer than the convolution that follows it.
_FAST_DROPOUT_FROM = 2**21


def _dropout(x: Tensor, rate: float) -> Tensor:
    """Apply dropout. For a large tensor on the CPU, this draws 16 random bits per element where torch draws 64."""
    if not rate or torch.compiler.is_compiling() or is_transformed() or not x.is_cpu or x.numel() < _FAST_DROPOUT_FROM:
        return functional.dropout(x, rate)
    # Each random int64 is read as four int16, which are uniform on [-2^15, 2^15).
    draws = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    num_dropping_values = int(rate * 2**16)
    keep = draws[: x.numel()].view(x.shape) >= num_dropping_values - 2**15
    return x * keep.to(x.dtype).mul_(2**16 / (2**16 - num_dropping_values))


def bound_norm(x: Tensor, limit: float) -> Tensor:
    """Shrink each row of `[N, n]` coordinates smoothly to a norm below `limit`, by a fused kernel if possible."""
    return hyperboloid.bound(x, limit) if is_transformed() else nodes.bound(x, x.new_full((x.size(0), 1), limit))


def reset_if_possible(module: object) -> None:
    """Call `module.reset_parameters()` if it exists. Activations and norms may be plain functions, or have no state."""
    reset_parameters = getattr(module, "reset_parameters", None)
    if reset_parameters is not None:
        reset_parameters()


class Tau(nn.Module):
    """The function that the paper calls tau: an activation followed by dropout, applied to coordinates."""

    def __init__(self, act: Activation, dropout: float) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must lie in [0, 1), not {dropout}.")
        self.act = None if act is None else activation_resolver(act)
        self.dropout = dropout

    @property
    def active(self) -> bool:
        """Whether the module has an activation or dropout. This does not depend on the training mode."""
        return self.act is not None or self.dropout > 0

    def reset_parameters(self) -> None:
        reset_if_possible(self.act)

    def forward(self, x: Tensor, *act_arguments: object) -> Tensor:
        """Apply the activation and the dropout. `act_arguments`, such as a norm's batch, go to the activation."""
        if self.act is not None:
            # Geometry is computed in float64, but an activation with weights accepts only the dtype of its weights.
            dtype = next(self.parameters(), x).dtype
            act_input = x.to(dtype, copy=getattr(self.act, "inplace", False))
            x = self.act(act_input, *act_arguments).to(x.dtype)
        return _dropout(x, self.dropout) if self.training else x


class HyperbolicActivation(nn.Module):
    """An activation in the tangent space at the origin (Eq. 3): `expmap0(act(logmap0(x)))`.

    In every space, the tangent vector's length is the point's distance from the origin at curvature -1.

    Args:
        act: A function, or a name that PyG's `activation_resolver` accepts.
        manifold: A space, or the name of a model.
        dropout: Dropout on the tangent vector.
    """

    def __init__(self, act: Activation = "relu", manifold: str | Space = "lorentz", dropout: float = 0.0) -> None:
        super().__init__()
        self.space = as_space(manifold)
        self.tau = Tau(act, dropout)

    def forward(self, x: Tensor) -> Tensor:
        """Apply the activation to `[..., n]` points."""
        tangent = self.tau(self.space.formulas.logmap0(self.space.lift(x)))
        return self.space.lower(self.space.formulas.expmap0(tangent), result_type(x))
