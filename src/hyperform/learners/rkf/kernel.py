"""The compiled loops of `bank.Bank`, which lift one object at a time and integrate the 16 forms of a lift at once.

Each SIMD vector has `LANES` lanes, one for each coordinate of a lift's cube. The value of a coordinate's affine
function, before it is clipped to [0, 1], is called its height. `bank.Bank` and `complexes.Complexes` describe the
arrays. No index is checked here.
"""

from typing import Any, TypeAlias

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, cast_like, full_like, if_less, load, rolled, sqrt, store, widen

# The fields of a `Bank`, and the array fields of `Complexes`, as plain tuples.
BankArrays: TypeAlias = tuple[np.ndarray, ...]
ObjectArrays: TypeAlias = tuple[np.ndarray, ...]
# Two `[vertices + 2 * MARGIN, LANES]` arrays, for the mixed channels and the heights, and `MOST_COPIES` integers.
Scratch: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
# A SIMD vector of `ops.cpu.simd`, a type that exists only in compiled code.
Pack: TypeAlias = Any

# Each form gives three features: its integral over time or area, its signed integral, and the L1 norm of the latter.
READOUTS = 3
FEATURES_PER_LIFT = READOUTS * LANES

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
def _clipped(height: Pack) -> Pack:
    """Clip a height to [0, 1], which gives a coordinate of the cube."""
    at_most_one = if_less(height, 1, height, 1)
    return if_less(at_most_one, 0, 0, at_most_one)


@helper
def _store_features(out: np.ndarray, row: int, lift: int, over_vertices: Pack, signed: Pack, unsigned: Pack) -> None:
    """Store the signed square roots of a lift's three integrals."""
    root = sqrt(_absolute(signed))
    store(out, row, lift * FEATURES_PER_LIFT, sqrt(over_vertices))
    store(out, row, lift * FEATURES_PER_LIFT + LANES, if_less(signed, 0, root * -1, root))
    store(out, row, lift * FEATURES_PER_LIFT + 2 * LANES, sqrt(unsigned))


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
                    coordinate = _clipped(load(cube, vertex, 0))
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

            _store_features(out, item, lift, over_vertices, signed if oriented else zero, unsigned)


@helper
def _sums_along(heights: np.ndarray, start: int, stop: int, previous: Pack) -> tuple[Pack, Pack, Pack, Pack]:
    """Sum f g, 2 g df and 2 g |df| over some vertices of a path and the edges that lead to them.

    `previous` is the point of the cube before the first of them. The fourth result is the last of them.
    """
    over_vertices = signed = unsigned = full_like(heights, 0)
    previous_rolled = rolled(previous)
    for vertex in range(start, stop):
        point = _clipped(load(heights, vertex, 0))
        point_rolled = rolled(point)
        over_vertices += point * point_rolled
        term = (point_rolled + previous_rolled) * (point - previous)
        signed += term
        unsigned += _absolute(term)
        previous = point
        previous_rolled = point_rolled
    return over_vertices, signed, unsigned, previous


@kernel
def path_integrals(
    bank: BankArrays, paths: ObjectArrays, start: int, stop: int, scratch: Scratch, out: np.ndarray
) -> None:
    """Compute what `integrals` does for the complexes of `complexes.of_paths`, whose masses and edges are known."""
    points, _, _, _, starts, rates = paths
    heights = scratch[1]
    for item in range(len(rates)):
        first = starts[item, 0]
        size = starts[item + 1, 0] - first
        for lift in range(start, stop):
            _compute_heights(bank, lift, points, first, size, rates[item], scratch)
            first_point = _clipped(load(heights, 0, 0))
            # The path is closed, so the point before its first is its last.
            last_point = previous = _clipped(load(heights, size - 1, 0))
            over_vertices = signed = unsigned = full_like(out, 0)
            for block in range(0, size, _TERMS_PER_BLOCK):
                sums = _sums_along(heights, block, min(block + _TERMS_PER_BLOCK, size), previous)
                over_vertices += sums[0]
                signed += sums[1]
                unsigned += sums[2]
                previous = sums[3]
            if size > 1:
                # By the trapezoidal rule, the two ends have half the weight.
                ends = first_point * rolled(first_point) + last_point * rolled(last_point)
                over_vertices = (over_vertices - ends * 0.5) * np.float32(1 / (size - 1))
            _store_features(out, item, lift, over_vertices, signed * 0.5, unsigned * 0.5)


@kernel
def window_integrals(
    bank: BankArrays,
    points: np.ndarray,
    layout: tuple[np.ndarray, int, np.ndarray],
    start: int,
    stop: int,
    scratch: Scratch,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the features of windows of one open path, for the lifts from `start` to `stop`.

    The `layout` has each lift's window, the length of a frame, and the frames whose features are wanted, as in
    `steps.windows.WindowForms`. An integral over a window is the difference of two rows of `totals`, which are running
    sums in float64, so its cost does not depend on the window's length.
    """
    windows, frame_length, frames = layout
    heights = scratch[1]
    size = len(points)
    frame_count = (size + frame_length - 1) // frame_length
    for lift in range(start, stop):
        _compute_heights(bank, lift, points, 0, size, 1.0, scratch)
        previous = _clipped(load(heights, 0, 0))
        for frame in range(frame_count):
            sums = _sums_along(heights, frame * frame_length, min((frame + 1) * frame_length, size), previous)
            previous = sums[3]
            for readout in range(READOUTS):
                column = readout * LANES
                store(totals, frame + 1, column, load(totals, frame, column) + widen(sums[readout]))
        for row in range(len(frames)):
            first = max(frames[row] - windows[lift, 0], 0)
            last = min(frames[row] + windows[lift, 1] + 1, frame_count)
            steps = min(last * frame_length, size) - first * frame_length
            # A window that an end of the path cuts short is scaled up to its full length.
            factor = 0.5 * (windows[lift, 0] + windows[lift, 1] + 1) * frame_length / steps
            over_time = _difference(totals, first, last, 0, 1 / steps, out)
            signed = _difference(totals, first, last, LANES, factor, out)
            _store_features(out, row, lift, over_time, signed, _difference(totals, first, last, 2 * LANES, factor, out))


@helper
def _difference(totals: np.ndarray, first: int, last: int, column: int, factor: float, like: np.ndarray) -> Pack:
    """Return `factor` times the difference of two running sums, in the type of the array `like`."""
    return cast_like(like, (load(totals, last, column) - load(totals, first, column)) * factor)
