"""Whether torch is running code on ordinary tensors, or is transforming or recording it."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_transformed() -> bool:
    """Return whether a transform of `torch.func`, such as `vmap` or `grad`, or forward-mode differentiation is active.

    These need every operation to be one of torch's own, so no fused kernel can be used.
    """
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def can_branch_on(x: Tensor) -> bool:
    """Return whether Python can read the values of `x`. It cannot while a graph is recorded, or under `vmap`."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    return not (x.is_meta or (x.is_cuda and torch.cuda.is_current_stream_capturing()))
