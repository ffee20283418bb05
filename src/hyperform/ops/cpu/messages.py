"""The messages of HKConv (Eq. 7 to 10) for one tile of edges j -> i. Both passes compute them.

With h = cosh d(x_i, x_j) - 1, `relative(x_j, x_i)` equals x_j - (1 + delta) x_i, and its time is 1 + h. A linear map of
the relative point is therefore the same combination of the two nodes' precomputed products, `Graph.projected`.
`layout.FusedInputs` describes the packed weights and the row y.
"""

from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.functions import Pack, bounded_expmap0, distance_from_excess, distance_over_sinh, sigmoid
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import (
    LANES,
    cast_like,
    full_like,
    if_less,
    load,
    prefetch,
    row_totals,
    sqrt,
    stack_array_like,
    store,
    with_lane,
)
from hyperform.ops.cpu.tiles import (
    add_rows,
    copy_column,
    dots_with_row,
    prefetch_row,
    row_dots,
    store_rows,
)
from hyperform.ops.linear import MIN_SQUARED_NORM


class Graph(NamedTuple):
    """The nodes and the edges."""

    edge_index: np.ndarray  # [2, E]: sources and targets
    first_target: int  # the row of target 0 in the arrays of nodes
    target_stride: int  # 1, or 0 if all targets share that row
    edge_weight: np.ndarray  # [E], or empty
    edge_attr: np.ndarray  # [E, D], or empty
    x: np.ndarray  # [N, padded m]
    time: np.ndarray  # [N, 1] float64
    projected: np.ndarray  # [N, length of y]: x @ projection.T


class Weights(NamedTuple):
    """The fields of the same names in `layout.FusedInputs`."""

    table: np.ndarray  # [2 + D, length of y]
    shift: np.ndarray  # [K, n]
    constants: np.ndarray  # [3, K]
    attention: np.ndarray  # [1, n], or empty
    tangent_map: bool
    point_correlation: bool


class Tile(NamedTuple):
    """One thread's intermediate values for the tile that it is processing."""

    nodes: np.ndarray  # [3, LANES]: each edge's source row j, its target row i, and its target's number
    factors: np.ndarray  # [2 + D, LANES]: h, 1 and the edge features, which multiply the rows of the table
    y: np.ndarray  # [LANES, length of y]: the K vectors y_k before they are rescaled, the K gates and the K products
    mixed: np.ndarray  # [LANES, n]: the weighted sum of the K mapped points
    # The following are [K, LANES]. The k-th mapped point is scale y_k + shift[k], and its time is 1 + excess.
    square: np.ndarray  # |y_k|^2
    gate: np.ndarray
    product: np.ndarray  # the dot product of y_k with the kernel point
    scale: np.ndarray
    excess: np.ndarray
    weight: np.ndarray  # the distance to the kernel point, divided by the sum of the K distances
    slope: np.ndarray  # the derivative of that distance in its cosh
    coefficient: np.ndarray  # weight times scale, the coefficient of y_k in `mixed`


class RelativePositions(NamedTuple):
    """The scalars that describe the position of each edge's source relative to its target (Eq. 7)."""

    source_time: Pack  # t_j
    target_time: Pack  # t_i
    time_difference: Pack  # t_j - t_i, subtracted in float64
    h: Pack  # cosh d(x_i, x_j) - 1
    delta: Pack  # the relative point is x_j - (1 + delta) x_i
    log_factor: Pack  # the factor of logmap0 for the tangent map, and 1 for the spatial map
    log_factor_slope: Pack  # its derivative in h
    edge_weight: Pack  # 0 in the lanes after the last edge
    start: int  # the tile's first edge


class Messages(NamedTuple):
    """The scalars of each edge's message, whose ambient vector is `inverse_norm * [time; Tile.mixed]`."""

    time: Pack  # the weighted sum of the K mapped points' times
    inverse_norm: Pack  # 1 / the Minkowski norm of [time; Tile.mixed]
    inverse_sum: Pack  # 1 / the sum of the K distances, or 0 where they are all 0 and count as equal
    # The following are 0 without attention.
    score: Pack  # attention . logmap0(message)
    attention_dot: Pack  # attention . message
    ratio: Pack  # the factor of logmap0 at the message
    ratio_slope: Pack  # its derivative in the message's time


@helper
def _target_row(graph: Graph, edge: int) -> np.uint32:
    """Return the row of an edge's target in the arrays of nodes.

    Row numbers are unsigned, because Numba would test each signed index for being negative.
    """
    return np.uint32(graph.first_target + graph.target_stride * graph.edge_index[1, np.uint32(edge)])


@helper
def prefetch_nodes(graph: Graph, x: np.ndarray, projected: np.ndarray, start: int, lane: int) -> None:
    """Prefetch the rows of `x` and `projected`, or of their gradients, for the two nodes of an edge.

    The edge is in the given lane, two tiles after the tile that begins at edge `start`. Only a few loads from memory
    can be in flight at once, so the calls for the `LANES` lanes are spread evenly over the work on a tile.
    """
    edge = min(start + 2 * LANES + lane, graph.edge_index.shape[1] - 1)
    source = graph.edge_index[0, np.uint32(edge)]
    prefetch(graph.time, source, 0)
    prefetch_row(x, source)
    prefetch_row(projected, source)
    target = _target_row(graph, edge)
    if target != _target_row(graph, max(edge - 1, 0)):
        prefetch_row(x, target)
        prefetch_row(projected, target)


