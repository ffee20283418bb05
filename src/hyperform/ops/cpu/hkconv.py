"""The forward and backward passes of the fused HKConv on the CPU: allocates the buffers and runs the kernels.

On a small graph, a step's time goes to calls from Python, and a call of NumPy costs a fraction of one of torch. All but
the last two functions therefore work on arrays.
"""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.backward import Gradients, TargetGradients, merge_backward, sum_gradients
from hyperform.ops.cpu.forward import fill_times, merge, sum_messages
from hyperform.ops.cpu.memory import aligned_copy, empty, padded_array, zeros
from hyperform.ops.cpu.messages import Graph, Tile, Weights
from hyperform.ops.cpu.projection import project, project_backward
from hyperform.ops.cpu.simd import LANES
from hyperform.ops.layout import FusedInputs
from hyperform.ops.precision import FLOAT32_DEGREE, FLOAT32_NORM, FLOAT32_TIME

# Arrays with more elements than this are added by torch, which uses several threads. NumPy has less overhead.
_PARALLEL_ADD_ABOVE = 2**16


class Operands(NamedTuple):
    """The inputs as the kernels take them, in the dtype in which they compute, and with the nodes' products."""

    graph: Graph
    weights: Weights
    projection: np.ndarray  # `FusedInputs.projection`, padded like the points


class ForwardResult(NamedTuple):
    """The output of the kernel, and what its backward pass needs."""

    out: np.ndarray  # [targets, n]
    saved: (
        np.ndarray
    )  # [targets, 2]: the inverse Minkowski norm of the summed messages, and the highest attention score
    operands: Operands


def _contiguous(array: np.ndarray | None, dtype: DTypeLike, ndim: int = 2) -> np.ndarray:
    """Return the array as a contiguous one, or for None an empty array with `ndim` dimensions."""
    return np.empty((0,) * ndim, dtype) if array is None else np.ascontiguousarray(array, dtype)


def prepare_operands(inputs: FusedInputs[np.ndarray], use_float64: bool, shared_centre: bool = False) -> Operands:
    """Convert the inputs to float32, or to float64 if that is asked for or a point's norm exceeds `FLOAT32_NORM`.

    With `shared_centre`, all targets have the point in row `inputs.first_target`.
    """
    dtype = np.float64 if use_float64 else np.float32
    x = padded_array(inputs.x, dtype)
    time = np.empty((len(x), 1))
    if fill_times(x, time) > math.hypot(1, FLOAT32_NORM) and not use_float64:
        return prepare_operands(inputs, use_float64=True, shared_centre=shared_centre)
    projection = padded_array(inputs.projection, dtype)
    graph = Graph(
        edge_index=np.ascontiguousarray(inputs.edge_index).view(np.uint32),
        first_target=inputs.first_target,
        target_stride=0 if shared_centre else 1,
        edge_weight=_contiguous(inputs.edge_weight, dtype, ndim=1),
        edge_attr=_contiguous(inputs.edge_attr, dtype),
        x=x,
        time=time,
        projected=project(x, projection),
    )
    weights = Weights(
        table=aligned_copy(inputs.table, dtype),
        shift=_contiguous(inputs.shift, dtype),
        constants=_contiguous(inputs.constants, dtype),
        attention=_contiguous(inputs.attention, dtype),
        tangent_map=inputs.tangent_map,
        point_correlation=inputs.point_correlation,
    )
    return Operands(graph, weights, projection)


class _Scratch(NamedTuple):
    """One thread's scratch arrays: its tile, and the two scratch fields of `Gradients`."""

    tile: Tile
    d_mixed: np.ndarray
    attention_factors: np.ndarray


def _scratch(weights: Weights, num_threads: int) -> list[_Scratch]:
    """Return scratch arrays for each thread. They are reused between calls from the same Python thread."""
    table = weights.table
    return _cached_scratch(threading.get_ident(), num_threads, table.dtype, table.shape, weights.shift.shape)


@lru_cache(16)
def _cached_scratch(
    calling_thread: int, num_threads: int, dtype: np.dtype, table_shape: tuple[int, int], shift_shape: tuple[int, int]
) -> list[_Scratch]:
    """Allocate the arrays of `_scratch`. `calling_thread` is only part of the cache key."""
    table_rows, row_length = table_shape
    kernel_size, width = shift_shape

    def allocate() -> _Scratch:
        square, gate, product, scale, excess, weight, slope, coefficient = empty(dtype, 8, kernel_size, LANES)
        tile = Tile(
            nodes=empty(np.uint32, 3, LANES),
            factors=empty(dtype, table_rows, LANES),
            y=empty(dtype, LANES, row_length),
            mixed=empty(dtype, LANES, width),
            square=square,
            gate=gate,
            product=product,
            scale=scale,
            excess=excess,
            weight=weight,
            slope=slope,
            coefficient=coefficient,
        )
        return _Scratch(tile, d_mixed=empty(dtype, LANES, width), attention_factors=empty(dtype, 1, LANES))

    return [allocate() for _ in range(num_threads)]


def run_forward(
    inputs: FusedInputs[np.ndarray],
    num_targets: int,
    largest_degree: int,
    use_float64: bool,
    shared_centre: bool = False,
) -> ForwardResult:
    """Compute HKConv: in float64 if that is asked for, or if a limit of `ops.precision` is exceeded."""
    operands = prepare_operands(inputs, use_float64 or largest_degree > FLOAT32_DEGREE, shared_centre)
    graph, weights, _ = operands
    num_edges = graph.edge_index.shape[1]
    num_threads = threads.count_for(num_edges, num_targets)
    sums = empty(np.float64, num_threads, num_targets, weights.shift.shape[1])
    statistics = np.empty((num_threads, num_targets, 3))
    scratch = _scratch(weights, num_threads)

    def sum_share(thread: int, start: int, stop: int) -> float:
        return sum_messages(graph, weights, scratch[thread].tile, sums[thread], statistics[thread], start, stop)

    # The messages' time coordinates are known only after a first run.
    if max(threads.run(sum_share, num_edges, num_threads)) > FLOAT32_TIME and graph.x.dtype != np.float64:
        return run_forward(inputs, num_targets, largest_degree, use_float64=True, shared_centre=shared_centre)
    out, saved = merge_sums(sums, statistics, inputs.out_channels, np.promote_types(inputs.x.dtype, graph.x.dtype))
    return ForwardResult(out, saved, operands)


