"""The compiled loops of `bank.Bank`, which lift one object at a time and integrate the 16 forms of a lift at once.

Each SIMD vector has `LANES` lanes, one for each coordinate of a lift's cube. The value of a coordinate's affine
function, before it is clipped to [0, 1], is called its height. `bank.Bank` and `complexes.Complexes` describe the
arrays. No index is checked here.
"""

from typing import Any, TypeAlias

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, full_like, if_less, load, rolled, sqrt, store

# The fields of a `Bank`, and the array fields of `Complexes`, as plain tuples.
BankArrays: TypeAlias = tuple[np.ndarray, ...]
ObjectArrays: TypeAlias = tuple[np.ndarray, ...]
# Two `[vertices + 2 * MARGIN, LANES]` arrays, for the mixed channels and the heights, and `MOST_COPIES` integers.
Scratch: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
# A SIMD vector of `ops.cpu.simd`, a type that exists only in compiled code.
Pack: TypeAlias = Any

MOST_CHANNELS = 16
MOST_COPIES = 13
# A lift has `ROWS` rows of weights: one for each channel, from `COPIES` on one for each lagged copy, one for time, and
# the offset.
COPIES = MOST_CHANNELS
TIME = COPIES + MOST_COPIES
OFFSET = TIME + 1
ROWS = OFFSET + 1
# The scratch arrays have this many extra rows at each end, so that four rows can always be read or written at once.
MARGIN = 3
# Sums are taken in blocks of this many terms. One running sum in float32 would lose the last terms of a long path.
_TERMS_PER_BLOCK = 1024


@helper
def _mix_channels(bank: BankArrays, lift: int, points: np.ndarray, first: int, size: int, mixed: np.ndarray) -> None:
    """Write the weighted sums of the lift's channels to `mixed`, for the `size` vertices from the index `first`.

    Four vertices, with the indices i0 to i3, are computed at a time.
    """
    channels, counts, _, weights = bank
    last = first + size - 1
    for vertex in range(0, size, 4):
        sum0 = sum1 = sum2 = sum3 = full_like(weights, 0)
        # Unsigned indices spare Numba the check for negative ones.
        i0 = np.uint64(first + vertex)
        i1 = np.uint64(min(first + vertex + 1, last))
        i2 = np.uint64(min(first + vertex + 2, last))
        i3 = np.uint64(min(first + vertex + 3, last))
        for slot in range(counts[lift, 0]):
            weight = load(weights, lift * ROWS + slot, 0)
            channel = np.uint64(channels[lift, slot])
            sum0 = sum0 + weight * points[i0, channel]
            sum1 = sum1 + weight * points[i1, channel]
            sum2 = sum2 + weight * points[i2, channel]
            sum3 = sum3 + weight * points[i3, channel]
        _store_four(mixed, MARGIN + vertex, sum0, sum1, sum2, sum3)


@helper
def _store_four(array: np.ndarray, row: int, first: Pack, second: Pack, third: Pack, fourth: Pack) -> None:
    store(array, row, 0, first)
    store(array, row + 1, 0, second)
    store(array, row + 2, 0, third)
    store(array, row + 3, 0, fourth)


@helper
def _apply_window(mixed: np.ndarray, size: int, width: int, takes_slope: bool, stretch: float) -> None:
    """Replace each row by the slope or the mean over the window from that row to `width` rows later.

    The first and the last result are then repeated in the margins.
    """
    stop = MARGIN + size - width
    if takes_slope:
        factor = np.float32(stretch / max(width, 1))
        for row in range(MARGIN, stop):
            store(mixed, row, 0, (load(mixed, row + width, 0) - load(mixed, row, 0)) * factor)
    elif width:
        # The running sum is relative to the first point, so that a path far from 0 does not lose its digits.
        origin = load(mixed, MARGIN, 0)
        total = full_like(mixed, 0)
        factor = np.float32(1 / (width + 1))
        for row in range(MARGIN, MARGIN + width + 1):
            total += load(mixed, row, 0) - origin
        for row in range(MARGIN, stop):
            change = load(mixed, row + width + 1, 0) - load(mixed, row, 0)
            store(mixed, row, 0, origin + total * factor)
            total += change
    for row in range(MARGIN):
        store(mixed, row, 0, load(mixed, MARGIN, 0))
        store(mixed, stop + row, 0, load(mixed, stop - 1, 0))


