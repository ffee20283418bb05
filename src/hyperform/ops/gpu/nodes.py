"""The Triton kernels of `hyperform.ops.nodes`, with the names and arguments of those in `hyperform.ops.cpu.nodes`."""

import triton
import triton.language as tl

from hyperform.ops.gpu.functions import distance_over_sinh
from hyperform.ops.gpu.rows import dot, load, row_block, row_kernel


@row_kernel
def bound(
    x: tl.tensor,
    limit: tl.tensor,
    out: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Compute x / sqrt(1 + |x|^2 / limit^2)."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    element = row * WIDTH + column
    point = load(x + element, is_element)
    max_norm = tl.load(limit + row, is_row, 1).to(tl.float64)
    tl.store(out + element, point / tl.sqrt(1 + dot(point, point) / (max_norm * max_norm)), is_element)


@row_kernel
def bound_backward(
    x: tl.tensor,
    limit: tl.tensor,
    d_out: tl.tensor,
    d_x: tl.tensor,
    d_limit: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill the gradients of `bound`'s arguments."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    element = row * WIDTH + column
    point = load(x + element, is_element)
    d_result = load(d_out + element, is_element)
    max_norm = tl.load(limit + row, is_row, 1).to(tl.float64)
    square = dot(point, point)
    factor = 1 / tl.sqrt(1 + square / (max_norm * max_norm))
    shrink = dot(point, d_result) * factor * factor * factor / (max_norm * max_norm)
    tl.store(d_limit + row, shrink * square / max_norm, is_row)
    tl.store(d_x + element, factor * d_result - shrink * point, is_element)


@triton.jit
def _logmap0_factor(point: tl.tensor) -> tl.tuple:
    """Return asinh(|x|) / |x|, and twice its derivative in |x|^2."""
    square = dot(point, point)
    time = tl.sqrt(1 + square)
    ratio, slope = distance_over_sinh(square / (1 + time))
    return ratio, slope / time


@row_kernel
def logmap0(
    x: tl.tensor, out: tl.tensor, num_rows: int, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Compute x asinh(|x|) / |x|."""
    row, column, _, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    element = row * WIDTH + column
    point = load(x + element, is_element)
    ratio, _ = _logmap0_factor(point)
    tl.store(out + element, ratio * point, is_element)


@row_kernel
def logmap0_backward(
    x: tl.tensor,
    d_out: tl.tensor,
    d_x: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill the gradient of `logmap0`'s argument."""
    row, column, _, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    element = row * WIDTH + column
    point = load(x + element, is_element)
    d_result = load(d_out + element, is_element)
    ratio, slope = _logmap0_factor(point)
    tl.store(d_x + element, ratio * d_result + slope * dot(point, d_result) * point, is_element)


@triton.jit
def _translation_scalars(base: tl.tensor, moved: tl.tensor) -> tl.tuple:
    """Return t(base), t(moved) and base . moved / (1 + t(base))."""
    base_time = tl.sqrt(1 + dot(base, base))
    return base_time, tl.sqrt(1 + dot(moved, moved)), dot(base, moved) / (1 + base_time)


@row_kernel
def translate_scaled(
    base: tl.tensor,
    update: tl.tensor,
    step: tl.tensor,
    out: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Compute u + base (t(u) + base . u / (1 + t(base))), where u = step * update."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    element = row * WIDTH + column
    base_point = load(base + element, is_element)
    moved = load(step + row, is_row) * load(update + element, is_element)
    _, time, overlap = _translation_scalars(base_point, moved)
    tl.store(out + element, moved + (time + overlap) * base_point, is_element)


@row_kernel
def translate_scaled_backward(
    base: tl.tensor,
    update: tl.tensor,
    step: tl.tensor,
    d_out: tl.tensor,
    d_base: tl.tensor,
    d_update: tl.tensor,
    d_step: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill the gradients of `translate_scaled`'s arguments."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    element = row * WIDTH + column
    base_point = load(base + element, is_element)
    unscaled = load(update + element, is_element)
    step_size = load(step + row, is_row)
    d_result = load(d_out + element, is_element)
    moved = step_size * unscaled
    base_time, time, overlap = _translation_scalars(base_point, moved)
    d_factor = dot(base_point, d_result)
    d_dot = d_factor / (1 + base_time)
    d_base_point = (time + overlap) * d_result + d_dot * (moved - overlap / base_time * base_point)
    d_moved = d_result + d_factor / time * moved + d_dot * base_point
    tl.store(d_base + element, d_base_point, is_element)
    tl.store(d_update + element, step_size * d_moved, is_element)
    tl.store(d_step + row, dot(d_moved, unscaled), is_row)
