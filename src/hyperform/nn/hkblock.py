"""HKConv as a residual layer."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry.spaces import Space
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.convolution import Points, Size
from hyperform.nn.hkconv import GraphLayer, InnerHKConv
from hyperform.ops import centroids, nodes
from hyperform.ops.hops import Cut

# The convolution's input stays under this norm (radius 2.8), where the fused kernel is exact in float32.
_INPUT_NORM = 8.0


class HKBlock(GraphLayer):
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
        self.conv = InnerHKConv(channels, channels, kernel_size, manifold, **conv_options)
        self.share_logit = nn.Parameter(torch.empty(())) if 0 < share < 1 else None
        self.step = nn.Parameter(torch.empty(()))
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also takes a block that was pickled whole before it was a `MessagePassing`."""
        if "inspector" not in state:
            state["_modules"]["conv"].__class__ = InnerHKConv
            state = vars(GraphLayer()) | state
        super().__setstate__(state)

    @property
    def flow(self) -> str:
        return self.conv.flow

    @flow.setter
    def flow(self, flow: str) -> None:
        if hasattr(self, "conv"):
            self.conv.flow = flow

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
        size: Size = None,
        *,
        _cut: Cut | None = None,
        _batch: tuple[Any, ...] = (),  # for the norm in tau
        _lifted: bool = False,  # the points come and go in Lorentz coordinates, whatever the space
    ) -> Tensor:
        """Each target's next point."""
        source, target, dtype = self.conv._lift(x, size, _lifted)
        apart = None if target is source else target
        target = target if _cut is None else source[: _cut.targets]
        graph = self.conv._arrange(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)), self)
        update = self.conv(self._seen(source, apart, _batch), edge_index, _prepared=(graph, dtype))
        base = target
        if self.initial_share:
            share = 1.0 if self.share_logit is None else self.share_logit.sigmoid()
            around = centroids.as_in_gcn(source, graph.edges, graph.weight, _cut)
            if self.base == "sum":
                base = centroids.weighted_sum(source, target, around, share)
            else:
                base = centroids.centroid(source, apart, around, share)
        step = self.step.to(base.dtype).expand(len(base), 1)
        out = nodes.carry(base, update.to(base.dtype), step)
        return out.to(dtype) if _lifted else self.conv.space.lower(out, dtype)

    def _seen(self, source: Tensor, target: Tensor | None, batch: tuple[Any, ...]) -> Any:
        """Sources and targets go through `HKN`'s norm together, so that it treats them as it will after training."""
        if target is None:
            return nodes.bound(self.tau(source, *batch), source.new_full((len(source), 1), _INPUT_NORM))
        if not batch:
            return self._seen(source, None, ()), self._seen(target, None, ())
        if isinstance(batch[0], tuple):
            batch = (None if batch[0][0] is None else torch.cat(batch[0]), None)
        return self._seen(torch.cat([source, target]), None, batch).split([len(source), len(target)])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, kernel_size={self.conv.kernel_size})"
