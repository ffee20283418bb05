"""The optimiser of a map."""

import math

import numpy as np
import torch

from hyperform.learners.maps import kernel
from hyperform.learners.maps.kernel import Loss, Pairs
from hyperform.ops.cpu import threads

# Each thread has a gradient of all the points, so there are only a few, and each takes at least so many nodes.
_MOST_THREADS, _FEWEST_NODES = 8, 512


class Descent:
    """Full-batch Adam on each node's step from its parent, so that a node carries its whole branch along.

    Args:
        parents: As `kernel` describes them. Where all are -1, each point moves by itself.
        steps: `[nodes, dimension]`, where they start.
        curved: Whether the space is hyperbolic.

    Attributes:
        state: All that the next step depends on: the `steps`, and Adam's `means` and `squares` for them.
    """

    def __init__(self, parents: np.ndarray, steps: np.ndarray, curved: bool) -> None:
        self.parents = parents.astype(np.int64)
        self.curved = curved
        count, dimension = steps.shape
        self.state = {"steps": np.ascontiguousarray(steps), "means": np.zeros(steps.shape), "squares": np.zeros(count)}
        self._points = np.zeros((count, dimension + 1))
        thread_count = max(1, min(torch.get_num_threads(), _MOST_THREADS, count // _FEWEST_NODES))
        self._gradients = [np.zeros_like(self._points) for _ in range(thread_count)]

    def points(self, scale: float) -> np.ndarray:
        """Each node's Lorentz coordinates without the time, or Euclidean ones. Each call overwrites them."""
        kernel.place_points(self.parents, self.state["steps"], scale, self.curved, self._points)
        return self._points[:, :-1]

    def gradients(self, pairs: Pairs, loss: Loss, seed: int) -> tuple[float, np.ndarray, float]:
        """The loss on pairs that the seed draws, and its derivatives by the steps and by the logarithm of the scale.

        The derivatives by the steps have a last column that means nothing.
        """
        self.points(loss.scale)

        def work(thread: int, start: int, stop: int) -> tuple[float, float]:
            gradients = self._gradients[thread]
            gradients[:] = 0
            scratch = np.empty(kernel.TABLE_SHAPE[0], np.int64), np.zeros(kernel.TABLE_SHAPE)
            return kernel.pair_gradients(self._points, self.curved, pairs, loss, seed, start, stop, *scratch, gradients)

        total, by_scale = map(math.fsum, zip(*threads.run(work, len(self.parents), len(self._gradients)), strict=True))
        gradients, *others = self._gradients
        for other in others:
            gradients += other
        steps = self.state["steps"]
        kernel.step_gradients(self.parents, steps, loss.scale, self.curved, self._points, gradients)
        return total, gradients, by_scale + float(np.einsum("ij,ij->", steps, gradients[:, :-1]))

    def step(self, pairs: Pairs, loss: Loss, seed: int, rates: np.ndarray, number: int) -> tuple[float, float]:
        """Take the step with this number, counted from 1, at each node's rate.

        Returns:
            For a mean node, the loss and its derivative by the logarithm of the scale.
        """
        total, gradients, by_scale = self.gradients(pairs, loss, seed)
        kernel.adam(self.state["steps"], gradients, self.state["means"], self.state["squares"], rates, number)
        return total / len(rates), by_scale / len(rates)
