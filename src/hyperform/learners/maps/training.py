"""The schedules by which a Euclidean and a hyperbolic map are trained."""

import math
from abc import ABC, abstractmethod

import numpy as np

from hyperform.learners.maps.descent import Descent
from hyperform.learners.maps.kernel import SOFT_RADIUS, Loss, Pairs
from hyperform.learners.maps.pairs import PairSampler
from hyperform.learners.maps.start import SpanningTree, classical_layout, spanning_tree
from hyperform.tasks.embed.distances import ShortestPaths

STEPS_AN_EPOCH = 30
# No point lies farther out, where float32 could not tell it from the boundary of the Poincare ball.
MAX_RADIUS = 14.0
LOSS = Loss(
    scale=1.0, tolerance=0.02, shortest=0.05, near_weight=0.06, apart_weight=0.1, neighbour_weight=0.0, temperature=0.1
)
# For vectors, whose nearest neighbours matter more than their exact distances.
NEIGHBOUR_LOSS = LOSS._replace(neighbour_weight=1.0)
# The first learning rate of a Euclidean point is this share of the mean distance from the centre, and that of a
# hyperbolic step is this share of its edge's length.
_FLAT_RATE, _STEP_RATE = 0.12, 0.15
# The scale starts where the farthest node has this radius, and its logarithm is learned at this rate.
_FIRST_RADIUS, _SCALE_RATE = 3.0, 8.0
# The Euclidean map's loss begins as the squared error, which has fewer local minima.
_FIRST_TOLERANCE = 1.0
# In the plane so many starts are tried, each for this fraction of the epochs, unless that leaves too few to tell.
_STARTS, _TRIAL_SHARE, _FEWEST_TRIAL_EPOCHS = 6, 7, 3
_LOSS_SAMPLES = 10


class MapProblem:
    """What the Euclidean and the hyperbolic map of a graph share. Inside, the nodes are in the order of the `tree`."""

    def __init__(self, graph: ShortestPaths, seed: int, keeps_neighbours: bool) -> None:
        self.tree: SpanningTree = spanning_tree(graph)
        self.unit = graph.unit
        self.seed = seed
        self.loss = NEIGHBOUR_LOSS if keeps_neighbours else LOSS
        self.sampler = PairSampler(graph.renumbered(self.tree.order), self.tree.depths, seed)


class Training(ABC):
    """The training of one map. Each epoch has new landmarks, and the learning rate falls to 0 over the epochs.

    Attributes:
        state: The arrays on which the next epoch depends.
    """

    def __init__(self, problem: MapProblem, descent: Descent, epochs: int) -> None:
        self.problem = problem
        self.descent = descent
        self.epochs = epochs
        self.state = descent.state

    def run_epoch(self, epoch: int) -> float:
        """Train the epoch with this number, counted from 0. Returns the last step's loss."""
        pairs = self.problem.sampler.draw(epoch)
        for step in range(epoch * STEPS_AN_EPOCH, (epoch + 1) * STEPS_AN_EPOCH):
            progress = step / (self.epochs * STEPS_AN_EPOCH)
            seed = int(np.random.default_rng([self.problem.seed, step]).integers(2**62))
            loss, by_scale = self.descent.step(pairs, self._loss(progress), seed, self._rates(progress), step + 1)
            self._step_scale(by_scale, progress, step + 1)
        return loss

    def run(self) -> np.ndarray:
        """Train all epochs, and return the `coordinates`."""
        for epoch in range(self.epochs):
            self.run_epoch(epoch)
        return self.coordinates()

    def loss_on(self, pairs: Pairs) -> float:
        """The present loss, on a fixed sample of these pairs."""
        return math.fsum(self.descent.gradients(pairs, self._loss(1), seed << 40)[0] for seed in range(_LOSS_SAMPLES))

    def coordinates(self) -> np.ndarray:
        """`[nodes, dimension]`, in the graph's own order: Lorentz coordinates without the time, or Euclidean ones."""
        return self._points()[self.problem.tree.order.argsort()]

    @property
    @abstractmethod
    def scale(self) -> float:
        """The distance between two points that stands for the distance 1 in the graph."""

    @abstractmethod
    def _points(self) -> np.ndarray: ...

    @abstractmethod
    def _loss(self, progress: float) -> Loss: ...

    @abstractmethod
    def _rates(self, progress: float) -> np.ndarray: ...

    @abstractmethod
    def _step_scale(self, gradient: float, progress: float, number: int) -> None: ...


