"""The parameters and the computation of `HKConv`, without its interface to PyG's tools."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hyperform.errors import check_choice
from hyperform.geometry import WrappedNormal, kernel_points
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space
from hyperform.geometry.tracing import is_transformed
from hyperform.nn import flat_convolution
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.maps import LinearMaps
from hyperform.ops import dispatch, fast_path, fused
from hyperform.ops.activations import describe_tau
from hyperform.ops.edges import Adjacency, Edges, WeightedEdges, check_weights, edge_weights, prepare
from hyperform.ops.filter import Filter

# As in PyG: one tensor of points, or a pair for a bipartite graph; and the numbers of points in such a pair.
Points = Tensor | tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None

_UNIT_LORENTZ = as_space("lorentz")


class PreparedCall(NamedTuple):
    """What `HKBlock` passes to its convolution, having already lifted and bounded the points and prepared the edges."""

    graph: WeightedEdges
    accuracy: torch.dtype


class HKConvBase(nn.Module):
    """The convolution of `HKConv` as a plain module, with the same arguments.

    `HKConv` adds PyG's `MessagePassing` as a base class. The `conv` inside an `HKBlock` is an `HKConvBase`, because the
    block is itself a `MessagePassing`, and PyG would count two of them as two hops. To find every convolution in a
    model, use `isinstance(module, HKConvBase)`.
    """

    kernel_points: Tensor

    def __init__(
        self,
        in_channels: int | tuple[int, int],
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
        flow: str = "source_to_target",
    ) -> None:
        super().__init__()
        check_choice("flow", flow, ("source_to_target", "target_to_source"))
        check_choice("correlation", correlation, ("self", "point"))
        check_choice("aggr", aggr, ("mean", "attention", "gin"))
        check_choice("backend", backend, dispatch.BACKENDS)
        check_choice("kernel", kernel, ("optimal", "random", "trainable"))
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = kernel_size
        self.correlation = correlation
        self.aggr = aggr
        self.relative = relative
        self.edge_dim = edge_dim
        self.cached = cached
        self.backend = backend
        self.kernel = kernel
        self.kernel_radius = kernel_radius
        self.flow = flow

        self.space = as_space(manifold)
        self.tau = Tau(act, dropout)
        width = -1 if -1 in self._input_widths else max(self._input_widths)
        self.maps = LinearMaps(linear, kernel_size, width, out_channels, edge_dim)
        self.attention = nn.Parameter(torch.empty(out_channels)) if aggr == "attention" else None
        self.message_map = LinearMaps(linear, 1, out_channels, out_channels) if aggr == "gin" else None
        self.update_map = LinearMaps(linear, 1, out_channels, out_channels) if aggr == "gin" else None

        # Eq. 9 measures distances in the input space, and Eq. 10 in the output space.
        kernel_dim = max(1, width) if correlation == "point" else out_channels
        points = torch.zeros(kernel_size, kernel_dim)
        if kernel == "trainable":
            self.kernel_points = nn.Parameter(points)
            self.point_parameters = ("kernel_points",)
        else:
            self.register_buffer("kernel_points", points)
        self.reset_parameters()

    @property
    def _input_widths(self) -> tuple[int, int]:
        """`in_channels` as a pair."""
        if isinstance(self.in_channels, tuple | list):
            return self.in_channels
        return self.in_channels, self.in_channels

    def _materialise(self, width: int) -> None:
        """Create the weights of a lazy layer, now that its input dimension is known."""
        self.maps.materialise(width)
        if self.correlation == "point":
            self.kernel_points.data = self.kernel_points.new_empty(self.kernel_size, width)
            self._reset_kernel_points()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: object) -> None:
        """Let a lazy layer take its input dimension from the weights that it loads."""
        weight = state.get(prefix + "maps.weight")
        if self.maps.is_lazy and weight is not None and not nn.parameter.is_lazy(weight):
            self._materialise(self.maps.in_channels_of(weight))
        super()._load_from_state_dict(state, prefix, *arguments)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self._cached_edges: Edges | None = None
        for module in (self.tau, self.maps, self.message_map, self.update_map):
            if module is not None:
                module.reset_parameters()
        if self.attention is not None:
            nn.init.normal_(self.attention, std=self.out_channels**-0.5)
        kernel_dim_is_unknown = self.maps.is_lazy and self.correlation == "point"
        if not kernel_dim_is_unknown:
            self._reset_kernel_points()

    @torch.no_grad()
    def _reset_kernel_points(self) -> None:
        points = self.kernel_points
        if self.kernel == "random":
            points.copy_(WrappedNormal(torch.zeros_like(points)).sample())
        else:
            points.copy_(kernel_points(points.size(0), points.size(1), radius=self.kernel_radius))

    def forward(
        self,
        x: Points,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        edge_weight: Tensor | None = None,
        size: Size = None,
        *,
        _prepared: PreparedCall | None = None,
    ) -> Tensor:
        """Return the convolution of each target's neighbours: `[targets, out_channels]` points."""
        if _prepared is not None:
            # The caller is a block, which also wants the result on the hyperboloid.
            source, target = (x, None) if isinstance(x, Tensor) else x
            return self._convolve(source, target, _prepared.graph._replace(has_bounded_points=True), _prepared.accuracy)
        source, target, dtype = self._lift_inputs(x, size)
        graph = self._prepare_edges(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)), self)
        out = self._convolve(source, None if target is source else target, graph, dtype)
        return self.space.lower(out, dtype)

    def _check_inputs(self, pair: tuple[Tensor | None, Tensor | None], size: Size) -> None:
        """Raise if either tensor of points disagrees with `in_channels` or with `size`."""
        for points, width, count in zip(pair, self._input_widths, size or (None, None), strict=True):
            if points is None:
                continue
            if points.dim() != 2 or width not in (-1, points.size(1)):
                raise ValueError(f"{self} needs [N, {width}] source and target points, not {list(points.shape)}.")
            if count not in (None, points.size(0)):
                raise ValueError(
                    f"size is {size}, but x has {points.size(0)} points. Pass sources and targets as a pair."
                )

    def _sources_and_targets(self, x: Points, size: Size) -> tuple[Tensor, Tensor]:
        """Return the points that send messages and those that receive them, padded to the same dimension.

        A lazy layer creates its weights here. Targets that are None lie at the origin.
        """
        pair = (x, x) if isinstance(x, Tensor) else x
        self._check_inputs(pair, size)
        sender, receiver = (1, 0) if self.flow == "target_to_source" else (0, 1)
        source = pair[sender]
        target = pair[receiver]
        if source is None:
            raise ValueError(f"{self} needs [N, {self._input_widths[sender]}] source and target points, not None.")
        if target is None:
            num_targets = size[receiver] if size else None
            target = source.new_zeros(source.size(0) if num_targets is None else num_targets, 1)

        width = max(source.size(1), target.size(1), *self._input_widths)
        if self.maps.is_lazy:
            self._materialise(width)
        expected_width = self.maps.in_channels_of(self.maps.weight)
        if width != expected_width:
            raise ValueError(f"{self} has been given points of {expected_width} dimensions, and now of {width}.")
        return _pad_to(source, width), _pad_to(target, width)

    def _lift_inputs(self, x: Points, size: Size, already_lifted: bool = False) -> tuple[Tensor, Tensor, torch.dtype]:
        """Return the sources and the targets on the hyperboloid, and the dtype that the result should have.

        If the sources are the targets, the same tensor is returned twice. With `already_lifted`, `x` is in Lorentz
        coordinates at curvature -1, whatever the layer's space.
        """
        source, target = self._sources_and_targets(x, size)
        space = _UNIT_LORENTZ if already_lifted else self.space
        if target is not source:
            return space.lift(source), space.lift(target), result_type(source, target)
        points = space.lift(source) if self.backend == "reference" else space._lift_for_kernels(source)
        return points, points, result_type(source)

    def _prepare_edges(
        self,
        adjacency: Adjacency,
        edge_attr: Tensor | None,
        edge_weight: Tensor | None,
        size: tuple[int, int],
        outer_layer: nn.Module,
    ) -> WeightedEdges:
        """Check and group the edges in the direction of `flow`, and put their features and weights in the same order.

        `outer_layer` is the module that PyG sees: this layer or its block. An explainer's mask on it multiplies the
        weights.
        """
        reverse_flow = self.flow == "target_to_source"
        edges = prepare(self._cached_edges or adjacency, size[::-1] if reverse_flow else size)
        if self.cached:
            self._cached_edges = edges
        if reverse_flow:
            edges = edges.reversed()

        edge_weight = edge_weights(adjacency, edge_weight)
        if edge_weight is not None:
            if edge_weight.dim() != 1:
                raise ValueError(f"edge_weight must be [E], not {list(edge_weight.shape)}.")
            check_weights(edge_weight)
        mask = _explainer_mask(outer_layer)
        if mask is not None:
            edge_weight = mask if edge_weight is None else mask * edge_weight

        if edge_attr is not None:
            if edge_attr.dim() == 1:
                edge_attr = edge_attr.unsqueeze(1)
            if edge_attr.shape[1:] != (self.edge_dim,):
                raise ValueError(
                    f"edge_attr is {list(edge_attr.shape)}, but the layer has edge_dim={self.edge_dim}. "
                    "Weights are passed by name, as edge_weight=."
                )
        return WeightedEdges(edges, edges.reorder(edge_attr, "edge_attr"), edges.reorder(edge_weight, "edge_weight"))

    def _filter(self) -> Filter:
        """Return the layer's weights and options, as the implementations in `hyperform.ops` take them."""
        return Filter(
            self.maps(),
            widen(self.kernel_points),
            point_correlation=self.correlation == "point",
            attention=None if self.attention is None else widen(self.attention),
            relative=self.relative,
            tau=self.tau if self.tau.active else None,
            message_map=self.message_map() if self.message_map else None,
            kernel_tau=describe_tau(self.tau.act, self.tau.dropout if self.tau.training else 0.0),
        )

    @property
    def _supports_fast_path(self) -> bool:
        """Whether `ops.fast_path` supports the layer's options."""
        return (
            self.maps.is_spatial
            and self.correlation == "self"
            and self.aggr == "mean"
            and self.backend != "reference"
            and not is_transformed()
            and not self.tau.active
            and not self.kernel_points.requires_grad
        )

    def _convolve(self, source: Tensor, target: Tensor | None, graph: WeightedEdges, accuracy: torch.dtype) -> Tensor:
        """Apply the layer to points on the hyperboloid. If `target` is None, the targets are the first sources."""
        if self.space.is_flat:
            return flat_convolution.convolve(self, source, target, graph, accuracy)
        if target is None and self._supports_fast_path and fused.kernels_apply(source):
            assert self.maps.log_scale is not None
            parameters = fast_path.Parameters(
                self.maps.weight, self.maps.bias, self.maps.log_scale, self.maps.edge_weight
            )
            return fast_path.hkconv(parameters, self.kernel_points, source, graph, self.relative, accuracy)

        source = widen(source)
        num_targets = graph.edges.counts[1]
        if target is None:
            target = source if num_targets == source.size(0) else source[:num_targets]
        out = dispatch.hkconv(self._filter(), source, target, graph, self.backend, accuracy)
        if self.update_map is None:
            return out

        # Eq. 12 applies another linear map, whose bias must not move a node without neighbours from the origin.
        weight = out.new_ones(graph.edges.index.size(1)) if graph.weight is None else widen(graph.weight).detach()
        has_neighbours = out.new_zeros(out.size(0)).index_add(0, graph.edges.index[1], weight) > 0
        update_map = self.update_map()
        return update_map(out).squeeze(1) * has_neighbours.unsqueeze(1)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Drop the cached edges when the module is moved, as they would stay on the old device."""
        self._cached_edges = None
        return super()._apply(fn, recurse)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size})"


def _pad_to(points: Tensor, width: int) -> Tensor:
    """Append zero coordinates, which embeds the points in a space of `width` dimensions."""
    return points if points.size(1) == width else pad(points, (0, width - points.size(1)))


def _explainer_mask(layer: nn.Module) -> Tensor | None:
    """Return the edge mask that one of PyG's explainers has set on a `MessagePassing` layer, if there is one."""
    mask = getattr(layer, "_edge_mask", None) if getattr(layer, "explain", False) else None
    if mask is None:
        return None
    return mask.sigmoid() if layer._apply_sigmoid else mask
