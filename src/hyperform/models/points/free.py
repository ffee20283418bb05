"""A point for each term, trained so that its ancestors are nearer to it than all other terms."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.learners.fitted_arrays import OnCPU
from hyperform.models.points import kernel
from hyperform.models.points.kernel import KEPT, LANES, TRIED
from hyperform.ops.cpu import threads

# Farther out, float64 would not keep Lorentz coordinates apart for whoever takes their inner products.
RADIUS = 20.0
# A leaf starts at that radius, and each level above it at this share of the one below.
_INWARDS = 0.88
_TURN_RATE, _RADIAL_RATE, _NARROWING = 0.15, 0.2, 0.35
# In the plane a step must not sweep a branch over its neighbours, which are a few radians over their number away.
_FAN_TURN, _FAN_RATE = 1.0, 0.03
# Each thread has its own gradient of all points.
_MOST_THREADS, _LEAST_SHARE = 8, 256


class FreePoints(OnCPU):
    """Points in hyperbolic space of curvature -1, as a radius and a direction in float64."""

    hyperbolic = True
    radii: Tensor
    directions: Tensor

    def __init__(self, terms: int, dimension: int) -> None:
        super().__init__()
        self.register_buffer("radii", torch.zeros(terms, dtype=torch.float64))
        self.register_buffer("directions", torch.zeros(terms, dimension, dtype=torch.float64))

    def radial(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's `[terms, 3]` functions of the radius, and their derivatives."""
        grown = np.exp(radii / 2)
        return np.c_[grown, 1 / grown, np.sinh(radii)], np.c_[grown / 2, -0.5 / grown, np.cosh(radii)]

    def scales(self, radii: np.ndarray) -> np.ndarray:
        """The unit of the offsets under a term at each radius. The farther out it is, the narrower is its shadow."""
        return np.exp(-_NARROWING * radii)

    def coordinates(self) -> np.ndarray:
        """`[terms, dimension]`: Lorentz coordinates without the time, or Euclidean ones."""
        return self.directions.numpy() * self.radial(self.radii.numpy())[0][:, 2:]

    def precisions(self, ancestors: sparse.csr_array, terms: np.ndarray) -> np.ndarray:
        """For each of some terms that have ancestors, the average precision with which distance finds them."""
        points = _padded(self.directions.numpy()), self.radial(self.radii.numpy())[0]
        rows, out = (ancestors.indptr.astype(np.int64), ancestors.indices.astype(np.int32)), np.empty(len(terms))
        most = np.diff(rows[0]).max()

        def work(_: int, start: int, stop: int) -> None:
            kernel.precisions(points, *rows, terms[start:stop], np.empty(most), np.empty(most, int), out[start:stop])

        threads.run(work, len(terms), _threads(len(terms)))
        return out


