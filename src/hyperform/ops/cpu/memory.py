"""Buffers for the kernels."""

import math

import numpy as np
import torch

_LINE = 128


def empty(dtype: torch.dtype, *shape: int) -> np.ndarray:
    """Memory that shares no cache line with other memory.

    It is NumPy's, which unlike torch asks for huge pages: rows read at random would otherwise miss the TLB, and
    each fresh 4 kB would be a page fault.
    """
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 2 * _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    if torch.are_deterministic_algorithms_enabled():
        raw.fill(255)  # NaN, as in torch.empty
    return raw[start : start + size].view(str(dtype).removeprefix("torch.")).reshape(shape)


def zeros(*shape: int) -> np.ndarray:
    """In float64."""
    array = empty(torch.float64, *shape)
    array.fill(0)
    return array