class EuclideanTraining(Training):
    """Stress minimisation from classical scaling. Each point moves by itself, and distances keep the graph's units."""

    def __init__(self, problem: MapProblem, dimension: int, epochs: int, attempt: int = 0) -> None:
        layout = classical_layout(problem.tree.joined, dimension, problem.seed + attempt)
        super().__init__(problem, Descent(np.full(len(layout), -1), layout, curved=False), epochs)

    @property
    def scale(self) -> float:
        return 1.0

    def _points(self) -> np.ndarray:
        points = self.descent.points(self.problem.unit)
        return points - points[0]

    def _loss(self, progress: float) -> Loss:
        loss = self.problem.loss
        return loss._replace(tolerance=loss.tolerance + _FIRST_TOLERANCE * max(0, 1 - 2 * progress))

    def _rates(self, progress: float) -> np.ndarray:
        depths = self.problem.tree.depths
        return np.full(len(depths), _FLAT_RATE * depths.mean() * (1 - progress) ** 2)

    def _step_scale(self, gradient: float, progress: float, number: int) -> None:
        """Euclidean space looks the same at every scale."""


class HyperbolicTraining(Training):
    """Each node's step starts with its edge's length, in the direction in which a Euclidean map has the node.

    The scale starts small, where the space is almost flat and branches can still pass each other, and is learned. It
    grows for a tree until the points reach the greatest radius, and shrinks for a graph that flat space holds better.
    """

    def __init__(self, problem: MapProblem, flat: np.ndarray, epochs: int) -> None:
        tree = problem.tree
        directions = flat[tree.order] - flat[tree.order[0]]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-300)
        super().__init__(problem, Descent(tree.parents, directions * tree.lengths[:, None], curved=True), epochs)
        # The root stays at the origin.
        self._step_rates = _STEP_RATE * tree.lengths.clip(0.1) * (tree.parents >= 0)
        self._most_scale = 2 * SOFT_RADIUS / tree.depths.max()
        # Its logarithm, for a mean edge, and Adam's two moments.
        self.state["scale"] = np.array([math.log(_FIRST_RADIUS / tree.depths.max()), 0, 0])

    @property
    def scale(self) -> float:
        return math.exp(self.state["scale"][0]) / self.problem.unit

    def _points(self) -> np.ndarray:
        return within_max_radius(self.descent.points(math.exp(self.state["scale"][0])))

    def _loss(self, progress: float) -> Loss:
        return self.problem.loss._replace(scale=math.exp(self.state["scale"][0]))

    def _rates(self, progress: float) -> np.ndarray:
        return self._step_rates * (1 - progress)

    def _step_scale(self, gradient: float, progress: float, number: int) -> None:
        logarithm, mean, square = self.state["scale"]
        mean += 0.1 * (gradient - mean)
        square += 0.05 * (gradient**2 - square)
        rate = min(0.05, _SCALE_RATE / (self.epochs * STEPS_AN_EPOCH)) * (1 - progress)
        logarithm -= rate * mean / math.sqrt(square / (1 - 0.95**number) + 1e-60)
        self.state["scale"][:] = min(logarithm, math.log(self._most_scale)), mean, square


def best_start(problem: MapProblem, flat: np.ndarray, epochs: int) -> np.ndarray:
    """The Euclidean map from which to train a hyperbolic one: `flat`, or in the plane the best of several.

    In the plane branches cannot pass each other, so their order in the start decides how good the map can become. A
    short training from each start tells them apart.
    """
    trial_epochs = epochs // _TRIAL_SHARE
    if flat.shape[1] != 2 or trial_epochs < _FEWEST_TRIAL_EPOCHS:
        return flat

    def loss_from(start: np.ndarray) -> float:
        training = HyperbolicTraining(problem, start, trial_epochs)
        training.run()
        return training.loss_on(problem.sampler.draw(trial_epochs))

    others = (EuclideanTraining(problem, 2, trial_epochs, attempt).run() for attempt in range(1, _STARTS))
    return min([flat, *others], key=loss_from)


def within_max_radius(points: np.ndarray) -> np.ndarray:
    """A copy of Lorentz coordinates in which any point beyond `MAX_RADIUS` is drawn in to it."""
    return points / (np.linalg.norm(points, axis=1, keepdims=True) / math.sinh(MAX_RADIUS)).clip(1)
