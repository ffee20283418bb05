"""Which floating-point type geometry is computed in, and which it is returned in."""

from functools import reduce

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in float64, which neither autocast nor TF32 touches. Apple's GPUs have only float32."""
    return x.to(torch.float32 if x.device.type == "mps" else torch.float64)


def result_type(*tensors: Tensor) -> torch.dtype:
    """The type of a result: that of the inputs, but never less than float32."""
    return reduce(torch.promote_types, (tensor.dtype for tensor in tensors), torch.float32)
