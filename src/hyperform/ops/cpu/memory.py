"""Allocation of the kernels' buffers."""

import ctypes
import math

import numpy as np
import torch
from numpy.typing import DTypeLike

from hyperform.ops.cpu.simd import LANES

_CACHE_LINE = 128

NUMPY_DTYPES: dict[torch.dtype, type[np.floating]] = {torch.float32: np.float32, torch.float64: np.float64}


def empty(dtype: DTypeLike, *shape: int) -> np.ndarray:
    """Return an uninitialised array that is aligned to a cache line.

    NumPy allocates it, which unlike torch asks for huge pages for a large array. Without them, reading rows at random
    would miss the TLB, and each fresh 4 kB would cause a page fault.
    """
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    if torch.are_deterministic_algorithms_enabled():
        raw.fill(255)  # NaN, as in torch.empty
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    return np.ndarray(shape, dtype, raw, -address % _CACHE_LINE)


def zeros(dtype: DTypeLike, *shape: int) -> np.ndarray:
    """Return an array of zeros that is aligned to a cache line."""
    array = empty(dtype, *shape)
    array.fill(0)
    return array


def aligned_copy(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return a contiguous copy that is aligned to a cache line. A load across two lines takes twice as long."""
    copy = empty(dtype, *array.shape)
    copy[...] = array
    return copy


def round_up(size: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `size`."""
    return size + -size % multiple


def padded_array(x: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a matrix as a contiguous array whose rows are padded with zeros to a multiple of `LANES`."""
    num_rows, width = x.shape
    if width % LANES == 0:
        return np.ascontiguousarray(x, dtype)
    padded = zeros(x.dtype if dtype is None else dtype, num_rows, round_up(width, LANES))
    padded[:, :width] = x
    return padded
