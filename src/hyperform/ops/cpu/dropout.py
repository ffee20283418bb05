"""Dropout masks that are a hash of a seed and a position, so that the backward pass can draw them again."""

import numpy as np

from hyperform.ops.cpu.functions import Pack
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, if_less, load, store, uniform_like

# `drop` gives each lane a new key after so many elements.
BLOCK_SIZE = 256 * LANES


@helper
def dropout_key(seed: np.uint64, position: int) -> np.uint32:
    """Hash a seed and a position, with the constants of SplitMix64."""
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint32(bits >> np.uint64(32))


@helper
def dropout_mask(like: np.ndarray | Pack, keys: np.ndarray, counter: int, rate: float) -> Pack:
    """Return 0 in each lane with the probability `rate`, and 1 / (1 - rate) otherwise. `keys` is `[1, LANES]`."""
    return if_less(uniform_like(like, keys, counter), rate, 0, 1 / (1 - rate))


@kernel
def drop(x: np.ndarray, out: np.ndarray, keys: np.ndarray, seed: np.uint64, rate: float, start: int, stop: int) -> None:
    """Write the dropout of a `[1, size]` array to `out`, in the blocks from `start` to `stop`. `keys` is scratch."""
    size = x.shape[1]
    for block in range(start, stop):
        for lane in range(LANES):
            keys[0, lane] = dropout_key(seed, block * LANES + lane)
        for first in range(block * BLOCK_SIZE, min(size, (block + 1) * BLOCK_SIZE), LANES):
            mask = dropout_mask(x, keys, first // LANES, rate)
            if first + LANES <= size:
                store(out, 0, first, mask * load(x, 0, first))
            else:
                for lane in range(size - first):
                    out[0, first + lane] = mask[lane] * x[0, first + lane]
