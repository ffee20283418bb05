"""Weighted sums over neighbours on the CPU."""

import numpy as np
from torch import Tensor

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import kernel
from hyperform.ops.cpu.simd import LANES, add_to, load


def neighbour_sum(x: Tensor, weight: Tensor, source: Tensor, target: Tensor, targets: int) -> Tensor:
    arrays = [tensor.detach().contiguous().numpy() for tensor in (x, weight.to(x.dtype), source, target)]
    # An edge here costs a tenth of one of HKConv, so a thread needs that many more of them.
    parts = [x.new_empty(targets, x.size(1)) for _ in range(threads.count_for(len(source) // 10, targets))]
    outs = [part.numpy() for part in parts]
    threads.run(lambda thread, *share: _accumulate(*arrays, outs[thread], *share), len(source), len(parts))
    return sum(parts[1:], parts[0])


@kernel
def _accumulate(
    x: np.ndarray, weight: np.ndarray, source: np.ndarray, target: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    out[:] = 0
    whole = x.shape[1] // LANES * LANES
    for edge in range(start, stop):
        j, i, w = source[edge], target[edge], weight[edge]
        for c in range(0, whole, LANES):
            add_to(out, i, c, w * load(x, j, c))
        for c in range(whole, x.shape[1]):
            out[i, c] += w * x[j, c]
