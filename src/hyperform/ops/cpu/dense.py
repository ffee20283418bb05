"""HKConv between all positions of many sequences, with the spatial map and Eq. 9.

The steps are those of `messages` and `backward`. But a lane is here a sequence, where there it is an edge, so nothing
is gathered or summed across lanes. Every array has `LANES` columns, and a point takes a row for each coordinate.
"""

from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.backward import through_spatial
from hyperform.ops.cpu.functions import Pack, arc
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.messages import rescale_spatial
from hyperform.ops.cpu.simd import LANES, add_to, full_like, if_less, load, sqrt, store, total
from hyperform.ops.cpu.tiles import clear


class Weights(NamedTuple):
    """As in `Problem`, without padding rows. Their gradients have a row for each number."""

    projection: np.ndarray  # [K (n + 2), m]
    table: np.ndarray  # [2, K (n + 2)]
    constants: np.ndarray  # [3, K]


class Side(NamedTuple):
    """The sources or the targets, or their gradients. The kernels fill the last two."""

    x: np.ndarray
    projected: np.ndarray
    time: np.ndarray


class Scratch(NamedTuple):
    """What one pair of positions leaves for its backward pass, named as in `messages.Tile`."""

    y: np.ndarray
    mixed: np.ndarray
    square: np.ndarray
    scale: np.ndarray
    excess: np.ndarray
    weight: np.ndarray
    slope: np.ndarray


@kernel
def to_lanes(rows: np.ndarray, lanes: np.ndarray) -> None:
    """Transpose at most `LANES` rows. The lanes that are left over get 0."""
    if len(rows) < LANES:
        clear(lanes)
    for c in range(rows.shape[1]):
        for lane in range(len(rows)):
            lanes[c, lane] = rows[lane, c]


@kernel
def from_lanes(lanes: np.ndarray, rows: np.ndarray) -> None:
    for lane in range(len(rows)):
        for c in range(rows.shape[1]):
            rows[lane, c] = lanes[c, lane]


@helper
def _project(side: Side, weights: Weights) -> None:
    rows, m = weights.projection.shape
    for node in range(len(side.time)):
        square = full_like(side.x, 1)
        for c in range(node * m, node * m + m):
            square += load(side.x, c, 0) * load(side.x, c, 0)
        store(side.time, node, 0, sqrt(square))
        for row in range(rows):
            product = full_like(side.x, 0)
            for c in range(m):
                product += weights.projection[row, c] * load(side.x, node * m + c, 0)
            store(side.projected, node * rows + row, 0, product)


@helper
def _through_project(side: Side, weights: Weights, d_side: Side, d: Weights) -> None:
    rows, m = weights.projection.shape
    for node in range(len(side.time)):
        for c in range(m):
            x, d_x = load(side.x, node * m + c, 0), full_like(side.x, 0)
            for row in range(rows):
                d_product = load(d_side.projected, node * rows + row, 0)
                d_x += weights.projection[row, c] * d_product
                add_to(d.projection, row * m + c, 0, d_product * x)
            add_to(d_side.x, node * m + c, 0, d_x)


@helper
def _message(source: Side, target: Side, j: int, i: int, weights: Weights, s: Scratch) -> tuple[Pack, Pack, Pack, Pack]:
    """h, delta, time and norm. The message from j to i is `norm * s.mixed`, at `norm * time`."""
    (rows, m), count, n, zero = weights.projection.shape, len(s.scale), len(s.mixed), full_like(s.y, 0)
    t_source, t_centre = load(source.time, j, 0), load(target.time, i, 0)
    radial, square = (t_source - t_centre) / (1 + t_centre), zero
    for c in range(m):
        centre = load(target.x, i * m + c, 0)
        gap = load(source.x, j * m + c, 0) - centre - radial * centre
        square += gap * gap
    reduced = 0.5 * square / (1 + t_source)
    h, delta = reduced * (1 + t_centre), radial + reduced
    for row in range(rows):
        centre = load(target.projected, i * rows + row, 0)
        seen = load(source.projected, j * rows + row, 0) - centre - delta * centre
        store(s.y, row, 0, seen + (h * weights.table[0, row] + weights.table[1, row]))

    time = zero
    for k in range(count):
        square = zero
        for row in range(k * n, k * n + n):
            square += load(s.y, row, 0) * load(s.y, row, 0)
        scale, excess = rescale_spatial(square, load(s.y, count * n + k, 0), weights.constants[2, k])
        apart = h * weights.constants[0, k] + weights.constants[1, k] - load(s.y, count * (n + 1) + k, 0)
        weight, slope = arc(apart) if count > 1 else (zero + 1, zero)
        time += weight * (1 + excess)
        store(s.square, k, 0, square)
        store(s.scale, k, 0, scale)
        store(s.excess, k, 0, excess)
        store(s.weight, k, 0, weight)
        store(s.slope, k, 0, slope)
    minkowski = time * time
    for c in range(n):
        mixed = zero
        for k in range(count):
            mixed += load(s.weight, k, 0) * load(s.scale, k, 0) * load(s.y, k * n + c, 0)
        store(s.mixed, c, 0, mixed)
        minkowski -= mixed * mixed
    return h, delta, time, 1 / sqrt(minkowski)


