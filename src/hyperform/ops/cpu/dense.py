"""The CPU kernels of `hyperform.ops.dense`: HKConv on complete bipartite graphs, with the spatial map and Eq. 9.

The steps and names are those of the modules `messages` and `backward`. But here each lane holds a whole graph instead
of an edge, so nothing is gathered or summed across lanes. Every array has `LANES` columns, and a point occupies one row
for each of its coordinates.
"""

from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.backward import rescale_spatial_backward
from hyperform.ops.cpu.functions import Pack, distance_from_excess
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.messages import rescale_spatial
from hyperform.ops.cpu.simd import LANES, add_to, full_like, if_less, load, sqrt, store, total
from hyperform.ops.cpu.tiles import clear


class Weights(NamedTuple):
    """The packed weights of `layout.FusedInputs`, without the padding.

    A `Weights` of gradients holds `[elements, LANES]` arrays, which are still to be summed over the lanes.
    """

    projection: np.ndarray  # [K (n + 2), m]
    table: np.ndarray  # [2, K (n + 2)]
    constants: np.ndarray  # [3, K]


class Points(NamedTuple):
    """The sources or the targets, or their gradients. The kernels fill `projected` and `time`."""

    x: np.ndarray
    projected: np.ndarray
    time: np.ndarray


class Scratch(NamedTuple):
    """The intermediate values of one message, which its backward pass reads. They are named as in `messages.Tile`."""

    y: np.ndarray
    mixed: np.ndarray
    square: np.ndarray
    scale: np.ndarray
    excess: np.ndarray
    weight: np.ndarray
    slope: np.ndarray


@kernel
def to_lanes(rows: np.ndarray, lanes: np.ndarray) -> None:
    """Transpose at most `LANES` rows into the lanes of a buffer. Any remaining lanes are set to 0."""
    if len(rows) < LANES:
        clear(lanes)
    for c in range(rows.shape[1]):
        for lane in range(len(rows)):
            lanes[c, lane] = rows[lane, c]


@kernel
def from_lanes(lanes: np.ndarray, rows: np.ndarray) -> None:
    """Transpose the first lanes of a buffer back into rows. This inverts `to_lanes`."""
    for lane in range(len(rows)):
        for c in range(rows.shape[1]):
            rows[lane, c] = lanes[c, lane]


@helper
def _project(points: Points, weights: Weights) -> None:
    """Fill each point's time, and its product with `weights.projection`."""
    rows, m = weights.projection.shape
    for node in range(len(points.time)):
        square = full_like(points.x, 1)
        for c in range(node * m, node * m + m):
            square += load(points.x, c, 0) * load(points.x, c, 0)
        store(points.time, node, 0, sqrt(square))
        for row in range(rows):
            product = full_like(points.x, 0)
            for c in range(m):
                product += weights.projection[row, c] * load(points.x, node * m + c, 0)
            store(points.projected, node * rows + row, 0, product)


@helper
def _project_backward(points: Points, weights: Weights, d_points: Points, d: Weights) -> None:
    """Add to `d_points.x` and `d.projection` the gradients through `d_points.projected`."""
    rows, m = weights.projection.shape
    for node in range(len(points.time)):
        for c in range(m):
            x = load(points.x, node * m + c, 0)
            d_x = full_like(points.x, 0)
            for row in range(rows):
                d_product = load(d_points.projected, node * rows + row, 0)
                d_x += weights.projection[row, c] * d_product
                add_to(d.projection, row * m + c, 0, d_product * x)
            add_to(d_points.x, node * m + c, 0, d_x)


