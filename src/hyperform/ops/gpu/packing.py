"""The Triton versions of the kernels in `hyperform.ops.cpu.packing`, with a program for each map and row of `packed`.

M, K, N and D are the numbers of input channels, kernel points, output channels and edge features. W is N after padding,
ROW is the length of the row y, and BLOCK is a power of two above N.
"""

import triton
import triton.language as tl

from hyperform.ops.gpu.rows import load


@triton.jit
def _positions(K: tl.constexpr, N: tl.constexpr, W: tl.constexpr, BLOCK: tl.constexpr) -> tl.tuple:
    """Return this program's map k and row of `packed`, the map's N + 1 rows c, and their columns in `packed`."""
    k = tl.program_id(0) % K
    c = tl.arange(0, BLOCK)
    return k, tl.program_id(0) // K, c, tl.where(c < N, k * W + c, K * W + k)


@triton.jit
def pack(
    weight: tl.tensor,
    bias: tl.tensor,
    log_scale: tl.tensor,
    attr_weight: tl.tensor,
    kernel_points: tl.tensor,
    packed: tl.tensor,
    constants: tl.tensor,
    M: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
    D: tl.constexpr,
    W: tl.constexpr,
    ROW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill `packed`, which must start at 0, and the `[3, K]` constants. `attr_weight` is None if D is 0."""
    k, row, c, column = _positions(K, N, W, BLOCK)
    map_row = k * (N + 1) + c
    # The rows hold the coefficients of the relative point, of h, of the constant 1 and of the edge features.
    coefficients = load(weight + map_row * (M + 1) + tl.where(row < M, 1 + row, 0), (c <= N) & (row < M + 2))
    coefficients += load(bias + map_row, (c <= N) & (row == M + 1))
    if D > 0:
        coefficients += load(attr_weight + map_row * D + (row - M - 2), (c <= N) & (row >= M + 2))
    point = load(kernel_points + k * N + c, c < N)
    tl.store(packed + row * ROW + column, coefficients, c <= N)
    tl.store(packed + row * ROW + K * (W + 1) + k, tl.sum(point * coefficients))

    square = tl.sum(point * point)
    time = tl.sqrt(1 + square)
    tl.store(constants + k, time, row == 0)
    tl.store(constants + K + k, square / (1 + time), row == 0)
    tl.store(constants + 2 * K + k, tl.exp(tl.load(log_scale + k).to(tl.float64)), row == 0)


@triton.jit
def _d_coefficients(
    d_row: tl.tensor, column: tl.tensor, product_column: tl.tensor, point: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    """Return the gradients of one column of a map's coefficients, given a pointer to those of their row of `packed`."""
    return load(d_row + column, mask) + point * tl.load(d_row + product_column).to(tl.float64)


@triton.jit
def pack_backward(
    kernel_points: tl.tensor,
    constants: tl.tensor,
    d_transposed_projection: tl.tensor,
    d_table: tl.tensor,
    d_constants: tl.tensor,
    d_weight: tl.tensor,
    d_bias: tl.tensor,
    d_log_scale: tl.tensor,
    d_attr_weight: tl.tensor,
    M: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
    D: tl.constexpr,
    W: tl.constexpr,
    ROW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill the parameters' gradients, from those of the first M rows of `packed`, of the rest and of `constants`."""
    k, row, c, column = _positions(K, N, W, BLOCK)
    map_row = k * (N + 1) + c
    product_column = K * (W + 1) + k
    point = load(kernel_points + k * N + c, c < N)
    if row < M:
        d_coordinate = _d_coefficients(d_transposed_projection + row * ROW, column, product_column, point, c <= N)
        tl.store(d_weight + map_row * (M + 1) + 1 + row, d_coordinate, c <= N)
    if row == M:
        d_constant = _d_coefficients(d_table + ROW, column, product_column, point, c <= N)
        d_h = _d_coefficients(d_table, column, product_column, point, c <= N)
        tl.store(d_weight + map_row * (M + 1), d_h + d_constant, c <= N)
        tl.store(d_bias + map_row, d_constant, c <= N)
        tl.store(d_log_scale + k, tl.load(d_constants + 2 * K + k) * tl.load(constants + 2 * K + k))
    if D > 0:  # noqa: SIM102 (the first test is decided when the kernel is compiled)
        if row >= M + 2:
            d_feature = _d_coefficients(d_table + (row - M) * ROW, column, product_column, point, c <= N)
            tl.store(d_attr_weight + map_row * D + (row - M - 2), d_feature, c <= N)
