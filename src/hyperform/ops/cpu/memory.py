"""Buffers for the kernels."""

import math

import numpy as np
import torch

from hyperform.ops.cpu.simd import LANES

_LINE, _HUGE_PAGE = 128, 2**21


def empty(dtype: torch.dtype, *shape: int) -> np.ndarray:
    """Memory that starts a cache line.

    A large buffer is NumPy's, which unlike torch asks for huge pages: rows read at random would otherwise miss the
    TLB, and each fresh 4 kB would be a page fault.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGE:
        return torch.empty(shape, dtype=dtype, device="cpu").numpy()
    raw = np.empty(size + 2 * _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    if torch.are_deterministic_algorithms_enabled():
        raw.fill(255)  # NaN, as in torch.empty
    return raw[start : start + size].view(str(dtype).removeprefix("torch.")).reshape(shape)


def aligned(x: torch.Tensor) -> np.ndarray:
    """The matrix with its rows padded to whole packs."""
    padding = -x.size(1) % LANES
    return (torch.nn.functional.pad(x.detach(), (0, padding)) if padding else x.detach().contiguous()).numpy()