@helper
def _message(
    source: Points, target: Points, j: int, i: int, weights: Weights, scratch: Scratch
) -> tuple[Pack, Pack, Pack, Pack]:
    """Compute the message from source j to target i, and return h, delta, time and inverse_norm.

    The message's ambient vector is `inverse_norm * [time; scratch.mixed]`.
    """
    rows, m = weights.projection.shape
    kernel_size = len(scratch.scale)
    n = len(scratch.mixed)
    zero = full_like(scratch.y, 0)
    t_source = load(source.time, j, 0)
    t_centre = load(target.time, i, 0)

    # Eq. 7, and the linear part of Eq. 8.
    radial = (t_source - t_centre) / (1 + t_centre)
    square = zero
    for c in range(m):
        centre = load(target.x, i * m + c, 0)
        difference = load(source.x, j * m + c, 0) - centre - radial * centre
        square += difference * difference
    reduced = 0.5 * square / (1 + t_source)
    h = reduced * (1 + t_centre)
    delta = radial + reduced
    for row in range(rows):
        centre = load(target.projected, i * rows + row, 0)
        relative_projection = load(source.projected, j * rows + row, 0) - centre - delta * centre
        store(scratch.y, row, 0, relative_projection + (h * weights.table[0, row] + weights.table[1, row]))

    # The rescaling of Eq. 8, and the centroid of Eq. 9.
    time = zero
    for k in range(kernel_size):
        square = zero
        for row in range(k * n, k * n + n):
            square += load(scratch.y, row, 0) * load(scratch.y, row, 0)
        scale, excess = rescale_spatial(square, load(scratch.y, kernel_size * n + k, 0), weights.constants[2, k])
        product = load(scratch.y, kernel_size * (n + 1) + k, 0)
        distance_excess = h * weights.constants[0, k] + weights.constants[1, k] - product
        weight, slope = distance_from_excess(distance_excess) if kernel_size > 1 else (zero + 1, zero)
        time += weight * (1 + excess)
        store(scratch.square, k, 0, square)
        store(scratch.scale, k, 0, scale)
        store(scratch.excess, k, 0, excess)
        store(scratch.weight, k, 0, weight)
        store(scratch.slope, k, 0, slope)
    minkowski_square = time * time
    for c in range(n):
        mixed = zero
        for k in range(kernel_size):
            mixed += load(scratch.weight, k, 0) * load(scratch.scale, k, 0) * load(scratch.y, k * n + c, 0)
        store(scratch.mixed, c, 0, mixed)
        minkowski_square -= mixed * mixed
    return h, delta, time, 1 / sqrt(minkowski_square)


@helper
def _is_negligible(weight: Pack) -> bool:
    """Return whether the weight is below 1e-15 in every lane, so that the pair can be skipped."""
    return total(if_less(weight * weight, 1e-30, 0, 1)) == 0


@kernel
def sum_messages(
    source: Points, target: Points, pair_weights: np.ndarray, weights: Weights, scratch: Scratch, sums: np.ndarray
) -> None:
    """Fill `sums` with each target's sum of the ambient vectors [t; message], weighted by `pair_weights`."""
    _project(source, weights)
    _project(target, weights)
    clear(sums)
    num_sources = len(source.time)
    n = len(scratch.mixed)
    for i in range(len(target.time)):
        for j in range(num_sources):
            weight = load(pair_weights, i * num_sources + j, 0)
            if not _is_negligible(weight):
                _, _, time, inverse_norm = _message(source, target, j, i, weights, scratch)
                add_to(sums, i * (n + 1), 0, weight * inverse_norm * time)
                for c in range(n):
                    add_to(sums, i * (n + 1) + 1 + c, 0, weight * inverse_norm * load(scratch.mixed, c, 0))


@helper
def _messages_backward(weights: Weights, scratch: Scratch, h: Pack, d_time: Pack, d: Weights) -> Pack:
    """Differentiate Eq. 9 and the rescaling of Eq. 8. Returns the gradient of h, and adds to `d.constants`.

    On entry `scratch.mixed` holds its own gradient, and on return `scratch.y` holds its own gradient.
    """
    kernel_size = len(scratch.scale)
    n = len(scratch.mixed)
    d_h = full_like(h, 0)
    for k in range(kernel_size):
        scale = load(scratch.scale, k, 0)
        excess = load(scratch.excess, k, 0)
        weight = load(scratch.weight, k, 0)
        d_coefficient = full_like(h, 0)
        for c in range(n):
            d_coefficient += load(scratch.mixed, c, 0) * load(scratch.y, k * n + c, 0)
        d_distance_excess = (d_coefficient * scale + d_time * (1 + excess)) * load(scratch.slope, k, 0)
        square = load(scratch.square, k, 0)
        gate = load(scratch.y, kernel_size * n + k, 0)
        d_square, d_gate, d_map_constant = rescale_spatial_backward(
            square, gate, weights.constants[2, k], scale, excess, d_coefficient * weight, d_time * weight
        )
        for c in range(n):
            d_y = weight * scale * load(scratch.mixed, c, 0) + 2 * d_square * load(scratch.y, k * n + c, 0)
            store(scratch.y, k * n + c, 0, d_y)
        store(scratch.y, kernel_size * n + k, 0, d_gate)
        store(scratch.y, kernel_size * (n + 1) + k, 0, 0 - d_distance_excess)
        add_to(d.constants, k, 0, d_distance_excess * h)
        add_to(d.constants, kernel_size + k, 0, d_distance_excess)
        add_to(d.constants, 2 * kernel_size + k, 0, d_map_constant)
        d_h += d_distance_excess * weights.constants[0, k]
    return d_h


