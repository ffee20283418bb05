"""The compiled loops that train and score free points. They do not check their arguments.

A point is a unit direction e, padded with zeros to whole SIMD vectors, and three functions (p, q, s) of its radius. In
both spaces, the distance d between two points grows with

    gap = (p q' - q p')^2 + s s' |e - e'|^2,

which is 2 (cosh d - 1) in hyperbolic space and d^2 in Euclidean space. No large terms cancel in it, however far out the
points are. Terms are numbered in depth-first order, so that a term's descendants are consecutive.

`points` is the `[terms, width]` directions and the `[terms, 3]` radial functions. `tree` is each term's parent, the
size of its subtree, and the row starts and column indices of the sparse matrix of ancestors.
"""

from typing import TypeAlias

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, add_to, full_like, load, store, total

# A term's negatives are terms that are not its ancestors. It keeps the nearest so many, and each step draws more.
KEPT_NEGATIVES, DRAWN_NEGATIVES = 8, 16
# A pair with less than this share of a term's gradient is skipped.
_NEGLIGIBLE = 1e-3
# The weight of the loss that puts a term's ancestors in order, with its parent nearest.
_ORDER_WEIGHT = 0.3
# The columns of the table in which `gradients` has a row for each of a term's ancestors and negatives.
_C, _RADIAL_DIFFERENCE, _CHORD, _WEIGHT = range(4)

_Points: TypeAlias = tuple[np.ndarray, np.ndarray]
_Tree: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_ThreeArrays: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]


@helper
def _gap(directions: np.ndarray, radial: np.ndarray, one: int, other: int) -> tuple[float, float, float]:
    """The gap between two points, and its parts p q' - q p' and |e - e'|^2."""
    squares = full_like(directions, 0)
    for column in range(0, directions.shape[1], LANES):
        difference = load(directions, one, column) - load(directions, other, column)
        squares += difference * difference
    chord = total(squares)
    radial_difference = radial[one, 0] * radial[other, 1] - radial[one, 1] * radial[other, 0]
    return radial_difference * radial_difference + radial[one, 2] * radial[other, 2] * chord, radial_difference, chord


@helper
def _draw_negative(
    term: int, draw: int, bits: np.uint64, tree: _Tree, negatives: np.ndarray, marks: np.ndarray
) -> np.int64:
    """Draw a term from 64 random bits.

    The draws take turns among four kinds: any term; a negative of one of the term's negatives; a descendant of one of
    its ancestors; and a term up to four levels above such a descendant.
    """
    parent, sizes, starts, ancestors = tree
    # Two random fractions, of 31 and of 20 bits.
    first, second = np.int64(bits >> np.uint64(33)), np.int64(bits >> np.uint64(13)) & 0xFFFFF
    kind = draw & 3
    if kind == 0:
        return first * len(parent) >> 31
    if kind == 1:
        return negatives[negatives[term, first * KEPT_NEGATIVES >> 31], second * KEPT_NEGATIVES >> 20]
    ancestor = ancestors[starts[term] + (second * (starts[term + 1] - starts[term]) >> 20)]
    drawn = ancestor + (first * sizes[ancestor] >> 31)
    for _ in range(1 + (first & 3) if kind == 3 else 0):
        if parent[drawn] >= 0 and marks[parent[drawn]] != term:
            drawn = parent[drawn]
    return drawn


