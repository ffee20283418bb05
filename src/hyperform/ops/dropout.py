"""Dropout that on the CPU takes one pass, and stores no mask.

torch draws each element's random number in turn from its one generator, which takes longer than a layer's products.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hyperform.ops.context import Context
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.dropout import BLOCK_SIZE, drop
from hyperform.ops.cpu.memory import NUMPY_DTYPES, empty
from hyperform.ops.cpu.simd import LANES

# Below this many elements, torch's dropout takes less time than a call of the kernel.
_MIN_ELEMENTS = 2**13
# So many elements take about as long here as one edge of HKConv, in which `threads.count_for` measures work.
_ELEMENTS_PER_HKCONV_EDGE = 400


def dropout(x: Tensor, rate: float) -> Tensor:
    """Apply dropout as in training. The mask follows from torch's generator, and not from the number of threads."""
    kernel_applies = not torch.compiler.is_compiling() and x.is_cpu and x.dtype in NUMPY_DTYPES and 0 < rate < 1
    if not kernel_applies or x.numel() < _MIN_ELEMENTS:
        return functional.dropout(x, rate)
    return _Dropout.apply(x, float(rate), int(torch.randint(2**62, (), device="cpu")))


class _DropoutContext(Context):
    rate: float
    seed: int


class _Dropout(torch.autograd.Function):
    """Multiplies with the mask of a seed. This is linear, and its own transpose."""

    @staticmethod
    def forward(ctx: _DropoutContext, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.rate = rate
        ctx.seed = seed
        values = np.ascontiguousarray(x.numpy(force=True)).reshape(1, -1)
        out = empty(values.dtype, *x.shape)

        def drop_share(_thread: int, start: int, stop: int) -> None:
            drop(values, out.reshape(1, -1), np.empty((1, LANES), np.uint32), np.uint64(seed), rate, start, stop)

        num_threads = threads.count_for(values.size // _ELEMENTS_PER_HKCONV_EDGE, 0)
        threads.run(drop_share, math.ceil(values.size / BLOCK_SIZE), num_threads)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: _DropoutContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _Dropout.apply(d_out, ctx.rate, ctx.seed), None, None