@kernel
def sum_gradients(
    source: Points,
    target: Points,
    pair_weights: np.ndarray,
    weights: Weights,
    scratch: Scratch,
    d_sums: np.ndarray,
    d_source: Points,
    d_target: Points,
    d_pair_weights: np.ndarray,
    d: Weights,
) -> None:
    """Differentiate `sum_messages`: fill `d_source`, `d_target` and `d_pair_weights`, and add to `d`."""
    _project(source, weights)
    _project(target, weights)
    for array in (d_source.x, d_source.projected, d_target.x, d_target.projected, d_pair_weights):
        clear(array)
    rows, m = weights.projection.shape
    num_sources = len(source.time)
    n = len(scratch.mixed)
    for i in range(len(target.time)):
        for j in range(num_sources):
            weight = load(pair_weights, i * num_sources + j, 0)
            if _is_negligible(weight):
                continue
            h, delta, time, inverse_norm = _message(source, target, j, i, weights, scratch)

            # Differentiate the weighted sum and the message's normalisation. `scratch.mixed` becomes its own gradient.
            d_sum_dot_mixed = load(d_sums, i * (n + 1), 0) * time
            for c in range(n):
                d_sum_dot_mixed += load(d_sums, i * (n + 1) + 1 + c, 0) * load(scratch.mixed, c, 0)
            store(d_pair_weights, i * num_sources + j, 0, inverse_norm * d_sum_dot_mixed)
            message_weight = weight * inverse_norm
            radial = d_sum_dot_mixed * inverse_norm * inverse_norm
            for c in range(n):
                d_sum = load(d_sums, i * (n + 1) + 1 + c, 0)
                store(scratch.mixed, c, 0, message_weight * (d_sum + radial * load(scratch.mixed, c, 0)))
            d_time = message_weight * (load(d_sums, i * (n + 1), 0) - radial * time)
            d_h = _messages_backward(weights, scratch, h, d_time, d)

            # Differentiate the linear maps.
            d_delta = full_like(h, 0)
            for row in range(rows):
                d_y = load(scratch.y, row, 0)
                d_h += d_y * weights.table[0, row]
                d_delta -= d_y * load(target.projected, i * rows + row, 0)
                add_to(d_source.projected, j * rows + row, 0, d_y)
                add_to(d_target.projected, i * rows + row, 0, (-1 - delta) * d_y)
                add_to(d.table, row, 0, h * d_y)
                add_to(d.table, rows + row, 0, d_y)

            # Differentiate h and delta, as in `backward._relative_positions_backward`.
            t_source = load(source.time, j, 0)
            t_centre = load(target.time, i, 0)
            d_numerator = d_delta / (1 + t_centre)
            d_cosh = d_h + d_numerator
            d_time_difference = d_numerator - d_cosh * (t_source - t_centre)
            source_factor = d_time_difference / t_source
            centre_factor = (0 - d_time_difference - d_numerator * delta) / t_centre
            for c in range(m):
                x = load(source.x, j * m + c, 0)
                centre = load(target.x, i * m + c, 0)
                add_to(d_source.x, j * m + c, 0, source_factor * x + d_cosh * (x - centre))
                add_to(d_target.x, i * m + c, 0, centre_factor * centre - d_cosh * (x - centre))
    _project_backward(source, weights, d_source, d)
    _project_backward(target, weights, d_target, d)
