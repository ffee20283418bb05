"""Allocation of the kernels' buffers."""

import math

import numpy as np
import torch

from hyperform.ops.cpu.simd import LANES

_CACHE_LINE = 128
_HUGE_PAGE = 2**21


def empty(dtype: torch.dtype, *shape: int) -> np.ndarray:
    """Return an uninitialised array that is aligned to a cache line.

    A large array is allocated by NumPy, which unlike torch asks for huge pages. Without them, reading rows at random
    would miss the TLB, and each fresh 4 kB would cause a page fault.
    """
    num_bytes = math.prod(shape) * dtype.itemsize
    if num_bytes < _HUGE_PAGE:
        return torch.empty(shape, dtype=dtype, device="cpu").numpy()
    raw = np.empty(num_bytes + 2 * _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    if torch.are_deterministic_algorithms_enabled():
        raw.fill(255)  # NaN, as in torch.empty
    return raw[start : start + num_bytes].view(str(dtype).removeprefix("torch.")).reshape(shape)


def zeros(dtype: torch.dtype, *shape: int) -> np.ndarray:
    """Return an array of zeros that is aligned to a cache line."""
    array = empty(dtype, *shape)
    array.fill(0)
    return array


def round_up(size: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `size`."""
    return size + -size % multiple


def padded_array(x: torch.Tensor) -> np.ndarray:
    """Return a matrix as a contiguous array whose rows are padded with zeros to a multiple of `LANES`."""
    padding = -x.size(1) % LANES
    if padding:
        return torch.nn.functional.pad(x.detach(), (0, padding)).numpy()
    return x.detach().contiguous().numpy()
