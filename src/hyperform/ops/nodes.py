"""What the layers do to each point: a formula, and on the CPU one pass over each row in its place.

The formulas serve other devices, higher derivatives and `torch.compile`, which fuses them itself.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.ops.cpu import nodes as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.linear import NO_DIRECTION

Formula = Callable[..., Tensor]

# So many numbers cost about what one edge of the convolution does.
_LIKE_AN_EDGE = 100


def _fused(forward: Any, backward: Any, width: Callable[..., int] = lambda x, *_: x) -> Callable[[Formula], Formula]:
    """For a formula of tensors of one type that have a row for each point. `width` is the result's, from theirs."""

    def decorate(formula: Formula) -> Formula:
        @wraps(formula)
        def choose(*matrices: Tensor) -> Tensor:
            if torch.compiler.is_compiling() or not matrices[0].is_cpu:
                return formula(*matrices)
            columns = width(*(matrix.size(-1) for matrix in matrices))
            return _Rows.apply(formula, forward, backward, columns, *matrices)

        return choose

    return decorate


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, forward: Any, backward: Any, columns: int, *given: Tensor) -> Tensor:
        ctx.formula, ctx.kernel = formula, backward
        ctx.save_for_backward(*given)
        out = given[0].new_empty(*given[0].shape[:-1], columns)
        _run(forward, *given, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        given = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, None, None, *torch.func.vjp(ctx.formula, *given)[1](d_out)
        gradients = [matrix.new_empty(matrix.shape) for matrix in given]
        _run(ctx.kernel, *given, d_out, *gradients)
        return None, None, None, None, *gradients


def _run(kernel: Any, *matrices: Tensor) -> None:
    rows = matrices[0].shape[:-1].numel()
    arrays = [np.ascontiguousarray(matrix.numpy(force=True)).reshape(rows, matrix.size(-1)) for matrix in matrices]
    threads.run(
        lambda _, *share: kernel(*arrays, *share), rows, threads.count_for(matrices[0].numel() // _LIKE_AN_EDGE, 0)
    )


@_fused(cpu.bound, cpu.through_bound)
def bound(x: Tensor, limit: Tensor) -> Tensor:
    """`hyperboloid.bound`, with `[N, 1]` limits."""
    return hyperboloid.bound(x, limit)


@_fused(cpu.logmap0, cpu.through_logmap0)
def logmap0(x: Tensor) -> Tensor:
    return hyperboloid.logmap0(x)


@_fused(cpu.ambient, cpu.through_ambient, lambda x: x + 1)
def ambient(x: Tensor) -> Tensor:
    """[t(x); x]."""
    return hyperboloid.ambient(x)


@_fused(cpu.centroid, cpu.through_centroid, lambda total: total - 1)
def centroid(total: Tensor) -> Tensor:
    """From the sum of [t; x] under weights that add up to 1, or to 0."""
    return hyperboloid.normalize(total[..., 1:], total[..., :1], 1.0)


@_fused(cpu.gated, cpu.through_gated, lambda y, scale, _: y - scale)
def gated(y: Tensor, scale: Tensor, added: Tensor) -> Tensor:
    """Each head's direction of vector + `added`, at the norm `scale` * sigmoid(gate).

    `y` holds the heads' vectors, and then their gates. `scale` has a column for each head, and `added` may have none.
    """
    heads = scale.size(-1)
    vector = (y[..., :-heads] + added if added.size(-1) else y[..., :-heads]).unflatten(-1, (heads, -1))
    size = (scale * y[..., -heads:].sigmoid()).unsqueeze(-1)
    return (vector * (size * hyperboloid.dot(vector, vector).clamp_min(NO_DIRECTION).rsqrt())).flatten(-2)


@_fused(cpu.carry, cpu.through_carry)
def carry(base: Tensor, update: Tensor, step: Tensor) -> Tensor:
    """`step * update`, translated to `base`."""
    return hyperboloid.translate(base, step * update)