@kernel
def gradients(
    points: _Points,
    tree: _Tree,
    negatives: np.ndarray,
    seed: int,
    start: int,
    stop: int,
    scratch: _ThreeArrays,
    out: _ThreeArrays,
) -> float:
    """Add up the gradient of the terms from `start` to `stop`, write their nearest negatives, and return their loss.

    With c = 2 + gap, an ancestor's loss is log(1 + c^2 sum(1 / c'^2) / k), where the sum is over the negatives, and
    k - 1 ancestors are below it. A smaller term, which the returned loss leaves out, brings each ancestor nearer than
    the one before it.

    Args:
        scratch: `partners`, for a term's ancestors and then its negatives; a `table` with a row for each of them; and
            `marks`, which holds for each term the last term whose partner it was.
        out: The gradients by the directions and by the radial functions, and the negatives for the next step.
    """
    directions, radial = points
    marks, partners, table = scratch
    direction_gradients, radial_gradients, next_negatives = out
    starts, ancestors = tree[2], tree[3]
    loss = 0.0
    for term in range(start, stop):
        positives = starts[term + 1] - starts[term]
        if positives == 0:
            continue

        # List the ancestors, and then the distinct negatives.
        marks[term], count = term, positives
        for row in range(positives):
            partners[row] = ancestors[starts[term] + row]
            marks[partners[row]] = term
        bits = np.uint64(seed) + np.uint64(term) * np.uint64(0x9E3779B97F4A7C15)
        for draw in range(KEPT_NEGATIVES + DRAWN_NEGATIVES):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)
            is_kept = draw < KEPT_NEGATIVES
            negative = negatives[term, draw] if is_kept else _draw_negative(term, draw, bits, tree, negatives, marks)
            if marks[negative] != term:
                marks[negative], partners[count] = term, negative
                count += 1

        # Each partner's weight is the derivative of half the loss by log c.
        negative_sum, total_weight = 0.0, 0.0
        for row in range(count):
            gap, table[row, _RADIAL_DIFFERENCE], table[row, _CHORD] = _gap(directions, radial, term, partners[row])
            table[row, _C] = 2 + gap
            negative_sum += 1 / (2 + gap) ** 2 if row >= positives else 0.0
        for row in range(positives):
            odds = table[row, _C] ** 2 * negative_sum / (positives - row)
            table[row, _WEIGHT] = odds / (1 + odds) / positives
            total_weight += table[row, _WEIGHT]
            loss += np.log1p(odds) / positives
        for row in range(1, positives):
            odds = (table[row, _C] / table[row - 1, _C]) ** 2
            table[row, _WEIGHT] += _ORDER_WEIGHT * odds / (1 + odds) / positives
            table[row - 1, _WEIGHT] -= _ORDER_WEIGHT * odds / (1 + odds) / positives
        for row in range(count):
            weight = table[row, _WEIGHT] if row < positives else -total_weight / (table[row, _C] ** 2 * negative_sum)
            if abs(weight) > _NEGLIGIBLE * total_weight:
                _add_gradient(
                    points,
                    term,
                    partners[row],
                    weight / table[row, _C],
                    table[row, _RADIAL_DIFFERENCE],
                    table[row, _CHORD],
                    direction_gradients,
                    radial_gradients,
                )

        # Keep the nearest negatives, by selection sort.
        for rank in range(min(KEPT_NEGATIVES, count - positives)):
            nearest = first = positives + rank
            for row in range(first + 1, count):
                nearest = row if table[row, _C] < table[nearest, _C] else nearest
            next_negatives[term, rank] = partners[nearest]
            partners[nearest], table[nearest, _C] = partners[first], table[first, _C]
    return loss


@helper
def _add_gradient(
    points: _Points,
    one: int,
    other: int,
    factor: float,
    radial_difference: float,
    chord: float,
    direction_gradients: np.ndarray,
    radial_gradients: np.ndarray,
) -> None:
    """Add `factor` times the gradient of two points' gap, from the parts that `_gap` gave."""
    directions, radial = points
    for column in range(0, directions.shape[1], LANES):
        difference = load(directions, one, column) - load(directions, other, column)
        difference = difference * (2 * factor * radial[one, 2] * radial[other, 2])
        add_to(direction_gradients, one, column, difference)
        add_to(direction_gradients, other, column, difference * -1)
    slope = 2 * factor * radial_difference
    for point, partner, signed_slope in ((one, other, slope), (other, one, -slope)):
        radial_gradients[point, 0] += signed_slope * radial[partner, 1]
        radial_gradients[point, 1] -= signed_slope * radial[partner, 0]
        radial_gradients[point, 2] += factor * radial[partner, 2] * chord


