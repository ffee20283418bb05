"""The linear layer of a hyperbolic transformer."""

import math

import torch
from torch import Tensor, nn

from hyperform.ops.nodes import ambient, gated


def minkowski_dual(x: Tensor, factor: float) -> Tensor:
    """Return factor [-t(x); x], whose dot product with `ambient(y)` is `factor` times the Minkowski product <x, y>."""
    return ambient(x) * x.new_tensor([-factor] + [factor] * x.size(-1))


class LorentzLinear(nn.Module):
    """The linear layer of Eq. 4 as HyboNet uses it (Chen et al., 2022), with an optional residual before the rescaling.

    Points are in Lorentz coordinates at curvature -1. The layer has no cancellation, so it computes in the dtype of its
    weights.

    Args:
        in_channels: The total number of input coordinates.
        out_channels: The total number of output coordinates.
        in_points: The number of input points, which are concatenated in the last dimension.
        heads: The number of output points, which are concatenated likewise.
        scale: The initial bound on the norm of an output. The norms start near `scale / 2`.
        dropout: Dropout of the output vectors, before the rescaling.
    """

    undecayed_parameters = ("log_scale",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        in_points: int = 1,
        heads: int = 1,
        scale: float = 10.0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.in_points = in_points
        self.heads = heads
        self.scale = scale
        self.dropout = nn.Dropout(dropout)
        self.linear = nn.Linear(in_channels + in_points, out_channels + heads)  # outputs the vectors, then the gates
        self.log_scale = nn.Parameter(torch.empty(heads))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.linear.bias.zero_()
        self.linear.weight.zero_()
        vector_weight = self.linear.weight[: -self.heads]
        nn.init.xavier_uniform_(vector_weight)
        # The weights of the time coordinates start at 0. Times are large and all similar, and would dominate the
        # coordinates that distinguish the points.
        vector_weight.unflatten(1, (self.in_points, -1))[..., 0] = 0
        self.log_scale.fill_(math.log(self.scale))

    def forward(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        """Map `[..., in_channels]` to `[..., out_channels]`. `added` is added to the vectors before the rescaling."""
        if self.in_points == 1:
            return self.forward_ambient(ambient(x), added)
        return self.forward_ambient(ambient(x.unflatten(-1, (self.in_points, -1))).flatten(-2), added)

    def forward_ambient(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        """Compute `forward` from ambient vectors [t; x], so that several layers can share their computation."""
        y = self.linear(x)
        leading_shape = x.shape[:-1]
        if self.training and self.dropout.p:
            dropout_mask = self.dropout(torch.ones_like(y))
            # The gates are never dropped.
            dropout_mask[..., -self.heads :] = 1
            y = y * dropout_mask
        added = y.new_empty(*leading_shape, 0) if added is None else added.expand(*leading_shape, -1)
        return gated(y, self.log_scale.exp().expand(*leading_shape, -1), added)
