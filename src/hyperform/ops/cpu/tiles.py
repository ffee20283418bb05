"""Small products on a tile: an array with one row for each of `LANES` edges.

A number that each edge has is a pack with a lane for each edge. Several such are the rows of an array.
"""

import numpy as np

from hyperform.ops.cpu.functions import Pack
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import LANES, add_to, full_like, load, store, total, with_lane


@helper
def column(tile: np.ndarray, place: int) -> Pack:
    """`tile[:, place]`."""
    result = full_like(tile, 0)
    for edge in range(LANES):
        result = with_lane(result, edge, tile[edge, place])
    return result


@helper
def set_column(tile: np.ndarray, place: int, values: Pack) -> None:
    for edge in range(LANES):
        tile[edge, place] = values[edge]


@helper
def dots(left: np.ndarray, start: int, right: np.ndarray, right_start: int, width: int) -> Pack:
    """The product of `width` columns of two tiles, edge by edge."""
    result = full_like(left, 0)
    for edge in range(LANES):
        products = full_like(left, 0)
        for c in range(0, width, LANES):
            products += load(left, edge, start + c) * load(right, edge, right_start + c)
        result = with_lane(result, edge, total(products))
    return result


@helper
def dots_with_row(tile: np.ndarray, table: np.ndarray, row: int) -> Pack:
    """`tile @ table[row]`."""
    result = full_like(tile, 0)
    for edge in range(LANES):
        products = full_like(tile, 0)
        for c in range(0, table.shape[1], LANES):
            products += load(tile, edge, c) * load(table, row, c)
        result = with_lane(result, edge, total(products))
    return result


@helper
def add_rows(tile: np.ndarray, factors: np.ndarray, table: np.ndarray, first: int) -> None:
    """`tile += factors[first:].T @ table[first:]`."""
    for row in range(first, table.shape[0]):
        for c in range(0, table.shape[1], LANES):
            entry = load(table, row, c)
            for edge in range(LANES):
                add_to(tile, edge, c, factors[row, edge] * entry)


@helper
def add_products(table: np.ndarray, factors: np.ndarray, tile: np.ndarray) -> None:
    """`table += factors @ tile`."""
    for row in range(table.shape[0]):
        for c in range(0, table.shape[1], LANES):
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
