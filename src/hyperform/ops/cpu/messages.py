"""Steps 1 and 2 of HKConv for a tile of edges j -> i, which both passes compute.

With h = cosh d(x_i, x_j) - 1, `relative(x_j, x_i)` is x_j - (1 + delta) x_i and has the time 1 + h. A linear
map of it is therefore the same combination of the nodes' own products, `Graph.projected`. See
`hyperform.ops.fused` for the layout of the weights.
"""

from typing import Any, NamedTuple

import numpy as np

from hyperform.ops.cpu.functions import Pack, arc, arc_ratio, sigmoid, sinhc
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import (
    LANES,
    full_like,
    if_less,
    load,
    prefetch,
    sqrt,
    square_like,
    store,
    totals,
    with_lane,
)
from hyperform.ops.cpu.tiles import add_rows, copy_column, dots, dots_with_row, store_rows
from hyperform.ops.linear import NO_DIRECTION


class Graph(NamedTuple):
    ends: np.ndarray  # [2, E]
    first_target: int  # the row of target 0 in the arrays of nodes
    target_step: int  # 1, or 0 where all targets have that row
    edge_weight: np.ndarray  # [E], or empty
    edge_attr: np.ndarray  # [E, D]
    x: np.ndarray  # [N, m]
    time: np.ndarray  # [N, 3] float64: t, 1 / (1 + t) and 1 / t
    projected: np.ndarray  # [N, row]


class Weights(NamedTuple):
    table: np.ndarray  # [2 + D, row]
    shift: np.ndarray  # [K, n]
    constants: np.ndarray  # [3, K]
    attention: np.ndarray  # [1, n], or no row
    tangent: bool
    point: bool


class Tile(NamedTuple):
    """One thread's scratch space."""

    ends: np.ndarray  # [3, LANES]: the rows j and i of each edge, and its target
    factors: np.ndarray  # [2 + D, LANES]: what multiplies each row of the table
    y: np.ndarray  # [LANES, row]: the K vectors before their rescaling, the K gates, the K products
    mixed: np.ndarray  # [LANES, n]: the weighted sum of the K mapped points
    # [K, LANES] each. The k-th mapped point is scale y + shift, and has the time 1 + excess.
    square: np.ndarray
    gate: np.ndarray
    product: np.ndarray
    scale: np.ndarray
    excess: np.ndarray
    weight: np.ndarray  # its distance, over the sum of the K
    slope: np.ndarray  # the derivative of the distance in its cosh
    share: np.ndarray  # weight times scale


class Offsets(NamedTuple):
    """How the edges' ends lie to each other."""

    h: Pack
    delta: Pack
    stretch: Pack  # logmap0's factor for the tangent map, and 1 for the spatial one
    stretch_slope: Pack
    edge_weight: Pack  # 0 in the lanes past the last edge
    start: int  # the tile's first edge


class Messages(NamedTuple):
    """The message of an edge is `norm * Tile.mixed`, and has the time `norm * time`."""

    time: Pack
    norm: Pack
    inverse_sum: Pack  # of the K distances; 0 where they count as equal
    score: Pack
    aligned: Pack  # attention . message
    ratio: Pack  # logmap0's factor
    ratio_slope: Pack


@helper
def _centre(graph: Graph, edge: int) -> Any:
    """The row of an edge's target. Rows are unsigned, or Numba would test each index for counting from the end."""
    return np.uint32(graph.first_target + graph.target_step * graph.ends[1, edge])


@helper
def coming(graph: Graph, start: int, lane: int) -> int:
    """The source of this lane in the next tile, whose rows are worth a prefetch. The targets' come in order."""
    return graph.ends[0, np.uint32(min(start + LANES + lane, graph.ends.shape[1] - 1))]


@helper
def relate(graph: Graph, weights: Weights, tile: Tile, start: int, stop: int) -> Offsets:
    """Eq. 7. A last, partial tile repeats its last edge with no weight."""
    x = graph.x
    gaps, numbers = square_like(x), square_like(x)
    for lane in range(LANES):
        edge = np.uint32(min(start + lane, stop - 1))
        j, i = graph.ends[0, edge], _centre(graph, edge)
        tile.ends[0, lane], tile.ends[1, lane], tile.ends[2, lane] = j, i, graph.ends[1, edge]
        # The two points' difference in the Poincare ball gives h without cancellation.
        numbers[0, lane] = (graph.time[j, 0] - graph.time[i, 0]) * graph.time[i, 1]
        numbers[1, lane], numbers[2, lane] = graph.time[j, 1], graph.time[i, 0]
        numbers[3, lane] = graph.edge_weight[edge] if graph.edge_weight.size else 1
        squares, later = full_like(x, 0), coming(graph, start, lane)
        prefetch(graph.time, later, 0)
        for c in range(0, x.shape[1], LANES):
            prefetch(x, later, c)
            centre = load(x, i, c)
            gap = load(x, j, c) - centre - numbers[0, lane] * centre
            squares += gap * gap
        store(gaps, lane, 0, squares)
        for d in range(graph.edge_attr.shape[1]):
            tile.factors[2 + d, lane] = graph.edge_attr[edge, d]
    for lane in range(stop - start, LANES):
        numbers[3, lane] = 0
    reduced = 0.5 * totals(gaps) * load(numbers, 1, 0)
    h, delta, edge_weight = reduced * (1 + load(numbers, 2, 0)), load(numbers, 0, 0) + reduced, load(numbers, 3, 0)
    store(tile.factors, 0, 0, h)
    store(tile.factors, 1, 0, full_like(x, 1))
    stretch, slope = arc_ratio(h) if weights.tangent else (full_like(x, 1), full_like(x, 0))
    return Offsets(h, delta, stretch, slope, edge_weight, start)


