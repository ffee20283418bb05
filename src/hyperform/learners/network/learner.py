"""The learners that train one network by gradient descent: on the nodes of a graph, or on whole objects."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import nn

from hyperform.data.dataset import Graph, Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.preprocessing.settings import FEATURES_KEPT, FeatureSettings
from hyperform.data.targets import Targets
from hyperform.geometry import Space
from hyperform.geometry.precision import widen
from hyperform.learners.base import Embedding, Explanation, State, SupervisedLearner, encodings_from_json, fit_encodings
from hyperform.learners.network import explain
from hyperform.learners.network.objective import SupervisedObjective
from hyperform.learners.network.options import NetworkOptions, Shape
from hyperform.learners.outputs import to_prediction
from hyperform.options import JsonObject
from hyperform.tasks.supervised.prediction import Prediction
from hyperform.training import inference, selection
from hyperform.training.loaders import Loader
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph
from hyperform.training.loaders.objects import EncodedBatches, ObjectBatches
from hyperform.training.loop import Objective
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device

# Past this size in edges, of which a node costs 20, even a network that trained on a whole graph predicts in parts.
_WHOLE_UP_TO = 20_000_000


class NetworkLearner(SupervisedLearner[NetworkOptions]):
    """One network. Its subclasses say how it is built, and how the data reach it."""

    def __init__(self, options: NetworkOptions, preparation: Preparation, targets: Targets) -> None:
        super().__init__(options, preparation, targets)
        shape = Shape(
            in_channels=preparation.in_channels,
            out_channels=targets.width,
            edge_dim=preparation.edge_dim,
            graph_dim=preparation.graph_dim,
            oriented=preparation.oriented,
            regression=not targets.classes,
        )
        self.network = self._build(shape)
        self.networks = [self.network]

    @abstractmethod
    def _build(self, shape: Shape) -> nn.Module: ...

    @staticmethod
    @abstractmethod
    def _loader(
        options: NetworkOptions, preparation: Preparation, data: Graph, device: torch.device, training: bool = False
    ) -> Loader: ...

    @classmethod
    def _objective(
        cls,
        options: NetworkOptions,
        preparation: Preparation,
        targets: Targets,
        data: Graph,
        train: np.ndarray,
        val: np.ndarray,
    ) -> Objective:
        assert data.targets is not None
        return SupervisedObjective(
            cls._loader(options, preparation, data, find_device(options.device), training=True),
            targets,
            targets.encode(data.targets),
            train,
            val,
            options.metric,
            options.balance,
            consistency=options.consistency,
            full_batch=options.needs_all_nodes,
        )

    @classmethod
    def fit(cls, options: NetworkOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        """Train a candidate for each value of the options that are left to validation, and keep the best."""
        device = find_device(options.device)
        # Candidates that encode the features alike share their data, which may be large.
        shared: dict[FeatureSettings, tuple[Preparation, Targets, Objective]] = {}

        def candidate(chosen: dict[str, object]) -> selection.Training[Self]:
            candidate_options = options.updated(chosen)
            features = candidate_options.feature_settings()
            if features not in shared:
                encodings = fit_encodings(candidate_options, data, train, val)
                shared[features] = (*encodings, cls._objective(candidate_options, *encodings, data, train, val))
            preparation, targets, objective = shared[features]

            def build() -> tuple[Self, nn.Module, JsonObject]:
                learner = cls(candidate_options, preparation, targets)
                return learner, learner.network, learner.record()

            schedule = candidate_options.schedule(validated=len(val) > 0)
            candidate_monitor = replace(monitor, chosen={**monitor.chosen, **chosen})
            return selection.Training(build, objective, schedule, options.seed, device, candidate_monitor)

        raced = len(val) >= selection.RACED_FROM and (options.needs_all_nodes or not options.fanout)
        best: selection.Training[Self]
        if raced:
            best = selection.best_by_racing(candidate, options.open_choices)
        else:
            best = selection.best_in_turn(candidate, options.open_choices)
        best.owner.history = best.history
        return best.owner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> Prediction:
        outputs = torch.zeros(0, self.targets.width)
        if len(items):
            loader = self._loader(self.options, self.preparation, data, device)
            outputs = inference.all_outputs(loader, self.network.to(device), items)
        return to_prediction(self.targets, outputs, data.name)

    def state(self) -> State:
        return State(self.encodings_to_json(), self.network.state_dict())

    @classmethod
    def from_state(cls, options: NetworkOptions, state: State) -> Self:
        learner = cls(options, *encodings_from_json(state.config))
        learner.network.load_state_dict(state.tensors)
        return learner

    @property
    def _embedding_network(self) -> nn.Module:
        """The part of the network that `inference.points` takes."""
        return self.network

    @torch.no_grad()
    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding:
        """Each node's point, or each object's centroid."""
        loader = self._loader(self.options, self.preparation, data, device)
        points = inference.points(loader, self._embedding_network.to(device).eval(), items)
        points = widen(inference.finite(points, data.name))
        space: Space | None = getattr(getattr(self.network, "encoder", self.network), "space", None)
        if space is None or space.is_flat:
            return Embedding(points.cpu().double().numpy(), 0.0)
        return Embedding(inference.lorentz_coordinates(points, space), space.c.item())


class NodeNetwork(NetworkLearner):
    """A graph network that predicts for the nodes of one graph."""

    def _build(self, shape: Shape) -> nn.Module:
        return self.options.build(shape)

    @staticmethod
    def _loader(
        options: NetworkOptions, preparation: Preparation, data: Graph, device: torch.device, training: bool = False
    ) -> WholeGraph | SampledGraph:
        is_large = 20 * len(data.nodes) + data.edge_index.shape[1] > _WHOLE_UP_TO
        if options.fanout or (is_large and not training):
            return SampledGraph(data, preparation, options.batch_size or 1, options.fanout, device)
        return WholeGraph(preparation(data), device)


class ObjectNetwork(NetworkLearner):
    """A network that predicts for whole graphs, molecules, paths or meshes."""

    def _build(self, shape: Shape) -> nn.Module:
        return self.options.build_pooled(shape)

    @staticmethod
    def _loader(
        options: NetworkOptions, preparation: Preparation, data: Graph, device: torch.device, training: bool = False
    ) -> ObjectBatches:
        assert isinstance(data, Objects)
        batch_size = options.batch_size or 1
        if len(data.nodes) * preparation.in_channels > FEATURES_KEPT:
            return EncodedBatches(data, preparation, options.reads_triangles, batch_size, options.rotate, device)
        return ObjectBatches(preparation.objects(data, options.reads_triangles), batch_size, options.rotate, device)

    def explain(
        self, data: Objects, items: np.ndarray, classes: Sequence[int], device: torch.device
    ) -> Explanation | None:
        """What each simplex adds to these objects' predictions, if the readout is by forms."""
        loader = self._loader(self.options, self.preparation, data, device)
        graphs = [loader.graph(np.array([item])) for item in items]
        return explain.by_forms(self.network.to(device).eval(), graphs, self.targets, classes)
