"""Steps 1 and 2 of HKConv for a tile of edges j -> i, which both passes compute.

With h = cosh d(x_i, x_j) - 1, `relative(x_j, x_i)` is x_j - (1 + delta) x_i and has the time 1 + h. A linear
map of it is therefore the same combination of the nodes' own products, `Graph.projected`. See
`hyperform.ops.fused` for the layout of the weights.
"""

from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.functions import Pack, arc, arc_ratio, sigmoid, sinhc
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import LANES, full_like, if_less, load, prefetch, sqrt, store, total, with_lane
from hyperform.ops.cpu.tiles import add_rows, column, dots, dots_with_row
from hyperform.ops.linear import NO_DIRECTION


class Graph(NamedTuple):
    ends: np.ndarray  # [2, E]
    first_target: int  # the row of target 0 in the arrays of nodes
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

    ends: np.ndarray  # [2, LANES]: the rows j and i of each edge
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
def _prefetch_row(array: np.ndarray, row: int) -> None:
    for c in range(0, array.shape[1], 64 // array.itemsize):
        prefetch(array, row, c)


@helper
def prefetch_ends(graph: Graph, first: np.ndarray, second: np.ndarray, start: int, part: int, parts: int) -> None:
    """Start to load two arrays' rows for a part of the tile at `start`.

    The parts go between stretches of arithmetic. All at once, they would fill the queue of misses, and stall.
    """
    for edge in range(start + LANES * part // parts, min(start + LANES * (part + 1) // parts, graph.ends.shape[1])):
        _prefetch_row(first, graph.ends[0, edge])
        _prefetch_row(second, graph.ends[0, edge])
        if edge == start or graph.ends[1, edge] != graph.ends[1, edge - 1]:
            _prefetch_row(first, graph.ends[1, edge] + graph.first_target)
            _prefetch_row(second, graph.ends[1, edge] + graph.first_target)


@helper
def relate(graph: Graph, weights: Weights, tile: Tile, start: int, stop: int) -> Offsets:
    """Eq. 7. A last, partial tile repeats its last edge with no weight."""
    x = graph.x
    h, delta, edge_weight = full_like(x, 0), full_like(x, 0), full_like(x, 0)
    for lane in range(LANES):
        edge = min(start + lane, stop - 1)
        j, i = graph.ends[0, edge], graph.ends[1, edge] + graph.first_target
        tile.ends[0, lane], tile.ends[1, lane] = j, i
        # The two points' difference in the Poincare ball gives h without cancellation.
        radial = (graph.time[j, 0] - graph.time[i, 0]) * graph.time[i, 1]
        squares = full_like(x, 0)
        for c in range(0, x.shape[1], LANES):
            centre = load(x, i, c)
            gap = load(x, j, c) - centre - radial * centre
            squares += gap * gap
        reduced = 0.5 * total(squares) * graph.time[j, 1]
        h = with_lane(h, lane, reduced * (1 + graph.time[i, 0]))
        delta = with_lane(delta, lane, radial + reduced)
        if start + lane < stop:
            edge_weight = with_lane(edge_weight, lane, graph.edge_weight[edge] if graph.edge_weight.size else 1)
        for d in range(graph.edge_attr.shape[1]):
            tile.factors[2 + d, lane] = graph.edge_attr[edge, d]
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
    for lane in range(LANES):
        j, i = tile.ends[0, lane], tile.ends[1, lane]
        h, delta, stretch = offsets.h[lane], offsets.delta[lane], offsets.stretch[lane]
        for c in range(0, tile.y.shape[1], LANES):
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
    for k in range(count):
        prefetch_ends(graph, graph.x, graph.projected, offsets.start + LANES, k, count)
        square, gate = dots(tile.y, k * width, tile.y, k * width, width), column(tile.y, count * width + k)
        if weights.tangent:
            scale, excess = rescale_tangent(square, gate, weights.constants[2, k])
        else:
            scale, excess = rescale_spatial(square, gate, weights.constants[2, k])
        if weights.point:
            product = seen_product(graph, tile, offsets, count * (width + 1) + k)
            apart = offsets.h * weights.constants[0, k] + weights.constants[1, k] - product
        else:
            product = column(tile.y, count * (width + 1) + k)
            apart = excess * weights.constants[0, k] + weights.constants[1, k] - scale * product
        # One kernel point has all the weight wherever it lies, so its distance would add only noise.
        distance, slope = arc(apart if count > 1 else zero)
        distances += distance
        store(tile.square, k, 0, square)
        store(tile.gate, k, 0, gate)
        store(tile.product, k, 0, product)
        store(tile.scale, k, 0, scale)
        store(tile.excess, k, 0, excess)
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
