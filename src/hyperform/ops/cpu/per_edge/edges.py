"""The two passes over the edges: relative positions (Eq. 7), the stages of each message, and their sum (Eq. 11)."""

from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.backward import TargetGradients
from hyperform.ops.cpu.dropout import dropout_key
from hyperform.ops.cpu.forward import TIME, WEIGHT, clear_sums, softmax_numerators
from hyperform.ops.cpu.functions import Pack, distance_over_sinh, exp
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.per_edge.stage import (
    MESSAGE_TIME,
    Stage,
    StageGradients,
    apply_stage,
    dot_with_row,
    flush_gradients,
    stage_backward,
)
from hyperform.ops.cpu.products import gather_columns, scatter_add_columns
from hyperform.ops.cpu.simd import LANES, broadcast, full_like, load, store, total
from hyperform.ops.cpu.tiles import clear, prefetch_row

# The rows of `Tile.nodes`, as in `messages.Tile`.
SOURCE_ROW, TARGET_ROW, TARGET = range(3)
# The rows of `Tile.scalars`. H and DELTA are as in `messages.RelativePositions`.
SOURCE_TIME, TARGET_TIME, EDGE_WEIGHT, H, DELTA, D_SUM_TIME, MAX_SCORE, NUM_SCALARS = range(8)

_TILES_BETWEEN_FLUSHES = 64


class Call(NamedTuple):
    """The inputs that all threads share, apart from the stages' weights. The real numbers are float64."""

    edge_index: np.ndarray  # [2, E]: sources and targets
    first_target: int  # the row of target 0 in the arrays of nodes
    edge_weight: np.ndarray  # [E], or empty
    edge_attr: np.ndarray  # [E, D], or empty
    x: np.ndarray  # [N, padded m]
    time: np.ndarray  # [N, 1]
    attention: np.ndarray  # [1, n], or empty
    relative: bool
    num_stages: int  # how many of the two stages are used
    seed: np.uint64  # of the dropout masks


class Tile(NamedTuple):
    """One thread's intermediate values for the tile that it is processing, apart from those of the stages."""

    nodes: np.ndarray  # [3, LANES]
    dropout_keys: np.ndarray  # [1, LANES]
    scalars: np.ndarray  # [NUM_SCALARS, LANES]
    source: np.ndarray  # [padded m, LANES]: x_j
    centre: np.ndarray  # x_i
    relative: np.ndarray  # the position of x_j relative to x_i


class Gradients(NamedTuple):
    """One thread's gradients of the fields of `Call` and `Tile`. All threads share the two arrays for the edges."""

    x: np.ndarray
    attention: np.ndarray
    edge_weight: np.ndarray  # empty unless it is needed
    edge_attr: np.ndarray  # empty unless it is needed
    source: np.ndarray
    centre: np.ndarray
    relative: np.ndarray


@helper
def _read_edges(call: Call, tile: Tile, features: np.ndarray, start: int, stop: int) -> None:
    """Copy the points and the values of the edges from `start` on into the tile, and into the last rows of `features`.

    If fewer than `LANES` edges remain before `stop`, the spare lanes repeat the last edge with weight 0.
    """
    first_attr = features.shape[0] - call.edge_attr.shape[1]
    for lane in range(LANES):
        edge = np.uint32(min(start + lane, stop - 1))
        j = call.edge_index[0, edge]
        i = np.uint32(call.first_target + call.edge_index[1, edge])
        tile.nodes[SOURCE_ROW, lane] = j
        tile.nodes[TARGET_ROW, lane] = i
        tile.nodes[TARGET, lane] = call.edge_index[1, edge]
        tile.dropout_keys[0, lane] = dropout_key(call.seed, edge)
        tile.scalars[SOURCE_TIME, lane] = call.time[j, 0]
        tile.scalars[TARGET_TIME, lane] = call.time[i, 0]
        weight = call.edge_weight[edge] if call.edge_weight.size else 1.0
        tile.scalars[EDGE_WEIGHT, lane] = weight if start + lane < stop else 0.0
        for feature in range(call.edge_attr.shape[1]):
            features[first_attr + feature, lane] = call.edge_attr[edge, feature]
        next_source = call.edge_index[0, np.uint32(min(start + LANES + lane, stop - 1))]
        prefetch_row(call.x, next_source)
    gather_columns(call.x, tile.nodes, SOURCE_ROW, tile.source)
    gather_columns(call.x, tile.nodes, TARGET_ROW, tile.centre)


