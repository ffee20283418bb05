"""The linear layer of a hyperbolic transformer."""

import math

import torch
from torch import Tensor, nn

from hyperform.ops import nodes


def ambient(x: Tensor) -> Tensor:
    """[t(x); x]."""
    rows = x.flatten(0, -2)
    return nodes.weigh(rows, rows.new_ones(len(rows), 1)).unflatten(0, x.shape[:-1])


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
        gain: float = 1.0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.joins, self.heads, self.scale, self.gain, self.dropout = joins, heads, scale, gain, nn.Dropout(dropout)
        self.vector, self.gate = nn.Linear(in_channels + joins, out_channels), nn.Linear(in_channels + joins, heads)
        self.log_scale = nn.Parameter(torch.empty(heads))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.vector.weight, self.gain)
        # Times are large and all alike, and would drown what tells the points apart.
        self.vector.weight.unflatten(1, (self.joins, -1))[..., 0] = 0
        for zero in (self.vector.bias, self.gate.weight, self.gate.bias):
            zero.zero_()
        self.log_scale.fill_(math.log(self.scale))

    def forward(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        """`[..., in_channels]` -> `[..., out_channels]`."""
        x = ambient(x.unflatten(-1, (self.joins, -1))).flatten(-2)
        vector = self.dropout(self.vector(x))
        vector, size = vector if added is None else vector + added, self.log_scale.exp() * self.gate(x).sigmoid()
        return nodes.resize(vector.reshape(-1, vector.size(-1) // self.heads), size.view(-1, 1)).view(vector.shape)
