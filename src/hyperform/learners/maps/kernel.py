"""The compiled loops that train a map. They do not check their arguments.

A row of `points` is a point's spatial coordinates and then its time on the hyperboloid of curvature -1. In Euclidean
space the time is 0. A row of `gradients` has the derivatives by those, as if the time were free.

The nodes form a forest in which a parent comes before its children, and a root has the parent -1. A node's parameter
is its step from its parent: with v the step times the scale, its point is translate(parent's point, expmap0(v)).
"""

import math
from typing import NamedTuple

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel

# In each step a node is paired with so many landmarks, so many of its nearest nodes, and one node of any component.
FAR_PAIRS, NEAR_PAIRS = 6, 4
# The neighbour loss is to keep this many of a node's nearest nodes nearer than all others.
KEPT_NEIGHBOURS = 10
# Beyond this radius a point pays a penalty that grows with the square of the excess. Poincare coordinates in float32
# hold a point at the radius 13 to about 0.01.
SOFT_RADIUS, _BARRIER = 12.0, 1.0
_SOFT_TIME = math.cosh(SOFT_RADIUS)
# The columns of the table in which `pair_gradients` has a row for each of a node's pairs.
_DISTANCE, _SLOPE, _GRADIENT, _SOFTMAX = range(4)
TABLE_SHAPE = FAR_PAIRS + NEAR_PAIRS + 1, 4


class Pairs(NamedTuple):
    """The pairs of nodes from which each step draws, with their distances in the graph. A distance of 0 is skipped."""

    landmarks: np.ndarray  # [components, K]: some nodes of each component
    landmark_distances: np.ndarray  # [nodes, K]: to the landmarks of the node's own component
    nearest: np.ndarray  # [nodes, M]: each node's nearest nodes, the nearest first
    nearest_distances: np.ndarray  # [nodes, M]
    components: np.ndarray  # [nodes]
    # [nodes]. Two nodes of different components are kept at least as far apart as the sum of their clearances.
    clearances: np.ndarray


class Loss(NamedTuple):
    """The settings of the loss."""

    scale: float  # the distance in the map that stands for the distance 1 in the graph
    tolerance: float  # a relative error below this counts by its square, and a greater one by its size (Huber's loss)
    shortest: float  # the error of a pair that is nearer than this in the graph is taken relative to this
    near_weight: float  # of the pairs with a node's nearest nodes, where that of a pair with a landmark is 1
    apart_weight: float  # of the pairs of different components
    neighbour_weight: float  # of the neighbour loss
    temperature: float  # of its softmax, as a share of the distance to the last of the kept neighbours


@kernel
def place_points(parents: np.ndarray, steps: np.ndarray, scale: float, curved: bool, points: np.ndarray) -> None:
    """Compute each node's point from its parent's point and its step."""
    time = steps.shape[1]
    for node in range(len(parents)):
        parent = parents[node]
        of_step, of_parent = scale, 1.0
        if curved:
            square, along = 1e-200, 0.0
            for axis in range(time):
                square += steps[node, axis] ** 2
                along += steps[node, axis] * points[parent, axis]
            length = math.sqrt(square)
            sinh = math.sinh(scale * length)
            of_step = sinh / length
            of_parent = math.sqrt(1 + sinh * sinh) + of_step * along / (1 + points[parent, time])
        square = 1.0
        for axis in range(time):
            coordinate = of_step * steps[node, axis] + (of_parent * points[parent, axis] if parent >= 0 else 0.0)
            points[node, axis] = coordinate
            square += coordinate * coordinate
        points[node, time] = math.sqrt(square) if curved else 0.0


@kernel
def step_gradients(
    parents: np.ndarray, steps: np.ndarray, scale: float, curved: bool, points: np.ndarray, gradients: np.ndarray
) -> None:
    """The backward pass of `place_points`. The spatial part of `gradients` becomes the derivatives by the steps."""
    time = steps.shape[1]
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        if not curved:
            for axis in range(time):
                if parent >= 0:
                    gradients[parent, axis] += gradients[node, axis]
                gradients[node, axis] *= scale
            continue
        # The inner products of the step s, the parent's point p and the gradient g, which now includes the time's.
        through_time = gradients[node, time] / points[node, time]
        is_child = 1.0 if parent >= 0 else 0.0
        ss, sp, gp, gs = 1e-200, 0.0, 0.0, 0.0
        for axis in range(time):
            gradients[node, axis] += through_time * points[node, axis]
            ss += steps[node, axis] ** 2
            sp += steps[node, axis] * points[parent, axis] * is_child
            gp += gradients[node, axis] * points[parent, axis] * is_child
            gs += gradients[node, axis] * steps[node, axis]
        length = math.sqrt(ss)
        sinh = math.sinh(scale * length)
        cosh, of_step, inverse = math.sqrt(1 + sinh * sinh), sinh / length, 1 / (1 + points[parent, time])
        if parent >= 0:
            of_parent = cosh + of_step * sp * inverse
            for axis in range(time):
                gradients[parent, axis] += (
                    of_parent * gradients[node, axis] + gp * inverse * of_step * steps[node, axis]
                )
            gradients[parent, time] -= gp * of_step * sp * inverse * inverse
        radial = (gs + gp * inverse * sp) * (scale * cosh - of_step) / ss + gp * scale * of_step
        for axis in range(time):
            across = gradients[node, axis] + gp * inverse * points[parent, axis]
            gradients[node, axis] = of_step * across + radial * steps[node, axis]