@helper
def _relative_positions(tile: Tile) -> Pack:
    """Fill `tile.relative` by the formula of `messages.relative_positions`, and return its excess h."""
    source_time = load(tile.scalars, SOURCE_TIME, 0)
    target_time = load(tile.scalars, TARGET_TIME, 0)
    time_ratio = (source_time - target_time) / (1 + target_time)
    square = full_like(tile.source, 0)
    for c in range(tile.source.shape[0]):
        centre = load(tile.centre, c, 0)
        difference = load(tile.source, c, 0) - centre - time_ratio * centre
        square += difference * difference
        store(tile.relative, c, 0, difference)
    scaled_excess = 0.5 * square / (1 + source_time)
    for c in range(tile.source.shape[0]):
        store(tile.relative, c, 0, load(tile.relative, c, 0) - scaled_excess * load(tile.centre, c, 0))
    h = scaled_excess * (1 + target_time)
    store(tile.scalars, H, 0, h)
    store(tile.scalars, DELTA, 0, time_ratio + scaled_excess)
    return h


@helper
def _compute_messages(call: Call, tile: Tile, stages: tuple[Stage, Stage], start: int, stop: int) -> None:
    """Compute the messages of the tile that begins at edge `start`. They are the `message` of the last stage."""
    _read_edges(call, tile, stages[0].features, start, stop)
    h = _relative_positions(tile)
    point = tile.relative if call.relative else tile.source
    excess = h if call.relative else load(tile.scalars, SOURCE_TIME, 0) - 1
    for position in range(call.num_stages):
        stage = stages[position]
        excess = apply_stage(stage, point, excess, tile.relative, h, tile.dropout_keys) - 1
        point = stage.message


@kernel
def sum_messages(
    call: Call, tile: Tile, stages: tuple[Stage, Stage], sums: np.ndarray, statistics: np.ndarray, start: int, stop: int
) -> None:
    """Sum the weighted messages of the edges from `start` to `stop` for each target, as `forward.sum_messages` does."""
    clear_sums(sums, statistics)
    last = stages[call.num_stages - 1]
    for first in range(start, stop, LANES):
        _compute_messages(call, tile, stages, first, stop)
        time = load(last.scalars, MESSAGE_TIME, 0)
        weight = load(tile.scalars, EDGE_WEIGHT, 0)
        if call.attention.size:
            score = distance_over_sinh(time - 1)[0] * dot_with_row(call.attention, 0, last.message)
            weight *= softmax_numerators(sums, statistics, tile.nodes, score)
            store(tile.scalars, EDGE_WEIGHT, 0, weight)
        for lane in range(LANES):
            target = tile.nodes[TARGET, lane]
            statistics[target, WEIGHT] += tile.scalars[EDGE_WEIGHT, lane]
            statistics[target, TIME] += tile.scalars[EDGE_WEIGHT, lane] * last.scalars[MESSAGE_TIME, lane]
        for c in range(last.shift.shape[1]):
            store(last.message, c, 0, weight * load(last.message, c, 0))
        scatter_add_columns(sums, tile.nodes, TARGET, last.message)


@helper
def _sum_backward(
    call: Call, tile: Tile, last: Stage, d_targets: TargetGradients, d_message: np.ndarray, d_attention: np.ndarray
) -> tuple[Pack, Pack]:
    """Differentiate the weighted sum and the attention softmax.

    Fills `d_message`, and adds to `d_attention`. Returns the gradients of the messages' times and the edges' weights.
    """
    n = last.shift.shape[1]
    gather_columns(d_targets.sums, tile.nodes, TARGET, d_message)
    for lane in range(LANES):
        tile.scalars[D_SUM_TIME, lane] = d_targets.scalars[tile.nodes[TARGET, lane], 0]
        tile.scalars[MAX_SCORE, lane] = d_targets.scalars[tile.nodes[TARGET, lane], 1]
    time = load(last.scalars, MESSAGE_TIME, 0)
    d_sum_time = load(tile.scalars, D_SUM_TIME, 0)
    weight = load(tile.scalars, EDGE_WEIGHT, 0)
    d_weight = d_sum_time * time
    if not call.attention.size:
        for c in range(n):
            d_weight += load(d_message, c, 0) * load(last.message, c, 0)
            store(d_message, c, 0, weight * load(d_message, c, 0))
        return weight * d_sum_time, d_weight

    ratio, ratio_slope = distance_over_sinh(time - 1)
    attention_dot = dot_with_row(call.attention, 0, last.message)
    softmax = exp(ratio * attention_dot - load(tile.scalars, MAX_SCORE, 0))
    weight *= softmax
    for c in range(n):
        d_weight += load(d_message, c, 0) * load(last.message, c, 0)
    d_score = weight * d_weight
    d_attention_dot = d_score * ratio
    for c in range(n):
        store(d_message, c, 0, weight * load(d_message, c, 0) + d_attention_dot * broadcast(call.attention, 0, c))
        d_attention[0, c] += total(d_attention_dot * load(last.message, c, 0))
    return weight * d_sum_time + d_score * attention_dot * ratio_slope, d_weight * softmax


