"""The kernels that pack the parameters of spatial maps for `ops.fast_path`, and differentiate that packing.

They compute what `layout.pack_weights` does for Eq. 4 and Eq. 10. `packed` is the transpose of `FusedInputs.projection`
stacked on `FusedInputs.table`, so it is `[m + 2 + D, length of y]`. All arrays are float64.
"""

import math
from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES


class ParameterArrays(NamedTuple):
    """The fields of `fast_path.Parameters`, or their gradients. `attr_weight` has no columns without edge features."""

    weight: np.ndarray
    bias: np.ndarray
    log_scale: np.ndarray
    attr_weight: np.ndarray


@helper
def _columns(kernel_points: np.ndarray, k: int, c: int) -> tuple[int, int]:
    """Return the column of `packed` for row c of the k-th map, and the column of that map's product."""
    kernel_size, n = kernel_points.shape
    width = n + -n % LANES
    return k * width + c if c < n else kernel_size * width + k, kernel_size * (width + 1) + k


@kernel
def pack(parameters: ParameterArrays, kernel_points: np.ndarray, packed: np.ndarray, constants: np.ndarray) -> None:
    """Fill `packed`, which must start at 0, and the `[3, K]` constants."""
    kernel_size, n = kernel_points.shape
    weight = parameters.weight
    m = weight.shape[2] - 1
    for k in range(kernel_size):
        square = 0.0
        for c in range(n + 1):
            column, product_column = _columns(kernel_points, k, c)
            # The rows hold the coefficients of the relative point, of h, of the constant 1 and of the edge features.
            for row in range(m):
                packed[row, column] = weight[k, c, 1 + row]
            packed[m, column] = weight[k, c, 0]
            packed[m + 1, column] = weight[k, c, 0] + parameters.bias[k, c]
            for feature in range(parameters.attr_weight.shape[2]):
                packed[m + 2 + feature, column] = parameters.attr_weight[k, c, feature]
            if c < n:
                square += kernel_points[k, c] * kernel_points[k, c]
                for row in range(len(packed)):
                    packed[row, product_column] += kernel_points[k, c] * packed[row, column]
        constants[0, k] = math.sqrt(1 + square)
        constants[1, k] = square / (1 + constants[0, k])
        constants[2, k] = math.exp(parameters.log_scale[k, 0])


@kernel
def pack_backward(
    kernel_points: np.ndarray,
    constants: np.ndarray,
    d_projection: np.ndarray,
    d_table: np.ndarray,
    d_constants: np.ndarray,
    d: ParameterArrays,
) -> None:
    """Fill the parameters' gradients `d`, from those of the fields of `FusedInputs`."""
    kernel_size, n = kernel_points.shape
    for k in range(kernel_size):
        d.log_scale[k, 0] = d_constants[2, k] * constants[2, k]
        for c in range(n + 1):
            column, product_column = _columns(kernel_points, k, c)
            coordinate = kernel_points[k, c] if c < n else 0.0
            for row in range(d.weight.shape[2] - 1):
                d.weight[k, c, 1 + row] = d_projection[column, row] + coordinate * d_projection[product_column, row]
            d.bias[k, c] = d_table[1, column] + coordinate * d_table[1, product_column]
            d.weight[k, c, 0] = d_table[0, column] + coordinate * d_table[0, product_column] + d.bias[k, c]
            for row in range(2, len(d_table)):
                d.attr_weight[k, c, row - 2] = d_table[row, column] + coordinate * d_table[row, product_column]