@helper
def seen_product(graph: Graph, tile: Tile, offsets: Offsets, place: int) -> Pack:
    """One column of the projection, applied to the relative points."""
    source, centre = full_like(graph.x, 0), full_like(graph.x, 0)
    for lane in range(LANES):
        source = with_lane(source, lane, graph.projected[tile.ends[0, lane], place])
        centre = with_lane(centre, lane, graph.projected[tile.ends[1, lane], place])
    return source - centre - offsets.delta * centre


@helper
def project(graph: Graph, weights: Weights, tile: Tile, offsets: Offsets) -> None:
    """The linear part of Eq. 8, for all K at once."""
    numbers = square_like(tile.y)
    store_rows(numbers, offsets.h, offsets.delta, offsets.stretch)
    for lane in range(LANES):
        j, i, later = tile.ends[0, lane], tile.ends[1, lane], coming(graph, offsets.start, lane)
        h, delta, stretch = numbers[0, lane], numbers[1, lane], numbers[2, lane]
        for c in range(0, tile.y.shape[1], LANES):
            prefetch(graph.projected, later, c)
            centre = load(graph.projected, i, c)
            seen = load(graph.projected, j, c) - centre - delta * centre
            store(tile.y, lane, c, stretch * seen + (h * load(weights.table, 0, c) + load(weights.table, 1, c)))
    add_rows(tile.y, tile.factors, weights.table, 2)


@helper
def rescale_spatial(square: Pack, gate: Pack, size: float) -> tuple[Pack, Pack]:
    """Eq. 4: the factor of y and the excess of the time, from |y|^2, the gate and lambda."""
    norm = if_less(square, NO_DIRECTION, 0, size * sigmoid(gate))
    return if_less(square, NO_DIRECTION, 0, norm / sqrt(square)), norm * norm / (1 + sqrt(1 + norm * norm))


@helper
def rescale_tangent(square: Pack, along: Pack, bias_excess: float) -> tuple[Pack, Pack]:
    """Eq. 1, likewise, from |y|^2, y . bias and the excess of the bias point's time."""
    ratio, _, excess = sinhc(square)
    overlap = ratio * along
    return ratio * (1 + bias_excess + overlap / (2 + excess)), excess * (1 + bias_excess) + bias_excess + overlap


@helper
def correlate(graph: Graph, weights: Weights, tile: Tile, offsets: Offsets) -> Messages:
    """The rest of Eq. 8, then Eq. 9 or 10, and the attention score."""
    (count, width), zero = weights.shift.shape, full_like(tile.y, 0)
    distances = zero
    # Short loops over k let the processor work on all K at once. One long loop would wait on each root and quotient.
    for k in range(count):
        copy_column(tile.y, count * width + k, tile.gate, k)
        copy_column(tile.y, count * (width + 1) + k, tile.product, k)
        store(tile.square, k, 0, dots(tile.y, k * width, tile.y, k * width, width))
    for k in range(count):
        square, gate = load(tile.square, k, 0), load(tile.gate, k, 0)
        if weights.tangent:
            scale, excess = rescale_tangent(square, gate, weights.constants[2, k])
        else:
            scale, excess = rescale_spatial(square, gate, weights.constants[2, k])
        store(tile.scale, k, 0, scale)
        store(tile.excess, k, 0, excess)
    for k in range(count):
        if weights.point:
            product = seen_product(graph, tile, offsets, count * (width + 1) + k)
            apart = offsets.h * weights.constants[0, k] + weights.constants[1, k] - product
        else:
            product = load(tile.scale, k, 0) * load(tile.product, k, 0)
            apart = load(tile.excess, k, 0) * weights.constants[0, k] + weights.constants[1, k] - product
        # One kernel point has all the weight wherever it lies, so its distance would add only noise.
        distance, slope = arc(apart if count > 1 else zero)
        distances += distance
        store(tile.weight, k, 0, distance)
        store(tile.slope, k, 0, slope)

    inverse_sum, time = if_less(distances, 1e-30, 0, 1 / distances), zero + 1
    for k in range(count):
        weight = if_less(distances, 1e-30, 1 / count, load(tile.weight, k, 0) * inverse_sum)
        store(tile.weight, k, 0, weight)
        store(tile.share, k, 0, weight * load(tile.scale, k, 0))
        time += weight * load(tile.excess, k, 0)
    for lane in range(LANES):
        for c in range(0, width, LANES):
            mixed = zero
            for k in range(count):
                mixed += tile.share[k, lane] * load(tile.y, lane, k * width + c)
            store(tile.mixed, lane, c, mixed)
    if weights.tangent:
        add_rows(tile.mixed, tile.weight, weights.shift, 0)
    minkowski = time * time - dots(tile.mixed, 0, tile.mixed, 0, width)
    norm = 1 / sqrt(if_less(minkowski, 0.25, 0.25, minkowski))

    if not weights.attention.size:
        return Messages(time, norm, inverse_sum, zero, zero, zero, zero)
    aligned = norm * dots_with_row(tile.mixed, weights.attention, 0)
    ratio, ratio_slope = arc_ratio(norm * time - 1)
    return Messages(time, norm, inverse_sum, aligned * ratio, aligned, ratio, ratio_slope)
