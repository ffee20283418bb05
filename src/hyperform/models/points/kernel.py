"""The kernels that train and score free points. Nothing is checked here.

A point is a unit direction e, padded with zeros to whole packs, and three functions (p, q, s) of its radius. In both
spaces, two points are as far apart as

    gap = (p q' - q p')^2 + s s' |e - e'|^2,

which is 2 (cosh d - 1) or d^2. Nothing large cancels in it, however far out they are. Terms are numbered along a walk
of the tree, so that those under one are consecutive.
"""

from typing import Any

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, add_to, full_like, load, store, total

# A term's rivals are the nearest terms that are not its ancestors. It keeps so many, and at each step tries more.
KEPT, TRIED = 8, 16
# A rival with less than this share of a term's gradient is passed over.
_NEGLIGIBLE = 1e-3
_ORDER = 0.3


@helper
def _gap(directions: Any, radial: Any, one: int, other: int) -> tuple[float, float, float]:
    """The gap, the difference that is squared in it, and the squared chord between the directions."""
    squares = full_like(directions, 0)
    for column in range(0, directions.shape[1], LANES):
        difference = load(directions, one, column) - load(directions, other, column)
        squares += difference * difference
    chord, along = total(squares), radial[one, 0] * radial[other, 1] - radial[one, 1] * radial[other, 0]
    return along * along + radial[one, 2] * radial[other, 2] * chord, along, chord


@helper
def _rival(term: int, turn: int, bits: Any, tree: Any, rivals: Any, marks: Any) -> Any:
    """Any term; a rival's rival; one under an ancestor; or one a few levels above that."""
    parent, sizes, starts, ancestors = tree
    first, second = np.int64(bits >> np.uint64(33)), np.int64(bits >> np.uint64(13)) & 0xFFFFF
    if turn & 3 == 0:
        return first * len(parent) >> 31
    if turn & 3 == 1:
        return rivals[rivals[term, first * KEPT >> 31], second * KEPT >> 20]
    above = ancestors[starts[term] + (second * (starts[term + 1] - starts[term]) >> 20)]
    found = above + (first * sizes[above] >> 31)
    for _ in range(1 + (first & 3) if turn & 3 == 3 else 0):
        if parent[found] >= 0 and marks[parent[found]] != term:
            found = parent[found]
    return found


@kernel
def gradients(points: Any, tree: Any, rivals: Any, seed: int, start: int, stop: int, room: Any, out: Any) -> float:
    """Add up the gradient for some terms, write their new rivals, and return their loss.

    With c = 2 + gap, each ancestor's loss is log(1 + c^2 sum(1 / c'^2) / k) over the rivals, where k - 1 ancestors are
    below it. A lesser term, which the returned loss leaves out, brings each ancestor nearer than the one before it.
    """
    (directions, radial), (marks, others, table), (turning, moving, kept) = points, room, out
    starts, ancestors, loss = tree[2], tree[3], 0.0
    for term in range(start, stop):
        above = starts[term + 1] - starts[term]
        if above == 0:
            continue
        marks[term], count = term, above
        for place in range(above):
            others[place] = ancestors[starts[term] + place]
            marks[others[place]] = term
        bits = np.uint64(seed) + np.uint64(term) * np.uint64(0x9E3779B97F4A7C15)
        for turn in range(KEPT + TRIED):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)
            other = rivals[term, turn] if turn < KEPT else _rival(term, turn, bits, tree, rivals, marks)
            if marks[other] != term:
                marks[other], others[count] = term, other
                count += 1

        crowd, pull = 0.0, 0.0
        for place in range(count):
            gap, table[place, 1], table[place, 2] = _gap(directions, radial, term, others[place])
            table[place, 0] = 2 + gap
            crowd += 1 / (2 + gap) ** 2 if place >= above else 0.0
        for place in range(above):
            odds = table[place, 0] ** 2 * crowd / (above - place)
            table[place, 3] = odds / (1 + odds) / above
            pull += table[place, 3]
            loss += np.log1p(odds) / above
        for place in range(1, above):
            odds = (table[place, 0] / table[place - 1, 0]) ** 2
            table[place, 3] += _ORDER * odds / (1 + odds) / above
            table[place - 1, 3] -= _ORDER * odds / (1 + odds) / above
        for place in range(count):
            weight = table[place, 3] if place < above else -pull / (table[place, 0] ** 2 * crowd)
            if abs(weight) > _NEGLIGIBLE * pull:
                _push(
                    points,
                    term,
                    others[place],
                    weight / table[place, 0],
                    table[place, 1],
                    table[place, 2],
                    turning,
                    moving,
                )

        for place in range(min(KEPT, count - above)):
            nearest = above + place
            for later in range(nearest + 1, count):
                nearest = later if table[later, 0] < table[nearest, 0] else nearest
            kept[term, place] = others[nearest]
            others[nearest], table[nearest, 0] = others[above + place], table[above + place, 0]
    return loss


