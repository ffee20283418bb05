"""HKConv as attention needs it, fused for the CPU: many small graphs that have every edge."""

import math

import numpy as np
import torch
from torch import Tensor

from hyperform.ops.cpu import dense as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.memory import empty
from hyperform.ops.cpu.simd import LANES
from hyperform.ops.filter import Filter
from hyperform.ops.fused import FLOAT32_NORM, FLOAT32_TIME, lay_out, refuse_second_derivative


def summed_messages(layer: Filter, source: Tensor, target: Tensor, pairs: Tensor) -> Tensor:
    """`[B, S, m]`, `[B, T, m]`, `[B, T, S]` weights -> `[B, T, 1 + n]`: the weighted sums of [t; message].

    The layer has the spatial map and Eq. 9. A weight under 1e-15 may count as no edge, and then has no gradient.
    """
    projection, table, shift, constants = lay_out(layer, with_edge_attr=False)
    (count, aligned), n = shift.shape, layer.maps.bias.size(1)
    rows = [row for row in range(count * (aligned + 2)) if row >= count * aligned or row % aligned < n]
    return _forward(source, target, pairs, projection[rows], table[:, rows], constants)


class _Call:
    """The arguments as the kernels take them: `LANES` graphs in each tile, in a type that is accurate enough."""

    def __init__(self, source: Tensor, target: Tensor, pairs: Tensor, *weights: Tensor) -> None:
        far = any(x.numel() and x.norm(dim=2).max() > FLOAT32_NORM for x in (source, target))
        self.dtype = torch.float64 if far or weights[2][2].max() > FLOAT32_TIME else source.dtype
        self.weights = cpu.Weights(*(weight.detach().to(self.dtype).contiguous().numpy() for weight in weights))
        self.sizes, self.rows, self.count = (source.size(1), target.size(1)), len(weights[0]), weights[2].size(1)
        self.n, self.tiles = self.rows // self.count - 2, math.ceil(len(pairs) / LANES)
        self.threads = max(1, min(self.tiles, threads.count_for(pairs.numel(), 0)))

    def lanes(self, *rows: int) -> list[np.ndarray]:
        return [empty(self.dtype, count, LANES) for count in rows]

    def sides(self, *points: np.ndarray) -> list[cpu.Side]:
        """The sources and the targets, with room for what the kernels fill."""
        return [cpu.Side(x, *self.lanes(size * self.rows, size)) for x, size in zip(points, self.sizes, strict=True)]

    def scratch(self) -> cpu.Scratch:
        return cpu.Scratch(*self.lanes(self.rows, self.n, *[self.count] * 5))


class _Tiles:
    """One thread's view of some tensors, a tile at a time."""

    def __init__(self, call: _Call, arrays: list[np.ndarray]) -> None:
        self.arrays, self.lanes = arrays, call.lanes(*(array.shape[1] for array in arrays))

    def read(self, tile: int) -> None:
        for array, lanes in zip(self.arrays, self.lanes, strict=True):
            cpu.to_lanes(array[tile * LANES : (tile + 1) * LANES], lanes)

    def write(self, tile: int) -> None:
        for array, lanes in zip(self.arrays, self.lanes, strict=True):
            cpu.from_lanes(lanes, array[tile * LANES : (tile + 1) * LANES])


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    """With a row for each graph."""
    return [tensor.detach().flatten(1).contiguous().numpy() for tensor in tensors]


@torch.library.custom_op("hyperform::dense_hkconv", mutates_args=())
def _forward(
    source: Tensor, target: Tensor, pairs: Tensor, projection: Tensor, table: Tensor, constants: Tensor
) -> Tensor:
    call = _Call(source, target, pairs, projection, table, constants)
    sums = source.new_empty(*target.shape[:2], call.n + 1)
    arrays = _arrays(source, target, pairs), _arrays(sums)

    def work(_: int, start: int, stop: int) -> None:
        given, found = (_Tiles(call, own) for own in arrays)
        sides, scratch = call.sides(*given.lanes[:2]), call.scratch()
        for tile in range(start, stop):
            given.read(tile)
            cpu.sum_messages(*sides, given.lanes[2], call.weights, scratch, *found.lanes)
            found.write(tile)

    threads.run(work, call.tiles, call.threads)
    return sums


@_forward.register_fake
def _(source: Tensor, target: Tensor, pairs: Tensor, projection: Tensor, table: Tensor, constants: Tensor) -> Tensor:
    return source.new_empty(*target.shape[:2], projection.size(0) // constants.size(1) - 1)


@torch.library.custom_op("hyperform::dense_hkconv_backward", mutates_args=())
def _backward(given: list[Tensor], d_sums: Tensor) -> list[Tensor]:
    call, gradients = _Call(*given), [like.new_empty(like.shape) for like in given[:3]]
    arrays = _arrays(*given[:3], d_sums), _arrays(*gradients)

    def work(_: int, start: int, stop: int) -> cpu.Weights:
        known, found = (_Tiles(call, own) for own in arrays)
        sides, d_sides, (pairs, upstream) = call.sides(*known.lanes[:2]), call.sides(*found.lanes[:2]), known.lanes[2:]
        d, scratch = cpu.Weights(*call.lanes(*(weight.size for weight in call.weights))), call.scratch()
        for part in d:
            part.fill(0)
        for tile in range(start, stop):
            known.read(tile)
            cpu.sum_gradients(*sides, pairs, call.weights, scratch, upstream, *d_sides, found.lanes[2], d)
            found.write(tile)
        return d

    shares = zip(*threads.run(work, call.tiles, call.threads), strict=True)
    d_weights = [np.sum(parts, (0, 2), np.float64) for parts in shares]
    return gradients + [
        torch.from_numpy(d).view(like.shape).to(like.dtype) for d, like in zip(d_weights, given[3:], strict=True)
    ]


@_backward.register_fake
def _(given: list[Tensor], d_sums: Tensor) -> list[Tensor]:
    return [like.new_empty(like.shape) for like in given]


_forward.register_autograd(
    lambda ctx, d_sums: tuple(_backward(list(ctx.saved_tensors), d_sums)),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)
_backward.register_autograd(refuse_second_derivative)
