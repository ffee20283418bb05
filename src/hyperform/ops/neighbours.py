"""Weighted sums over neighbours, without storing a vector for each edge.

The two operators here are each other's derivatives, so they can be differentiated any number of times.
"""

import torch
from torch import Tensor

from hyperform.ops.context import Context
from hyperform.ops.cpu import neighbours as cpu

# The number of elements that are gathered at a time.
_CHUNK = 2**24


@torch.library.custom_op("hyperform::neighbour_sum", mutates_args=())
def neighbour_sum(x: Tensor, weight: Tensor, source: Tensor, target: Tensor, num_targets: int) -> Tensor:
    """Add `weight * x[source]` to `out[target]` for each edge, and return the `[num_targets, n]` sums `out`.

    The indices are not checked, so the caller must know that they are in range.
    """
    if x.is_cpu:
        return cpu.neighbour_sum(x, weight, source, target, num_targets)
    out = x.new_zeros(num_targets, x.size(1))
    chunk_size = max(1, _CHUNK // x.size(1))
    for j, i, w in zip(source.split(chunk_size), target.split(chunk_size), weight.split(chunk_size), strict=True):
        out.index_add_(0, i, x.index_select(0, j) * w.unsqueeze(1))
    return out


@torch.library.custom_op("hyperform::edge_dot", mutates_args=())
def _edge_dot(x: Tensor, y: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Return the dot product of `x[source]` and `y[target]` for each edge: `[E]`."""
    chunk_size = max(1, (_CHUNK // 64 if x.is_cpu else _CHUNK) // x.size(1))
    chunks = zip(source.split(chunk_size), target.split(chunk_size), strict=True)
    return torch.cat([(x.index_select(0, j) * y.index_select(0, i)).sum(1) for j, i in chunks])


neighbour_sum.register_fake(lambda x, weight, source, target, num_targets: x.new_empty(num_targets, x.size(1)))
_edge_dot.register_fake(lambda x, y, source, target: x.new_empty(source.size(0)))


def _setup_context(ctx: Context, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """Save the first four arguments, which in both operators are the tensors."""
    ctx.save_for_backward(*inputs[:4])


def _neighbour_sum_backward(ctx: Context, d_out: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, source, target = ctx.saved_tensors
    needs_grad = ctx.needs_input_grad
    d_x = neighbour_sum(d_out, weight, target, source, x.size(0)) if needs_grad[0] else None
    d_weight = _edge_dot(x, d_out, source, target) if needs_grad[1] else None
    return d_x, d_weight, None, None, None


def _edge_dot_backward(ctx: Context, d_out: Tensor) -> tuple[Tensor | None, ...]:
    x, y, source, target = ctx.saved_tensors
    d_x = neighbour_sum(y, d_out, target, source, x.size(0))
    d_y = neighbour_sum(x, d_out, source, target, y.size(0))
    return d_x, d_y, None, None


neighbour_sum.register_autograd(_neighbour_sum_backward, setup_context=_setup_context)
_edge_dot.register_autograd(_edge_dot_backward, setup_context=_setup_context)