def merge_sums(
    sums: np.ndarray, statistics: np.ndarray, out_channels: int, dtype: DTypeLike
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `out` and `saved` of `ForwardResult`, from each thread's sums and statistics."""
    num_threads, num_targets, _ = sums.shape
    out = empty(dtype, num_targets, out_channels)
    saved = np.empty((num_targets, 2))
    threads.run(lambda _, start, stop: merge(sums, statistics, out, saved, start, stop), num_targets, num_threads)
    return out, saved


def merge_sums_backward(
    d_out: np.ndarray, out: np.ndarray, saved: np.ndarray, dtype: DTypeLike, num_threads: int
) -> TargetGradients:
    """Differentiate `merge_sums`."""
    d_out = padded_array(d_out, out.dtype)
    out = padded_array(out)
    d_targets = TargetGradients(sums=empty(dtype, *out.shape), scalars=np.empty((len(out), 2), dtype))
    threads.run(lambda _, start, stop: merge_backward(d_out, out, saved, d_targets, start, stop), len(out), num_threads)
    return d_targets


def run_backward(
    result: ForwardResult, d_out: np.ndarray, in_channels: int, weight_needs_grad: bool, attr_needs_grad: bool
) -> list[np.ndarray]:
    """Return the gradients of the differentiable fields of `FusedInputs`, in their order.

    Those of the edges' weights and features are empty unless they are asked for.
    """
    graph, weights, projection = result.operands
    dtype = graph.x.dtype
    num_edges = graph.edge_index.shape[1]
    kernel_size = len(weights.shift)
    num_threads = threads.count_for(num_edges, len(graph.x))
    d_targets = merge_sums_backward(d_out, result.out, result.saved, dtype, num_threads)

    d_edge_weight = np.empty(num_edges if weight_needs_grad else 0, dtype)
    d_edge_attr = np.empty(graph.edge_attr.shape if attr_needs_grad else (0, 0), dtype)
    scratch = _scratch(weights, num_threads)
    gradients = [
        Gradients(
            x=empty(dtype, *graph.x.shape),
            projected=empty(dtype, *graph.projected.shape),
            table=zeros(np.float64, *weights.table.shape),
            shift=np.zeros(weights.shift.shape),
            constants=zeros(np.float64, 3 * kernel_size, LANES),
            attention=np.zeros(weights.attention.shape),
            edge_weight=d_edge_weight,
            edge_attr=d_edge_attr,
            mixed=thread_scratch.d_mixed,
            attention_factors=thread_scratch.attention_factors,
        )
        for thread_scratch in scratch
    ]

    def sum_share(thread: int, start: int, stop: int) -> None:
        sum_gradients(graph, weights, scratch[thread].tile, d_targets, gradients[thread], start, stop)

    threads.run(sum_share, num_edges, num_threads)
    d = _sum_over_threads(gradients)
    d_projection = project_backward(graph.x, projection, d.projected, d.x)
    return [
        d.x[:, :in_channels],
        d_edge_weight,
        d_edge_attr,
        d_projection[:, :in_channels],
        d.table,
        d.shift,
        d.constants.sum(1).reshape(3, kernel_size),
        d.attention,
    ]


def _sum_over_threads(gradients: list[Gradients]) -> Gradients:
    """Add up all threads' gradients in the first thread's arrays, and return those."""
    for thread_gradients in gradients[1:]:
        for field in ("x", "projected", "table", "shift", "constants", "attention"):
            total, term = getattr(gradients[0], field), getattr(thread_gradients, field)
            if total.size > _PARALLEL_ADD_ABOVE:
                torch.from_numpy(total).add_(torch.from_numpy(term))
            else:
                np.add(total, term, out=total)
    return gradients[0]


def to_array(tensor: Tensor) -> np.ndarray:
    """Return a tensor's values as an array. NumPy lacks bfloat16, which becomes float32."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _to_arrays(inputs: FusedInputs[Tensor]) -> FusedInputs[np.ndarray]:
    return FusedInputs._make(to_array(field) if isinstance(field, Tensor) else field for field in inputs)


def forward(inputs: FusedInputs[Tensor], largest_degree: int, use_float64: bool) -> tuple[Tensor, Tensor, bool]:
    """Return the `out` and `saved` of `ForwardResult` as tensors, and whether the kernel computed in float64."""
    result = run_forward(_to_arrays(inputs), len(inputs.x) - inputs.first_target, largest_degree, use_float64)
    return torch.from_numpy(result.out), torch.from_numpy(result.saved), result.operands.graph.x.dtype == np.float64


def backward(
    inputs: FusedInputs[Tensor], used_float64: bool, d_out: Tensor, out: Tensor, saved: Tensor, needs_grad: list[bool]
) -> list[Tensor]:
    """Return the gradients of `run_backward` as tensors. `needs_grad` has a flag for each of them."""
    result = ForwardResult(to_array(out), to_array(saved), prepare_operands(_to_arrays(inputs), used_float64))
    gradients = run_backward(result, to_array(d_out), inputs.x.size(1), *needs_grad[1:3])
    return [torch.from_numpy(gradient) for gradient in gradients]
