"""Small products on a tile: an array with one row for each of `LANES` edges.

A number that each edge has is a pack with a lane for each edge. Several such are the rows of an array.
"""

import numpy as np

from hyperform.ops.cpu.functions import Pack
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import LANES, add_to, full_like, load, square_like, store, total, totals


@helper
def store_rows(rows: np.ndarray, first: Pack, second: Pack, third: Pack) -> None:
    """Make packs the first rows of an array, from which a lane is quicker to read."""
    store(rows, 0, 0, first)
    store(rows, 1, 0, second)
    store(rows, 2, 0, third)


@helper
def copy_column(tile: np.ndarray, place: int, out: np.ndarray, row: int) -> None:
    """`out[row] = tile[:, place]`."""
    for edge in range(LANES):
        out[row, edge] = tile[edge, np.uint32(place)]


@helper
def dots(left: np.ndarray, start: int, right: np.ndarray, right_start: int, width: int) -> Pack:
    """The product of `width` columns of two tiles, edge by edge."""
    parts = square_like(left)
    for edge in range(LANES):
        products = full_like(left, 0)
        for c in range(0, width, LANES):
            products += load(left, edge, start + c) * load(right, edge, right_start + c)
        store(parts, edge, 0, products)
    return totals(parts)


@helper
def dots_with_row(tile: np.ndarray, table: np.ndarray, row: int) -> Pack:
    """`tile @ table[row]`."""
    parts = square_like(tile)
    for edge in range(LANES):
        products = full_like(tile, 0)
        for c in range(0, table.shape[1], LANES):
            products += load(tile, edge, c) * load(table, row, c)
        store(parts, edge, 0, products)
    return totals(parts)


@helper
def _columns(table: np.ndarray, factors: np.ndarray, row: int) -> int:
    """How many of a row's columns count: none if its factors are all 0, as those of a rare kind of bond are."""
    pack = load(factors, row, 0)
    return table.shape[1] if total(pack * pack) != 0 else 0


@helper
def add_rows(tile: np.ndarray, factors: np.ndarray, table: np.ndarray, first: int) -> None:
    """`tile += factors[first:].T @ table[first:]`."""
    for row in range(first, table.shape[0]):
        for c in range(0, _columns(table, factors, row), LANES):
            entry = load(table, row, c)
            for edge in range(LANES):
                add_to(tile, edge, c, factors[row, edge] * entry)


@helper
def add_products(table: np.ndarray, factors: np.ndarray, tile: np.ndarray) -> None:
    """`table += factors @ tile`."""
    for row in range(table.shape[0]):
        for c in range(0, _columns(table, factors, row), LANES):
            even, odd = full_like(tile, 0), full_like(tile, 0)
            for edge in range(0, LANES, 2):
                even += factors[row, edge] * load(tile, edge, c)
                odd += factors[row, edge + 1] * load(tile, edge + 1, c)
            add_to(table, row, c, even + odd)


@helper
def clear(array: np.ndarray) -> None:
    for row in range(array.shape[0]):
        for c in range(0, array.shape[1], LANES):
            store(array, row, c, full_like(array, 0))
