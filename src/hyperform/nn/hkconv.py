"""The hyperbolic kernel convolution."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from hyperform.errors import check_choice
from hyperform.geometry import WrappedNormal, kernel_points
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.maps import LinearMaps
from hyperform.ops import dispatch, eager
from hyperform.ops.edges import Adjacency, Edges, Weighted, prepare, weights_of
from hyperform.ops.filter import Filter

Points = Tensor | tuple[Tensor, Tensor]


class HKConv(MessagePassing):
    r"""The convolution of "Hyperbolic Kernel Convolution: A Generic Framework" (Qu et al., 2024).

    Each neighbour :math:`x_j` is seen from its centre :math:`x_i`, mapped once for each kernel point
    :math:`\tilde x_k`, and averaged twice:

    .. math::
        x_{jk} &= \mathrm{HLinear}_k(x_j \ominus x_i) \\
        x'_j &= \mathrm{MEAN}_k(x_{jk}; d(x_{jk}, \tilde x_k)) \\
        x'_i &= \mathrm{MEAN}_j(x'_j; w_j)

    It sees only relative positions, so a stack of it forgets where the nodes are: see `HKBlock`. Edges are
    taken as given, from source to target, and a node without neighbours maps to the origin.

    Args:
        in_channels: The dimension of the input space.
        out_channels: The dimension of the output space.
        kernel_size: The number of kernel points.
        manifold: A space, or the name of a model: "lorentz", "poincare" or "klein".
        linear: "spatial" (Eq. 4) or "tangent" (Eq. 1 to 3).
        correlation: "self" (Eq. 10), or "point" (Eq. 9), which measures from :math:`x_j \ominus x_i`.
        aggr: "mean" (Eq. 11); "attention", whose weights are a softmax of a linear score of
            `logmap0` of :math:`x'_j`; or "gin" (Eq. 12), with a linear layer before the mean and one after.
        relative: False is the "direct" ablation of Appendix E, which maps :math:`x_j` itself. With
            `correlation="point"` it rules out the fused kernel.
        act: An activation of the relative feature. It rules out the fused kernel.
        dropout: Dropout of the relative feature. It rules out the fused kernel.
        edge_dim: The size of edge features, which are mapped linearly and added to each map's vector and gate.
        cached: Keep the first call's edges, for training on one fixed graph.
        backend: "auto", "reference", or "fused", which raises where it cannot serve.
        kernel: "optimal" (Eq. 5), or the ablations "random" (wrapped normal) and "trainable".
        kernel_radius: The distance of the farthest optimal kernel point from the origin, at curvature -1.

    Shapes:
        - `x`: `[N, in_channels]` points, or a pair of source and target points.
        - `edge_index`: `[2, E]`, or a sparse `[targets, sources]` matrix, whose values are weights.
        - `edge_attr`: `[E, edge_dim]`. `edge_weight`: `[E]`, not negative.
        - Output: `[targets, out_channels]` points.

    >>> conv = HKConv(8, 16, kernel_size=4)
    >>> conv(torch.randn(3, 8), torch.tensor([[0, 1, 2], [1, 2, 0]])).shape
    torch.Size([3, 16])
    """

    kernel_points: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 4,
        manifold: str | Space = "lorentz",
        linear: str = "spatial",
        correlation: str = "self",
        aggr: str = "mean",
        relative: bool = True,
        act: Activation = None,
        dropout: float = 0.0,
        edge_dim: int | None = None,
        cached: bool = False,
        backend: str = "auto",
        kernel: str = "optimal",
        kernel_radius: float | None = None,
    ) -> None:
        # MessagePassing is the base so that PyG's explainers find this layer. Its `propagate` is not used.
        super().__init__(aggr=None)
        check_choice("correlation", correlation, ("self", "point"))
        check_choice("aggr", aggr, ("mean", "attention", "gin"))
        check_choice("backend", backend, dispatch.BACKENDS)
        check_choice("kernel", kernel, ("optimal", "random", "trainable"))
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.correlation, self.aggr, self.relative, self.edge_dim = correlation, aggr, relative, edge_dim
        self.cached, self.backend, self.kernel, self.kernel_radius = cached, backend, kernel, kernel_radius

        self.space, self.tau = as_space(manifold), Tau(act, dropout)
        self.maps = LinearMaps(linear, kernel_size, in_channels, out_channels, edge_dim)
        self.attention = nn.Parameter(torch.empty(out_channels)) if aggr == "attention" else None
        self.message_map = LinearMaps(linear, 1, out_channels, out_channels) if aggr == "gin" else None
        self.update_map = LinearMaps(linear, 1, out_channels, out_channels) if aggr == "gin" else None
        points = torch.empty(kernel_size, in_channels if correlation == "point" else out_channels)
        if kernel == "trainable":
            self.kernel_points, self.point_parameters = nn.Parameter(points), ("kernel_points",)
        else:
            self.register_buffer("kernel_points", points)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self._edges: Edges | None = None
        for part in (self.tau, self.maps, self.message_map, self.update_map):
            if part is not None:
                part.reset_parameters()
        if self.attention is not None:
            nn.init.normal_(self.attention, std=self.out_channels**-0.5)
        points = self.kernel_points
        if self.kernel == "random":
            points.copy_(WrappedNormal(torch.zeros_like(points)).sample())
        else:
            points.copy_(kernel_points(*points.shape, radius=self.kernel_radius))  # type: ignore[misc]

    def forward(
        self, x: Points, edge_index: Tensor, edge_attr: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        source, target, dtype = self._lift(x)
        graph = self._arrange(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)))
        return self.space.lower(self._convolve(source, None if target is source else target, graph, dtype), dtype)

    def _lift(self, x: Points) -> tuple[Tensor, Tensor, torch.dtype]:
        """Sources and targets on the hyperboloid, as one tensor where they are one, and the result's type."""
        source, target = (x, x) if isinstance(x, Tensor) else x
        for points in (source, target):
            if points is None or points.dim() != 2 or points.size(1) != self.in_channels:
                found = None if points is None else list(points.shape)
                raise ValueError(f"{self} needs [N, {self.in_channels}] source and target points, not {found}.")
        if target is not source:
            return self.space.lift(source), self.space.lift(target), result_type(source, target)
        lifted = self.space.lift(source) if self.backend == "reference" else self.space._lift_for_kernels(source)
        return lifted, lifted, result_type(source)

    def _arrange(
        self, adjacency: Adjacency, edge_attr: Tensor | None, edge_weight: Tensor | None, size: tuple[int, int]
    ) -> Weighted:
        """The checked edges, and their features and weights in the same order, under any explainer's mask."""
        edges = prepare(self._edges or adjacency, size)
        if self.cached:
            self._edges = edges
        edge_weight = weights_of(adjacency, edge_weight)
        if edge_weight is not None:
            if edge_weight.dim() != 1:
                raise ValueError(f"edge_weight must be [E], not {list(edge_weight.shape)}.")
            if not torch.compiler.is_compiling() and (edge_weight < 0).any():
                raise ValueError("edge_weight must not be negative: a centroid has no meaning then.")
        if self.explain and self._edge_mask is not None:
            mask = self._edge_mask.sigmoid() if self._apply_sigmoid else self._edge_mask
            edge_weight = mask if edge_weight is None else mask * edge_weight
        if edge_attr is not None:
            edge_attr = edge_attr.unsqueeze(1) if edge_attr.dim() == 1 else edge_attr
            if edge_attr.shape[1:] != (self.edge_dim,):
                raise ValueError(
                    f"edge_attr is {list(edge_attr.shape)}, but the layer has edge_dim={self.edge_dim}. "
                    "Weights are passed by name, as edge_weight=."
                )
        return Weighted(edges, edges.arrange(edge_attr, "edge_attr"), edges.arrange(edge_weight, "edge_weight"))

    def _filter(self) -> Filter:
        return Filter(
            self.maps(),
            widen(self.kernel_points),
            point_correlation=self.correlation == "point",
            attention=None if self.attention is None else widen(self.attention),
            relative=self.relative,
            tau=self.tau if self.tau.active else None,
            message_map=self.message_map() if self.message_map else None,
        )

    @property
    def _is_usual(self) -> bool:
        """Whether the layer is one that `eager.hkconv` serves."""
        plain = self.maps.log_scale is not None and (self.correlation, self.aggr) == ("self", "mean")
        return plain and self.backend != "reference" and not (self.tau.active or self.kernel_points.requires_grad)

    def _convolve(self, source: Tensor, target: Tensor | None, graph: Weighted, accuracy: torch.dtype) -> Tensor:
        """The layer on the hyperboloid. Without `target`, the targets are the first sources."""
        if target is None and source.is_cpu and not torch.compiler.is_compiling() and self._is_usual:
            parameters = [self.maps.weight, self.maps.bias, self.maps.log_scale, self.maps.edge_weight]
            return eager.hkconv(parameters, self.kernel_points, source, graph, self.relative, accuracy)
        source, targets = widen(source), graph.edges.size[1]
        if target is None:
            target = source if targets == len(source) else source[:targets]
        out = dispatch.hkconv(self._filter(), source, target, graph, self.backend, accuracy)
        if self.update_map is None:
            return out
        weight = out.new_ones(graph.edges.index.size(1)) if graph.weight is None else widen(graph.weight).detach()
        reached = out.new_zeros(out.size(0)).index_add(0, graph.edges.index[1], weight) > 0
        return self.update_map()(out).squeeze(1) * reached.unsqueeze(1)

    def _apply(self, *arguments: Any, **options: Any) -> "HKConv":
        # Cached edges would stay behind on the old device.
        self._edges = None
        return super()._apply(*arguments, **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size})"
