"""The kernels of `hyperform.ops.centroids`. `d_name` is the gradient in `name`.

A thread owns the nodes from `start` to `stop`, and passes over the edges of all others, so no sums are merged.
"""

import math
from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.jit import kernel
from hyperform.ops.cpu.simd import LANES, add_to, full_like, load, store, total, widen


class Terms(NamedTuple):
    """A target's sum is `own` times its own [t; x], and `share` times `around`."""

    ends: np.ndarray  # [2, E]
    weight: np.ndarray  # [E]
    own: np.ndarray  # [targets]
    share: float
    x: np.ndarray  # [sources, n], of which the targets are the first
    time: np.ndarray  # as `Graph.time`
    around: np.ndarray  # [targets, n] float64: the weighted sum of the neighbours
    around_time: np.ndarray  # [targets]
    inverse_norm: np.ndarray  # [targets]: of the whole sum, and negative where the floor of `normalize` acts


@kernel
def find_centroids(terms: Terms, out: np.ndarray, start: int, stop: int) -> None:
    x, around, width = terms.x, terms.around, terms.x.shape[1]
    for i in range(start, stop):
        terms.around_time[i] = 0
        for c in range(0, width, LANES):
            store(around, i, c, full_like(around, 0))
    for edge in range(len(terms.weight)):
        j, i, weight = terms.ends[0, edge], terms.ends[1, edge], terms.weight[edge]
        if start <= i < stop:
            terms.around_time[i] += weight * terms.time[j, 0]
            for c in range(0, width, LANES):
                add_to(around, i, c, weight * widen(load(x, j, c)))
    for i in range(start, stop):
        own, squares = terms.own[i], full_like(around, 0)
        for c in range(0, width, LANES):
            summed = own * widen(load(x, i, c)) + terms.share * load(around, i, c)
            squares += summed * summed
        time = own * terms.time[i, 0] + terms.share * terms.around_time[i]
        square = time * time - total(squares)
        floor = -2 / own if own else 0.0
        terms.inverse_norm[i] = factor = floor if square <= own * own / 4 else 1 / math.sqrt(square)
        for c in range(0, width, LANES):
            store(out, i, c, abs(factor) * (own * widen(load(x, i, c)) + terms.share * load(around, i, c)))


@kernel
def through_norms(
    terms: Terms, d_out: np.ndarray, d_sums: np.ndarray, d_numbers: np.ndarray, start: int, stop: int
) -> None:
    """Fill the gradients in each target's sum, and as `d_numbers` those in its time, in `own` and in `share`."""
    x, around, width = terms.x, terms.around, terms.x.shape[1]
    for i in range(start, stop):
        own, factor, floored = terms.own[i], abs(terms.inverse_norm[i]), terms.inverse_norm[i] < 0
        products = full_like(around, 0)
        for c in range(0, width, LANES):
            store(d_sums, i, c, own * widen(load(x, i, c)) + terms.share * load(around, i, c))
            products += load(d_sums, i, c) * widen(load(d_out, i, c))
        along = total(products) * factor
        radial, on_own, on_around = 0.0 if floored else along * factor * factor, 0 * products, 0 * products
        for c in range(0, width, LANES):
            d_sum = factor * widen(load(d_out, i, c)) + radial * load(d_sums, i, c)
            store(d_sums, i, c, d_sum)
            on_own += d_sum * widen(load(x, i, c))
            on_around += d_sum * load(around, i, c)
        d_numbers[0, i] = d_time = -radial * (own * terms.time[i, 0] + terms.share * terms.around_time[i])
        d_numbers[1, i] = total(on_own) + d_time * terms.time[i, 0] - (along / own if floored else 0.0)
        d_numbers[2, i] = total(on_around) + d_time * terms.around_time[i]


@kernel
def through_sums(terms: Terms, d_sums: np.ndarray, d_times: np.ndarray, d_x: np.ndarray, start: int, stop: int) -> None:
    """Fill the gradients in the sources. The two parts of each term nearly cancel, and so are added in float64."""
    x, width = terms.x, terms.x.shape[1]
    for j in range(start, stop):
        for c in range(0, width, LANES):
            store(d_x, j, c, full_like(d_x, 0))
    # After the edges come the targets' own terms.
    for edge in range(len(terms.weight) + len(terms.own)):
        j = i = edge - len(terms.weight)
        if j < 0:
            j, i, weight = terms.ends[0, edge], terms.ends[1, edge], terms.share * terms.weight[edge]
        else:
            weight = terms.own[i]
        if start <= j < stop:
            radial = d_times[i] * terms.time[j, 2]
            for c in range(0, width, LANES):
                add_to(d_x, j, c, weight * (load(d_sums, i, c) + radial * widen(load(x, j, c))))
