"""The product of the nodes' points with the packed weights, and its gradients.

With a few dozen columns, a BLAS library spends about as long on copying its operands as on multiplying them. Small
float32 weights, which stay in the cache, therefore take our own kernel, and all others take torch's.
"""

import numpy as np
import torch

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import kernel
from hyperform.ops.cpu.memory import aligned_copy, empty, zeros
from hyperform.ops.cpu.products import multiply
from hyperform.ops.precision import exact_product

_MAX_KERNEL_WEIGHTS = 2**15
# The backward kernel uses so many nodes' rows for both of its products, while they are in the cache.
_NODES_PER_BLOCK = 96
# So many multiplications take about as long as one edge of HKConv, in which `threads.count_for` measures work.
_MULTIPLICATIONS_PER_HKCONV_EDGE = 8192


def _kernel_applies(projection: np.ndarray) -> bool:
    return projection.dtype == np.float32 and projection.size <= _MAX_KERNEL_WEIGHTS


def _num_threads(x: np.ndarray, projection: np.ndarray) -> int:
    return threads.count_for(len(x) * projection.size // _MULTIPLICATIONS_PER_HKCONV_EDGE, 0)


def project(x: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Return `x @ projection.T`. Both arrays have one dtype, and their sides are padded to multiples of `LANES`."""
    projected = empty(x.dtype, len(x), len(projection))
    if not _kernel_applies(projection):
        exact_product(torch.from_numpy(x), torch.from_numpy(projection).T, out=torch.from_numpy(projected))
        return projected
    transposed = aligned_copy(projection.T, x.dtype)
    threads.run(
        lambda _, start, stop: _project(x, transposed, projected, start, stop), len(x), _num_threads(x, projection)
    )
    return projected


def project_backward(x: np.ndarray, projection: np.ndarray, d_projected: np.ndarray, d_x: np.ndarray) -> np.ndarray:
    """Add the gradient of `project`'s first argument to `d_x`, and return that of `projection`, in float64."""
    if not _kernel_applies(projection):
        d_products = torch.from_numpy(d_projected)
        torch.from_numpy(d_x).add_(exact_product(d_products, torch.from_numpy(projection)))
        return exact_product(d_products.T, torch.from_numpy(x)).double().numpy()
    weights = aligned_copy(projection, x.dtype)

    def sum_share(_thread: int, start: int, stop: int) -> np.ndarray:
        d_projection = zeros(np.float64, *projection.shape)
        _project_backward(x, weights, d_projected, d_x, d_projection, start, stop)
        return d_projection

    shares = threads.run(sum_share, len(x), _num_threads(x, projection))
    return sum(shares[1:], shares[0])


@kernel
def _project(x: np.ndarray, transposed: np.ndarray, projected: np.ndarray, start: int, stop: int) -> None:
    multiply(x[start:stop], transposed, projected[start:stop], False, True)


@kernel
def _project_backward(
    x: np.ndarray,
    projection: np.ndarray,
    d_projected: np.ndarray,
    d_x: np.ndarray,
    d_projection: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, _NODES_PER_BLOCK):
        last = min(first + _NODES_PER_BLOCK, stop)
        multiply(d_projected[first:last], projection, d_x[first:last], True, True)
        multiply(d_projected[first:last].T, x[first:last], d_projection, True, False)
