"""What the autograd functions of the kernels share."""

from typing import NoReturn

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx


class Context(FunctionCtx):
    """For annotations only: `FunctionCtx`, with the attributes that torch adds at run time.

    A function that stores further attributes on `ctx` declares them in a subclass.
    """

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]


def refuse_second_derivative(ctx: Context, *_: object) -> NoReturn:
    """Raise an error. This is registered as the backward pass of a fused backward pass."""
    raise RuntimeError('The fused kernel has no second derivative. Give the layer backend="reference".')


class _RefuseSecondDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, out: Tensor, d_out: Tensor, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return gradients

    backward = staticmethod(refuse_second_derivative)


def without_second_derivative(
    out: Tensor, d_out: Tensor, gradients: tuple[Tensor | None, ...]
) -> tuple[Tensor | None, ...]:
    """Return a kernel's gradients so that differentiating them raises. They would otherwise count as constants."""
    return _RefuseSecondDerivative.apply(out, d_out, *gradients) if torch.is_grad_enabled() else gradients
