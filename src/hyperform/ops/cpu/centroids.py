"""The CPU kernels of `hyperform.ops.centroids`.

Each thread writes only the nodes from its `start` to its `stop`. It scans all edges and skips those of other nodes, so
no sums need to be merged.
"""

import math
from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, add_to, full_like, load, store, total, widen
from hyperform.ops.cpu.tiles import prefetch_row

# The rows of a source are prefetched so many edges ahead.
_PREFETCH_DISTANCE = 12


class Terms(NamedTuple):
    """The inputs of the kernels, and in the last three fields the values that the forward pass saves.

    A target's sum is `self_weight` times its own ambient vector [t; x], plus `share` times the weighted sum of its
    neighbours' ambient vectors.
    """

    edge_index: np.ndarray  # [2, E]
    weight: np.ndarray  # [E]
    self_weight: np.ndarray  # [targets]
    share: float
    x: np.ndarray  # [sources, n], of which the targets are the first
    time: np.ndarray  # [sources, 1], as `messages.Graph.time`
    neighbour_sum: np.ndarray  # [targets, n] float64: the weighted sum of the neighbours
    neighbour_time: np.ndarray  # [targets]: the weighted sum of their times
    inverse_norm: np.ndarray  # [targets]: of the whole sum. Negative where `hyperboloid.normalize` would clamp the norm


@helper
def _prefetch_source(terms: Terms, rows: np.ndarray, edge: int) -> None:
    """Prefetch the row of `rows` for the source of a later edge."""
    source = terms.edge_index[0, np.uint32(min(edge + _PREFETCH_DISTANCE, len(terms.weight) - 1))]
    prefetch_row(rows, source)


@kernel
def centroids(terms: Terms, out: np.ndarray, start: int, stop: int) -> None:
    """Write the targets' centroids to `out`, and fill the last three fields of `terms`."""
    x = terms.x
    neighbour_sum = terms.neighbour_sum
    width = terms.x.shape[1]
    for i in range(start, stop):
        terms.neighbour_time[i] = 0
        for c in range(0, width, LANES):
            store(neighbour_sum, i, c, full_like(neighbour_sum, 0))
    for edge in range(len(terms.weight)):
        j = terms.edge_index[0, edge]
        i = terms.edge_index[1, edge]
        weight = terms.weight[edge]
        if start <= i < stop:
            _prefetch_source(terms, x, edge)
            _prefetch_source(terms, terms.time, edge)
            terms.neighbour_time[i] += weight * terms.time[j, 0]
            for c in range(0, width, LANES):
                add_to(neighbour_sum, i, c, weight * widen(load(x, j, c)))
    for i in range(start, stop):
        self_weight = terms.self_weight[i]
        squares = full_like(neighbour_sum, 0)
        for c in range(0, width, LANES):
            summed = self_weight * widen(load(x, i, c)) + terms.share * load(neighbour_sum, i, c)
            squares += summed * summed
        time = self_weight * terms.time[i, 0] + terms.share * terms.neighbour_time[i]
        square = time * time - total(squares)
        clamped_factor = -2 / self_weight if self_weight else 0.0
        factor = clamped_factor if square <= self_weight * self_weight / 4 else 1 / math.sqrt(square)
        terms.inverse_norm[i] = factor
        for c in range(0, width, LANES):
            summed = self_weight * widen(load(x, i, c)) + terms.share * load(neighbour_sum, i, c)
            store(out, i, c, abs(factor) * summed)


@kernel
def normalize_backward(
    terms: Terms, d_out: np.ndarray, d_sums: np.ndarray, d_scalars: np.ndarray, start: int, stop: int
) -> None:
    """Differentiate the normalisation of each target's sum.

    Fills `d_sums` with the gradient of the sum's spatial coordinates, and the three rows of `d_scalars` with each
    target's gradients of the sum's time, of `self_weight` and of `share`.
    """
    x = terms.x
    neighbour_sum = terms.neighbour_sum
    width = terms.x.shape[1]
    for i in range(start, stop):
        self_weight = terms.self_weight[i]
        factor = abs(terms.inverse_norm[i])
        is_clamped = terms.inverse_norm[i] < 0
        products = full_like(neighbour_sum, 0)
        for c in range(0, width, LANES):
            store(d_sums, i, c, self_weight * widen(load(x, i, c)) + terms.share * load(neighbour_sum, i, c))
            products += load(d_sums, i, c) * widen(load(d_out, i, c))
        d_out_dot_out = total(products) * factor
        radial = 0.0 if is_clamped else d_out_dot_out * factor * factor
        self_terms = 0 * products
        neighbour_terms = 0 * products
        for c in range(0, width, LANES):
            d_sum = factor * widen(load(d_out, i, c)) + radial * load(d_sums, i, c)
            store(d_sums, i, c, d_sum)
            self_terms += d_sum * widen(load(x, i, c))
            neighbour_terms += d_sum * load(neighbour_sum, i, c)
        d_time = -radial * (self_weight * terms.time[i, 0] + terms.share * terms.neighbour_time[i])
        d_scalars[0, i] = d_time
        # A clamped norm is self_weight / 2, which adds a term to that weight's gradient.
        clamp_term = d_out_dot_out / self_weight if is_clamped else 0.0
        d_scalars[1, i] = total(self_terms) + d_time * terms.time[i, 0] - clamp_term
        d_scalars[2, i] = total(neighbour_terms) + d_time * terms.neighbour_time[i]


@kernel
def sum_backward(terms: Terms, d_sums: np.ndarray, d_times: np.ndarray, d_x: np.ndarray, start: int, stop: int) -> None:
    """Fill `d_x` for the sources. The spatial and the time term nearly cancel, so they are added in float64."""
    x = terms.x
    width = terms.x.shape[1]
    for j in range(start, stop):
        for c in range(0, width, LANES):
            store(d_x, j, c, full_like(d_x, 0))
    # The loop runs over the edges, and then over each target's term for itself.
    for edge in range(len(terms.weight) + len(terms.self_weight)):
        j = i = edge - len(terms.weight)
        if j < 0:
            _prefetch_source(terms, x, edge)
            _prefetch_source(terms, d_x, edge)
            _prefetch_source(terms, terms.time, edge)
            j = terms.edge_index[0, edge]
            i = terms.edge_index[1, edge]
            weight = terms.share * terms.weight[edge]
        else:
            weight = terms.self_weight[i]
        if start <= j < stop:
            radial = d_times[i] / terms.time[j, 0]
            for c in range(0, width, LANES):
                add_to(d_x, j, c, weight * (load(d_sums, i, c) + radial * widen(load(x, j, c))))