class FlatPoints(FreePoints):
    """The same in Euclidean space."""

    hyperbolic = False

    def radial(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.c_[radii, np.ones_like(radii), radii], np.tile([1.0, 0, 1], (len(radii), 1))

    def scales(self, radii: np.ndarray) -> np.ndarray:
        return np.ones_like(radii)


class Descent:
    """Full-batch Adam on each term's radius, and on the offset of its direction from its parent's.

    So a term carries its whole branch along, and the far points, which can hardly turn by themselves, follow.
    `tree` is a `Tree` of hierarchies. `state` is all that the next step depends on.
    """

    def __init__(self, points: FreePoints, tree: Any, seed: int) -> None:
        self.points, self.order, self.seed = points, tree.order, seed
        order, place, (count, width) = tree.order, tree.order.argsort(), points.directions.shape
        ancestors = tree.ancestors[order][:, order].sorted_indices()
        self.parent = np.where(tree.parent[order] < 0, -1, place[tree.parent[order]])
        self.tree = (
            self.parent,
            tree.sizes[order],
            ancestors.indptr.astype(np.int64),
            ancestors.indices.astype(np.int32),
        )
        random, lone = np.random.default_rng(seed), (self.parent < 0).sum() == 1
        offsets, radii = (
            _padded(random.normal(size=(count, width)) / width**0.5),
            RADIUS * _INWARDS ** tree.heights[order],
        )
        if lone:
            offsets[0], radii[0] = offsets[0] / 100, 0.01
        self.fanned = width == 2
        if self.fanned:
            offsets, radii = self._fanned()
        self.state = {"offsets": offsets, "means": 0 * offsets, "squares": np.zeros(count), "radii": radii.clip(0.01)}
        self.state |= {"radial": np.zeros((2, count)), "rivals": random.integers(count, size=(count, KEPT))}
        self.sums, self.directions, self.below = (_padded(np.zeros((count, width))) for _ in range(3))
        self.norms, most = np.empty(count), np.diff(ancestors.indptr).max() + KEPT + TRIED
        self.rooms = [
            (
                np.empty(count, np.int32),
                np.empty(most, int),
                np.empty((most, 4)),
                _padded(0 * offsets),
                np.empty((count, 3)),
            )
            for _ in range(_threads(count))
        ]

    def _fanned(self) -> tuple[np.ndarray, np.ndarray]:
        """A start for the plane, where branches cannot pass each other: each gets its share of the circle."""
        sizes, count = self.tree[1], len(self.parent)
        angles = 2 * np.pi * (np.arange(count) + sizes / 2) / count
        sums, inner = np.c_[np.cos(angles), np.sin(angles)], self.parent >= 0
        # The shadow of a term at the radius r is about 2 exp(-r / 2) to each side.
        radii = np.where(sizes > 1, 2 * np.log(2 * count / (np.pi * sizes)), RADIUS).clip(0.01, RADIUS)
        return _padded((sums - sums[self.parent] * inner[:, None]) * count / _FAN_TURN), radii

    def _place(self) -> None:
        scales = np.where(self.parent < 0, 1, self.points.scales(self.state["radii"])[self.parent])
        if self.fanned:
            scales[:] = _FAN_TURN / len(scales)
        kernel.directions_of(self.parent, self.state["offsets"], scales, self.sums, self.norms, self.directions)

    def step(self, number: int, rate: float) -> float:
        """Take the step with this number, from 1, at this share of the full rate. Returns the mean loss."""
        self._place()
        state, (radial, slopes) = self.state, self.points.radial(self.state["radii"])
        rivals, seed = state["rivals"].copy(), int(np.random.default_rng([self.seed, number]).integers(2**62))

        def work(share: int, start: int, stop: int) -> float:
            marks, others, table, turning, moving = self.rooms[share]
            marks[:], turning[:], moving[:] = -1, 0, 0
            points, out = (self.directions, radial), (turning, moving, state["rivals"])
            return kernel.gradients(points, self.tree, rivals, seed, start, stop, (marks, others, table), out)

        loss = sum(threads.run(work, len(radial), len(self.rooms)))
        turning, moving = self.rooms[0][3:]
        for *_, more_turning, more_moving in self.rooms[1:]:
            turning += more_turning
            moving += more_moving
        adam = state["offsets"], state["means"], state["squares"]
        kernel.turn(self.parent, self.directions, self.norms, turning, self.below, adam, rate * _TURN_RATE, number)
        outward, (mean, square) = np.einsum("ij,ij->i", moving, slopes), state["radial"]
        mean += 0.1 * (outward - mean)
        square += 0.05 * (outward**2 - square)
        change = (
            rate
            * (_FAN_RATE if self.fanned else _RADIAL_RATE)
            * mean
            / (1 - 0.9**number)
            / np.sqrt(square / (1 - 0.95**number) + 1e-60)
        )
        state["radii"] = (state["radii"] - change).clip(1e-3, RADIUS)
        return loss / len(radial)

    def finish(self) -> None:
        """Give the points their places so far."""
        self._place()
        self.points.radii.numpy()[self.order] = self.state["radii"]
        self.points.directions.numpy()[self.order] = self.directions[:, : self.points.directions.size(1)]


def _threads(terms: int) -> int:
    return max(1, min(torch.get_num_threads(), _MOST_THREADS, terms // _LEAST_SHARE))


def _padded(rows: np.ndarray) -> np.ndarray:
    """A copy with whole packs in each row. Torch aligns it to cache lines, which NumPy does not."""
    padded = torch.zeros(len(rows), -(-rows.shape[1] // LANES) * LANES, dtype=torch.float64).numpy()
    padded[:, : rows.shape[1]] = rows
    return padded