@helper
def _mixed(bits: np.uint64) -> np.uint64:
    """SplitMix64's hash, which turns a counter into random bits."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def _draw(pairs: Pairs, loss: Loss, node: int, draw: int, fraction: np.int64) -> tuple[np.int64, float, float]:
    """A node's partner in one of its pairs, their distance in the graph, and the pair's weight.

    `fraction` is 31 random bits. Half of the near pairs are among the kept neighbours, and half among the rest.
    """
    if draw < NEAR_PAIRS:
        first, stop = (0, KEPT_NEIGHBOURS) if 2 * draw < NEAR_PAIRS else (KEPT_NEIGHBOURS, pairs.nearest.shape[1])
        column = first + (fraction * (stop - first) >> 31)
        return (
            np.int64(pairs.nearest[node, column]),
            np.float64(pairs.nearest_distances[node, column]),
            loss.near_weight,
        )
    if draw < NEAR_PAIRS + FAR_PAIRS:
        column = fraction * pairs.landmarks.shape[1] >> 31
        landmark = np.int64(pairs.landmarks[pairs.components[node], column])
        return landmark, np.float64(pairs.landmark_distances[node, column]), 1.0
    other = fraction * len(pairs.components) >> 31
    if len(pairs.landmarks) == 1 or pairs.components[other] == pairs.components[node]:
        return other, 0.0, 0.0
    return other, pairs.clearances[node] + pairs.clearances[other], loss.apart_weight


@kernel
def pair_gradients(
    points: np.ndarray,
    curved: bool,
    pairs: Pairs,
    loss: Loss,
    seed: int,
    start: int,
    stop: int,
    partners: np.ndarray,
    table: np.ndarray,
    gradients: np.ndarray,
) -> tuple[float, float]:
    """Draw pairs for the nodes from `start` to `stop`, and add the loss's derivatives by their points to `gradients`.

    A pair's loss is the relative error of its distance. The neighbour loss is the cross-entropy of a softmax over the
    negated distances, in which each kept neighbour competes with the node's other partners.

    Returns:
        The sum of the pairs' losses, and the whole loss's derivative by the logarithm of the scale, at fixed points.
    """
    time, draws = points.shape[1] - 1, len(partners)
    total = by_scale = 0.0
    for node in range(start, stop):
        if points[node, time] > _SOFT_TIME:
            excess = math.log(points[node, time] / _SOFT_TIME)
            total += _BARRIER * excess * excess / 2
            gradients[node, time] += _BARRIER * excess / points[node, time]
        for draw in range(draws):
            bits = _mixed(np.uint64(seed) + np.uint64(node * draws + draw) * np.uint64(0x9E3779B97F4A7C15))
            other, target, weight = _draw(pairs, loss, node, draw, np.int64(bits >> np.uint64(33)))
            partners[draw] = other if target > 0 else -1
            if target == 0:
                continue
            # This is d^2 in Euclidean space, and 2 (cosh d - 1) in hyperbolic space.
            gap = -((points[node, time] - points[other, time]) ** 2)
            for axis in range(time):
                gap += (points[node, axis] - points[other, axis]) ** 2
            gap = max(gap, 1e-24)
            sinh = math.sqrt(gap + gap * gap / 4) if curved else math.sqrt(gap)
            distance = math.log(1 + gap / 2 + sinh) if curved else sinh
            unit = loss.scale * max(target, loss.shortest)
            error = (distance - loss.scale * target) / unit
            if draw == draws - 1:
                error = min(error, 0.0)
            slope = max(-1.0, min(1.0, error / loss.tolerance))
            total += weight * slope * (error - slope * loss.tolerance / 2)
            table[draw, _DISTANCE], table[draw, _SLOPE], table[draw, _GRADIENT] = (
                distance,
                1 / sinh,
                weight * slope / unit,
            )

        if loss.neighbour_weight > 0:
            reach = max(np.float64(pairs.nearest_distances[node, KEPT_NEIGHBOURS - 1]), loss.shortest)
            softness = loss.temperature * loss.scale * reach
            for kept in range(NEAR_PAIRS // 2):
                if partners[kept] < 0:
                    continue
                normaliser = 1.0
                for draw in range(NEAR_PAIRS // 2, draws):
                    lead = (table[kept, _DISTANCE] - table[draw, _DISTANCE]) / softness
                    table[draw, _SOFTMAX] = math.exp(min(lead, 50.0)) if partners[draw] >= 0 else 0.0
                    normaliser += table[draw, _SOFTMAX]
                for draw in range(NEAR_PAIRS // 2, draws):
                    pull = loss.neighbour_weight * table[draw, _SOFTMAX] / normaliser / softness
                    table[kept, _GRADIENT] += pull
                    table[draw, _GRADIENT] -= pull

        for draw in range(draws):
            other = partners[draw]
            if other < 0:
                continue
            by_scale -= table[draw, _GRADIENT] * table[draw, _DISTANCE]
            factor = table[draw, _GRADIENT] * table[draw, _SLOPE]
            for axis in range(time + 1):
                change = (factor if axis < time else -factor) * (points[node, axis] - points[other, axis])
                gradients[node, axis] += change
                gradients[other, axis] -= change
    return total, by_scale


@kernel
def adam(
    steps: np.ndarray, gradients: np.ndarray, means: np.ndarray, squares: np.ndarray, rates: np.ndarray, number: int
) -> None:
    """Adam's step with this number, counted from 1. A node has one second moment, so that no axis is special."""
    mean_correction, square_correction = 1 - 0.9**number, 1 - 0.95**number
    for node in range(len(steps)):
        square = 0.0
        for axis in range(steps.shape[1]):
            means[node, axis] += 0.1 * (gradients[node, axis] - means[node, axis])
            square += gradients[node, axis] ** 2
        squares[node] += 0.05 * (square - squares[node])
        rate = rates[node] / mean_correction / math.sqrt(squares[node] / square_correction + 1e-60)
        for axis in range(steps.shape[1]):
            steps[node, axis] -= rate * means[node, axis]
