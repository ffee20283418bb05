"""Products and transposes of small matrices inside a kernel."""

import numpy as np

from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import BLOCK, LANES, add_transposed, broadcast, full_like, load, store, store_transposed

# `multiply` computes this many rows at once. Their float32 sums fill 12 of the 16 registers that AVX2 has.
ROWS = 6


@helper
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, accumulate: bool) -> None:
    """Compute `out = left @ right`, or with `accumulate` add the product to `out`.

    `left` must have a multiple of `ROWS` rows, and `right` a multiple of `LANES` columns. `right` and `out` may have
    more rows than the product needs.
    """
    for row in range(0, left.shape[0], ROWS):
        for column in range(0, right.shape[1], LANES):
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = full_like(out, 0)
            if accumulate:
                sum0 = load(out, row, column)
                sum1 = load(out, row + 1, column)
                sum2 = load(out, row + 2, column)
                sum3 = load(out, row + 3, column)
                sum4 = load(out, row + 4, column)
                sum5 = load(out, row + 5, column)
            for inner in range(left.shape[1]):
                entries = load(right, inner, column)
                sum0 += broadcast(left, row, inner) * entries
                sum1 += broadcast(left, row + 1, inner) * entries
                sum2 += broadcast(left, row + 2, inner) * entries
                sum3 += broadcast(left, row + 3, inner) * entries
                sum4 += broadcast(left, row + 4, inner) * entries
                sum5 += broadcast(left, row + 5, inner) * entries
            store(out, row, column, sum0)
            store(out, row + 1, column, sum1)
            store(out, row + 2, column, sum2)
            store(out, row + 3, column, sum3)
            store(out, row + 4, column, sum4)
            store(out, row + 5, column, sum5)


@helper
def transpose(columns: np.ndarray, rows: np.ndarray) -> None:
    """Fill `[LANES, width]` rows with the transpose of the first `width` rows of `columns`."""
    for lane in range(0, LANES, BLOCK):
        for c in range(0, rows.shape[1], BLOCK):
            store_transposed(columns, (c, c + 1, c + 2, c + 3), lane, rows, (lane, lane + 1, lane + 2, lane + 3), c)


@helper
def gather_columns(table: np.ndarray, indices: np.ndarray, which: int, columns: np.ndarray) -> None:
    """Compute `columns[:, lane] = table[indices[which, lane]]`. `columns` must have a multiple of `BLOCK` rows."""
    for lane in range(0, LANES, BLOCK):
        rows = indices[which, lane], indices[which, lane + 1], indices[which, lane + 2], indices[which, lane + 3]
        for c in range(0, columns.shape[0], BLOCK):
            store_transposed(table, rows, c, columns, (c, c + 1, c + 2, c + 3), lane)


@helper
def scatter_add_columns(table: np.ndarray, indices: np.ndarray, which: int, columns: np.ndarray) -> None:
    """Compute `table[indices[which, lane]] += columns[:, lane]`, also where an index is repeated."""
    for lane in range(0, LANES, BLOCK):
        rows = indices[which, lane], indices[which, lane + 1], indices[which, lane + 2], indices[which, lane + 3]
        for c in range(0, columns.shape[0], BLOCK):
            add_transposed(columns, (c, c + 1, c + 2, c + 3), lane, table, rows, c)
