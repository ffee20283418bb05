"""Products and transposes of small matrices inside a kernel."""

import numpy as np

from hyperform.ops.cpu.functions import Pack
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import (
    BLOCK,
    LANES,
    add_to,
    add_transposed,
    broadcast,
    full_like,
    load,
    prefetch,
    store,
    store_transposed,
)

# `multiply` computes this many rows at once. Their float32 sums fill 12 of the 16 registers that AVX2 has.
_ROWS = 6


@helper
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, accumulate: bool, prefetch_left: bool) -> None:
    """Compute `out = left @ right`, or with `accumulate` add the product to `out`.

    `right` must have a multiple of `LANES` columns. `right` and `out` may have more rows than the product needs, and
    `left` may be transposed. `prefetch_left` is for a `left` that is not transposed, and not yet in the cache.
    """
    last = left.shape[0] - 1
    for row in range(0, left.shape[0], _ROWS):
        for column in range(0, right.shape[1], LANES):
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = full_like(right, 0)
            for inner in range(left.shape[1]):
                if prefetch_left:
                    prefetch(left, row + 2 * _ROWS, _ROWS * inner)
                entries = load(right, inner, column)
                # Rows past the end repeat the last row, and their sums are discarded.
                sum0 += broadcast(left, row, inner) * entries
                sum1 += broadcast(left, min(row + 1, last), inner) * entries
                sum2 += broadcast(left, min(row + 2, last), inner) * entries
                sum3 += broadcast(left, min(row + 3, last), inner) * entries
                sum4 += broadcast(left, min(row + 4, last), inner) * entries
                sum5 += broadcast(left, min(row + 5, last), inner) * entries
            _write_sums(out, row, last, column, sum0, accumulate)
            _write_sums(out, row + 1, last, column, sum1, accumulate)
            _write_sums(out, row + 2, last, column, sum2, accumulate)
            _write_sums(out, row + 3, last, column, sum3, accumulate)
            _write_sums(out, row + 4, last, column, sum4, accumulate)
            _write_sums(out, row + 5, last, column, sum5, accumulate)


@helper
def _write_sums(out: np.ndarray, row: int, last_row: int, column: int, sums: Pack, accumulate: bool) -> None:
    if row > last_row:
        return
    if accumulate:
        add_to(out, row, column, sums)
    else:
        store(out, row, column, sums)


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
