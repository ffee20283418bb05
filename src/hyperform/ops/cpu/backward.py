"""The backward pass: compute each tile's messages again, then undo their steps in reverse.

`d_name` is the gradient of the loss in `name`.
"""

import math
from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.functions import Pack, exp, sigmoid, sinhc
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.messages import (
    Graph,
    Messages,
    Offsets,
    Tile,
    Weights,
    coming,
    correlate,
    project,
    relate,
)
from hyperform.ops.cpu.simd import LANES, add_to, full_like, if_less, load, prefetch, square_like, store, totals
from hyperform.ops.cpu.tiles import add_products, add_rows, clear, dots, dots_with_row, store_rows
from hyperform.ops.linear import NO_DIRECTION


class Upstream(NamedTuple):
    """The gradients in each target's sums."""

    sums: np.ndarray  # [targets, n]
    scalars: np.ndarray  # [targets, 2]: the gradient in the sum of times, and the peak score


class Gradients(NamedTuple):
    """One thread's sums. Those of the weights are float64, and those of the edges are shared."""

    x: np.ndarray
    projected: np.ndarray
    table: np.ndarray
    shift: np.ndarray
    constants: np.ndarray  # [3 K, LANES]
    attention: np.ndarray
    edge_weight: np.ndarray  # empty unless wanted
    edge_attr: np.ndarray  # likewise
    mixed: np.ndarray  # scratch, as Tile.mixed
    lanes: np.ndarray  # scratch, [1, LANES]


@kernel
def unmerge(d_out: np.ndarray, out: np.ndarray, saved: np.ndarray, upstream: Upstream, start: int, stop: int) -> None:
    """Through the normalisation of Eq. 11."""
    for target in range(start, stop):
        along, square, inverse_norm = 0.0, 1.0, saved[target, 0]
        for c in range(out.shape[1]):
            along += np.float64(d_out[target, c]) * out[target, c]
            square += np.float64(out[target, c]) * out[target, c]
        for c in range(out.shape[1]):
            upstream.sums[target, c] = (d_out[target, c] + along * out[target, c]) * inverse_norm
        upstream.sums[target, out.shape[1] :] = 0
        upstream.scalars[target, 0] = -along * math.sqrt(square) * inverse_norm
        upstream.scalars[target, 1] = saved[target, 1]


@helper
def _through_sum(
    graph: Graph, weights: Weights, tile: Tile, offsets: Offsets, messages: Messages, upstream: Upstream, d: Gradients
) -> tuple[Pack, Pack]:
    """From the targets' sums to `d.mixed`. Returns the gradients in its time and in the edges' weights."""
    width, zero = tile.mixed.shape[1], full_like(tile.y, 0)
    parts, numbers = square_like(tile.y), square_like(tile.y)
    for lane in range(LANES):
        target, products = tile.ends[2, lane], zero
        for c in range(0, width, LANES):
            products += load(upstream.sums, target, c) * load(tile.mixed, lane, c)
        store(parts, lane, 0, products)
        numbers[0, lane], numbers[1, lane] = upstream.scalars[target, 0], upstream.scalars[target, 1]
    along, d_sum_time, peak = totals(parts), load(numbers, 0, 0), load(numbers, 1, 0)

    norm, time = messages.norm, messages.norm * messages.time
    softmax = exp(messages.score - peak) if weights.attention.size else zero + 1
    weight, d_weight = offsets.edge_weight * softmax, norm * along + d_sum_time * time
    d_score = weight * d_weight
    d_time = weight * d_sum_time + d_score * messages.aligned * messages.ratio_slope
    # Normalising removes the part of the gradient that would only stretch [time; message].
    radial = d_score * (1 + messages.aligned * (messages.ratio + messages.ratio_slope * time))
    factors = square_like(tile.y)
    store_rows(factors, weight * norm, radial * norm * norm, zero)
    for lane in range(LANES):
        target, direct, correction = tile.ends[2, lane], factors[0, lane], factors[1, lane]
        for c in range(0, width, LANES):
            store(d.mixed, lane, c, direct * load(upstream.sums, target, c) + correction * load(tile.mixed, lane, c))
    if weights.attention.size:
        store(d.lanes, 0, 0, d_score * messages.ratio * norm)
        add_rows(d.mixed, d.lanes, weights.attention, 0)
        add_products(d.attention, d.lanes, tile.mixed)
    return norm * (d_time - radial * time), d_weight * softmax


