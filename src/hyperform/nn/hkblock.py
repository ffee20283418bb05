"""HKConv as a residual layer."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry.spaces import Space
from hyperform.geometry.tracing import is_transformed
from hyperform.nn.activation import Activation, Tau, bound_norm
from hyperform.nn.aggregation import gcn_neighbourhoods, shared_centroid, shared_sum
from hyperform.nn.convolution import HKConvBase, Points, PreparedCall, Size
from hyperform.nn.hkconv import GraphLayer
from hyperform.ops import centroids, nodes
from hyperform.ops.hops import Cut

# The convolution's input stays below this norm (radius 2.8), where the fused kernel is accurate in float32.
_MAX_INPUT_NORM = 8.0

# The arguments `(batch, batch_size)` for a norm inside tau, or nothing. For a bipartite graph, `to_hetero` passes the
# batch as a pair for the sources and the targets.
NormArguments = tuple[()] | tuple[Tensor | tuple[Tensor, Tensor] | None, int | None]


class HKBlock(GraphLayer):
    r"""A residual layer around `HKConv`, which translates the convolution's output to a base point near the node.

    .. math:: x'_i = \mathrm{translate}(\mathrm{base}_i, \mathrm{step} \cdot \mathrm{HKConv}(\tau(x))_i)

    The base point is a centroid, in which the node has the weight 1 - share, and its neighbourhood has the weight
    share. The neighbourhood is weighted as in a GCN with self loops. Share and step are learned. :math:`\tau` applies
    the activation and dropout to the Lorentz coordinates, and then bounds the radius smoothly. It acts on nodes instead
    of edges, so the convolution can use the fused kernel.

    Args:
        channels: The dimension of the space.
        out_channels: If given, as to PyG's layers, it must equal `channels`, because the block is residual.
        kernel_size: The number of kernel points.
        manifold: A space, or its name. "euclidean" gives the block's Euclidean twin.
        share: The initial share of the neighbourhood. It changes little in training, so use about 0.95 for a
            homophilous graph and 0 for a heterophilous one. A share of exactly 0 or 1 is not learned.
        act: The activation in tau.
        dropout: The dropout in tau.
        base: "centroid", or "sum": the sum of the Lorentz coordinates under the same weights. The sum lies farther
            from the origin if a node has a higher degree than its neighbours, and so lets the network see degrees.
        **conv_options: The other arguments of `HKConv`.

    Shapes: as for `HKConv`.

    >>> HKBlock(8)(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    undecayed_parameters = ("share_logit",)

    def __init__(
        self,
        channels: int,
        out_channels: int | None = None,
        *,
        kernel_size: int = 4,
        manifold: str | Space = "lorentz",
        share: float = 0.5,
        act: Activation = "relu",
        dropout: float = 0.0,
        base: str = "centroid",
        **conv_options: Any,
    ) -> None:
        super().__init__()
        if out_channels not in (None, channels):
            raise ValueError(
                f"HKBlock is a residual layer, so it cannot map {channels} channels to {out_channels}. Put "
                f"HyperbolicLinear({channels}, {out_channels}) before HKBlock({out_channels}), or for {out_channels} "
                f"kernel points write HKBlock({channels}, kernel_size={out_channels})."
            )
        if not 0 <= share <= 1:
            raise ValueError(f"share must lie in [0, 1], not {share}.")
        check_choice("base", base, ("centroid", "sum"))
        self.channels = channels
        self.initial_share = share
        self.base = base
        self.tau = Tau(act, dropout)
        self.conv = HKConvBase(channels, channels, kernel_size, manifold, **conv_options)
        self.share_logit = nn.Parameter(torch.empty(())) if 0 < share < 1 else None
        self.step = nn.Parameter(torch.empty(()))
        self.reset_parameters()

    @property
    def flow(self) -> str:
        """The direction of the messages, which the convolution stores."""
        return self.conv.flow

    @flow.setter
    def flow(self, flow: str) -> None:
        # `MessagePassing.__init__` sets the flow before the convolution exists.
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
        _batch: NormArguments = (),
        _lifted: bool = False,
    ) -> Tensor:
        """Return the new point of each target: `[targets, channels]`."""
        # The private arguments are for `HKN`. `_cut` says that the edges are a sampled subgraph. With `_lifted`, the
        # input and the output are in Lorentz coordinates at curvature -1, whatever the layer's space.
        source, target, dtype = self.conv._lift_inputs(x, size, _lifted)
        bipartite_target = None if target is source else target
        if _cut is not None:
            target = source[: _cut.targets]
        graph = self.conv._prepare_edges(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)), self)
        conv_input = self._conv_input(source, bipartite_target, _batch)
        update = self.conv(conv_input, edge_index, _prepared=PreparedCall(graph, dtype))

        space = self.conv.space
        is_eager = not torch.compiler.is_compiling() and not is_transformed()
        use_kernels = is_eager and not space.is_flat and self.conv.backend != "reference"
        base = target
        if self.initial_share:
            share = 1.0 if self.share_logit is None else self.share_logit.sigmoid()
            neighbourhoods = gcn_neighbourhoods(source, graph.edges, graph.weight, _cut)
            if self.base == "sum":
                base = shared_sum(source, target, neighbourhoods, share)
            elif use_kernels:
                base = centroids.centroid(source, bipartite_target, neighbourhoods, share)
            else:
                base = shared_centroid(space, source, target, neighbourhoods, share)

        step = self.step.to(base.dtype)
        if use_kernels:
            out = nodes.translate_scaled(base, update.to(base.dtype), step.expand(len(base), 1))
        else:
            out = space.formulas.translate(base, step * update)
        return out.to(dtype) if _lifted else space.lower(out, dtype)

    def _conv_input(self, source: Tensor, target: Tensor | None, norm_arguments: NormArguments) -> Points:
        """Return the convolution's input: tau of the sources, or of both sides of a bipartite graph."""
        if target is None:
            return self._apply_tau(source, norm_arguments)
        if not norm_arguments:
            return self._apply_tau(source, ()), self._apply_tau(target, ())
        # Sources and targets pass through the norm together, so that it normalises them with the same statistics in
        # training, as it will afterwards with its running statistics.
        batch = norm_arguments[0]
        if isinstance(batch, tuple):
            norm_arguments = (None if batch[0] is None else torch.cat(batch), None)
        both = self._apply_tau(torch.cat([source, target]), norm_arguments)
        source, target = both.split([source.size(0), target.size(0)])
        return source, target

    def _apply_tau(self, x: Tensor, norm_arguments: NormArguments) -> Tensor:
        """Apply the activation and dropout, and bound the norm of the result."""
        return bound_norm(self.tau(x, *norm_arguments), _MAX_INPUT_NORM)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, kernel_size={self.conv.kernel_size})"
