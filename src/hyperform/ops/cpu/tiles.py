"""Small matrix products on a tile.

An argument named `tile` has a row for each of `LANES` edges. An argument named `factors` has a column for each edge,
so that each of its rows is one pack.
"""

import numpy as np

from hyperform.ops.cpu.functions import Pack
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import (
    LANES,
    add_to,
    element_size,
    full_like,
    load,
    prefetch,
    row_totals,
    stack_array_like,
    store,
    total,
)


@helper
def prefetch_row(array: np.ndarray, row: int) -> None:
    """Prefetch a row of a matrix, in cache lines of 64 bytes."""
    for c in range(0, array.shape[1], 64 // element_size(array)):
        prefetch(array, row, c)


@helper
def store_rows(rows: np.ndarray, first: Pack, second: Pack, third: Pack) -> None:
    """Store three packs as the first rows of an array, from which a single lane is quicker to read."""
    store(rows, 0, 0, first)
    store(rows, 1, 0, second)
    store(rows, 2, 0, third)


@helper
def copy_column(tile: np.ndarray, column: int, out: np.ndarray, row: int) -> None:
    """Compute `out[row] = tile[:, column]`."""
    for edge in range(LANES):
        out[row, edge] = tile[edge, np.uint32(column)]


@helper
def write_column(tile: np.ndarray, column: int, values: Pack) -> None:
    """Compute `tile[:, column] = values`."""
    scalars = stack_array_like(tile)
    store(scalars, 0, 0, values)
    for edge in range(LANES):
        tile[edge, np.uint32(column)] = scalars[0, edge]


@helper
def row_dots(left: np.ndarray, left_start: int, right: np.ndarray, right_start: int, width: int) -> Pack:
    """Return each edge's dot product of `width` columns of two tiles, which begin at the given columns."""
    partial_sums = stack_array_like(left)
    for edge in range(LANES):
        products = full_like(left, 0)
        for c in range(0, width, LANES):
            products += load(left, edge, left_start + c) * load(right, edge, right_start + c)
        store(partial_sums, edge, 0, products)
    return row_totals(partial_sums)


@helper
def dots_with_row(tile: np.ndarray, table: np.ndarray, row: int) -> Pack:
    """Return `tile @ table[row]`."""
    partial_sums = stack_array_like(tile)
    for edge in range(LANES):
        products = full_like(tile, 0)
        for c in range(0, table.shape[1], LANES):
            products += load(tile, edge, c) * load(table, row, c)
        store(partial_sums, edge, 0, products)
    return row_totals(partial_sums)


@helper
def _columns_to_process(table: np.ndarray, factors: np.ndarray, row: int) -> int:
    """Return the width of the table, or 0 if this row's factors are all 0, as for a rare one-hot edge feature."""
    pack = load(factors, row, 0)
    return table.shape[1] if total(pack * pack) != 0 else 0


@helper
def add_rows(tile: np.ndarray, factors: np.ndarray, table: np.ndarray, first: int) -> None:
    """Compute `tile += factors[first:].T @ table[first:]`."""
    for row in range(first, table.shape[0]):
        for c in range(0, _columns_to_process(table, factors, row), LANES):
            entry = load(table, row, c)
            for edge in range(LANES):
                add_to(tile, edge, c, factors[row, edge] * entry)


@helper
def add_products(table: np.ndarray, factors: np.ndarray, tile: np.ndarray) -> None:
    """Compute `table += factors @ tile`."""
    for row in range(table.shape[0]):
        for c in range(0, _columns_to_process(table, factors, row), LANES):
            even = full_like(tile, 0)
            odd = full_like(tile, 0)
            for edge in range(0, LANES, 2):
                even += factors[row, edge] * load(tile, edge, c)
                odd += factors[row, edge + 1] * load(tile, edge + 1, c)
            add_to(table, row, c, even + odd)


@helper
def clear(array: np.ndarray) -> None:
    """Fill a matrix with zeros. Its width must be a multiple of `LANES`."""
    for row in range(array.shape[0]):
        for c in range(0, array.shape[1], LANES):
            store(array, row, c, full_like(array, 0))
