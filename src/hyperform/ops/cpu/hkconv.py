"""Buffers and threads around the two passes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.backward import Gradients, Upstream, sum_gradients, unmerge
from hyperform.ops.cpu.forward import fill_times, merge, sum_messages
from hyperform.ops.cpu.memory import empty, zeros
from hyperform.ops.cpu.messages import Graph, Tile, Weights
from hyperform.ops.cpu.simd import LANES
from hyperform.ops.problem import Problem


def _array(tensor: Tensor | None, dtype: torch.dtype, *otherwise: int) -> np.ndarray:
    return empty(dtype, *otherwise) if tensor is None else tensor.detach().to(dtype).contiguous().numpy()


def _arrays(problem: Problem, x: Tensor, projected: Tensor) -> tuple[Graph, Weights]:
    dtype = x.dtype
    graph = Graph(
        problem.ends.contiguous().numpy(),
        problem.first_target,
        _array(problem.edge_weight, dtype, 0),
        _array(problem.edge_attr, dtype, 0, 0),
        _array(torch.nn.functional.pad(x, (0, -x.size(1) % LANES)) if x.size(1) % LANES else x, dtype),
        np.empty((len(x), 3)),
        projected.numpy(),
    )
    fill_times(graph.x, graph.time)
    table, shift, constants = (_array(part, dtype) for part in (problem.table, problem.shift, problem.constants))
    return graph, Weights(
        table, shift, constants, _array(problem.attention, dtype, 0, 0), problem.tangent, problem.point
    )


def _tile(problem: Problem, dtype: torch.dtype) -> Tile:
    (factors, row), (count, width) = problem.table.shape, problem.shift.shape
    shapes = (factors, LANES), (LANES, row), (LANES, width)
    arrays: list[Any] = [*(empty(dtype, *shape) for shape in shapes), *empty(dtype, 8, count, LANES)]
    return Tile(empty(torch.int64, 2, LANES), *arrays)


def forward(problem: Problem, x: Tensor, projected: Tensor) -> tuple[Tensor, Tensor, float]:
    """The output, what the backward pass needs of each target, and the latest time of a message."""
    graph, weights = _arrays(problem, x, projected)
    edges, targets = problem.ends.size(1), len(x) - problem.first_target
    count = threads.count_for(edges, targets)
    sums, tallies = (empty(torch.float64, count, targets, problem.shift.size(1)), np.empty((count, targets, 3)))
    tiles = [_tile(problem, x.dtype) for _ in range(count)]
    latest = threads.run(
        lambda thread, *share: sum_messages(graph, weights, tiles[thread], sums[thread], tallies[thread], *share),
        edges,
        count,
    )
    out, saved = empty(torch.float64, targets, problem.width), empty(torch.float64, targets, 2)
    threads.run(lambda _, *share: merge(sums, tallies, out, saved, *share), targets, count)
    return torch.from_numpy(out), torch.from_numpy(saved), max(latest)


def backward(
    problem: Problem, x: Tensor, projected: Tensor, d_out: Tensor, out: Tensor, saved: Tensor, wanted: list[bool]
) -> list[Tensor]:
    """The gradients in the problem's fields, with that in `projected` in the place of `projection`."""
    graph, weights = _arrays(problem, x, projected)
    dtype, edges, targets, (kernels, width) = x.dtype, problem.ends.size(1), len(out), problem.shift.shape
    count = threads.count_for(edges, len(x))

    upstream = Upstream(empty(dtype, targets, width), empty(dtype, targets, 2))
    given = [_array(tensor, torch.float64) for tensor in (d_out, out, saved)]
    threads.run(lambda _, *share: unmerge(*given, upstream, *share), targets, count)

    d_edge_weight = empty(dtype, edges if wanted[1] else 0)
    d_edge_attr = empty(dtype, *(graph.edge_attr.shape if wanted[2] else (0, 0)))
    parts = [
        Gradients(
            x=empty(dtype, *graph.x.shape),
            projected=empty(dtype, *projected.shape),
            table=zeros(*weights.table.shape),
            shift=zeros(*weights.shift.shape),
            constants=zeros(3 * kernels, LANES),
            attention=zeros(*weights.attention.shape),
            edge_weight=d_edge_weight,
            edge_attr=d_edge_attr,
            mixed=empty(dtype, LANES, width),
            lanes=empty(dtype, 1, LANES),
        )
        for _ in range(count)
    ]
    tiles = [_tile(problem, dtype) for _ in range(count)]
    threads.run(
        lambda thread, *share: sum_gradients(graph, weights, tiles[thread], upstream, parts[thread], *share),
        edges,
        count,
    )

    def summed(name: str) -> Tensor:
        first, *others = (torch.from_numpy(getattr(part, name)) for part in parts)
        for other in others:
            first += other
        return first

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
