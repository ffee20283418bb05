"""Buffers and threads around the two passes."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.backward import Gradients, Upstream, sum_gradients, unmerge
from hyperform.ops.cpu.forward import fill_times, merge, sum_messages
from hyperform.ops.cpu.memory import aligned, empty
from hyperform.ops.cpu.messages import Graph, Tile, Weights
from hyperform.ops.cpu.simd import LANES
from hyperform.ops.problem import Problem


def _array(tensor: Tensor | None, dtype: np.dtype, *otherwise: int) -> np.ndarray:
    if tensor is None:
        return np.empty(otherwise, dtype)
    known = tensor.dtype in (torch.float32, torch.float64)
    return np.ascontiguousarray((tensor if known else tensor.float()).numpy(force=True), dtype)


def _arrays(problem: Problem, x: Tensor, projected: Tensor, one_centre: bool) -> tuple[Graph, Weights]:
    dtype = projected.numpy().dtype
    graph = Graph(
        problem.ends.contiguous().numpy().view(np.uint32),
        problem.first_target,
        int(not one_centre),
        _array(problem.edge_weight, dtype, 0),
        _array(problem.edge_attr, dtype, 0, 0),
        aligned(x),
        np.empty((len(x), 3)),
        projected.numpy(),
    )
    fill_times(graph.x, graph.time)
    table, shift, constants = (_array(part, dtype) for part in (problem.table, problem.shift, problem.constants))
    return graph, Weights(
        table, shift, constants, _array(problem.attention, dtype, 0, 0), problem.tangent, problem.point
    )


def _scratch(weights: Weights, dtype: torch.dtype, count: int) -> list[tuple[Tile, np.ndarray, np.ndarray]]:
    """For each of `count` threads a tile, and the two scratch arrays of `Gradients`."""
    return _kept_scratch(threading.get_ident(), count, dtype, *weights.table.shape, *weights.shift.shape)


@lru_cache(16)
def _kept_scratch(caller: int, count: int, dtype: torch.dtype, factors: int, row: int, kernels: int, width: int) -> Any:
    def one() -> tuple[Tile, np.ndarray, np.ndarray]:
        shapes = (factors, LANES), (LANES, row), (LANES, width)
        arrays: list[Any] = [*(empty(dtype, *shape) for shape in shapes), *empty(dtype, 8, kernels, LANES)]
        return Tile(empty(torch.uint32, 3, LANES), *arrays), empty(dtype, LANES, width), empty(dtype, 1, LANES)

    return [one() for _ in range(count)]


def forward(
    problem: Problem, x: Tensor, projected: Tensor, targets: int | None = None, one_centre: bool = False
) -> tuple[Tensor, Tensor, float]:
    """The output, what the backward pass needs of each target, and the latest time of a message.

    The `targets` may end before `x` does. With `one_centre` they all lie where the first does.
    """
    graph, weights = _arrays(problem, x, projected, one_centre)
    edges, targets = problem.ends.size(1), len(x) - problem.first_target if targets is None else targets
    count = threads.count_for(edges, targets)
    sums, tallies = (empty(torch.float64, count, targets, problem.shift.size(1)), np.empty((count, targets, 3)))
    tiles = [tile for tile, *_ in _scratch(weights, x.dtype, count)]
    latest = threads.run(
        lambda thread, *share: sum_messages(graph, weights, tiles[thread], sums[thread], tallies[thread], *share),
        edges,
        count,
    )
    out, saved = (
        empty(torch.promote_types(problem.x.dtype, x.dtype), targets, problem.width),
        empty(torch.float64, targets, 2),
    )
    threads.run(lambda _, *share: merge(sums, tallies, out, saved, *share), targets, count)
    return torch.from_numpy(out), torch.from_numpy(saved), max(latest)


def backward(
    problem: Problem,
    x: Tensor,
    projected: Tensor,
    d_out: Tensor,
    out: Tensor,
    saved: Tensor,
    wanted: list[bool],
    one_centre: bool = False,
) -> list[Tensor]:
    """The gradients in the problem's fields, with that in `projected` in the place of `projection`."""
    graph, weights = _arrays(problem, x, projected, one_centre)
    dtype, edges, targets, (kernels, width) = x.dtype, problem.ends.size(1), len(out), problem.shift.shape
    count = threads.count_for(edges, len(x))

    upstream = Upstream(empty(dtype, targets, width), empty(dtype, targets, 2))
    given = [_array(d_out, (result := out.numpy(force=True)).dtype), result, saved.numpy(force=True)]
    threads.run(lambda _, *share: unmerge(*given, upstream, *share), targets, count)

    d_edge_weight = empty(dtype, edges if wanted[1] else 0)
    d_edge_attr = empty(dtype, *(graph.edge_attr.shape if wanted[2] else (0, 0)))
    scratch = _scratch(weights, dtype, count)
    parts = [
        Gradients(
            x=empty(dtype, *graph.x.shape),
            projected=empty(dtype, *projected.shape),
            table=np.zeros(weights.table.shape),
            shift=np.zeros(weights.shift.shape),
            constants=np.zeros((3 * kernels, LANES)),
            attention=np.zeros(weights.attention.shape),
            edge_weight=d_edge_weight,
            edge_attr=d_edge_attr,
            mixed=mixed,
            lanes=lanes,
        )
        for _, mixed, lanes in scratch
    ]
    threads.run(
        lambda thread, *share: sum_gradients(graph, weights, scratch[thread][0], upstream, parts[thread], *share),
        edges,
        count,
    )

    def summed(name: str) -> Tensor:
        first, *others = (getattr(part, name) for part in parts)
        for other in others:
            # torch adds in several threads, and NumPy starts sooner.
            torch.from_numpy(first).add_(torch.from_numpy(other)) if first.size > 2**16 else np.add(first, other, first)
        return torch.from_numpy(first)

    return [
        summed("x")[:, : x.size(1)],
        torch.from_numpy(d_edge_weight),
        torch.from_numpy(d_edge_attr),
        summed("projected"),
        summed("table"),
        summed("shift"),
        summed("constants").sum(1).view(3, kernels),
        summed("attention"),
    ]