@helper
def _compute_heights(
    bank: BankArrays, lift: int, points: np.ndarray, first: int, size: int, rate: float, scratch: Scratch
) -> None:
    """Write a lift's `[size, LANES]` heights at the vertices of one object to the second array of `scratch`."""
    _, counts, spans, weights = bank
    mixed, out, shifts = scratch
    copies = counts[lift, 1]
    takes_slope = counts[lift, 2]
    duration = spans[lift, 2]
    # The number of this path's steps in one unit of the lift's lag and window.
    stretch = (size - 1) / duration if duration else rate
    lag = min(spans[lift, 0] * stretch, size)
    window = int(min(spans[lift, 1] * stretch, size) + 0.5)
    # A slope needs a window of at least one step.
    width = min(max(window, takes_slope), size - 1)
    _mix_channels(bank, lift, points, first, size, mixed)
    _apply_window(mixed, size, max(width, 0), takes_slope, stretch)

    # The copies, and the window of each, are centred on the vertex.
    for copy in range(copies):
        shifts[copy] = MARGIN + int(np.floor((copy - (copies - 1) / 2) * lag + 0.5)) - width // 2
    last_row = MARGIN + size - 1 - width
    # Time runs from -1 at the first vertex to 1 at the last.
    time_weight = load(weights, lift * ROWS + TIME, 0)
    start = load(weights, lift * ROWS + OFFSET, 0) - time_weight
    step = time_weight * (2 / max(size - 1, 1))
    for vertex in range(0, size, 4):
        height0 = start + step * vertex
        height1 = height0 + step
        height2 = height0 + step * 2
        height3 = height0 + step * 3
        for copy in range(copies):
            weight = load(weights, lift * ROWS + COPIES + copy, 0)
            row = min(max(vertex + shifts[copy], 0), last_row)
            height0 = height0 + weight * load(mixed, row, 0)
            height1 = height1 + weight * load(mixed, row + 1, 0)
            height2 = height2 + weight * load(mixed, row + 2, 0)
            height3 = height3 + weight * load(mixed, row + 3, 0)
        _store_four(out, vertex, height0, height1, height2, height3)


@kernel
def heights(
    bank: BankArrays, objects: ObjectArrays, items: np.ndarray, vertices: np.ndarray, scratch: Scratch, out: np.ndarray
) -> None:
    """Fill `out` with each lift's heights at the vertices `vertices[lift, i, j]` of the objects `items[lift, i]`.

    `out` is `[vertices.size, LANES]`, in the order of the flattened `vertices`.
    """
    points, _, _, _, starts, rates = objects
    for lift in range(items.shape[0]):
        for i in range(items.shape[1]):
            item = items[lift, i]
            first = starts[item, 0]
            _compute_heights(bank, lift, points, first, starts[item + 1, 0] - first, rates[item], scratch)
            for j in range(vertices.shape[2]):
                row = (lift * vertices.shape[1] + i) * vertices.shape[2] + j
                store(out, row, 0, load(scratch[1], vertices[lift, i, j], 0))


@helper
def _absolute(pack: Pack) -> Pack:
    return if_less(pack, 0, pack * -1, pack)


@helper
def _simplex_integral(cube: np.ndarray, simplices: np.ndarray, simplex: int) -> Pack:
    """Integrate g df over an edge, or h df ^ dg over a triangle.

    In each lane, f is that lane's coordinate of the cube, g is the next lane's, and h the one after that.
    """
    first = load(cube, simplices[simplex, 0], 0)
    second = load(cube, simplices[simplex, 1], 0)
    if simplices.shape[1] == 2:
        return rolled(first + second) * (second - first) * 0.5
    third = load(cube, simplices[simplex, 2], 0)
    u = second - first
    v = third - first
    return rolled(rolled(first + second + third)) * (u * rolled(v) - v * rolled(u)) * (1 / 6)


@kernel
def integrals(
    bank: BankArrays, objects: ObjectArrays, oriented: bool, start: int, stop: int, scratch: Scratch, out: np.ndarray
) -> None:
    """Fill `out`, which is `[objects, lifts * 3 * LANES]`, with the features of the lifts from `start` to `stop`.

    A lift's three vectors are the signed square roots of: the integral of f g over time or area, the signed integral
    of the form (or 0 unless the objects are `oriented`), and the integral of its absolute value.
    """
    points, masses, simplices, weights, starts, rates = objects
    zero = full_like(out, 0)
    cube = scratch[1]
    for item in range(len(rates)):
        first = starts[item, 0]
        size = starts[item + 1, 0] - first
        simplex_stop = starts[item + 1, 1]
        for lift in range(start, stop):
            _compute_heights(bank, lift, points, first, size, rates[item], scratch)

            # Clip the heights in place to coordinates of the cube, and integrate over the vertices.
            over_vertices = zero
            for block in range(0, size, _TERMS_PER_BLOCK):
                block_sum = zero
                for vertex in range(block, min(block + _TERMS_PER_BLOCK, size)):
                    height = load(cube, vertex, 0)
                    coordinate = if_less(height, 0, zero, if_less(height, 1, height, 1))
                    store(cube, vertex, 0, coordinate)
                    block_sum += coordinate * rolled(coordinate) * masses[np.uint64(first + vertex)]
                over_vertices += block_sum

            signed = zero
            unsigned = zero
            for block in range(starts[item, 1], simplex_stop, _TERMS_PER_BLOCK):
                block_signed = zero
                block_unsigned = zero
                for simplex in range(block, min(block + _TERMS_PER_BLOCK, simplex_stop)):
                    value = _simplex_integral(cube, simplices, np.uint64(simplex)) * weights[np.uint64(simplex)]
                    block_signed += value
                    block_unsigned += _absolute(value)
                signed += block_signed
                unsigned += block_unsigned

            root = sqrt(_absolute(signed)) if oriented else zero
            store(out, item, 3 * lift * LANES, sqrt(over_vertices))
            store(out, item, (3 * lift + 1) * LANES, if_less(signed, 0, root * -1, root))
            store(out, item, (3 * lift + 2) * LANES, sqrt(unsigned))
