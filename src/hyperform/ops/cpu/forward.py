"""The forward pass of HKConv: each thread sums its edges' messages, and the sums are merged into centroids (Eq. 11)."""

import math

import numpy as np

from hyperform.ops.cpu.functions import Pack, exp
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.messages import Graph, Tile, Weights, apply_linear_maps, compute_messages, relative_positions
from hyperform.ops.cpu.simd import (
    LANES,
    add_to,
    full_like,
    if_less,
    load,
    stack_array_like,
    store,
    total,
    widen,
    with_lane,
)
from hyperform.ops.cpu.tiles import clear, store_rows

# The columns of `statistics`, which has a row for each target: the sum of its messages' weights, the weighted sum of
# their times, and their highest attention score.
WEIGHT, TIME, MAX_SCORE = range(3)


@kernel
def fill_times(x: np.ndarray, time: np.ndarray) -> float:
    """Fill `time[node]` with the node's time coordinate, and return the largest."""
    largest_time = 1.0
    for node in range(x.shape[0]):
        squares = full_like(time, 0)
        for c in range(0, x.shape[1], LANES):
            coordinates = widen(load(x, node, c))
            squares += coordinates * coordinates
        t = math.sqrt(1 + total(squares))
        time[node, 0] = t
        largest_time = max(largest_time, t)
    return largest_time


@helper
def _raise_max_score(sums: np.ndarray, statistics: np.ndarray, target: int, max_score: float) -> None:
    """Record a target's new highest score, and scale down its sums so far, so that softmax weights stay at most 1."""
    factor = math.exp(statistics[target, MAX_SCORE] - max_score)
    statistics[target, WEIGHT] *= factor
    statistics[target, TIME] *= factor
    statistics[target, MAX_SCORE] = max_score
    for c in range(0, sums.shape[1], LANES):
        store(sums, target, c, load(sums, target, c) * factor)


@helper
def clear_sums(sums: np.ndarray, statistics: np.ndarray) -> None:
    """Give one thread's sums and statistics the values of targets without messages."""
    clear(sums)
    for target in range(statistics.shape[0]):
        statistics[target, WEIGHT] = 0
        statistics[target, TIME] = 0
        statistics[target, MAX_SCORE] = -1e30


@helper
def softmax_numerators(sums: np.ndarray, statistics: np.ndarray, nodes: np.ndarray, score: Pack) -> Pack:
    """Return exp(score - the target's highest score so far) for each edge. `nodes` is as `Tile.nodes`."""
    for lane in range(LANES):
        target = nodes[2, lane]
        if score[lane] > statistics[target, MAX_SCORE]:
            _raise_max_score(sums, statistics, target, score[lane])
    max_score = score  # Any pack will do, as every lane is replaced.
    for lane in range(LANES):
        max_score = with_lane(max_score, lane, statistics[nodes[2, lane], MAX_SCORE])
    return exp(score - max_score)


@kernel
def sum_messages(
    graph: Graph, weights: Weights, tile: Tile, sums: np.ndarray, statistics: np.ndarray, start: int, stop: int
) -> float:
    """Sum the weighted messages of the edges from `start` to `stop` for each target, in float64.

    Fills this thread's `[targets, n]` sums and `[targets, 3]` statistics. Returns the largest time of any message, or
    infinity if a time is NaN.
    """
    clear_sums(sums, statistics)
    largest_time = full_like(tile.y, 1)
    for first in range(start, stop, LANES):
        relative = relative_positions(graph, weights, tile, first, stop)
        apply_linear_maps(graph, weights, tile, relative)
        messages = compute_messages(graph, weights, tile, relative)
        weight = relative.edge_weight
        time = messages.inverse_norm * messages.time
        # A time of NaN counts as infinite.
        largest_time = if_less(time, largest_time, largest_time, if_less(time, math.inf, time, math.inf))
        if weights.attention.size:
            weight *= softmax_numerators(sums, statistics, tile.nodes, messages.score)
        scalars = stack_array_like(tile.y)
        store_rows(scalars, weight, weight * time, weight * messages.inverse_norm)
        for lane in range(LANES):
            target = tile.nodes[2, lane]
            factor = scalars[2, lane]
            statistics[target, WEIGHT] += scalars[0, lane]
            statistics[target, TIME] += scalars[1, lane]
            for c in range(0, sums.shape[1], LANES):
                add_to(sums, target, c, factor * load(tile.mixed, lane, c))
    result = 1.0
    for lane in range(LANES):
        result = max(result, largest_time[lane])
    return result


@kernel
def merge(sums: np.ndarray, statistics: np.ndarray, out: np.ndarray, saved: np.ndarray, start: int, stop: int) -> None:
    """Add up all threads' sums for the targets from `start` to `stop`, and write their centroids to `out`.

    `sums` and `statistics` have the thread as their first dimension. For the backward pass, `saved` receives each
    target's inverse Minkowski norm and highest score.
    """
    merged = sums[0]
    for target in range(start, stop):
        max_score = statistics[0, target, MAX_SCORE]
        for thread in range(1, len(statistics)):
            max_score = max(max_score, statistics[thread, target, MAX_SCORE])
        weight = 0.0
        time = 0.0
        for thread in range(len(statistics)):
            score_gap = statistics[thread, target, MAX_SCORE] - max_score
            factor = math.exp(score_gap) if score_gap else 1.0
            weight += factor * statistics[thread, target, WEIGHT]
            time += factor * statistics[thread, target, TIME]
            for c in range(0, merged.shape[1], LANES):
                term = factor * load(sums[thread], target, c)
                store(merged, target, c, term + load(merged, target, c) if thread else term)
        squares = full_like(merged, 0)
        for c in range(0, merged.shape[1], LANES):
            squares += load(merged, target, c) * load(merged, target, c)
        # The same lower bound as in `hyperboloid.normalize`.
        minkowski_square = max(time * time - total(squares), weight * weight / 4)
        inverse_norm = 1 / math.sqrt(minkowski_square) if weight else 0.0
        saved[target, 0] = inverse_norm
        saved[target, 1] = max_score
        for c in range(out.shape[1]):
            out[target, c] = merged[target, c] * inverse_norm