@helper
def _relative_positions_backward(tile: Tile, d_h: Pack, d_source_time: Pack, d: Gradients) -> None:
    """Add to `d.x` the gradients through `d.source`, `d.relative`, h and the source's time.

    The relative point is x_j - (1 + delta) x_i, with h = t_i t_j - x_i . x_j - 1 and
    delta = (t_j - t_i + h) / (1 + t_i).
    """
    source_time = load(tile.scalars, SOURCE_TIME, 0)
    target_time = load(tile.scalars, TARGET_TIME, 0)
    delta = load(tile.scalars, DELTA, 0)
    d_delta = full_like(tile.source, 0)
    for c in range(tile.source.shape[0]):
        d_delta -= load(d.relative, c, 0) * load(tile.centre, c, 0)
    d_numerator = d_delta / (1 + target_time)
    d_cosh = d_h + d_numerator
    d_time_difference = d_numerator - d_cosh * (source_time - target_time)
    source_factor = (d_time_difference + d_source_time) / source_time
    centre_factor = (0 - d_time_difference - d_numerator * delta) / target_time
    for c in range(tile.source.shape[0]):
        source = load(tile.source, c, 0)
        centre = load(tile.centre, c, 0)
        d_relative = load(d.relative, c, 0)
        d_difference = d_relative + d_cosh * (source - centre)
        store(d.source, c, 0, load(d.source, c, 0) + source_factor * source + d_difference)
        store(d.centre, c, 0, centre_factor * centre - delta * d_relative - d_difference)
    scatter_add_columns(d.x, tile.nodes, SOURCE_ROW, d.source)
    scatter_add_columns(d.x, tile.nodes, TARGET_ROW, d.centre)


@kernel
def sum_gradients(
    call: Call,
    tile: Tile,
    stages: tuple[Stage, Stage],
    d_targets: TargetGradients,
    d: Gradients,
    d_stages: tuple[StageGradients, StageGradients],
    start: int,
    stop: int,
) -> None:
    """Add the gradients of the edges from `start` to `stop` to `d` and `d_stages`, recomputing each tile's messages."""
    last = stages[call.num_stages - 1]
    d_last_message = d_stages[call.num_stages - 1].message
    d_features = d_stages[0].features
    zero = full_like(tile.source, 0)
    for first in range(start, stop, LANES):
        _compute_messages(call, tile, stages, first, stop)
        d_time, d_edge_weight = _sum_backward(call, tile, last, d_targets, d_last_message, d.attention)

        clear(d.source)
        clear(d.relative)
        h = load(tile.scalars, H, 0)
        d_h = zero
        should_flush = first + LANES >= stop or (first - start) // LANES % _TILES_BETWEEN_FLUSHES == 0
        for position in range(call.num_stages - 1, -1, -1):
            if position:
                point, d_point = stages[0].message, d_stages[0].message
                clear(d_point)
            elif call.relative:
                point, d_point = tile.relative, d.relative
            else:
                point, d_point = tile.source, d.source
            d_stage = d_stages[position]
            d_time, d_h = stage_backward(
                stages[position], point, tile.relative, h, d_time, d_point, d.relative, d_stage
            )
            if should_flush:
                flush_gradients(d_stage)
        # `d_time` is now the gradient of the time of the first stage's input.
        _relative_positions_backward(tile, d_h + d_time if call.relative else d_h, zero if call.relative else d_time, d)

        first_attr = d_features.shape[0] - call.edge_attr.shape[1]
        for lane in range(min(LANES, stop - first)):
            if d.edge_weight.size:
                d.edge_weight[first + lane] = d_edge_weight[lane]
            for feature in range(d.edge_attr.shape[1]):
                d.edge_attr[first + lane, feature] = d_features[first_attr + feature, lane]
