"""The Triton kernels that turn each target's sum of messages into their centroid (Eq. 11), and differentiate that.

A row of `sums` holds the sum of the messages, padded to a multiple of `ALIGNMENT`, and then the sums of their times and
of their weights. A row of `saved` holds the inverse Minkowski norm of that sum, and the highest attention score.
"""

import triton.language as tl

from hyperform.ops import layout
from hyperform.ops.gpu.rows import dot, load, row_block, row_kernel

ALIGNMENT = tl.constexpr(layout.ALIGNMENT)


@row_kernel
def normalise(
    sums: tl.tensor,
    max_scores: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill `out` and `saved`. `max_scores` is None without attention."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    PADDED: tl.constexpr = (WIDTH + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    target_sums = sums + row * (PADDED + 2)
    total = load(target_sums + column, is_element)
    time = load(target_sums + PADDED, is_row)
    weight = load(target_sums + PADDED + 1, is_row)
    square = time * time - dot(total, total)
    # The same lower bound as in `hyperboloid.normalize`.
    square = tl.where(square < weight * weight / 4, weight * weight / 4, square)
    inverse_norm = tl.where(weight == 0, 0, 1 / tl.sqrt(tl.where(weight == 0, 1, square)))
    tl.store(out + row * WIDTH + column, inverse_norm * total, is_element)
    tl.store(saved + 2 * row, inverse_norm, is_row)
    tl.store(saved + 2 * row + 1, 0 * weight if max_scores is None else load(max_scores + row, is_row), is_row)


@row_kernel
def normalise_backward(
    d_out: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,
    d_sums: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill the gradients of the sums of messages and of times, in `d_sums`, which must start at 0."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    PADDED: tl.constexpr = (WIDTH + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    point = load(out + row * WIDTH + column, is_element)
    d_point = load(d_out + row * WIDTH + column, is_element)
    inverse_norm = load(saved + 2 * row, is_row)
    radial = dot(d_point, point) * inverse_norm
    tl.store(d_sums + row * (PADDED + 2) + column, inverse_norm * d_point + radial * point, is_element)
    tl.store(d_sums + row * (PADDED + 2) + PADDED, -radial * tl.sqrt(1 + dot(point, point)), is_row)
