"""The backward pass of HKConv: each tile's messages are recomputed, and their steps are differentiated in reverse."""

import math
from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.functions import Pack, bounded_expmap0, exp, sigmoid
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.messages import (
    Graph,
    Messages,
    RelativePositions,
    Tile,
    Weights,
    apply_linear_maps,
    compute_messages,
    prefetch_nodes,
    relative_positions,
)
from hyperform.ops.cpu.simd import (
    LANES,
    add_to,
    broadcast,
    full_like,
    if_less,
    load,
    row_totals,
    stack_array_like,
    store,
    total,
    widen,
)
from hyperform.ops.cpu.tiles import add_products, add_rows, clear, dots_with_row, row_dots, store_rows, write_column
from hyperform.ops.linear import MIN_SQUARED_NORM


class TargetGradients(NamedTuple):
    """The gradients of each target's sums of messages, before they are normalised."""

    sums: np.ndarray  # [targets, n]
    scalars: np.ndarray  # [targets, 2]: the gradient of the sum of times, and the target's highest attention score


class Gradients(NamedTuple):
    """One thread's gradients of the fields of `Graph` and `Weights`. Functions name this argument `d`.

    The gradients of the weights are float64. The two arrays for the edges are shared by all threads.
    """

    x: np.ndarray
    projected: np.ndarray
    table: np.ndarray
    shift: np.ndarray
    constants: np.ndarray  # [3 K, LANES], still to be summed over the lanes
    attention: np.ndarray
    edge_weight: np.ndarray  # empty unless it is needed
    edge_attr: np.ndarray  # empty unless it is needed
    mixed: np.ndarray  # scratch: the gradient of `Tile.mixed`
    attention_factors: np.ndarray  # scratch, [1, LANES]: each edge's gradient of attention . Tile.mixed


@kernel
def merge_backward(
    d_out: np.ndarray, out: np.ndarray, saved: np.ndarray, d_targets: TargetGradients, start: int, stop: int
) -> None:
    """Differentiate the normalisation of Eq. 11: fill `d_targets` for the targets from `start` to `stop`.

    The rows of `d_out` and `out` must be padded.
    """
    for target in range(start, stop):
        products = squares = full_like(saved, 0)
        for c in range(0, out.shape[1], LANES):
            point = widen(load(out, target, c))
            products += widen(load(d_out, target, c)) * point
            squares += point * point
        d_out_dot_out = total(products)
        inverse_norm = saved[target, 0]
        for c in range(0, out.shape[1], LANES):
            d_sum = widen(load(d_out, target, c)) + d_out_dot_out * widen(load(out, target, c))
            store(d_targets.sums, target, c, d_sum * inverse_norm)
        d_targets.scalars[target, 0] = -d_out_dot_out * math.sqrt(1 + total(squares)) * inverse_norm
        d_targets.scalars[target, 1] = saved[target, 1]


