"""Gradient checkpointing: recomputing a function in the backward pass instead of storing its intermediate values."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx
from torch.utils.checkpoint import checkpoint, get_device_states, set_device_states

Function = Callable[..., tuple[Tensor, ...]]


def recomputed(function: Function, *tensors: Tensor | None) -> tuple[Tensor, ...]:
    """Return `function(*tensors)`, and call the function again in the backward pass.

    Every tensor that needs a gradient must be one of the arguments.

    Unlike torch's `checkpoint`, this does not record the function's autograd graph in the forward pass. The graph's
    small, long-lived allocations would fall between the large, temporary ones, so that glibc could not reuse the
    memory of those. Hundreds of chunks would then hold gigabytes.
    """
    if torch.compiler.is_compiling():
        return checkpoint(function, *tensors, use_reentrant=False)
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        # `torch.func` and forward-mode differentiation support no checkpointing, so they store the values.
        return function(*tensors)
    return _Recomputed.apply(function, *tensors)


class _Context(FunctionCtx):
    """For annotations only: the attributes of `_Recomputed`'s `ctx`."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    function: Function
    cpu_rng_state: Tensor
    devices: list[int]
    device_rng_states: list[Tensor]


class _Recomputed(torch.autograd.Function):
    """Saves only the arguments and the random state, so that the second call draws the same dropout masks."""

    @staticmethod
    def forward(ctx: _Context, function: Function, *tensors: Tensor | None) -> tuple[Tensor, ...]:
        ctx.function = function
        ctx.cpu_rng_state = torch.get_rng_state()
        ctx.devices, ctx.device_rng_states = get_device_states(*tensors)
        ctx.save_for_backward(*cast(tuple[Tensor, ...], tensors))  # torch accepts None, although its stubs do not.
        return function(*tensors)

    @staticmethod
    def backward(ctx: _Context, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        create_graph = torch.is_grad_enabled()
        needs_grad = ctx.needs_input_grad[1:]
        device_type = d_outputs[0].device.type
        with torch.enable_grad(), torch.random.fork_rng(ctx.devices, device_type=device_type):
            torch.set_rng_state(ctx.cpu_rng_state)
            set_device_states(ctx.devices, ctx.device_rng_states, device_type=device_type)
            # Differentiating with respect to views stops each gradient at its argument, even where one argument was
            # computed from another.
            arguments = [
                tensor.view_as(tensor) if needed else tensor
                for tensor, needed in zip(ctx.saved_tensors, needs_grad, strict=True)
            ]
            outputs = ctx.function(*arguments)

        differentiable = [position for position, output in enumerate(outputs) if output.requires_grad]
        gradients = torch.autograd.grad(
            outputs=[outputs[position] for position in differentiable],
            inputs=[argument for argument, needed in zip(arguments, needs_grad, strict=True) if needed],
            grad_outputs=[d_outputs[position] for position in differentiable],
            create_graph=create_graph,
            allow_unused=True,
        )
        remaining = iter(gradients)
        return tuple(next(remaining) if needed else None for needed in ctx.needs_input_grad)
