"""Weighted sums over neighbours, without a vector for each edge.

The two operations here are each other's derivatives, so they can be differentiated any number of times.
"""

from typing import Any

import torch
from torch import Tensor

from hyperform.ops.cpu import neighbours as cpu

_CHUNK = 2**24


@torch.library.custom_op("hyperform::neighbour_sum", mutates_args=())
def neighbour_sum(x: Tensor, weight: Tensor, source: Tensor, target: Tensor, targets: int) -> Tensor:
    """`out[target] += weight * x[source]` over edges whose ends have been checked."""
    if x.is_cpu:
        return cpu.neighbour_sum(x, weight, source, target, targets)
    out, size = x.new_zeros(targets, x.size(1)), max(1, _CHUNK // x.size(1))
    for j, i, w in zip(source.split(size), target.split(size), weight.split(size), strict=True):
        out.index_add_(0, i, x.index_select(0, j) * w.unsqueeze(1))
    return out


@torch.library.custom_op("hyperform::edge_dot", mutates_args=())
def _edge_dot(x: Tensor, y: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """`x[source] . y[target]` for each edge."""
    size = max(1, (_CHUNK // 64 if x.is_cpu else _CHUNK) // x.size(1))
    chunks = zip(source.split(size), target.split(size), strict=True)
    return torch.cat([(x.index_select(0, j) * y.index_select(0, i)).sum(1) for j, i in chunks])


neighbour_sum.register_fake(lambda x, weight, source, target, targets: x.new_empty(targets, x.size(1)))
_edge_dot.register_fake(lambda x, y, source, target: x.new_empty(source.size(0)))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])


def _differentiate_sum(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    (x, weight, source, target), wanted = ctx.saved_tensors, ctx.needs_input_grad
    d_x = neighbour_sum(d_out, weight, target, source, x.size(0)) if wanted[0] else None
    return d_x, _edge_dot(x, d_out, source, target) if wanted[1] else None, None, None, None


def _differentiate_dot(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    x, y, source, target = ctx.saved_tensors
    d_x, d_y = (neighbour_sum(y, d_out, target, source, x.size(0)), neighbour_sum(x, d_out, source, target, y.size(0)))
    return d_x, d_y, None, None


neighbour_sum.register_autograd(_differentiate_sum, setup_context=_save)
_edge_dot.register_autograd(_differentiate_dot, setup_context=_save)