@helper
def through_spatial(
    square: Pack, gate: Pack, size: float, scale: Pack, excess: Pack, d_scale: Pack, d_excess: Pack
) -> tuple[Pack, Pack, Pack]:
    """The gradients in the arguments of `rescale_spatial`."""
    d_log_norm = d_scale * scale + d_excess * excess * (2 + excess) / (1 + excess)
    d_square = if_less(square, NO_DIRECTION, 0, -0.5 * d_scale * scale / square)
    return d_square, d_log_norm * sigmoid(0 - gate), d_log_norm / size


@helper
def _through_tangent(
    square: Pack, along: Pack, bias_excess: float, d_scale: Pack, d_excess: Pack
) -> tuple[Pack, Pack, Pack]:
    """The gradients in the arguments of `rescale_tangent`."""
    ratio, ratio_slope, excess = sinhc(square)
    fraction = ratio / (2 + excess)
    d_overlap = d_scale * fraction + d_excess
    d_ratio = d_scale * (1 + bias_excess + fraction * along) + d_overlap * along
    d_cosh = d_excess * (1 + bias_excess) - d_scale * fraction * fraction * along
    return (d_ratio * ratio_slope + d_cosh * ratio * 0.5, d_overlap * ratio, d_scale * ratio + d_excess * (1 + excess))


@helper
def _through_correlation(
    graph: Graph, weights: Weights, tile: Tile, offsets: Offsets, messages: Messages, d_time: Pack, d: Gradients
) -> Pack:
    """Overwrite `tile.y` with its gradient, and its gates, products and squares too. Returns the gradient in h."""
    (count, width), zero = weights.shift.shape, full_like(tile.y, 0)
    d_h = zero
    if weights.tangent:
        add_products(d.shift, tile.weight, d.mixed)
    for k in range(count):
        square, gate, product = load(tile.square, k, 0), load(tile.gate, k, 0), load(tile.product, k, 0)
        scale, excess, weight = load(tile.scale, k, 0), load(tile.excess, k, 0), load(tile.weight, k, 0)
        d_share = dots(d.mixed, 0, tile.y, k * width, width)
        d_weight = d_share * scale + d_time * (1 + excess)
        if weights.tangent:
            d_weight += dots_with_row(d.mixed, weights.shift, k)
        d_apart = d_weight * messages.inverse_sum * load(tile.slope, k, 0)
        d_scale, d_excess = d_share * weight, d_time * weight
        if weights.point:
            d_h += d_apart * weights.constants[0, k]
        else:
            d_scale -= d_apart * product
            d_excess += d_apart * weights.constants[0, k]
        if weights.tangent:
            d_square, d_gate, d_size = _through_tangent(square, gate, weights.constants[2, k], d_scale, d_excess)
        else:
            size = weights.constants[2, k]
            d_square, d_gate, d_size = through_spatial(square, gate, size, scale, excess, d_scale, d_excess)
        add_to(d.constants, k, 0, d_apart * (offsets.h if weights.point else excess))
        add_to(d.constants, count + k, 0, d_apart)
        add_to(d.constants, 2 * count + k, 0, d_size)
        store(tile.gate, k, 0, d_gate)
        store(tile.product, k, 0, 0 - (d_apart if weights.point else d_apart * scale))
        store(tile.square, k, 0, 2 * d_square)
    for k in range(count):
        for lane in range(LANES):
            share, own = tile.share[k, lane], tile.square[k, lane]
            tile.y[lane, np.uint32(count * width + k)] = tile.gate[k, lane]
            tile.y[lane, np.uint32(count * (width + 1) + k)] = 0 if weights.point else tile.product[k, lane]
            for c in range(0, width, LANES):
                store(
                    tile.y,
                    lane,
                    k * width + c,
                    share * load(d.mixed, lane, c) + own * load(tile.y, lane, k * width + c),
                )
    return d_h


