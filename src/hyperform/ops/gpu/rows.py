"""Helpers for Triton kernels in which a program processes some rows of contiguous matrices, in float64."""

import triton
import triton.language as tl

# Triton would compile another version whenever the number of rows is 1 or a multiple of 16.
row_kernel = triton.jit(do_not_specialize=["num_rows"])


@triton.jit
def row_block(num_rows: int, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr) -> tl.tuple:
    """Return this program's `[ROWS, 1]` rows and `[1, BLOCK]` columns, and which rows and which elements exist."""
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    return row, column, row < num_rows, (row < num_rows) & (column < WIDTH)


@triton.jit
def load(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Load values as float64, with 0 where the mask is False."""
    return tl.load(pointers, mask, 0).to(tl.float64)


@triton.jit
def dot(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """Return the `[ROWS, 1]` dot products of the rows."""
    return tl.sum(left * right, 1, keep_dims=True)
