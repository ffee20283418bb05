"""Calling a function now, and again in the backward pass in place of keeping what it computed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint, get_device_states, set_device_states

Function = Callable[..., tuple[Tensor, ...]]


def recomputed(function: Function, *tensors: Tensor | None) -> tuple[Tensor, ...]:
    """`function(*tensors)`, which must take all that needs a gradient as an argument.

    torch's own `checkpoint` records the function's graph. Those small, lasting allocations fall between the
    large, passing ones, so that glibc cannot use their memory again: hundreds of chunks then hold gigabytes.
    """
    if torch.compiler.is_compiling():
        return checkpoint(function, *tensors, use_reentrant=False)
    return _Recomputed.apply(function, *tensors)


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Function, *tensors: Tensor | None) -> tuple[Tensor, ...]:
        ctx.function, ctx.random, ctx.device_random = function, torch.get_rng_state(), get_device_states(*tensors)
        ctx.save_for_backward(*tensors)
        return function(*tensors)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        higher_order, wanted = torch.is_grad_enabled(), ctx.needs_input_grad[1:]
        (devices, states), kind = ctx.device_random, upstream[0].device.type
        with torch.enable_grad(), torch.random.fork_rng(devices, device_type=kind):
            torch.set_rng_state(ctx.random)
            set_device_states(devices, states, device_type=kind)
            # Through views, a gradient stops at each argument even where one was computed from another.
            views = [t.view_as(t) if needed else t for t, needed in zip(ctx.saved_tensors, wanted, strict=True)]
            pairs = [pair for pair in zip(ctx.function(*views), upstream, strict=True) if pair[0].requires_grad]
        outputs, upstream = zip(*pairs, strict=True)
        inputs = [view for view, needed in zip(views, wanted, strict=True) if needed]
        gradients = iter(torch.autograd.grad(outputs, inputs, upstream, create_graph=higher_order, allow_unused=True))
        return None, *(next(gradients) if needed else None for needed in wanted)
