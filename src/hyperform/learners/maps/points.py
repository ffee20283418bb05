"""The points of a map as a learner holds them, and their training with checkpoints."""

import math

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Graph
from hyperform.learners.fitted_arrays import OnCPU
from hyperform.learners.maps.training import EuclideanTraining, HyperbolicTraining, MapProblem, Training, best_start
from hyperform.tasks.embed.distances import ShortestPaths
from hyperform.tasks.embed.scoring import MapPrediction
from hyperform.training import loop
from hyperform.training.checkpoints import Checkpoint
from hyperform.training.monitor import Monitor


class MapPoints(OnCPU):
    """A free point for each node. A hyperbolic map also keeps a Euclidean map of the nodes, as its baseline."""

    points: Tensor  # Lorentz coordinates without the time, or Euclidean ones
    euclidean: Tensor
    scale: Tensor  # the distance between two points that stands for the distance 1 in the graph

    def __init__(self, nodes: int, dimension: int, is_hyperbolic: bool) -> None:
        super().__init__()
        self.curvature = float(is_hyperbolic)
        self.register_buffer("points", torch.zeros(nodes, dimension, dtype=torch.float64))
        self.register_buffer("euclidean", torch.zeros(nodes, dimension if is_hyperbolic else 0, dtype=torch.float64))
        self.register_buffer("scale", torch.ones((), dtype=torch.float64))

    def coordinates(self) -> np.ndarray:
        return self.points.numpy()

    def prediction(self) -> MapPrediction:
        return MapPrediction(self.coordinates(), self.curvature, self.euclidean.numpy() if self.curvature else None)

    def fit(self, graph: Graph, seed: int, epochs: int, checkpoint: Checkpoint, monitor: Monitor) -> list[loop.Epoch]:
        """Train the points, from the checkpoint if it has a state, and return the history."""
        history: list[loop.Epoch] = []
        if earlier := checkpoint.earlier:
            history = earlier.history
            self.load_state_dict(earlier.best)
            if len(history) >= epochs:
                return history
        problem = MapProblem(ShortestPaths.of(graph), seed, keeps_neighbours=graph.layout.edgeless)
        training: Training = EuclideanTraining(problem, self.points.size(1), epochs)
        if self.curvature:
            if not earlier:
                self.euclidean.numpy()[:] = training.run()
            # A training that goes on takes its steps from the checkpoint, whatever it starts from.
            start = self.euclidean.numpy() if earlier else best_start(problem, self.euclidean.numpy(), epochs)
            training = HyperbolicTraining(problem, start, epochs)
        if earlier and earlier.running:
            training.state |= {name: tensor.numpy().copy() for name, tensor in earlier.running.items()}
        with checkpoint.open_until(math.inf), monitor.epochs(epochs) as report:
            for epoch in range(len(history), epochs):
                loss = training.run_epoch(epoch)
                self.points.numpy()[:] = training.coordinates()
                self.scale.fill_(training.scale)
                history = [*history, loop.Epoch(epoch + 1, 1 - epoch / epochs, loss, val_loss=math.nan, val=math.nan)]
                running = (
                    {name: torch.tensor(array) for name, array in training.state.items()}
                    if len(history) < epochs
                    else None
                )
                checkpoint.keep(loop.State(history, loop.copied(self.state_dict()), running))
                report(history[-1])
        return history