@helper
def _absent(weight: Pack) -> bool:
    return total(if_less(weight * weight, 1e-30, 0, 1)) == 0


@kernel
def sum_messages(source: Side, target: Side, pairs: np.ndarray, weights: Weights, s: Scratch, sums: np.ndarray) -> None:
    """For each target, the sum of [t; message] under the weights `pairs`."""
    _project(source, weights)
    _project(target, weights)
    clear(sums)
    sources, n = len(source.time), len(s.mixed)
    for i in range(len(target.time)):
        for j in range(sources):
            weight = load(pairs, i * sources + j, 0)
            if not _absent(weight):
                _, _, time, norm = _message(source, target, j, i, weights, s)
                add_to(sums, i * (n + 1), 0, weight * norm * time)
                for c in range(n):
                    add_to(sums, i * (n + 1) + 1 + c, 0, weight * norm * load(s.mixed, c, 0))


@helper
def _through_correlation(weights: Weights, s: Scratch, h: Pack, d_time: Pack, d: Weights) -> Pack:
    """From the gradient in `s.mixed`, which is in its place, to that in `s.y`, likewise. Returns that in h."""
    count, n, d_h = len(s.scale), len(s.mixed), full_like(h, 0)
    for k in range(count):
        scale, excess, weight = load(s.scale, k, 0), load(s.excess, k, 0), load(s.weight, k, 0)
        d_share = full_like(h, 0)
        for c in range(n):
            d_share += load(s.mixed, c, 0) * load(s.y, k * n + c, 0)
        d_apart = (d_share * scale + d_time * (1 + excess)) * load(s.slope, k, 0)
        given = load(s.square, k, 0), load(s.y, count * n + k, 0), weights.constants[2, k], scale, excess
        d_square, d_gate, d_size = through_spatial(*given, d_share * weight, d_time * weight)
        for c in range(n):
            store(s.y, k * n + c, 0, weight * scale * load(s.mixed, c, 0) + 2 * d_square * load(s.y, k * n + c, 0))
        store(s.y, count * n + k, 0, d_gate)
        store(s.y, count * (n + 1) + k, 0, 0 - d_apart)
        add_to(d.constants, k, 0, d_apart * h)
        add_to(d.constants, count + k, 0, d_apart)
        add_to(d.constants, 2 * count + k, 0, d_size)
        d_h += d_apart * weights.constants[0, k]
    return d_h


@kernel
def sum_gradients(
    source: Side,
    target: Side,
    pairs: np.ndarray,
    weights: Weights,
    s: Scratch,
    d_sums: np.ndarray,
    d_source: Side,
    d_target: Side,
    d_pairs: np.ndarray,
    d: Weights,
) -> None:
    """Fill the gradients in the points and in `pairs`, and add to those in the weights."""
    _project(source, weights)
    _project(target, weights)
    for array in (d_source.x, d_source.projected, d_target.x, d_target.projected, d_pairs):
        clear(array)
    (rows, m), sources, n = weights.projection.shape, len(source.time), len(s.mixed)
    for i in range(len(target.time)):
        for j in range(sources):
            weight = load(pairs, i * sources + j, 0)
            if _absent(weight):
                continue
            h, delta, time, norm = _message(source, target, j, i, weights, s)

            along = load(d_sums, i * (n + 1), 0) * time
            for c in range(n):
                along += load(d_sums, i * (n + 1) + 1 + c, 0) * load(s.mixed, c, 0)
            store(d_pairs, i * sources + j, 0, norm * along)
            direct, radial = weight * norm, along * norm * norm
            for c in range(n):
                store(s.mixed, c, 0, direct * (load(d_sums, i * (n + 1) + 1 + c, 0) + radial * load(s.mixed, c, 0)))
            d_h = _through_correlation(weights, s, h, direct * (load(d_sums, i * (n + 1), 0) - radial * time), d)

            d_delta = full_like(h, 0)
            for row in range(rows):
                d_y = load(s.y, row, 0)
                d_h += d_y * weights.table[0, row]
                d_delta -= d_y * load(target.projected, i * rows + row, 0)
                add_to(d_source.projected, j * rows + row, 0, d_y)
                add_to(d_target.projected, i * rows + row, 0, (-1 - delta) * d_y)
                add_to(d.table, row, 0, h * d_y)
                add_to(d.table, rows + row, 0, d_y)

            t_source, t_centre = load(source.time, j, 0), load(target.time, i, 0)
            d_numerator = d_delta / (1 + t_centre)
            d_cosh = d_h + d_numerator
            d_later = d_numerator - d_cosh * (t_source - t_centre)
            on_source, on_centre = d_later / t_source, (0 - d_later - d_numerator * delta) / t_centre
            for c in range(m):
                x, centre = load(source.x, j * m + c, 0), load(target.x, i * m + c, 0)
                add_to(d_source.x, j * m + c, 0, on_source * x + d_cosh * (x - centre))
                add_to(d_target.x, i * m + c, 0, on_centre * centre - d_cosh * (x - centre))
    _through_project(source, weights, d_source, d)
    _through_project(target, weights, d_target, d)
