"""HKConv as a residual layer."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry.precision import widen
from hyperform.geometry.spaces import Space
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.hkconv import HKConv, Points
from hyperform.ops import nodes
from hyperform.ops.edges import Edges
from hyperform.ops.hops import Cut
from hyperform.ops.neighbours import neighbour_sum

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
        seen = self._seen(source)
        if _cut is None:
            centres = seen if target is source else self._seen(target)
        else:
            target, centres = source[: _cut.targets], seen[: _cut.targets]
        graph = self.conv._arrange(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)))
        update = self.conv._convolve(seen, centres, graph, dtype)
        share = 1.0 if self.share_logit is None else self.share_logit.sigmoid()
        mix = gcn_centroid if self.base == "centroid" else _gcn_sum
        base = mix(source, target, graph.edges, graph.weight, share, _cut) if self.initial_share else target
        return self.conv.space.lower(nodes.carry(base, update, widen(self.step).expand(len(base), 1)), dtype)

    def _seen(self, x: Tensor) -> Tensor:
        return nodes.bound(self.tau(x), x.new_full((len(x), 1), _INPUT_NORM))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, kernel_size={self.conv.kernel_size})"


def gcn_centroid(
    source: Tensor, target: Tensor, edges: Edges, edge_weight: Tensor | None, share: Tensor | float, cut: Cut | None
) -> Tensor:
    """On the hyperboloid: the centroid of each target, and with this share of its neighbourhood."""
    return nodes.blend(target, *_gcn_terms(source, edges, edge_weight, share, cut))


def _gcn_sum(source: Tensor, target: Tensor, *graph: Any) -> Tensor:
    around, own_weight, weight = _gcn_terms(source, *graph)
    return own_weight * target + weight * around[:, 1:]


def _gcn_terms(
    source: Tensor, edges: Edges, edge_weight: Tensor | None, share: Tensor | float, cut: Cut | None
) -> tuple[Tensor, Tensor, Tensor]:
    """For each target: a sum of its neighbours' [t; x], its own weight, and the weight of that sum."""
    (j, i), (sources, targets) = edges.index, edges.size
    weight = source.new_ones(j.size(0)) if edge_weight is None else widen(edge_weight)
    if cut is None:
        in_degree = source.new_ones(targets).index_add(0, i, weight)
        out_degree = source.new_ones(sources).index_add(0, j, weight)
    else:
        in_degree, out_degree = 1 + widen(cut.incoming[:targets]), 1 + widen(cut.outgoing)
        weight = weight * cut.scale[i]
    # A weight of 1 / sqrt(out_degree_j in_degree_i) on each edge, and 1 / in_degree_i on the self loop.
    around = neighbour_sum(nodes.weigh(source, out_degree.rsqrt().unsqueeze(1)), weight, j, i, targets)
    return around, (1 - share + share / in_degree).unsqueeze(1), (share * in_degree.rsqrt()).unsqueeze(1)
