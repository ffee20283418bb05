"""The floating-point types in which geometry is computed and returned."""

from functools import reduce

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """Cast `x` to float64, which neither autocast nor TF32 affects. Apple's GPUs have no float64, and get float32."""
    return x.to(torch.float32 if x.device.type == "mps" else torch.float64)


def result_type(*tensors: Tensor) -> torch.dtype:
    """Return the dtype of a result: the promoted dtype of the inputs, but at least float32."""
    return reduce(torch.promote_types, (tensor.dtype for tensor in tensors), torch.float32)