@helper
def _sum_backward(
    graph: Graph,
    weights: Weights,
    tile: Tile,
    relative: RelativePositions,
    messages: Messages,
    d_targets: TargetGradients,
    d: Gradients,
) -> tuple[Pack, Pack]:
    """Differentiate the weighted sum of the messages, the attention softmax, and each message's normalisation.

    Fills `d.mixed`, and adds to `d.attention`. Returns the gradients of `messages.time` and of the edges' weights.
    """
    width = tile.mixed.shape[1]
    zero = full_like(tile.y, 0)
    partial_sums = stack_array_like(tile.y)
    scalars = stack_array_like(tile.y)
    for lane in range(LANES):
        target = tile.nodes[2, lane]
        if lane % 8 == 0:
            prefetch_nodes(graph, d.x, d.projected, relative.start, lane // 8)
        products = zero
        for c in range(0, width, LANES):
            products += load(d_targets.sums, target, c) * load(tile.mixed, lane, c)
        store(partial_sums, lane, 0, products)
        scalars[0, lane] = d_targets.scalars[target, 0]
        scalars[1, lane] = d_targets.scalars[target, 1]
    d_sum_dot_mixed = row_totals(partial_sums)
    d_sum_time = load(scalars, 0, 0)
    max_score = load(scalars, 1, 0)

    inverse_norm = messages.inverse_norm
    time = messages.inverse_norm * messages.time
    softmax = exp(messages.score - max_score) if weights.attention.size else zero + 1
    weight = relative.edge_weight * softmax
    d_weight = inverse_norm * d_sum_dot_mixed + d_sum_time * time
    d_score = weight * d_weight
    d_time = weight * d_sum_time + d_score * messages.attention_dot * messages.ratio_slope
    # Normalising removes the part of the gradient that would only stretch [time; message].
    radial = d_score * (1 + messages.attention_dot * (messages.ratio + messages.ratio_slope * time))
    factors = stack_array_like(tile.y)
    store_rows(factors, weight * inverse_norm, radial * inverse_norm * inverse_norm, zero)
    for lane in range(LANES):
        target = tile.nodes[2, lane]
        d_sum_factor = factors[0, lane]
        mixed_factor = factors[1, lane]
        for c in range(0, width, LANES):
            d_mixed = d_sum_factor * load(d_targets.sums, target, c) + mixed_factor * load(tile.mixed, lane, c)
            store(d.mixed, lane, c, d_mixed)
    if weights.attention.size:
        store(d.attention_factors, 0, 0, d_score * messages.ratio * inverse_norm)
        add_rows(d.mixed, d.attention_factors, weights.attention, 0)
        add_products(d.attention, d.attention_factors, tile.mixed)
    return inverse_norm * (d_time - radial * time), d_weight * softmax


@helper
def rescale_spatial_backward(
    square: Pack, gate: Pack, max_norm: float, scale: Pack, excess: Pack, d_scale: Pack, d_excess: Pack
) -> tuple[Pack, Pack, Pack]:
    """Return the gradients of the three arguments of `rescale_spatial`, given its results and their gradients."""
    d_log_norm = d_scale * scale + d_excess * excess * (2 + excess) / (1 + excess)
    d_square = if_less(square, MIN_SQUARED_NORM, 0, -0.5 * d_scale * scale / square)
    d_gate = d_log_norm * sigmoid(0 - gate)
    d_max_norm = d_log_norm / max_norm
    return d_square, d_gate, d_max_norm


@helper
def rescale_tangent_backward(
    square: Pack, bias_dot: Pack, bias_excess: float, d_scale: Pack, d_excess: Pack
) -> tuple[Pack, Pack, Pack]:
    """Return the gradients of the three arguments of `rescale_tangent`, given the gradients of its results."""
    ratio, excess, ratio_slope, excess_slope = bounded_expmap0(square)
    fraction = ratio / (2 + excess)
    d_overlap = d_scale * fraction + d_excess
    d_ratio = d_scale * (1 + bias_excess + fraction * bias_dot) + d_overlap * bias_dot
    d_cosh = d_excess * (1 + bias_excess) - d_scale * fraction * fraction * bias_dot
    d_square = d_ratio * ratio_slope + d_cosh * excess_slope
    d_bias_dot = d_overlap * ratio
    d_bias_excess = d_scale * ratio + d_excess * (1 + excess)
    return d_square, d_bias_dot, d_bias_excess


@helper
def _messages_backward(
    graph: Graph,
    weights: Weights,
    tile: Tile,
    relative: RelativePositions,
    messages: Messages,
    d_time: Pack,
    d: Gradients,
) -> Pack:
    """Differentiate `compute_messages`, given `d.mixed` and `d_time`. Returns the gradient of h.

    Adds to `d.shift` and `d.constants`. Overwrites `tile.y`, `tile.gate` and `tile.product` with their gradients, and
    `tile.square` with twice its gradient.
    """
    kernel_size, width = weights.shift.shape
    zero = full_like(tile.y, 0)
    d_h = zero
    if weights.tangent_map:
        add_products(d.shift, tile.weight, d.mixed)
    for k in range(kernel_size):
        for lane in range(2 + k, 8, kernel_size):
            prefetch_nodes(graph, d.x, d.projected, relative.start, lane)
        square = load(tile.square, k, 0)
        gate = load(tile.gate, k, 0)
        product = load(tile.product, k, 0)
        scale = load(tile.scale, k, 0)
        excess = load(tile.excess, k, 0)
        weight = load(tile.weight, k, 0)
        d_coefficient = row_dots(d.mixed, 0, tile.y, k * width, width)
        d_weight = d_coefficient * scale + d_time * (1 + excess)
        if weights.tangent_map:
            d_weight += dots_with_row(d.mixed, weights.shift, k)
        d_distance_excess = d_weight * messages.inverse_sum * load(tile.slope, k, 0)
        d_scale = d_coefficient * weight
        d_excess = d_time * weight
        if weights.point_correlation:
            d_h += d_distance_excess * weights.constants[0, k]
        else:
            d_scale -= d_distance_excess * product
            d_excess += d_distance_excess * weights.constants[0, k]
        if weights.tangent_map:
            d_square, d_gate, d_map_constant = rescale_tangent_backward(
                square, gate, weights.constants[2, k], d_scale, d_excess
            )
        else:
            max_norm = weights.constants[2, k]
            d_square, d_gate, d_map_constant = rescale_spatial_backward(
                square, gate, max_norm, scale, excess, d_scale, d_excess
            )
        add_to(d.constants, k, 0, d_distance_excess * (relative.h if weights.point_correlation else excess))
        add_to(d.constants, kernel_size + k, 0, d_distance_excess)
        add_to(d.constants, 2 * kernel_size + k, 0, d_map_constant)
        store(tile.gate, k, 0, d_gate)
        store(tile.product, k, 0, 0 - (d_distance_excess if weights.point_correlation else d_distance_excess * scale))
        store(tile.square, k, 0, 2 * d_square)
    for k in range(kernel_size):
        for c in range(0, width, LANES):
            for lane in range(LANES):
                d_y = broadcast(tile.coefficient, k, lane) * load(d.mixed, lane, c)
                d_y += broadcast(tile.square, k, lane) * load(tile.y, lane, k * width + c)
                store(tile.y, lane, k * width + c, d_y)
        write_column(tile.y, kernel_size * width + k, load(tile.gate, k, 0))
        write_column(
            tile.y, kernel_size * (width + 1) + k, zero if weights.point_correlation else load(tile.product, k, 0)
        )
    return d_h


@helper
def _linear_maps_backward(
    graph: Graph, weights: Weights, tile: Tile, relative: RelativePositions, d_h: Pack, d: Gradients
) -> tuple[Pack, Pack]:
    """Differentiate `apply_linear_maps`, given the gradient that `tile.y` now holds.

    Adds to `d.table` and `d.projected`. Returns the total gradient of h, including `d_h`, and the gradient of delta.
    """
    kernel_size, width = weights.shift.shape
    zero = full_like(tile.y, 0)
    add_products(d.table, tile.factors, tile.y)
    d_h_terms = stack_array_like(tile.y)
    d_delta_terms = stack_array_like(tile.y)
    scalars = stack_array_like(tile.y)
    store_rows(scalars, relative.delta, relative.log_factor, relative.log_factor_slope)
    for lane in range(LANES):
        j = tile.nodes[0, lane]
        i = tile.nodes[1, lane]
        delta = scalars[0, lane]
        log_factor = scalars[1, lane]
        log_factor_slope = scalars[2, lane]
        if lane % 4 == 0:
            prefetch_nodes(graph, d.x, d.projected, relative.start, 8 + lane // 4)
        h_terms = zero
        delta_terms = zero
        # The two maps have a loop each, because the compiler would test the option in every iteration.
        if weights.tangent_map:
            for c in range(0, tile.y.shape[1], LANES):
                d_y = load(tile.y, lane, c)
                centre = load(graph.projected, i, c)
                h_terms += d_y * log_factor_slope * (load(graph.projected, j, c) - centre - delta * centre)
                delta_terms += d_y * log_factor * centre
                add_to(d.projected, j, c, d_y * log_factor)
                add_to(d.projected, i, c, (-1 - delta) * (d_y * log_factor))
        else:
            for c in range(0, tile.y.shape[1], LANES):
                d_y = load(tile.y, lane, c)
                h_terms += d_y * load(weights.table, 0, c)
                delta_terms += d_y * load(graph.projected, i, c)
                add_to(d.projected, j, c, d_y)
                add_to(d.projected, i, c, (-1 - delta) * d_y)
        store(d_h_terms, lane, 0, h_terms)
        store(d_delta_terms, lane, 0, delta_terms)
        # For Eq. 9, the products are those of the relative point itself, without the table or the factor of logmap0.
        for k in range(kernel_size if weights.point_correlation else 0):
            column = kernel_size * (width + 1) + k
            d_product = tile.product[k, lane]
            d_delta_terms[lane, 0] += d_product * graph.projected[i, column]
            d.projected[j, column] += d_product
            d.projected[i, column] -= (1 + delta) * d_product
    return d_h + row_totals(d_h_terms), 0 - row_totals(d_delta_terms)


@helper
def _relative_positions_backward(
    graph: Graph, tile: Tile, relative: RelativePositions, d_h: Pack, d_delta: Pack, d: Gradients
) -> None:
    """Add to `d.x` the gradients through h = t_i t_j - x_i . x_j - 1 and delta = (t_j - t_i + h) / (1 + t_i)."""
    d_numerator = d_delta / (1 + relative.target_time)
    d_cosh = d_h + d_numerator
    d_time_difference = d_numerator - d_cosh * relative.time_difference
    source_factors = d_time_difference / relative.source_time
    centre_factors = (0 - d_time_difference - d_numerator * relative.delta) / relative.target_time
    scalars = stack_array_like(tile.y)
    store_rows(scalars, d_cosh, source_factors, centre_factors)
    for lane in range(LANES):
        j = tile.nodes[0, lane]
        i = tile.nodes[1, lane]
        if lane % 4 == 0:
            prefetch_nodes(graph, d.x, d.projected, relative.start, 12 + lane // 4)
        difference_factor = scalars[0, lane]
        source_factor = scalars[1, lane]
        centre_factor = scalars[2, lane]
        for c in range(0, graph.x.shape[1], LANES):
            source = load(graph.x, j, c)
            centre = load(graph.x, i, c)
            difference_term = difference_factor * (source - centre)
            add_to(d.x, j, c, source_factor * source + difference_term)
            add_to(d.x, i, c, centre_factor * centre - difference_term)


@kernel
def sum_gradients(
    graph: Graph, weights: Weights, tile: Tile, d_targets: TargetGradients, d: Gradients, start: int, stop: int
) -> None:
    """Sum the gradients of the edges from `start` to `stop` into `d`, whose weights' gradients must start at 0."""
    clear(d.x)
    clear(d.projected)
    for first in range(start, stop, LANES):
        relative = relative_positions(graph, weights, tile, first, stop)
        apply_linear_maps(graph, weights, tile, relative)
        messages = compute_messages(graph, weights, tile, relative)

        d_time, d_edge_weight = _sum_backward(graph, weights, tile, relative, messages, d_targets, d)
        d_h = _messages_backward(graph, weights, tile, relative, messages, d_time, d)
        d_h, d_delta = _linear_maps_backward(graph, weights, tile, relative, d_h, d)
        _relative_positions_backward(graph, tile, relative, d_h, d_delta, d)

        num_edges = min(LANES, stop - first)
        if d.edge_weight.size:
            for lane in range(num_edges):
                d.edge_weight[first + lane] = d_edge_weight[lane]
        for feature in range(d.edge_attr.shape[1]):
            d_attr = dots_with_row(tile.y, weights.table, 2 + feature)
            for lane in range(num_edges):
                d.edge_attr[first + lane, feature] = d_attr[lane]