@helper
def _read_edge_values(graph: Graph, tile: Tile, start: int, stop: int) -> Pack:
    """Copy the features of a tile's edges to `tile.factors`, and return their weights."""
    for feature in range(graph.edge_attr.shape[1]):
        for lane in range(LANES):
            tile.factors[2 + feature, lane] = graph.edge_attr[np.uint32(min(start + lane, stop - 1)), feature]
    if not graph.edge_weight.size and start + LANES <= stop:
        return full_like(graph.x, 1)
    weights = stack_array_like(graph.x)
    store(weights, 0, 0, full_like(weights, 0))
    for lane in range(min(LANES, stop - start)):
        weights[0, lane] = graph.edge_weight[np.uint32(start + lane)] if graph.edge_weight.size else 1
    return load(weights, 0, 0)


@helper
def relative_positions(graph: Graph, weights: Weights, tile: Tile, start: int, stop: int) -> RelativePositions:
    """Compute Eq. 7 for the tile that begins at edge `start`, and fill `tile.nodes` and `tile.factors`.

    If fewer than `LANES` edges remain before `stop`, the spare lanes repeat the last edge with weight 0.
    """
    x = graph.x
    times = stack_array_like(graph.time)
    scalars = stack_array_like(x)
    for lane in range(LANES):
        edge = np.uint32(min(start + lane, stop - 1))
        j = graph.edge_index[0, edge]
        i = _target_row(graph, edge)
        tile.nodes[0, lane] = j
        tile.nodes[1, lane] = i
        tile.nodes[2, lane] = graph.edge_index[1, edge]
        times[0, lane] = graph.time[j, 0]
        times[1, lane] = graph.time[i, 0]
    edge_weight = _read_edge_values(graph, tile, start, stop)
    source_time = cast_like(x, load(times, 0, 0))
    target_time = cast_like(x, load(times, 1, 0))
    time_difference = cast_like(x, load(times, 0, 0) - load(times, 1, 0))
    time_ratio = time_difference / (1 + target_time)

    # h is computed from the two points' difference in the Poincare ball, which avoids cancellation.
    store(scalars, 0, 0, time_ratio)
    squared_differences = stack_array_like(x)
    for lane in range(LANES):
        if lane % 8 == 0:
            prefetch_nodes(graph, x, graph.projected, start, lane // 8)
        squares = full_like(x, 0)
        for c in range(0, x.shape[1], LANES):
            centre = load(x, tile.nodes[1, lane], c)
            difference = load(x, tile.nodes[0, lane], c) - centre - scalars[0, lane] * centre
            squares += difference * difference
        store(squared_differences, lane, 0, squares)
    scaled_excess = 0.5 * row_totals(squared_differences) / (1 + source_time)
    h = scaled_excess * (1 + target_time)
    delta = time_ratio + scaled_excess
    store(tile.factors, 0, 0, h)
    store(tile.factors, 1, 0, full_like(x, 1))
    log_factor, slope = distance_over_sinh(h) if weights.tangent_map else (full_like(x, 1), full_like(x, 0))
    return RelativePositions(source_time, target_time, time_difference, h, delta, log_factor, slope, edge_weight, start)


@helper
def relative_product(graph: Graph, tile: Tile, relative: RelativePositions, column: int) -> Pack:
    """Return one column of `projection @ relative(x_j, x_i)` for each edge."""
    source = full_like(graph.x, 0)
    centre = full_like(graph.x, 0)
    for lane in range(LANES):
        source = with_lane(source, lane, graph.projected[tile.nodes[0, lane], column])
        centre = with_lane(centre, lane, graph.projected[tile.nodes[1, lane], column])
    return source - centre - relative.delta * centre


@helper
def apply_linear_maps(graph: Graph, weights: Weights, tile: Tile, relative: RelativePositions) -> None:
    """Fill `tile.y`, which is the linear part of Eq. 8 for all K maps at once."""
    scalars = stack_array_like(tile.y)
    store_rows(scalars, relative.h, relative.delta, relative.log_factor)
    for lane in range(LANES):
        j = tile.nodes[0, lane]
        i = tile.nodes[1, lane]
        if lane % 4 == 0:
            prefetch_nodes(graph, graph.x, graph.projected, relative.start, 2 + lane // 4)
        h = scalars[0, lane]
        delta = scalars[1, lane]
        log_factor = scalars[2, lane]
        for c in range(0, tile.y.shape[1], LANES):
            centre = load(graph.projected, i, c)
            relative_projection = load(graph.projected, j, c) - centre - delta * centre
            y = log_factor * relative_projection + (h * load(weights.table, 0, c) + load(weights.table, 1, c))
            store(tile.y, lane, c, y)
    add_rows(tile.y, tile.factors, weights.table, 2)


@helper
def rescale_spatial(square: Pack, gate: Pack, max_norm: float) -> tuple[Pack, Pack]:
    """Return the scale of y_k and the excess of the mapped point by Eq. 4, given |y_k|^2, the gate and lambda."""
    new_norm = if_less(square, MIN_SQUARED_NORM, 0, max_norm * sigmoid(gate))
    scale = if_less(square, MIN_SQUARED_NORM, 0, new_norm / sqrt(square))
    excess = new_norm * new_norm / (1 + sqrt(1 + new_norm * new_norm))
    return scale, excess


@helper
def rescale_tangent(square: Pack, bias_dot: Pack, bias_excess: float) -> tuple[Pack, Pack]:
    """Return the same two values by Eq. 1, given |y_k|^2, y_k . bias and the excess of the bias point."""
    ratio, excess, _, _ = bounded_expmap0(square)
    overlap = ratio * bias_dot
    scale = ratio * (1 + bias_excess + overlap / (2 + excess))
    return scale, excess * (1 + bias_excess) + bias_excess + overlap


@helper
def compute_messages(graph: Graph, weights: Weights, tile: Tile, relative: RelativePositions) -> Messages:
    """Compute each edge's message and attention score from `tile.y`, and fill the other fields of the tile."""
    kernel_size, width = weights.shift.shape
    zero = full_like(tile.y, 0)
    distance_sum = zero
    # Several short loops over k let the processor overlap the work for all K kernel points. One long loop would wait
    # for each square root and division.

    # Eq. 8: rescale each vector y_k to a point.
    for lane in range(6, 8):
        prefetch_nodes(graph, graph.x, graph.projected, relative.start, lane)
    for k in range(kernel_size):
        copy_column(tile.y, kernel_size * width + k, tile.gate, k)
        copy_column(tile.y, kernel_size * (width + 1) + k, tile.product, k)
        store(tile.square, k, 0, row_dots(tile.y, k * width, tile.y, k * width, width))
    for lane in range(8, 10):
        prefetch_nodes(graph, graph.x, graph.projected, relative.start, lane)
    for k in range(kernel_size):
        square = load(tile.square, k, 0)
        gate = load(tile.gate, k, 0)
        if weights.tangent_map:
            scale, excess = rescale_tangent(square, gate, weights.constants[2, k])
        else:
            scale, excess = rescale_spatial(square, gate, weights.constants[2, k])
        store(tile.scale, k, 0, scale)
        store(tile.excess, k, 0, excess)

    # The distance to each kernel point, from the relative point (Eq. 9) or from the mapped point (Eq. 10).
    for lane in range(10, 12):
        prefetch_nodes(graph, graph.x, graph.projected, relative.start, lane)
    for k in range(kernel_size):
        if weights.point_correlation:
            product = relative_product(graph, tile, relative, kernel_size * (width + 1) + k)
            distance_excess = relative.h * weights.constants[0, k] + weights.constants[1, k] - product
        else:
            product = load(tile.scale, k, 0) * load(tile.product, k, 0)
            distance_excess = load(tile.excess, k, 0) * weights.constants[0, k] + weights.constants[1, k] - product
        # A single kernel point has all the weight wherever it lies, so its distance would add only rounding noise.
        distance, slope = distance_from_excess(distance_excess if kernel_size > 1 else zero)
        distance_sum += distance
        store(tile.weight, k, 0, distance)
        store(tile.slope, k, 0, slope)

    # The centroid of the K mapped points, weighted by those distances.
    inverse_sum = if_less(distance_sum, 1e-30, 0, 1 / distance_sum)
    time = zero + 1
    for k in range(kernel_size):
        weight = if_less(distance_sum, 1e-30, 1 / kernel_size, load(tile.weight, k, 0) * inverse_sum)
        store(tile.weight, k, 0, weight)
        store(tile.coefficient, k, 0, weight * load(tile.scale, k, 0))
        time += weight * load(tile.excess, k, 0)
    for lane in range(LANES):
        if lane % 4 == 0:
            prefetch_nodes(graph, graph.x, graph.projected, relative.start, 12 + lane // 4)
        for c in range(0, width, LANES):
            mixed = zero
            for k in range(kernel_size):
                mixed += tile.coefficient[k, lane] * load(tile.y, lane, k * width + c)
            store(tile.mixed, lane, c, mixed)
    if weights.tangent_map:
        add_rows(tile.mixed, tile.weight, weights.shift, 0)
    minkowski_square = time * time - row_dots(tile.mixed, 0, tile.mixed, 0, width)
    inverse_norm = 1 / sqrt(if_less(minkowski_square, 0.25, 0.25, minkowski_square))

    # The attention score.
    if not weights.attention.size:
        return Messages(time, inverse_norm, inverse_sum, zero, zero, zero, zero)
    attention_dot = inverse_norm * dots_with_row(tile.mixed, weights.attention, 0)
    ratio, ratio_slope = distance_over_sinh(inverse_norm * time - 1)
    return Messages(time, inverse_norm, inverse_sum, attention_dot * ratio, attention_dot, ratio, ratio_slope)
