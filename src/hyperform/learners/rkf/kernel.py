"""The fused kernel of `FormBank`: it lifts one object at a time, and integrates 16 forms at once.

The arrays are described in `bank.Lifts` and `complexes.Complexes`. Nothing is checked here.
"""

from typing import Any

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, full_like, if_less, load, rolled, sqrt, store

MOST_CHANNELS, MOST_COPIES = 16, 13
# The rows of a lift's weights: one for each channel, one for each copy, one for time, and the offset.
COPIES = MOST_CHANNELS
TIME = COPIES + MOST_COPIES
OFFSET = TIME + 1
ROWS = OFFSET + 1
# The scratch arrays have so many more rows at each end, so that four can be read or written at once.
MARGIN = 3
# A sum in float32 starts afresh after so many terms, or a long path would lose its last ones.
_TERMS = 1024


@helper
def _mix(lifts: Any, lift: int, points: Any, first: int, size: int, mixed: Any) -> None:
    """Weigh the lift's channels, four vertices at a time."""
    channels, counts, _, weights = lifts
    last = first + size - 1
    for vertex in range(0, size, 4):
        a = b = c = d = full_like(weights, 0)
        i, j = np.uint64(first + vertex), np.uint64(min(first + vertex + 1, last))
        k, m = np.uint64(min(first + vertex + 2, last)), np.uint64(min(first + vertex + 3, last))
        for place in range(counts[lift, 0]):
            weight, channel = load(weights, lift * ROWS + place, 0), np.uint64(channels[lift, place])
            a, b = a + weight * points[i, channel], b + weight * points[j, channel]
            c, d = c + weight * points[k, channel], d + weight * points[m, channel]
        _store_four(mixed, MARGIN + vertex, a, b, c, d)


@helper
def _store_four(array: Any, row: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(array, row, 0, a)
    store(array, row + 1, 0, b)
    store(array, row + 2, 0, c)
    store(array, row + 3, 0, d)


@helper
def _window(mixed: Any, size: int, width: int, slope: bool, stretch: float) -> None:
    """Replace each row by the slope or the mean from there to `width` rows on, and repeat the ends in the margins."""
    stop = MARGIN + size - width
    if slope:
        factor = np.float32(stretch / max(width, 1))
        for row in range(MARGIN, stop):
            store(mixed, row, 0, (load(mixed, row + width, 0) - load(mixed, row, 0)) * factor)
    elif width:
        # About the first point, so that a far origin does not round the running sum.
        origin, total, factor = load(mixed, MARGIN, 0), full_like(mixed, 0), np.float32(1 / (width + 1))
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
def _heights(lifts: Any, lift: int, points: Any, first: int, size: int, rate: float, room: Any) -> None:
    """Write one object's `[size, LANES]` values of a lift's affine functions to the second array of `room`."""
    (_, counts, spans, weights), (mixed, out, shifts) = lifts, room
    # How many of this path's steps make one unit of the lift's lag and window.
    stretch = (size - 1) / spans[lift, 2] if spans[lift, 2] else rate
    width = min(max(int(min(spans[lift, 1] * stretch, size) + 0.5), counts[lift, 2]), size - 1)
    _mix(lifts, lift, points, first, size, mixed)
    _window(mixed, size, max(width, 0), counts[lift, 2], stretch)

    row, copies, lag = lift * ROWS, counts[lift, 1], min(spans[lift, 0] * stretch, size)
    for copy in range(copies):
        shifts[copy] = MARGIN + int(np.floor((copy - (copies - 1) / 2) * lag + 0.5)) - width // 2
    last, time = MARGIN + size - 1 - width, load(weights, row + TIME, 0)
    start, step = load(weights, row + OFFSET, 0) - time, time * (2 / max(size - 1, 1))
    for vertex in range(0, size, 4):
        a = start + step * vertex
        b, c, d = a + step, a + step * 2, a + step * 3
        for copy in range(copies):
            tap, place = load(weights, row + COPIES + copy, 0), min(max(vertex + shifts[copy], 0), last)
            a, b = a + tap * load(mixed, place, 0), b + tap * load(mixed, place + 1, 0)
            c, d = c + tap * load(mixed, place + 2, 0), d + tap * load(mixed, place + 3, 0)
        _store_four(out, vertex, a, b, c, d)


@kernel
def heights(lifts: Any, objects: Any, chosen: Any, places: Any, room: Any, out: Any) -> None:
    """`out[lift, row, column]` gets the heights at the vertex `places[lift, row, column]` of `chosen[lift, row]`."""
    points, _, _, _, starts, rates = objects
    for lift in range(chosen.shape[0]):
        for row in range(chosen.shape[1]):
            first, size = starts[chosen[lift, row], 0], starts[chosen[lift, row] + 1, 0] - starts[chosen[lift, row], 0]
            _heights(lifts, lift, points, first, size, rates[chosen[lift, row]], room)
            for column in range(places.shape[2]):
                place = (lift * places.shape[1] + row) * places.shape[2] + column
                store(out, place, 0, load(room[1], places[lift, row, column], 0))


@helper
def _size(pack: Any) -> Any:
    return if_less(pack, 0, pack * -1, pack)


@helper
def _integral(cube: Any, simplices: Any, simplex: int) -> Any:
    """That of g df over an edge, or of h df ^ dg over a triangle, where g is in the lane after f, and h after g."""
    first, second = load(cube, simplices[simplex, 0], 0), load(cube, simplices[simplex, 1], 0)
    if simplices.shape[1] == 2:
        return rolled(first + second) * (second - first) * 0.5
    third = load(cube, simplices[simplex, 2], 0)
    side, other = second - first, third - first
    return rolled(rolled(first + second + third)) * (side * rolled(other) - other * rolled(side)) * (1 / 6)


@kernel
def integrals(lifts: Any, objects: Any, oriented: bool, start: int, stop: int, room: Any, out: Any) -> None:
    """Fill `[objects, lifts * 3 * LANES]` for the lifts from `start` to `stop` with the signed roots of the totals."""
    points, masses, simplices, weights, starts, rates = objects
    zero, cube = full_like(out, 0), room[1]
    for item in range(len(rates)):
        first, size, end = starts[item, 0], starts[item + 1, 0] - starts[item, 0], starts[item + 1, 1]
        for lift in range(start, stop):
            _heights(lifts, lift, points, first, size, rates[item], room)
            measure, signed, unsigned = zero, zero, zero
            for block in range(0, size, _TERMS):
                part = zero
                for vertex in range(block, min(block + _TERMS, size)):
                    ramp = load(cube, vertex, 0)
                    ramp = if_less(ramp, 0, zero, if_less(ramp, 1, ramp, 1))
                    store(cube, vertex, 0, ramp)
                    part += ramp * rolled(ramp) * masses[np.uint64(first + vertex)]
                measure += part
            for block in range(starts[item, 1], end, _TERMS):
                part, sizes = zero, zero
                for simplex in range(block, min(block + _TERMS, end)):
                    value = _integral(cube, simplices, np.uint64(simplex)) * weights[np.uint64(simplex)]
                    part += value
                    sizes += _size(value)
                signed += part
                unsigned += sizes
            root = sqrt(_size(signed)) if oriented else zero
            store(out, item, 3 * lift * LANES, sqrt(measure))
            store(out, item, (3 * lift + 1) * LANES, if_less(signed, 0, root * -1, root))
            store(out, item, (3 * lift + 2) * LANES, sqrt(unsigned))
