"""The forward and backward passes of the fused HKConv on the CPU: allocates the buffers and runs the kernels."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.backward import Gradients, TargetGradients, merge_backward, sum_gradients
from hyperform.ops.cpu.forward import fill_times, merge, sum_messages
from hyperform.ops.cpu.memory import empty, padded_array, round_up
from hyperform.ops.cpu.messages import Graph, Tile, Weights
from hyperform.ops.cpu.simd import LANES
from hyperform.ops.layout import FusedInputs

# Arrays with more elements than this are added by torch, which uses several threads. NumPy has less overhead.
_PARALLEL_ADD_ABOVE = 2**16


def _to_array(tensor: Tensor | None, dtype: np.dtype, ndim: int = 2) -> np.ndarray:
    """Return the tensor as a contiguous array, or for None an empty array with `ndim` dimensions."""
    if tensor is None:
        return np.empty((0,) * ndim, dtype)
    if tensor.dtype not in (torch.float32, torch.float64):
        tensor = tensor.float()
    return np.ascontiguousarray(tensor.numpy(force=True), dtype)


def _kernel_arguments(inputs: FusedInputs, x: Tensor, projected: Tensor, one_centre: bool) -> tuple[Graph, Weights]:
    """Convert the inputs to arrays in the dtype of `projected`, and compute the nodes' time coordinates."""
    dtype = projected.numpy().dtype
    graph = Graph(
        edge_index=inputs.edge_index.contiguous().numpy().view(np.uint32),
        first_target=inputs.first_target,
        target_stride=0 if one_centre else 1,
        edge_weight=_to_array(inputs.edge_weight, dtype, ndim=1),
        edge_attr=_to_array(inputs.edge_attr, dtype),
        x=padded_array(x),
        time=np.empty((len(x), 3)),
        projected=projected.numpy(),
    )
    fill_times(graph.x, graph.time)
    weights = Weights(
        table=_to_array(inputs.table, dtype),
        shift=_to_array(inputs.shift, dtype),
        constants=_to_array(inputs.constants, dtype),
        attention=_to_array(inputs.attention, dtype),
        tangent_map=inputs.tangent_map,
        point_correlation=inputs.point_correlation,
    )
    return graph, weights


class _Scratch(NamedTuple):
    """One thread's scratch arrays: its tile, and the two scratch fields of `Gradients`."""

    tile: Tile
    d_mixed: np.ndarray
    attention_factors: np.ndarray


def _scratch(weights: Weights, dtype: torch.dtype, num_threads: int) -> list[_Scratch]:
    """Return scratch arrays for each thread. They are reused between calls from the same Python thread."""
    return _cached_scratch(threading.get_ident(), num_threads, dtype, weights.table.shape, weights.shift.shape)


