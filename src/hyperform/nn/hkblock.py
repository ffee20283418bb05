"""HKConv as a residual layer."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry.spaces import Space
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.hkconv import HKConv, Points
from hyperform.ops import centroids, nodes
from hyperform.ops.hops import Cut

# The convolution's input stays under this norm (radius 2.8), where the fused kernel is exact in float32.
_INPUT_NORM = 8.0


class HKBlock(nn.Module):
    r"""`HKConv`, carried back to the node: the layer to stack.

    .. math:: x'_i = \mathrm{translate}(\mathrm{base}_i, \mathrm{step} \cdot \mathrm{HKConv}(\tau(x))_i)

    The base is a centroid. In it the node has the weight 1 - share, and its neighbourhood, weighted as in a
    GCN with self loops, has the rest. Share and step are learned. :math:`\tau` is the activation and dropout
    on Lorentz coordinates, and a smooth bound on the radius; it acts on nodes, so the convolution runs fused.

    Args:
        channels: The dimension of the space.
        kernel_size: The number of kernel points.
        manifold: A space, or the name of a model.
        share: The neighbourhood's share at the start. It moves little in training: take about 0.95 where
            neighbours tend to be alike, and 0 where they do not. 0 and 1 stay fixed.
        act: The activation in tau.
        dropout: The dropout in tau.
        base: "centroid", or "sum": the sum of the Lorentz coordinates under the same weights. It lies farther
            out where a node has more neighbours than they have, and so tells the network about degrees.
        **conv_options: The other arguments of `HKConv`.

    Shapes: as for `HKConv`.

    >>> HKBlock(8)(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    undecayed_parameters = ("share_logit",)

    def __init__(
        self,
        channels: int,
        kernel_size: int = 4,
        manifold: str | Space = "lorentz",
        share: float = 0.5,
        act: Activation = "relu",
        dropout: float = 0.0,
        base: str = "centroid",
        **conv_options: Any,
    ) -> None:
        super().__init__()
        if not 0 <= share <= 1:
            raise ValueError(f"share must lie in [0, 1], not {share}.")
        check_choice("base", base, ("centroid", "sum"))
        self.channels, self.initial_share, self.base = channels, share, base
        self.tau = Tau(act, dropout)
        self.conv = HKConv(channels, channels, kernel_size, manifold, **conv_options)
        self.share_logit = nn.Parameter(torch.empty(())) if 0 < share < 1 else None
        self.step = nn.Parameter(torch.empty(()))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.tau.reset_parameters()
        self.conv.reset_parameters()
        nn.init.constant_(self.step, 0.5)
        if self.share_logit is not None:
            nn.init.constant_(self.share_logit, math.log(self.initial_share / (1 - self.initial_share)))

    def forward(
        self,
        x: Points,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        edge_weight: Tensor | None = None,
        *,
        _cut: Cut | None = None,
    ) -> Tensor:
        source, target, dtype = self.conv._lift(x)
        apart = None if target is source else target
        target = target if _cut is None else source[: _cut.targets]
        graph = self.conv._arrange(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)))
        update = self.conv._convolve(self._seen(source), None if apart is None else self._seen(apart), graph, dtype)
        base = target
        if self.initial_share:
            share = 1.0 if self.share_logit is None else self.share_logit.sigmoid()
            around = centroids.as_in_gcn(source, graph.edges, graph.weight, _cut)
            if self.base == "sum":
                base = centroids.weighted_sum(source, target, around, share)
            else:
                base = centroids.centroid(source, apart, around, share)
        step = self.step.to(base.dtype).expand(len(base), 1)
        return self.conv.space.lower(nodes.carry(base, update.to(base.dtype), step), dtype)

    def _seen(self, x: Tensor) -> Tensor:
        return nodes.bound(self.tau(x), x.new_full((len(x), 1), _INPUT_NORM))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, kernel_size={self.conv.kernel_size})"
