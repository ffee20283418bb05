"""The learner that gives each node of a graph a free point."""

from typing import Self

import numpy as np
import torch

from hyperform.data.dataset import Graph
from hyperform.learners.base import Embedding, Learner, State
from hyperform.learners.maps.options import MapOptions
from hyperform.learners.maps.points import MapPoints
from hyperform.tasks.embed.scoring import MapPrediction
from hyperform.training.monitor import Monitor


class GraphMap(Learner[MapOptions, Graph, MapPrediction]):
    """Free points that keep a graph's distances. Every node gets one, and only pairs of nodes are held out."""

    def __init__(self, options: MapOptions, nodes: int) -> None:
        super().__init__(options)
        self.points = MapPoints(nodes, options.hidden, options.is_hyperbolic)
        self.networks = [self.points]

    @classmethod
    def fit(cls, options: MapOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        learner = cls(options, len(data.ids))
        checkpoint = monitor.checkpoint(learner.record())
        learner.history = learner.points.fit(data, options.seed, options.epochs, checkpoint, monitor)
        learner.details = {"scale": float(learner.points.scale)}
        return learner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> MapPrediction:
        """The points of some nodes of the graph that it was trained on."""
        return self.points.prediction().take(items)

    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding:
        return Embedding(self.points.coordinates()[items], self.points.curvature)

    @property
    def size(self) -> int:
        return self.points.points.numel()

    def state(self) -> State:
        return State({"nodes": len(self.points.points)}, self.points.state_dict())

    @classmethod
    def from_state(cls, options: MapOptions, state: State) -> Self:
        learner = cls(options, state.config["nodes"])
        learner.points.load_state_dict(state.tensors)
        return learner
