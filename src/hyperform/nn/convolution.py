"""What `HKConv` computes."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hyperform.errors import check_choice
from hyperform.geometry import WrappedNormal, kernel_points
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.maps import LinearMaps
from hyperform.ops import dispatch, eager
from hyperform.ops.edges import Adjacency, Edges, Weighted, prepare, weights_of
from hyperform.ops.filter import Filter

Points = Tensor | tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None

_LIFTED = as_space("lorentz")


class Convolution(nn.Module):
    """`HKConv` documents the arguments."""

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
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.correlation, self.aggr, self.relative, self.edge_dim = correlation, aggr, relative, edge_dim
        self.cached, self.backend, self.kernel, self.kernel_radius = cached, backend, kernel, kernel_radius

        self.flow, self.space, self.tau = flow, as_space(manifold), Tau(act, dropout)
        width = -1 if -1 in self._widths else max(self._widths)
        self.maps = LinearMaps(linear, kernel_size, width, out_channels, edge_dim)
        self.attention = nn.Parameter(torch.empty(out_channels)) if aggr == "attention" else None
        self.message_map = LinearMaps(linear, 1, out_channels, out_channels) if aggr == "gin" else None
        self.update_map = LinearMaps(linear, 1, out_channels, out_channels) if aggr == "gin" else None
        points = torch.zeros(kernel_size, max(1, width) if correlation == "point" else out_channels)
        if kernel == "trainable":
            self.kernel_points, self.point_parameters = nn.Parameter(points), ("kernel_points",)
        else:
            self.register_buffer("kernel_points", points)
        self.reset_parameters()

    @property
    def _widths(self) -> tuple[int, int]:
        return self.in_channels if isinstance(self.in_channels, tuple | list) else (self.in_channels,) * 2

    def _materialise(self, width: int) -> None:
        self.maps.materialise(width)
        if self.correlation == "point":
            self.kernel_points.data = self.kernel_points.new_empty(self.kernel_size, width)
            self._place_kernel_points()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        weight = state.get(prefix + "maps.weight")
        if self.maps.is_lazy and weight is not None and not nn.parameter.is_lazy(weight):
            self._materialise(self.maps.width_of(weight))
        super()._load_from_state_dict(state, prefix, *rest)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self._edges: Edges | None = None
        for part in (self.tau, self.maps, self.message_map, self.update_map):
            if part is not None:
                part.reset_parameters()
        if self.attention is not None:
            nn.init.normal_(self.attention, std=self.out_channels**-0.5)
        if not (self.maps.is_lazy and self.correlation == "point"):
            self._place_kernel_points()

    @torch.no_grad()
    def _place_kernel_points(self) -> None:
        points = self.kernel_points
        if self.kernel == "random":
            points.copy_(WrappedNormal(torch.zeros_like(points)).sample())
        else:
            points.copy_(kernel_points(*points.shape, radius=self.kernel_radius))  # type: ignore[misc]

    def forward(
        self,
        x: Points,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        edge_weight: Tensor | None = None,
        size: Size = None,
        *,
        _prepared: tuple[Weighted, torch.dtype] | None = None,
    ) -> Tensor:
        """Each target's convolution of its neighbours."""
        if _prepared is not None:
            # A block has lifted the points and arranged the edges, and wants the result lifted too.
            return self._convolve(*((x, None) if isinstance(x, Tensor) else x), *_prepared)
        source, target, dtype = self._lift(x, size)
        graph = self._arrange(edge_index, edge_attr, edge_weight, (source.size(0), target.size(0)), self)
        return self.space.lower(self._convolve(source, None if target is source else target, graph, dtype), dtype)

    def _ends(self, x: Points, size: Size) -> tuple[Tensor, Tensor]:
        """The points that send and those that receive, checked, and of one width."""
        pair: list[Any] = [x, x] if isinstance(x, Tensor) else list(x)
        counts, (sends, receives) = size or (None, None), (1, 0) if self.flow == "target_to_source" else (0, 1)
        for points, width, count in zip(pair, self._widths, counts, strict=True):
            if pair[sends] is None or (points is not None and (points.dim() != 2 or width not in (-1, points.size(1)))):
                found = None if points is None else list(points.shape)
                raise ValueError(f"{self} needs [N, {width}] source and target points, not {found}.")
            if points is not None and count not in (None, points.size(0)):
                raise ValueError(
                    f"size is {size}, but x has {points.size(0)} points. Pass sources and targets as a pair."
                )
        source, target = pair[sends], pair[receives]
        if target is None:
            target = source.new_zeros(len(source) if counts[receives] is None else counts[receives], 1)
        width = max(source.size(1), target.size(1), *self._widths)
        if self.maps.is_lazy:
            self._materialise(width)
        if width != (known := self.maps.width_of(self.maps.weight)):
            raise ValueError(f"{self} has been given points of {known} dimensions, and now of {width}.")
        source, target = (
            own if own.size(1) == width else pad(own, (0, width - own.size(1))) for own in (source, target)
        )
        return source, target

    def _lift(self, x: Points, size: Size, lifted: bool = False) -> tuple[Tensor, Tensor, torch.dtype]:
        """Sources and targets on the hyperboloid, as one tensor where they are one, and the result's type."""
        source, target = self._ends(x, size)
        space = _LIFTED if lifted else self.space
        if target is not source:
            return space.lift(source), space.lift(target), result_type(source, target)
        points = space.lift(source) if self.backend == "reference" else space._lift_for_kernels(source)
        return points, points, result_type(source)

    def _arrange(
        self,
        adjacency: Adjacency,
        edge_attr: Tensor | None,
        edge_weight: Tensor | None,
        size: tuple[int, int],
        explained: Any,
    ) -> Weighted:
        """The checked edges, and their features and weights in the same order, under any mask on `explained`."""
        against = self.flow == "target_to_source"
        edges = prepare(self._edges or adjacency, size[::-1] if against else size)
        if self.cached:
            self._edges = edges
        edges, edge_weight = edges.reversed() if against else edges, weights_of(adjacency, edge_weight)
        if edge_weight is not None:
            if edge_weight.dim() != 1:
                raise ValueError(f"edge_weight must be [E], not {list(edge_weight.shape)}.")
            if not torch.compiler.is_compiling() and (edge_weight < 0).any():
                raise ValueError("edge_weight must not be negative: a centroid has no meaning then.")
        if getattr(explained, "explain", False) and explained._edge_mask is not None:
            mask = explained._edge_mask.sigmoid() if explained._apply_sigmoid else explained._edge_mask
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
        source, targets = widen(source), graph.edges.counts[1]
        if target is None:
            target = source if targets == len(source) else source[:targets]
        out = dispatch.hkconv(self._filter(), source, target, graph, self.backend, accuracy)
        if self.update_map is None:
            return out
        weight = out.new_ones(graph.edges.index.size(1)) if graph.weight is None else widen(graph.weight).detach()
        reached = out.new_zeros(out.size(0)).index_add(0, graph.edges.index[1], weight) > 0
        return self.update_map()(out).squeeze(1) * reached.unsqueeze(1)

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        # Cached edges would stay behind on the old device.
        self._edges = None
        return super()._apply(*arguments, **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size})"