@kernel
def directions_of(
    parent: np.ndarray, offsets: np.ndarray, scales: np.ndarray, sums: np.ndarray, norms: np.ndarray, out: np.ndarray
) -> None:
    """Write each term's direction: the `sums` of the scaled offsets from its root down to it, over their `norms`."""
    for term in range(len(parent)):
        squares = full_like(out, 0)
        for column in range(0, out.shape[1], LANES):
            summed = load(offsets, term, column) * scales[term]
            summed = summed + load(sums, parent[term], column) if parent[term] >= 0 else summed
            store(sums, term, column, summed)
            squares += summed * summed
        norms[term] = np.sqrt(total(squares))
        for column in range(0, out.shape[1], LANES):
            store(out, term, column, load(sums, term, column) * (1 / norms[term]))


@kernel
def step_offsets(
    parent: np.ndarray,
    directions: np.ndarray,
    norms: np.ndarray,
    direction_gradients: np.ndarray,
    from_children: np.ndarray,
    adam: _ThreeArrays,
    rate: float,
    step: int,
) -> None:
    """One step of Adam on the offsets, with betas of 0.9 and 0.95, and one second moment for each term.

    An offset turns all the descendants of its term, so their gradients are summed upwards in `from_children`, which is
    zero before and afterwards.
    """
    offsets, means, squares = adam
    width = directions.shape[1]
    bias_correction = np.sqrt(1 - 0.95**step) / (1 - 0.9**step)
    for term in range(len(parent) - 1, -1, -1):
        outward = squared_norm = zero = full_like(directions, 0)
        for column in range(0, width, LANES):
            outward += load(direction_gradients, term, column) * load(directions, term, column)
        for column in range(0, width, LANES):
            gradient = load(direction_gradients, term, column) - load(directions, term, column) * total(outward)
            gradient = gradient * (1 / norms[term]) + load(from_children, term, column)
            store(from_children, term, column, zero)
            if parent[term] >= 0:
                add_to(from_children, parent[term], column, gradient)
            store(means, term, column, load(means, term, column) * 0.9 + gradient * 0.1)
            squared_norm += gradient * gradient
        squares[term] = 0.95 * squares[term] + 0.05 * total(squared_norm)
        factor = -rate * bias_correction / np.sqrt(squares[term] + 1e-60)
        for column in range(0, width, LANES):
            add_to(offsets, term, column, load(means, term, column) * factor)


@kernel
def average_precisions(
    points: _Points,
    starts: np.ndarray,
    ancestors: np.ndarray,
    terms: np.ndarray,
    gaps: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the average precision of each term's ancestors when all terms are ranked by distance. Ties count as wrong.

    `gaps` and `counts` are scratch space, with room for one term's ancestors.
    """
    directions, radial = points
    for row in range(len(terms)):
        term = terms[row]
        positives = starts[term + 1] - starts[term]
        # Sort the ancestors' gaps, by insertion.
        for index in range(positives):
            gap = _gap(directions, radial, term, ancestors[starts[term] + index])[0]
            rank = index
            while rank and gaps[rank - 1] > gap:
                gaps[rank] = gaps[rank - 1]
                rank -= 1
            gaps[rank], counts[index] = gap, 0
        # Count each term at the nearest ancestor that is at least as far away.
        for other in range(len(radial)):
            gap = _gap(directions, radial, term, other)[0]
            if gap <= gaps[positives - 1] and other != term:
                rank = positives - 1
                while rank and gap <= gaps[rank - 1]:
                    rank -= 1
                counts[rank] += 1
        retrieved, out[row] = 0, 0
        for rank in range(positives):
            retrieved += counts[rank]
            out[row] += (rank + 1) / max(retrieved, rank + 1) / positives
