"""The optimiser of free points."""

from typing import NamedTuple

import numpy as np

from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.learners.embedding import kernel
from hyperform.learners.embedding.kernel import DRAWN_NEGATIVES, KEPT_NEGATIVES
from hyperform.learners.embedding.points import FreePoints, padded, thread_count
from hyperform.ops.cpu import threads

# Farther out, float64 would not keep Lorentz coordinates apart for a user who takes their inner products.
_MAX_RADIUS = 20.0
# A leaf starts at that radius, and each level above it at this share of the radius of the level below.
_LEVEL_RATIO = 0.88
_DIRECTION_RATE, _RADIUS_RATE = 0.15, 0.2
# In the plane, a step must not move a branch past its neighbours. So an offset's unit is this many radians divided by
# the number of terms, and radii move more slowly.
_PLANAR_OFFSET, _PLANAR_RADIUS_RATE = 1.0, 0.03


class Workspace(NamedTuple):
    """One thread's arrays. `kernel.gradients` describes them."""

    marks: np.ndarray
    partners: np.ndarray
    table: np.ndarray
    direction_gradients: np.ndarray
    radial_gradients: np.ndarray


class Descent:
    """Full-batch Adam on each term's radius, and on the offset of its direction from its parent's direction.

    So a term carries its whole branch along, and the far points, which could hardly turn by themselves, follow. All
    arrays here number the terms in the tree's depth-first `order`.

    Attributes:
        state: All that the next step depends on: the `offsets`, with Adam's `means` and `squares` for them; the
            `radii`, with both of Adam's moments in `radial`; and each term's nearest `negatives` so far.
    """

    def __init__(self, points: FreePoints, tree: Tree, seed: int) -> None:
        self.points = points
        self.order = order = tree.order
        self.seed = seed
        count, dimension = points.directions.shape
        self.is_planar = dimension == 2
        self.parent = np.where(tree.parent[order] < 0, -1, order.argsort()[tree.parent[order]])
        self.sizes = tree.sizes[order]
        ancestors = tree.ancestors[order][:, order].sorted_indices()
        self.tree = self.parent, self.sizes, ancestors.indptr.astype(np.int64), ancestors.indices.astype(np.int32)

        random = np.random.default_rng(seed)
        offsets = padded(random.normal(size=(count, dimension)) / dimension**0.5)
        radii = _MAX_RADIUS * _LEVEL_RATIO ** tree.heights[order]
        if (self.parent < 0).sum() == 1:
            # A single root starts at the origin.
            offsets[0], radii[0] = offsets[0] / 100, 0.01
        if self.is_planar:
            offsets, radii = self._planar_start()
        self.state = {
            "offsets": offsets,
            "means": 0 * offsets,
            "squares": np.zeros(count),
            "radii": radii.clip(0.01),
            "radial": np.zeros((2, count)),
            "negatives": random.integers(count, size=(count, KEPT_NEGATIVES)),
        }

        self.directions, self._sums, self._from_children = (padded(np.zeros((count, dimension))) for _ in range(3))
        self._norms = np.empty(count)
        most_partners = np.diff(ancestors.indptr).max() + KEPT_NEGATIVES + DRAWN_NEGATIVES
        self.workspaces = [
            Workspace(
                marks=np.empty(count, np.int32),
                partners=np.empty(most_partners, int),
                table=np.empty((most_partners, 4)),
                direction_gradients=padded(0 * offsets),
                radial_gradients=np.empty((count, 3)),
            )
            for _ in range(thread_count(count))
        ]

    def _planar_start(self) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and radii that give each branch its share of the circle, as branches cannot cross in the plane."""
        count = len(self.parent)
        angles = 2 * np.pi * (np.arange(count) + self.sizes / 2) / count
        directions = np.c_[np.cos(angles), np.sin(angles)]
        of_parents = directions[self.parent] * (self.parent >= 0)[:, None]
        # Seen from the origin, what lies behind a point at the radius r spans about 2 exp(-r / 2) to each side.
        radii = np.where(self.sizes > 1, 2 * np.log(2 * count / (np.pi * self.sizes)), _MAX_RADIUS)
        return padded((directions - of_parents) * count / _PLANAR_OFFSET), radii.clip(0.01, _MAX_RADIUS)

    def _compute_directions(self) -> None:
        scales = np.where(self.parent < 0, 1, self.points.offset_scales(self.state["radii"])[self.parent])
        if self.is_planar:
            scales[:] = _PLANAR_OFFSET / len(scales)
        kernel.directions_of(self.parent, self.state["offsets"], scales, self._sums, self._norms, self.directions)

    def step(self, number: int, rate: float) -> float:
        """Take the step with this number, counted from 1, at this share of the full rate. Returns the mean loss."""
        self._compute_directions()
        radial, radial_derivatives = self.points.radial(self.state["radii"])
        loss, direction_gradients, radial_gradients = self._gradients(radial, number)
        adam = self.state["offsets"], self.state["means"], self.state["squares"]
        kernel.step_offsets(
            self.parent,
            self.directions,
            self._norms,
            direction_gradients,
            self._from_children,
            adam,
            rate * _DIRECTION_RATE,
            number,
        )
        self._step_radii(np.einsum("ij,ij->i", radial_gradients, radial_derivatives), rate, number)
        return loss / len(radial)

    def _gradients(self, radial: np.ndarray, number: int) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss, and its gradients by the directions and the radial functions. The negatives are renewed."""
        negatives = self.state["negatives"].copy()
        seed = int(np.random.default_rng([self.seed, number]).integers(2**62))

        def work(thread: int, start: int, stop: int) -> float:
            marks, partners, table, direction_gradients, radial_gradients = self.workspaces[thread]
            marks[:], direction_gradients[:], radial_gradients[:] = -1, 0, 0
            points, out = (self.directions, radial), (direction_gradients, radial_gradients, self.state["negatives"])
            return kernel.gradients(points, self.tree, negatives, seed, start, stop, (marks, partners, table), out)

        loss = sum(threads.run(work, len(radial), len(self.workspaces)))
        first, *others = self.workspaces
        for workspace in others:
            first.direction_gradients[:] += workspace.direction_gradients
            first.radial_gradients[:] += workspace.radial_gradients
        return loss, first.direction_gradients, first.radial_gradients

    def _step_radii(self, gradient: np.ndarray, rate: float, number: int) -> None:
        """One step of Adam, with betas of 0.9 and 0.95."""
        mean, square = self.state["radial"]
        mean += 0.1 * (gradient - mean)
        square += 0.05 * (gradient**2 - square)
        rate *= _PLANAR_RADIUS_RATE if self.is_planar else _RADIUS_RATE
        change = rate * mean / (1 - 0.9**number) / np.sqrt(square / (1 - 0.95**number) + 1e-60)
        self.state["radii"] = (self.state["radii"] - change).clip(1e-3, _MAX_RADIUS)

    def update_points(self) -> None:
        """Write the current radii and directions into the points."""
        self._compute_directions()
        self.points.radii.numpy()[self.order] = self.state["radii"]
        self.points.directions.numpy()[self.order] = self.directions[:, : self.points.directions.size(1)]
