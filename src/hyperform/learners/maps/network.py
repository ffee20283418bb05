"""The learner whose network computes a node's point from its features, and so has points for nodes that are new."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.data.dataset import Graph
from hyperform.data.preprocessing.preparation import EncodedGraph, Preparation
from hyperform.geometry import hyperboloid
from hyperform.learners.base import Embedding, Learner, State
from hyperform.learners.maps.kernel import FAR_PAIRS, NEAR_PAIRS, SOFT_RADIUS, Pairs
from hyperform.learners.maps.options import NetworkMapOptions
from hyperform.learners.maps.pairs import PairSampler
from hyperform.learners.maps.points import MapPoints
from hyperform.learners.maps.training import LOSS
from hyperform.models import HKN
from hyperform.tasks.embed.distances import ShortestPaths
from hyperform.tasks.embed.scoring import MapPrediction
from hyperform.training.loop import Epoch
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device, seeded

_WIDTH, _STEPS_AN_EPOCH = 32, 10


class MapNetwork(nn.Module):
    """An `HKN` whose outputs are tangent vectors at the origin of the map's space, or else the map's flat points."""

    def __init__(self, in_channels: int, options: NetworkMapOptions, is_hyperbolic: bool) -> None:
        super().__init__()
        self.is_hyperbolic = is_hyperbolic
        manifold = "lorentz" if is_hyperbolic else "euclidean"
        self.network = HKN(
            in_channels, _WIDTH, options.layers, options.hidden, manifold=manifold, relative=False, share=0.5
        )

    def forward(self, graph: EncodedGraph) -> Tensor:
        """`[nodes, dimension]` in float64 on the CPU: Lorentz coordinates without the time, or Euclidean ones."""
        outputs = self.network(graph.x, graph.edge_index).cpu().double()
        return hyperboloid.expmap0(hyperboloid.bound(outputs, SOFT_RADIUS)) if self.is_hyperbolic else outputs

    def distances(self, points: Tensor, others: Tensor) -> Tensor:
        return hyperboloid.dist(points, others)[..., 0] if self.is_hyperbolic else (points - others).norm(dim=-1)


class NetworkMap(Learner[NetworkMapOptions, Graph, MapPrediction]):
    """A network that is trained on the training nodes alone: it sees no other node's features, edges or distances.

    The distances between training nodes are those of the whole graph. A hyperbolic network is trained beside its flat
    twin, whose points are its baseline.

    Attributes:
        points: Those of all the nodes of the graph that it was trained on.
    """

    def __init__(self, options: NetworkMapOptions, preparation: Preparation, nodes: int) -> None:
        super().__init__(options)
        self.preparation = preparation
        is_hyperbolic = options.manifold != "euclidean"
        self.network = MapNetwork(preparation.in_channels, options, is_hyperbolic)
        self.points = MapPoints(nodes, options.hidden, is_hyperbolic)
        self.networks = [self.network]
        self._stored = nn.ModuleDict({"network": self.network, "points": self.points})

    @classmethod
    def fit(cls, options: NetworkMapOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        device = find_device(options.device)
        preparation = Preparation.fit(data, train, options.feature_settings())
        is_training_edge = np.isin(data.edge_index, train).all(0)
        training_graph = _encoded(preparation, data, data.edge_index[:, is_training_edge]).to(device)
        whole_graph = _encoded(preparation, data, data.edge_index).to(device)
        paths = ShortestPaths.of(data)
        sampler = PairSampler(paths, np.zeros(len(paths)), options.seed)

        def trained_points(network: MapNetwork, monitor: Monitor) -> tuple[Tensor, list[Epoch]]:
            history = []
            with monitor.epochs(options.epochs) as report:
                for epoch in _train(network.to(device), training_graph, sampler, train, options):
                    history.append(epoch)
                    report(epoch)
            with torch.no_grad():
                return network.eval()(whole_graph), history

        with seeded(options.seed, device):
            learner = cls(options, preparation, len(data.ids))
            learner.points.points[:], learner.history = trained_points(learner.network, monitor)
            if learner.network.is_hyperbolic:
                twin = MapNetwork(preparation.in_channels, options, is_hyperbolic=False)
                learner.points.euclidean[:], _ = trained_points(twin, replace(monitor, title="The flat twin"))
        return learner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> MapPrediction:
        """The points of some nodes of the graph that it was trained on."""
        return self.points.prediction().take(items)

    @torch.no_grad()
    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding:
        """The points of some nodes of any graph."""
        graph = _encoded(self.preparation, data, data.edge_index).to(device)
        return Embedding(self.network.to(device).eval()(graph).numpy()[items], self.points.curvature)

    def state(self) -> State:
        config = {"nodes": len(self.points.points), "preparation": self.preparation.to_json()}
        return State(config, self._stored.state_dict())

    @classmethod
    def from_state(cls, options: NetworkMapOptions, state: State) -> Self:
        learner = cls(options, Preparation.from_json(state.config["preparation"]), state.config["nodes"])
        learner._stored.load_state_dict(state.tensors)
        return learner


def _encoded(preparation: Preparation, graph: Graph, edge_index: np.ndarray) -> EncodedGraph:
    """The network's input, with these edges. A table's rows get none, so that no row's point depends on the others."""
    edge_index = edge_index[:, :0] if graph.layout.edgeless else edge_index
    return preparation(replace(graph, edge_index=edge_index, edges=None, edge_weight=None))


def _train(
    network: MapNetwork, graph: EncodedGraph, sampler: PairSampler, train: np.ndarray, options: NetworkMapOptions
) -> Iterator[Epoch]:
    """Minimise the relative error of the distances between training nodes, at a scale that is learned too."""
    random = np.random.default_rng(options.seed)
    is_training = np.isin(sampler.nodes, train)
    log_scale = torch.tensor(-1.0, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([*network.parameters(), log_scale])
    for epoch in range(options.epochs):
        pairs = sampler.draw(epoch)
        rate = optimizer.param_groups[0]["lr"] = options.lr * (1 - epoch / options.epochs)
        for _ in range(_STEPS_AN_EPOCH):
            partners, lengths, weights = _draw_partners(pairs, train, random)
            weights = weights * (is_training[partners] & (lengths > 0))
            points, targets = network(graph), torch.from_numpy(lengths)
            distances = (
                network.distances(points[train, None], points[torch.from_numpy(partners).long()]) / log_scale.exp()
            )
            errors = (distances - targets).abs() / targets.clamp(min=LOSS.shortest)
            loss = (errors * torch.from_numpy(weights)).sum() / max(weights.sum(), 1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        yield Epoch(epoch + 1, rate, loss.item(), val_loss=math.nan, val=math.nan)


def _draw_partners(pairs: Pairs, nodes: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Some landmarks and near nodes for each node: their `[nodes, K]` indices and distances, and `[K]` weights."""
    rows = nodes[:, None]
    far = random.integers(pairs.landmarks.shape[1], size=(len(nodes), 2 * FAR_PAIRS))
    near = random.integers(pairs.nearest.shape[1], size=(len(nodes), 2 * NEAR_PAIRS))
    partners = np.hstack([pairs.landmarks[pairs.components[rows], far], pairs.nearest[rows, near]])
    lengths = np.hstack([pairs.landmark_distances[rows, far], pairs.nearest_distances[rows, near]])
    return partners, lengths, np.repeat([1, LOSS.near_weight], [far.shape[1], near.shape[1]])