@helper
def _through_projection(
    graph: Graph, weights: Weights, tile: Tile, offsets: Offsets, d_h: Pack, d: Gradients
) -> tuple[Pack, Pack]:
    """From the gradient in `tile.y` to the table and the nodes' products. Returns those in h and delta."""
    (count, width), zero = weights.shift.shape, full_like(tile.y, 0)
    add_products(d.table, tile.factors, tile.y)
    through_h, through_delta = square_like(tile.y), square_like(tile.y)
    numbers = square_like(tile.y)
    store_rows(numbers, offsets.delta, offsets.stretch, offsets.stretch_slope)
    for lane in range(LANES):
        j, i, later = tile.ends[0, lane], tile.ends[1, lane], coming(graph, offsets.start, lane)
        delta, stretch, stretch_slope = numbers[0, lane], numbers[1, lane], numbers[2, lane]
        on_h, on_centre = zero, zero
        for c in range(0, tile.y.shape[1], LANES):
            prefetch(d.projected, later, c)
            d_y, centre = load(tile.y, lane, c), load(graph.projected, i, c)
            if weights.tangent:
                on_h += d_y * stretch_slope * (load(graph.projected, j, c) - centre - delta * centre)
            else:
                on_h += d_y * load(weights.table, 0, c)
            d_seen = d_y * stretch
            on_centre += d_seen * centre
            add_to(d.projected, j, c, d_seen)
            add_to(d.projected, i, c, (-1 - delta) * d_seen)
        store(through_h, lane, 0, on_h)
        store(through_delta, lane, 0, on_centre)
        for k in range(count if weights.point else 0):
            place, d_product = count * (width + 1) + k, tile.product[k, lane]
            through_delta[lane, 0] += d_product * graph.projected[i, place]
            d.projected[j, place] += d_product
            d.projected[i, place] -= (1 + delta) * d_product
    return d_h + totals(through_h), 0 - totals(through_delta)


@helper
def _through_relation(graph: Graph, tile: Tile, offsets: Offsets, d_h: Pack, d_delta: Pack, d: Gradients) -> None:
    """From h = t_i t_j - x_i . x_j - 1 and delta = (t_j - t_i + h) / (1 + t_i) to the two points."""
    numbers = square_like(tile.y)
    store_rows(numbers, d_h, d_delta, offsets.delta)
    for lane in range(LANES):
        j, i, later = tile.ends[0, lane], tile.ends[1, lane], coming(graph, offsets.start, lane)
        d_numerator = numbers[1, lane] * graph.time[i, 1]
        d_cosh = numbers[0, lane] + d_numerator
        d_later = d_numerator - d_cosh * (graph.time[j, 0] - graph.time[i, 0])
        on_source = d_later * graph.time[j, 2]
        on_centre = -(d_later + d_numerator * numbers[2, lane]) * graph.time[i, 2]
        for c in range(0, graph.x.shape[1], LANES):
            prefetch(d.x, later, c)
            source, centre = load(graph.x, j, c), load(graph.x, i, c)
            pull = d_cosh * (source - centre)
            add_to(d.x, j, c, on_source * source + pull)
            add_to(d.x, i, c, on_centre * centre - pull)


@kernel
def sum_gradients(
    graph: Graph, weights: Weights, tile: Tile, upstream: Upstream, d: Gradients, start: int, stop: int
) -> None:
    """Sum the gradients of the edges from `start` to `stop`."""
    clear(d.x)
    clear(d.projected)
    for first in range(start, stop, LANES):
        offsets = relate(graph, weights, tile, first, stop)
        project(graph, weights, tile, offsets)
        messages = correlate(graph, weights, tile, offsets)

        d_time, d_edge_weight = _through_sum(graph, weights, tile, offsets, messages, upstream, d)
        d_h = _through_correlation(graph, weights, tile, offsets, messages, d_time, d)
        d_h, d_delta = _through_projection(graph, weights, tile, offsets, d_h, d)
        _through_relation(graph, tile, offsets, d_h, d_delta, d)

        present = min(LANES, stop - first)
        for lane in range(present if d.edge_weight.size else 0):
            d.edge_weight[first + lane] = d_edge_weight[lane]
        for feature in range(d.edge_attr.shape[1]):
            d_attr = dots_with_row(tile.y, weights.table, 2 + feature)
            for lane in range(present):
                d.edge_attr[first + lane, feature] = d_attr[lane]
