"""Allocates the buffers of the per-edge kernel, and runs its two passes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from torch import Tensor

from hyperform.ops.activations import IDENTITY, KernelTau
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.forward import fill_times
from hyperform.ops.cpu.hkconv import merge_sums, merge_sums_backward
from hyperform.ops.cpu.memory import empty, padded_array, round_up, zeros
from hyperform.ops.cpu.per_edge import edges, stage
from hyperform.ops.cpu.per_edge.edges import Call, Gradients, Tile
from hyperform.ops.cpu.per_edge.stage import Stage, StageGradients
from hyperform.ops.cpu.simd import BLOCK, LANES

# An edge here takes about as long as so many edges of the kernel in which `threads.count_for` measures work.
_COST_PER_EDGE = 2


class StageWeights(NamedTuple):
    """The weights of K linear maps, in float64.

    The maps multiply F features. For the spatial map these are the m coordinates of a point, its time, the constant 1
    and the edge features. For the tangent map they are logmap0 of the point, and the edge features.
    """

    matrix: Tensor  # [K n, F]
    gate: Tensor  # [K, F], or [K, 0] for the tangent map
    shift: Tensor  # [K, n]: this and the next as in `layout.FusedInputs`
    constants: Tensor  # [3, K]
    kernel_points: Tensor  # [K, m] for Eq. 9, [K, n] for Eq. 10


class Tensors(NamedTuple):
    """The inputs that can have a gradient, apart from the stages' weights, in float64."""

    x: Tensor  # [N, m]: the source points, and from row `first_target` on the target points
    edge_weight: Tensor  # [E], or [0]
    edge_attr: Tensor  # [E, D], or [0, 0]
    attention: Tensor  # [1, n], or [0, 0]


class Settings(NamedTuple):
    """The inputs that have no gradient."""

    edge_index: Tensor  # [2, E] int32: sources and targets, known to be in range
    seed: Tensor  # an int64 scalar, from which the dropout masks follow
    first_target: int
    tangent_map: bool
    point_correlation: bool
    relative: bool
    use_float64: bool  # for the matrix products
    activation_kind: int  # this and the next two are the fields of `KernelTau`
    activation_parameter: float
    dropout: float


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _call(tensors: Tensors, num_stages: int, settings: Settings) -> Call:
    """Convert the inputs to arrays, and compute the nodes' time coordinates."""
    call = Call(
        edge_index=_array(settings.edge_index).view(np.uint32),
        first_target=settings.first_target,
        edge_weight=_array(tensors.edge_weight),
        edge_attr=_array(tensors.edge_attr),
        x=padded_array(_array(tensors.x)),
        time=np.empty((len(tensors.x), 1)),
        attention=_array(tensors.attention),
        relative=settings.relative,
        num_stages=num_stages,
        seed=np.uint64(int(settings.seed)),
    )
    fill_times(call.x, call.time)
    return call


def _columns(rows: int) -> np.ndarray:
    """Allocate a float64 array with a column for each edge of a tile."""
    return zeros(np.float64, rows, LANES)


def _tile(in_channels: int) -> Tile:
    """Allocate one thread's `Tile`."""
    source, centre, relative = zeros(np.float64, 3, round_up(in_channels, BLOCK), LANES)
    nodes = empty(np.uint32, 3, LANES)
    return Tile(nodes, empty(np.uint32, 1, LANES), _columns(edges.NUM_SCALARS), source, centre, relative)


def _product_dtype(settings: Settings) -> DTypeLike:
    return np.float64 if settings.use_float64 else np.float32


def _stage(
    weights: StageWeights, in_channels: int, point_correlation: bool, tau: KernelTau, settings: Settings
) -> Stage:
    """Convert a stage's weights to arrays, and allocate one thread's intermediate values."""
    dtype = _product_dtype(settings)
    num_outputs, num_features = weights.matrix.shape
    kernel_size, out_channels = weights.shift.shape
    matrix = _array(weights.matrix).astype(dtype)
    return Stage(
        in_channels=in_channels,
        tangent_map=settings.tangent_map,
        point_correlation=point_correlation,
        tau=tau,
        matrix=matrix,
        transposed=np.ascontiguousarray(matrix.T),
        gate=_array(weights.gate).astype(dtype),
        shift=_array(weights.shift),
        kernel_points=_array(weights.kernel_points),
        constants=_array(weights.constants),
        # The kernel overwrites every row but that of the constant feature, and the slopes of the activated rows.
        features=_ones(dtype, num_features),
        tau_slope=_ones(dtype, num_features),
        activated=empty(dtype, num_features, LANES),
        y=zeros(dtype, round_up(num_outputs, LANES), LANES),
        map_scalars=zeros(np.float64, kernel_size, stage.MAP_SCALARS_WIDTH),
        scalars=_columns(stage.NUM_SCALARS),
        message=_columns(round_up(out_channels, BLOCK)),
    )


def _ones(dtype: DTypeLike, rows: int) -> np.ndarray:
    columns = empty(dtype, rows, LANES)
    columns.fill(1)
    return columns


