"""The linear layer of a hyperbolic transformer."""

import math

import torch
from torch import Tensor, nn

from hyperform.ops.nodes import ambient, gated


def mirrored(x: Tensor, factor: float) -> Tensor:
    """factor [-t(x); x], whose product with `ambient(y)` is that multiple of the Minkowski product of x and y."""
    return ambient(x) * x.new_tensor([-factor] + [factor] * x.size(-1))


class LorentzLinear(nn.Module):
    """Eq. 4 as HyboNet uses it (Chen et al., 2022): a vector can be added before the rescaling.

    It maps `joins` points, side by side in the last dimension, to `heads` points. Nothing here cancels, so it computes
    in the type of its weights. An output's norm starts near `scale / 2`.
    """

    undecayed_parameters = ("log_scale",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        joins: int = 1,
        heads: int = 1,
        scale: float = 10.0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.joins, self.heads, self.scale, self.dropout = joins, heads, scale, nn.Dropout(dropout)
        self.linear = nn.Linear(in_channels + joins, out_channels + heads)  # the vectors, and then the gates
        self.log_scale = nn.Parameter(torch.empty(heads))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.linear.bias.zero_()
        vector = nn.init.xavier_uniform_(self.linear.weight.zero_()[: -self.heads])
        # Times are large and all alike, and would drown what tells the points apart.
        vector.unflatten(1, (self.joins, -1))[..., 0] = 0
        self.log_scale.fill_(math.log(self.scale))

    def forward(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        """`[..., in_channels]` -> `[..., out_channels]`."""
        if self.joins == 1:
            return self.of_ambient(ambient(x), added)
        return self.of_ambient(ambient(x.unflatten(-1, (self.joins, -1))).flatten(-2), added)

    def of_ambient(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        """The same from points that have their times, which several layers can share."""
        y, rows = self.linear(x), x.shape[:-1]
        if self.training and self.dropout.p:
            kept = self.dropout(torch.ones_like(y))
            kept[..., -self.heads :] = 1
            y = y * kept
        added = y.new_empty(*rows, 0) if added is None else added.expand(*rows, -1)
        return gated(y, self.log_scale.exp().expand(*rows, -1), added)