@helper
def _push(
    points: Any, one: int, other: int, slope: float, along: float, chord: float, turning: Any, moving: Any
) -> None:
    """Add `slope` times the gradient of two points' gap."""
    directions, radial = points
    for column in range(0, directions.shape[1], LANES):
        difference = load(directions, one, column) - load(directions, other, column)
        difference = difference * (2 * slope * radial[one, 2] * radial[other, 2])
        add_to(turning, one, column, difference)
        add_to(turning, other, column, difference * -1)
    for this, that, sign in ((one, other, 2 * slope * along), (other, one, -2 * slope * along)):
        moving[this, 0] += sign * radial[that, 1]
        moving[this, 1] -= sign * radial[that, 0]
        moving[this, 2] += slope * radial[that, 2] * chord


@kernel
def directions_of(parent: Any, offsets: Any, scales: Any, sums: Any, norms: Any, out: Any) -> None:
    """A term's direction is that of the sum of the scaled offsets on the way down to it."""
    for term in range(len(parent)):
        squares = full_like(out, 0)
        for column in range(0, out.shape[1], LANES):
            own = load(offsets, term, column) * scales[term]
            own = own + load(sums, parent[term], column) if parent[term] >= 0 else own
            store(sums, term, column, own)
            squares += own * own
        norms[term] = np.sqrt(total(squares))
        for column in range(0, out.shape[1], LANES):
            store(out, term, column, load(sums, term, column) * (1 / norms[term]))


@kernel
def turn(
    parent: Any, directions: Any, norms: Any, turning: Any, below: Any, state: Any, rate: float, step: int
) -> None:
    """One step of Adam on the offsets, each of which turns all the terms under it. `below` is zero before and after."""
    offsets, means, squares = state
    width, early = directions.shape[1], np.sqrt(1 - 0.95**step) / (1 - 0.9**step)
    for term in range(len(parent) - 1, -1, -1):
        outward = size = zero = full_like(directions, 0)
        for column in range(0, width, LANES):
            outward += load(turning, term, column) * load(directions, term, column)
        for column in range(0, width, LANES):
            own = load(turning, term, column) - load(directions, term, column) * total(outward)
            own = own * (1 / norms[term]) + load(below, term, column)
            store(below, term, column, zero)
            if parent[term] >= 0:
                add_to(below, parent[term], column, own)
            store(means, term, column, load(means, term, column) * 0.9 + own * 0.1)
            size += own * own
        squares[term] = 0.95 * squares[term] + 0.05 * total(size)
        for column in range(0, width, LANES):
            add_to(offsets, term, column, load(means, term, column) * (-rate * early / np.sqrt(squares[term] + 1e-60)))


@kernel
def precisions(points: Any, starts: Any, ancestors: Any, terms: Any, gaps: Any, counts: Any, out: Any) -> None:
    """Each of some terms' average precision, when all the others are ranked by distance. A tie counts against it."""
    directions, radial = points
    for row in range(len(terms)):
        term = terms[row]
        above = starts[term + 1] - starts[term]
        for place in range(above):
            gap, later = _gap(directions, radial, term, ancestors[starts[term] + place])[0], place
            while later and gaps[later - 1] > gap:
                gaps[later] = gaps[later - 1]
                later -= 1
            gaps[later], counts[place] = gap, 0
        for other in range(len(radial)):
            gap = _gap(directions, radial, term, other)[0]
            if gap <= gaps[above - 1] and other != term:
                place = above - 1
                while place and gap <= gaps[place - 1]:
                    place -= 1
                counts[place] += 1
        nearer, out[row] = 0, 0
        for place in range(above):
            nearer += counts[place]
            out[row] += (place + 1) / max(nearer, place + 1) / above
