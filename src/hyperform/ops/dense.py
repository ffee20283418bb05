"""HKConv as attention needs it, fused for the CPU: many small graphs that have every edge."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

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
        self.source, self.target, self.pairs = map(self.tiled, (source, target, pairs))
        self.sizes, self.rows, self.count = (source.size(1), target.size(1)), len(weights[0]), weights[2].size(1)
        self.n, self.threads = self.rows // self.count - 2, min(len(self.pairs), threads.count_for(pairs.numel(), 0))

    def tiled(self, x: Tensor) -> np.ndarray:
        x = x.detach().to(self.dtype).flatten(1)
        return pad(x, (0, 0, 0, -len(x) % LANES)).unflatten(0, (-1, LANES)).mT.contiguous().numpy()

    def lanes(self, *rows: int) -> list[np.ndarray]:
        return [empty(self.dtype, count, LANES) for count in rows]

    def sides(self) -> list[cpu.Side]:
        """Room for the sources and the targets, but for their `x`."""
        return [cpu.Side(*self.lanes(0, size * self.rows, size)) for size in self.sizes]

    def scratch(self) -> cpu.Scratch:
        return cpu.Scratch(*self.lanes(self.rows, self.n, *[self.count] * 5))


def _placed(sides: list[cpu.Side], *points: np.ndarray) -> list[cpu.Side]:
    return [side._replace(x=x) for side, x in zip(sides, points, strict=True)]


def _untiled(tiles: np.ndarray, shape: Any, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(tiles).mT.flatten(0, 1)[: shape[0]].reshape(shape).to(dtype).contiguous()


@torch.library.custom_op("hyperform::dense_hkconv", mutates_args=())
def _forward(
    source: Tensor, target: Tensor, pairs: Tensor, projection: Tensor, table: Tensor, constants: Tensor
) -> Tensor:
    call = _Call(source, target, pairs, projection, table, constants)
    sums = empty(call.dtype, len(call.pairs), target.size(1) * (call.n + 1), LANES)

    def work(_: int, start: int, stop: int) -> None:
        sides, scratch = call.sides(), call.scratch()
        for tile in range(start, stop):
            points = _placed(sides, call.source[tile], call.target[tile])
            cpu.sum_messages(*points, call.pairs[tile], call.weights, scratch, sums[tile])

    threads.run(work, len(sums), max(1, call.threads))
    return _untiled(sums, (*target.shape[:2], call.n + 1), source.dtype)


@_forward.register_fake
def _(source: Tensor, target: Tensor, pairs: Tensor, projection: Tensor, table: Tensor, constants: Tensor) -> Tensor:
    return source.new_empty(*target.shape[:2], projection.size(0) // constants.size(1) - 1)


@torch.library.custom_op("hyperform::dense_hkconv_backward", mutates_args=())
def _backward(given: list[Tensor], d_sums: Tensor) -> list[Tensor]:
    call = _Call(*given)
    upstream = call.tiled(d_sums)
    d_source, d_target, d_pairs = (empty(call.dtype, *x.shape) for x in (call.source, call.target, call.pairs))

    def work(_: int, start: int, stop: int) -> cpu.Weights:
        sides, d_sides, scratch = call.sides(), call.sides(), call.scratch()
        d = cpu.Weights(*call.lanes(*(weight.size for weight in call.weights)))
        for part in d:
            part.fill(0)
        for tile in range(start, stop):
            points = _placed(sides, call.source[tile], call.target[tile])
            gradients = *_placed(d_sides, d_source[tile], d_target[tile]), d_pairs[tile], d
            cpu.sum_gradients(*points, call.pairs[tile], call.weights, scratch, upstream[tile], *gradients)
        return d

    shares = zip(*threads.run(work, len(upstream), max(1, call.threads)), strict=True)
    d_weights = [np.sum(parts, (0, 2), np.float64) for parts in shares]
    tiles = zip([d_source, d_target, d_pairs], given, strict=False)
    return [_untiled(d, like.shape, like.dtype) for d, like in tiles] + [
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