@lru_cache(16)
def _cached_scratch(
    calling_thread: int,
    num_threads: int,
    dtype: torch.dtype,
    table_shape: tuple[int, int],
    shift_shape: tuple[int, int],
) -> list[_Scratch]:
    """Allocate the arrays of `_scratch`. `calling_thread` is only part of the cache key."""
    table_rows, row_length = table_shape
    kernel_size, width = shift_shape

    def allocate() -> _Scratch:
        square, gate, product, scale, excess, weight, slope, coefficient = empty(dtype, 8, kernel_size, LANES)
        tile = Tile(
            nodes=empty(torch.uint32, 3, LANES),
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


def forward(
    inputs: FusedInputs, x: Tensor, projected: Tensor, num_targets: int | None = None, one_centre: bool = False
) -> tuple[Tensor, Tensor, float]:
    """Compute HKConv from the nodes' points `x` and their products `projected`.

    Args:
        inputs: The edges and the packed weights.
        x: `inputs.x` in the dtype in which to compute.
        projected: `x @ inputs.projection.T`.
        num_targets: The number of targets. By default, they are all rows from `inputs.first_target` on.
        one_centre: Whether all targets share the point in row `inputs.first_target`.

    Returns:
        The `out` and `saved` of `fused.ForwardResult`, and the largest time coordinate of any message.
    """
    graph, weights = _kernel_arguments(inputs, x, projected, one_centre)
    num_edges = inputs.edge_index.size(1)
    if num_targets is None:
        num_targets = len(x) - inputs.first_target
    num_threads = threads.count_for(num_edges, num_targets)
    sums = empty(torch.float64, num_threads, num_targets, inputs.shift.size(1))
    statistics = np.empty((num_threads, num_targets, 3))
    scratch = _scratch(weights, x.dtype, num_threads)

    def sum_share(thread: int, start: int, stop: int) -> float:
        return sum_messages(graph, weights, scratch[thread].tile, sums[thread], statistics[thread], start, stop)

    largest_times = threads.run(sum_share, num_edges, num_threads)
    out, saved = merge_sums(sums, statistics, inputs.out_channels, torch.promote_types(inputs.x.dtype, x.dtype))
    return out, saved, max(largest_times)


def merge_sums(
    sums: np.ndarray, statistics: np.ndarray, out_channels: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Return the `out` and `saved` of `fused.ForwardResult`, from each thread's sums and statistics."""
    num_threads, num_targets, _ = sums.shape
    out = empty(dtype, num_targets, out_channels)
    saved = empty(torch.float64, num_targets, 2)
    threads.run(lambda _, start, stop: merge(sums, statistics, out, saved, start, stop), num_targets, num_threads)
    return torch.from_numpy(out), torch.from_numpy(saved)


def target_gradients(
    d_out: Tensor, out: Tensor, saved: Tensor, dtype: torch.dtype, num_threads: int
) -> TargetGradients:
    """Differentiate `merge_sums`."""
    num_targets, out_channels = out.shape
    d_targets = TargetGradients(
        sums=empty(dtype, num_targets, round_up(out_channels, LANES)), scalars=empty(dtype, num_targets, 2)
    )
    out_array = out.numpy(force=True)
    d_out_array = _to_array(d_out, out_array.dtype)
    saved_array = saved.numpy(force=True)
    threads.run(
        lambda _, start, stop: merge_backward(d_out_array, out_array, saved_array, d_targets, start, stop),
        num_targets,
        num_threads,
    )
    return d_targets


def backward(
    inputs: FusedInputs,
    x: Tensor,
    projected: Tensor,
    d_out: Tensor,
    out: Tensor,
    saved: Tensor,
    needs_grad: list[bool],
    one_centre: bool = False,
) -> list[Tensor]:
    """Return the gradients of the differentiable fields of `inputs`, with that of `projected` for `projection`.

    The gradients of `edge_weight` and `edge_attr` are empty unless `needs_grad` asks for them.
    """
    graph, weights = _kernel_arguments(inputs, x, projected, one_centre)
    dtype = x.dtype
    num_edges = inputs.edge_index.size(1)
    kernel_size = len(inputs.shift)
    num_threads = threads.count_for(num_edges, len(x))
    d_targets = target_gradients(d_out, out, saved, dtype, num_threads)

    weight_needs_grad, attr_needs_grad = needs_grad[1:3]
    d_edge_weight = empty(dtype, num_edges if weight_needs_grad else 0)
    d_edge_attr = empty(dtype, *graph.edge_attr.shape) if attr_needs_grad else empty(dtype, 0, 0)
    scratch = _scratch(weights, dtype, num_threads)
    gradients = [
        Gradients(
            x=empty(dtype, *graph.x.shape),
            projected=empty(dtype, *projected.shape),
            table=np.zeros(weights.table.shape),
            shift=np.zeros(weights.shift.shape),
            constants=np.zeros((3 * kernel_size, LANES)),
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
    return [
        _sum_over_threads(gradients, "x")[:, : x.size(1)],
        torch.from_numpy(d_edge_weight),
        torch.from_numpy(d_edge_attr),
        _sum_over_threads(gradients, "projected"),
        _sum_over_threads(gradients, "table"),
        _sum_over_threads(gradients, "shift"),
        _sum_over_threads(gradients, "constants").sum(1).view(3, kernel_size),
        _sum_over_threads(gradients, "attention"),
    ]


def _sum_over_threads(gradients: list[Gradients], field: str) -> Tensor:
    """Add up one field of all threads' gradients, in the first thread's array."""
    total = getattr(gradients[0], field)
    for thread_gradients in gradients[1:]:
        term = getattr(thread_gradients, field)
        if total.size > _PARALLEL_ADD_ABOVE:
            torch.from_numpy(total).add_(torch.from_numpy(term))
        else:
            np.add(total, term, out=total)
    return torch.from_numpy(total)
