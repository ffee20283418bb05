"""What `HKBlock` and `LorentzLinear` do to each point: a formula, and on the CPU one pass over each row in its place.

The formulas serve other devices, higher derivatives and `torch.compile`, which fuses them itself.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.ops.cpu import nodes as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.linear import NO_DIRECTION

Formula = Callable[..., Tensor]


def _fused(forward: Any, backward: Any, more_columns: int = 0) -> Callable[[Formula], Formula]:
    """For a formula of matrices of one type that have a row for each point."""

    def decorate(formula: Formula) -> Formula:
        @wraps(formula)
        def choose(*matrices: Tensor) -> Tensor:
            if torch.compiler.is_compiling() or not matrices[0].is_cpu:
                return formula(*matrices)
            return _Rows.apply(formula, forward, backward, more_columns, *matrices)

        return choose

    return decorate


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, forward: Any, backward: Any, more_columns: int, *given: Tensor) -> Tensor:
        ctx.formula, ctx.kernel = formula, backward
        ctx.save_for_backward(*given)
        out = given[0].new_empty(given[0].size(0), given[0].size(1) + more_columns)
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
    arrays, rows = [matrix.detach().contiguous().numpy() for matrix in matrices], len(matrices[0])
    threads.run(lambda _, *share: kernel(*arrays, *share), rows, threads.count_for(rows // 2, 0))


@_fused(cpu.bound, cpu.through_bound)
def bound(x: Tensor, limit: Tensor) -> Tensor:
    """`hyperboloid.bound`, with `[N, 1]` limits."""
    return hyperboloid.bound(x, limit)


@_fused(cpu.weigh, cpu.through_weigh, more_columns=1)
def weigh(x: Tensor, weight: Tensor) -> Tensor:
    """weight [t; x]: a term of a centroid."""
    return weight * hyperboloid.ambient(x)


@_fused(cpu.resize, cpu.through_resize)
def resize(x: Tensor, size: Tensor) -> Tensor:
    """`x`'s direction at the norm `size`."""
    return x * (size * hyperboloid.dot(x, x).clamp_min(NO_DIRECTION).rsqrt())


@_fused(cpu.blend, cpu.through_blend)
def blend(x: Tensor, terms: Tensor, own_weight: Tensor, weight: Tensor) -> Tensor:
    """The centroid of `x`, and of a sum of `weigh`'s terms."""
    total = own_weight * hyperboloid.ambient(x) + weight * terms
    return hyperboloid.normalize(total[:, 1:], total[:, :1], own_weight)


@_fused(cpu.carry, cpu.through_carry)
def carry(base: Tensor, update: Tensor, step: Tensor) -> Tensor:
    """`step * update`, translated to `base`."""
    return hyperboloid.translate(base, step * update)
