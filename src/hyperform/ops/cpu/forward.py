"""Step 3 of HKConv: each thread sums the messages of its edges, and the sums are merged into centroids."""

import math

import numpy as np

from hyperform.ops.cpu.functions import exp
from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.messages import Graph, Tile, Weights, correlate, project, relate
from hyperform.ops.cpu.simd import LANES, add_to, full_like, if_less, load, square_like, store, total, widen, with_lane
from hyperform.ops.cpu.tiles import clear, store_rows

# Columns of a target's tally: the sums of its weights and of its weighted times, and its highest score.
WEIGHT, TIME, PEAK = range(3)


@kernel
def fill_times(x: np.ndarray, time: np.ndarray) -> float:
    """Fill `Graph.time`, and return the latest."""
    latest = 1.0
    for node in range(x.shape[0]):
        squares = full_like(time, 0)
        for c in range(0, x.shape[1], LANES):
            coordinates = widen(load(x, node, c))
            squares += coordinates * coordinates
        t = math.sqrt(1 + total(squares))
        time[node, 0], time[node, 1], time[node, 2] = t, 1 / (1 + t), 1 / t
        latest = max(latest, t)
    return latest


@helper
def _raise_peak(sums: np.ndarray, tally: np.ndarray, target: int, peak: float) -> None:
    """Keep the softmax's weights at most 1, by scaling down what was summed under a lower score."""
    factor = math.exp(tally[target, PEAK] - peak)
    tally[target, WEIGHT] *= factor
    tally[target, TIME] *= factor
    tally[target, PEAK] = peak
    for c in range(0, sums.shape[1], LANES):
        store(sums, target, c, load(sums, target, c) * factor)


@kernel
def sum_messages(
    graph: Graph, weights: Weights, tile: Tile, sums: np.ndarray, tally: np.ndarray, start: int, stop: int
) -> float:
    """Sum the edges from `start` to `stop` in float64. Returns the latest time of a message, NaN included."""
    clear(sums)
    for target in range(tally.shape[0]):
        tally[target, WEIGHT], tally[target, TIME], tally[target, PEAK] = 0, 0, -1e30
    latest = full_like(tile.y, 1)
    for first in range(start, stop, LANES):
        offsets = relate(graph, weights, tile, first, stop)
        project(graph, weights, tile, offsets)
        messages = correlate(graph, weights, tile, offsets)
        weight, time = offsets.edge_weight, messages.norm * messages.time
        latest = if_less(time, latest, latest, if_less(time, math.inf, time, math.inf))
        if weights.attention.size:
            for lane in range(LANES):
                target = tile.ends[2, lane]
                if messages.score[lane] > tally[target, PEAK]:
                    _raise_peak(sums, tally, target, messages.score[lane])
            peak = weight
            for lane in range(LANES):
                peak = with_lane(peak, lane, tally[tile.ends[2, lane], PEAK])
            weight *= exp(messages.score - peak)
        numbers = square_like(tile.y)
        store_rows(numbers, weight, weight * time, weight * messages.norm)
        for lane in range(LANES):
            target, factor = tile.ends[2, lane], numbers[2, lane]
            tally[target, WEIGHT] += numbers[0, lane]
            tally[target, TIME] += numbers[1, lane]
            for c in range(0, sums.shape[1], LANES):
                add_to(sums, target, c, factor * load(tile.mixed, lane, c))
    result = 1.0
    for lane in range(LANES):
        result = max(result, latest[lane])
    return result


@kernel
def merge(sums: np.ndarray, tallies: np.ndarray, out: np.ndarray, saved: np.ndarray, start: int, stop: int) -> None:
    """Eq. 11 from all threads' sums. Saves each target's inverse norm and peak for the backward pass."""
    merged = sums[0]
    for target in range(start, stop):
        peak = tallies[0, target, PEAK]
        for thread in range(1, len(tallies)):
            peak = max(peak, tallies[thread, target, PEAK])
        weight, time = 0.0, 0.0
        for thread in range(len(tallies)):
            below = tallies[thread, target, PEAK] - peak
            factor = math.exp(below) if below else 1.0
            weight += factor * tallies[thread, target, WEIGHT]
            time += factor * tallies[thread, target, TIME]
            for c in range(0, merged.shape[1], LANES):
                part = factor * load(sums[thread], target, c)
                store(merged, target, c, part + load(merged, target, c) if thread else part)
        squares = full_like(merged, 0)
        for c in range(0, merged.shape[1], LANES):
            squares += load(merged, target, c) * load(merged, target, c)
        inverse_norm = 1 / math.sqrt(max(time * time - total(squares), weight * weight / 4)) if weight else 0.0
        saved[target, 0], saved[target, 1] = inverse_norm, peak
        for c in range(out.shape[1]):
            out[target, c] = merged[target, c] * inverse_norm
