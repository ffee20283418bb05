"""Operations on each point separately. Each is a formula in torch, which a one-pass kernel replaces on the CPU.

The operations of `HKN` have a kernel for CUDA too. The formulas are used on other devices, for higher derivatives, and
under `torch.compile`, which fuses them itself.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.ops import fused
from hyperform.ops.context import Context
from hyperform.ops.cpu import nodes as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.memory import empty
from hyperform.ops.linear import MIN_SQUARED_NORM

Formula = Callable[..., Tensor]
Kernel = Callable[..., None]

# So many elements take about as long here as one edge of HKConv, in which `threads.count_for` measures work.
_ELEMENTS_PER_HKCONV_EDGE = 100


class _Operation(NamedTuple):
    """A formula, and the CPU kernels that compute it and its gradients."""

    formula: Formula
    forward_kernel: Kernel
    backward_kernel: Kernel
    out_width: Callable[..., int]


def _with_kernels(
    forward_kernel: Kernel,
    backward_kernel: Kernel,
    out_width: Callable[..., int] = lambda first_width, *_: first_width,
    on_gpu: bool = False,
) -> Callable[[Formula], Formula]:
    """Decorate a formula so that the given kernels replace it on the CPU.

    The formula's arguments must have one dtype, and one row for each point. `out_width` computes the last dimension of
    the result from the last dimensions of the arguments. With `on_gpu`, the kernels of the same names in `gpu.nodes`
    replace it on CUDA.
    """

    def decorate(formula: Formula) -> Formula:
        operation = _Operation(formula, forward_kernel, backward_kernel, out_width)

        @wraps(formula)
        def dispatch(*inputs: Tensor) -> Tensor:
            if (inputs[0].is_cpu or on_gpu) and fused.kernels_apply(inputs[0]):
                return _RowWise.apply(operation, *inputs)
            return formula(*inputs)

        return dispatch

    return decorate


class _RowWiseContext(Context):
    operation: _Operation


class _RowWise(torch.autograd.Function):
    """Runs an operation's kernels. Higher derivatives fall back to its formula."""

    @staticmethod
    def forward(ctx: _RowWiseContext, operation: _Operation, *inputs: Tensor) -> Tensor:
        ctx.operation = operation
        ctx.save_for_backward(*inputs)
        if inputs[0].is_cuda:
            result = inputs[0].new_empty(inputs[0].shape)
            _launch(operation.formula.__name__, *inputs, result)
            return result
        arrays = _contiguous_arrays(inputs)
        out_width = operation.out_width(*[array.shape[-1] for array in arrays])
        out = empty(arrays[0].dtype, *arrays[0].shape[:-1], out_width)
        _run_kernel(operation.forward_kernel, *arrays, out)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: _RowWiseContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            vector_jacobian_product = torch.func.vjp(ctx.operation.formula, *inputs)[1]
            return None, *vector_jacobian_product(d_out)
        if inputs[0].is_cuda:
            results = [tensor.new_empty(tensor.shape) for tensor in inputs]
            _launch(f"{ctx.operation.formula.__name__}_backward", *inputs, d_out, *results)
            return None, *results
        *arrays, d_out_array = _contiguous_arrays((*inputs, d_out))
        gradients = [np.empty_like(array) for array in arrays]
        _run_kernel(ctx.operation.backward_kernel, *arrays, d_out_array, *gradients)
        return None, *map(torch.from_numpy, gradients)


def _launch(name: str, *tensors: Tensor) -> None:
    """Launch a Triton kernel on its inputs and outputs as matrices."""
    from hyperform.ops.gpu import launch, nodes  # Triton is optional, and slow to import.

    *leading_shape, width = tensors[0].shape
    contiguous = [tensor.contiguous() for tensor in tensors]
    launch.launch_over_rows(getattr(nodes, name), math.prod(leading_shape), width, *contiguous)


def _contiguous_arrays(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    return [np.ascontiguousarray(tensor.numpy(force=True)) for tensor in tensors]


def _run_kernel(kernel: Kernel, *arrays: np.ndarray) -> None:
    """Call a Numba kernel on its inputs and outputs as matrices, with the rows divided among threads."""
    num_rows = math.prod(arrays[0].shape[:-1])
    matrices = arrays if arrays[0].ndim == 2 else [array.reshape(num_rows, array.shape[-1]) for array in arrays]
    num_threads = threads.count_for(arrays[0].size // _ELEMENTS_PER_HKCONV_EDGE, 0)
    threads.run(lambda _, start, stop: kernel(*matrices, start, stop), num_rows, num_threads)


@_with_kernels(cpu.bound, cpu.bound_backward, on_gpu=True)
def bound(x: Tensor, limit: Tensor) -> Tensor:
    """Compute `hyperboloid.bound` of `[N, n]` vectors, with `[N, 1]` limits."""
    return hyperboloid.bound(x, limit)


@_with_kernels(cpu.logmap0, cpu.logmap0_backward, on_gpu=True)
def logmap0(x: Tensor) -> Tensor:
    """Compute `hyperboloid.logmap0`."""
    return hyperboloid.logmap0(x)


@_with_kernels(cpu.ambient, cpu.ambient_backward, out_width=lambda width: width + 1)
def ambient(x: Tensor) -> Tensor:
    """Compute `hyperboloid.ambient`, the vector [t(x); x]."""
    return hyperboloid.ambient(x)


@_with_kernels(cpu.centroid, cpu.centroid_backward, out_width=lambda width: width - 1)
def centroid(total: Tensor) -> Tensor:
    """Return the centroid from a weighted sum of vectors [t; x], whose weights add up to 1 or are all 0."""
    return hyperboloid.normalize(total[..., 1:], total[..., :1], 1.0)


@_with_kernels(cpu.gated, cpu.gated_backward, out_width=lambda width, heads, _: width - heads)
def gated(y: Tensor, scale: Tensor, added: Tensor) -> Tensor:
    """Rescale each head's vector, plus `added`, to the norm `scale * sigmoid(gate)`, as in Eq. 4.

    Args:
        y: `[..., heads * n + heads]`: the heads' vectors, followed by their gates.
        scale: `[..., heads]`.
        added: `[..., heads * n]`, or `[..., 0]` to add nothing.
    """
    heads = scale.size(-1)
    vectors = y[..., :-heads]
    if added.size(-1):
        vectors = vectors + added
    vectors = vectors.unflatten(-1, (heads, -1))
    new_norm = (scale * y[..., -heads:].sigmoid()).unsqueeze(-1)
    inverse_norm = hyperboloid.dot(vectors, vectors).clamp_min(MIN_SQUARED_NORM).rsqrt()
    return (vectors * (new_norm * inverse_norm)).flatten(-2)


@_with_kernels(cpu.translate_scaled, cpu.translate_scaled_backward, on_gpu=True)
def translate_scaled(base: Tensor, update: Tensor, step: Tensor) -> Tensor:
    """Translate the points `step * update` from the origin to `base`. `step` is `[N, 1]`."""
    return hyperboloid.translate(base, step * update)