def _stages(weights: list[StageWeights], in_channels: int, settings: Settings) -> tuple[Stage, Stage]:
    """Return one thread's stages. A single stage is given twice, so that the kernel is compiled for one type only."""
    tau = KernelTau(settings.activation_kind, settings.activation_parameter, settings.dropout)
    first = _stage(weights[0], in_channels, settings.point_correlation, tau, settings)
    if len(weights) == 1:
        return first, first
    return first, _stage(weights[1], weights[0].shift.size(1), False, IDENTITY, settings)


def _stage_gradients(stage: Stage, kernel_points_need_grad: bool, settings: Settings) -> StageGradients:
    """Allocate one thread's gradients for a stage."""
    dtype = _product_dtype(settings)
    num_features, num_outputs = stage.transposed.shape
    padded_outputs = round_up(num_outputs, LANES)
    return StageGradients(
        transposed=zeros(np.float64, num_features, padded_outputs),
        gate=np.zeros(stage.gate.shape),
        shift=np.zeros_like(stage.shift),
        kernel_points=np.zeros(stage.kernel_points.shape if kernel_points_need_grad else (0, 0)),
        constants=np.zeros_like(stage.constants),
        recent_transposed=zeros(dtype, num_features, padded_outputs),
        y_rows=empty(dtype, LANES, padded_outputs),
        activated=empty(dtype, num_features, LANES),
        features=empty(dtype, len(stage.features), LANES),
        message=_columns(len(stage.message)),
    )


def forward(tensors: Tensors, weights: list[StageWeights], settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return the `out` and `saved` of `cpu.hkconv.ForwardResult`."""
    call = _call(tensors, len(weights), settings)
    num_nodes, in_channels = tensors.x.shape
    num_edges = settings.edge_index.size(1)
    num_targets = num_nodes - settings.first_target
    out_channels = weights[-1].shift.size(1)
    num_threads = threads.count_for(_COST_PER_EDGE * num_edges, num_targets)
    sums = empty(np.float64, num_threads, num_targets, round_up(out_channels, LANES))
    statistics = np.empty((num_threads, num_targets, 3))
    scratch = [(_tile(in_channels), _stages(weights, in_channels, settings)) for _ in range(num_threads)]

    def sum_share(thread: int, start: int, stop: int) -> None:
        edges.sum_messages(call, *scratch[thread], sums[thread], statistics[thread], start, stop)

    threads.run(sum_share, num_edges, num_threads)
    return merge_sums(sums, statistics, out_channels, np.float64)


def backward(
    tensors: Tensors,
    weights: list[StageWeights],
    settings: Settings,
    d_out: Tensor,
    out: Tensor,
    saved: Tensor,
    needs_grad: list[bool],
) -> list[np.ndarray]:
    """Return the gradients of the fields of `tensors`, and then of those of each stage's weights.

    `needs_grad` has a flag for each of them. A gradient whose flag is False may be empty.
    """
    call = _call(tensors, len(weights), settings)
    num_nodes, in_channels = tensors.x.shape
    num_edges = settings.edge_index.size(1)
    num_threads = threads.count_for(_COST_PER_EDGE * num_edges, num_nodes)
    d_targets = merge_sums_backward(_array(d_out), _array(out), _array(saved), np.float64, num_threads)
    weight_needs_grad, attr_needs_grad = needs_grad[1:3]
    kernel_points_need_grad = needs_grad[len(tensors) + StageWeights._fields.index("kernel_points")]
    d_edge_weight = np.empty(num_edges if weight_needs_grad else 0)
    d_edge_attr = np.empty(call.edge_attr.shape if attr_needs_grad else (0, 0))

    def sum_share(_thread: int, start: int, stop: int) -> list[np.ndarray]:
        """Return these edges' gradients of the points, of the attention vector and of the stages' weights."""
        tile = _tile(in_channels)
        stages = _stages(weights, in_channels, settings)
        d_stages = [_stage_gradients(stage, kernel_points_need_grad, settings) for stage in stages[: len(weights)]]
        d_x = zeros(np.float64, *call.x.shape)
        d_points = zeros(np.float64, 3, *tile.source.shape)
        d = Gradients(d_x, np.zeros_like(call.attention), d_edge_weight, d_edge_attr, *d_points)
        edges.sum_gradients(call, tile, stages, d_targets, d, (d_stages[0], d_stages[-1]), start, stop)
        gradients = [d_x[:, :in_channels], d.attention]
        for stage_weights, d_stage in zip(weights, d_stages, strict=True):
            d_matrix = d_stage.transposed[:, : len(stage_weights.matrix)].T
            gradients += [d_matrix, d_stage.gate, d_stage.shift, d_stage.constants, d_stage.kernel_points]
        return gradients

    shares = threads.run(sum_share, num_edges, num_threads)
    d_x, *d_weights = (sum(terms[1:], terms[0]) for terms in zip(*shares, strict=True))
    return [d_x, d_edge_weight, d_edge_attr, *d_weights]
