"""The learner of a hierarchy: a free point for each term, and a placer of new terms."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np
import torch

from hyperform.data.dataset import Graph
from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.learners.base import Embedding, Learner, State
from hyperform.learners.embedding.descent import Descent
from hyperform.learners.embedding.options import EmbeddingOptions
from hyperform.learners.embedding.points import EuclideanPoints, FreePoints, HyperbolicPoints
from hyperform.learners.maps.points import MapPoints
from hyperform.learners.placer.learner import TERMS_FILE, Placer, stored_hierarchy
from hyperform.learners.placer.options import NO_TEXT
from hyperform.tasks.embed.scoring import MapPrediction
from hyperform.tasks.hierarchy.prediction import HierarchyPrediction
from hyperform.training import loop
from hyperform.training.monitor import Monitor
from hyperform.training.processes import seeded

_STEPS_AN_EPOCH = 10
# With more terms, reconstruction is measured on a sample.
_MOST_RECONSTRUCTED = 5000
# The names of the placer's tensors start with this.
_PLACER = "placer."

PointsT = TypeVar("PointsT", FreePoints, MapPoints)


class TermEmbedding(Learner[EmbeddingOptions, Hierarchy, HierarchyPrediction], Generic[PointsT]):
    """A free point for each term, and a placer of new terms. A subclass says what the points keep.

    The points are trained on every link. The placer, which only a hierarchy with text has, is trained on the training
    terms alone, and never sees the points. It is no model that a user can name, so its state is part of this one's.
    """

    def __init__(self, options: EmbeddingOptions, hierarchy: Hierarchy, placer: Placer | None = None) -> None:
        super().__init__(options)
        self.hierarchy = hierarchy
        self.placer = placer
        self.points: PointsT = self._new_points()
        self.networks = [self.points]
        self.members = [] if placer is None else [placer]

    @classmethod
    def fit(
        cls, options: EmbeddingOptions, data: Hierarchy, train: np.ndarray, val: np.ndarray, monitor: Monitor
    ) -> Self:
        learner = cls(options, data)
        learner._train_points(monitor)
        # The placer has no checkpoint. It follows from the seed, so a resumed run trains it again.
        if options.text_model != NO_TEXT and data.has_text:
            learner.placer = Placer.fit(options, data, train, val, monitor)
            learner.members = [learner.placer]
        return learner

    @abstractmethod
    def _new_points(self) -> PointsT: ...

    @abstractmethod
    def _train_points(self, monitor: Monitor) -> None: ...

    @abstractmethod
    def _polar_points(self) -> FreePoints:
        """The points as radii and directions."""

    def _map(self) -> MapPrediction | None:
        """The points as a map, if they are to keep distances."""
        return None

    def predict(self, data: Hierarchy, items: np.ndarray, device: torch.device) -> HierarchyPrediction:
        placements = None if self.placer is None else self.placer.predict(data, items, device)
        return HierarchyPrediction(self._reconstruction, self._map(), placements)

    @cached_property
    def _reconstruction(self) -> float:
        tree = self.hierarchy.tree
        terms = np.random.default_rng(0).permutation(np.flatnonzero(tree.depths))[:_MOST_RECONSTRUCTED]
        return float(self._polar_points().average_precisions(tree.ancestors, terms).mean())

    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding:
        """The points of some terms of the hierarchy that it was trained on."""
        return Embedding(self.points.coordinates()[items], self.points.curvature)

    @property
    def size(self) -> int:
        """The number of the points' coordinates. The placer is the same for both models, and is not counted."""
        return len(self.hierarchy.ids) * self.options.hidden

    def state(self) -> State:
        tensors = dict(self.points.state_dict())
        if self.placer is None:
            return State({"placer": None}, tensors, files={TERMS_FILE: self.hierarchy.to_json()})
        of_placer = self.placer.state()
        tensors |= {_PLACER + name: tensor for name, tensor in of_placer.tensors.items()}
        return State({"placer": of_placer.config}, tensors, files=of_placer.files)

    @classmethod
    def from_state(cls, options: EmbeddingOptions, state: State) -> Self:
        of_points = {name: tensor for name, tensor in state.tensors.items() if not name.startswith(_PLACER)}
        if state.config["placer"] is None:
            learner = cls(options, stored_hierarchy(state))
        else:
            of_placer = {name.removeprefix(_PLACER): state.tensors[name] for name in state.tensors.keys() - of_points}
            placer = Placer.from_state(options, State(state.config["placer"], of_placer, files=state.files))
            learner = cls(options, placer.hierarchy, placer)
        learner.points.load_state_dict(of_points)
        return learner


class DistanceEmbedding(TermEmbedding[MapPoints]):
    """Points whose distances are those of the shortest paths between the terms."""

    def _new_points(self) -> MapPoints:
        return MapPoints(len(self.hierarchy.ids), self.options.hidden, self.options.is_hyperbolic)

    def _train_points(self, monitor: Monitor) -> None:
        checkpoint = monitor.checkpoint(self.record())
        self.history = self.points.fit(self.hierarchy, self.options.seed, self.options.epochs, checkpoint, monitor)
        self.details = {"scale": float(self.points.scale)}

    def _polar_points(self) -> FreePoints:
        points_class = HyperbolicPoints if self.options.is_hyperbolic else EuclideanPoints
        return points_class.from_coordinates(self.points.coordinates())

    def _map(self) -> MapPrediction:
        return self.points.prediction()


class AncestorEmbedding(TermEmbedding[FreePoints]):
    """Points at which each term's ancestors are nearer to it than all other terms."""

    def _new_points(self) -> FreePoints:
        points_class = HyperbolicPoints if self.options.is_hyperbolic else EuclideanPoints
        return points_class(len(self.hierarchy.ids), self.options.hidden)

    def _train_points(self, monitor: Monitor) -> None:
        """Train the points, from the checkpoint if there is one. The rate falls to 0 over the second half."""
        with seeded(self.options.seed, torch.device("cpu")):
            descent = Descent(self.points, self.hierarchy.tree, seed=int(torch.randint(2**31, ())))
        epochs, checkpoint = self.options.epochs, monitor.checkpoint(self.record())
        history: list[loop.Epoch] = []
        if earlier := checkpoint.earlier:
            history = earlier.history
            self.points.load_state_dict(earlier.best)
            descent.state |= {name: tensor.numpy().copy() for name, tensor in (earlier.running or {}).items()}
        with checkpoint.open_until(math.inf), monitor.epochs(epochs) as report:
            for epoch in range(len(history), epochs):
                for step in range(epoch * _STEPS_AN_EPOCH, (epoch + 1) * _STEPS_AN_EPOCH):
                    rate = min(1, 2 * (1 - step / (epochs * _STEPS_AN_EPOCH)))
                    loss = descent.step(step + 1, rate)
                descent.update_points()
                history = [*history, loop.Epoch(epoch + 1, rate, loss, val_loss=math.nan, val=math.nan)]
                running = loop.copied(descent.state) if len(history) < epochs else None
                checkpoint.keep(loop.State(history, loop.copied(self.points.state_dict()), running))
                report(history[-1])
        self.history = history

    def _polar_points(self) -> FreePoints:
        return self.points
