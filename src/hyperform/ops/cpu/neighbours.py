"""Weighted sums over neighbours on the CPU."""

import numpy as np
from torch import Tensor

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import kernel
from hyperform.ops.cpu.simd import LANES, add_to, load


def neighbour_sum(x: Tensor, weight: Tensor, source: Tensor, target: Tensor, num_targets: int) -> Tensor:
    """Compute `ops.neighbours.neighbour_sum`. Each thread sums into its own copy of the output."""
    inputs = [tensor.detach().contiguous().numpy() for tensor in (x, weight.to(x.dtype), source, target)]
    # An edge here costs a tenth of an edge of HKConv.
    num_threads = threads.count_for(len(source) // 10, num_targets)
    sums = [x.new_empty(num_targets, x.size(1)) for _ in range(num_threads)]
    arrays = [thread_sum.numpy() for thread_sum in sums]
    threads.run(lambda thread, start, stop: _accumulate(*inputs, arrays[thread], start, stop), len(source), num_threads)
    return sum(sums[1:], sums[0])


@kernel
def _accumulate(
    x: np.ndarray, weight: np.ndarray, source: np.ndarray, target: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Fill `out` with each target's sum of `weight * x[source]` over the edges from `start` to `stop`."""
    out[:] = 0
    packed_end = x.shape[1] // LANES * LANES
    for edge in range(start, stop):
        j = source[edge]
        i = target[edge]
        w = weight[edge]
        for c in range(0, packed_end, LANES):
            add_to(out, i, c, w * load(x, j, c))
        for c in range(packed_end, x.shape[1]):
            out[i, c] += w * x[j, c]
