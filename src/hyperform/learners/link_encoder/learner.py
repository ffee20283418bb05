"""A graph network that gives each node a point, and the Fermi-Dirac decoder that turns a distance into a logit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.data.dataset import Graph, GraphT, Links
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.learners.link_encoder.objective import LinkObjective
from hyperform.learners.link_encoder.options import EncoderOptions
from hyperform.learners.links.formulas import with_best_heuristic
from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.learners.links.prediction import GraphPrediction, run_details
from hyperform.learners.links.scorer import PairScorer
from hyperform.learners.network.learner import NodeNetwork
from hyperform.learners.network.options import NetworkOptions, Shape
from hyperform.models.links import Linked
from hyperform.tasks.links import pairs
from hyperform.tasks.links.splitting import with_validation
from hyperform.training import inference
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device


@dataclass(frozen=True)
class DistanceScorer(PairScorer):
    """Scores a pair by the decoder's logit, from the `points` of all the nodes of a graph."""

    network: Linked
    points: Tensor
    reads_structure = False

    @torch.no_grad()
    def squared_distances(self, sources: np.ndarray, targets: np.ndarray) -> Tensor:
        """From `[A]` sources to their `[A, K]` targets."""
        first, second = (torch.from_numpy(nodes).long().to(self.points.device) for nodes in (sources, targets))
        if 8 * targets.shape[1] > len(self.points):
            # The distances to all nodes are then quicker than gathering the targets' points.
            return self.network.squared_distances_to_all(self.points, first).gather(1, second)
        ends = torch.stack([first[:, None].expand_as(second), second]).flatten(1)
        return self.network.squared_distances(self.points, ends).view(second.shape)

    @torch.no_grad()
    def scores(self, candidates: Candidates) -> np.ndarray:
        return self.network.logit(self.squared_distances(candidates.sources, candidates.targets)).cpu().double().numpy()

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def distances(self, ends: np.ndarray) -> np.ndarray:
        return self.squared_distances(ends[0], ends[1, :, None])[:, 0].sqrt().cpu().double().numpy()

    def search_vectors(self) -> list[Tensor]:
        return [self.network.tangent_vectors(self.points).cpu()]


class LinkEncoder(NodeNetwork):
    """A network of nodes that is trained on links. It predicts for pairs, and embeds nodes as its base class does."""

    options: EncoderOptions
    network: Linked

    def _build(self, shape: Shape) -> Linked:
        return Linked(self.options.build(shape._replace(out_channels=None)))

    @property
    def _embedding_network(self) -> nn.Module:
        return self.network.encoder

    @staticmethod
    def _loader(
        options: NetworkOptions, preparation: Preparation, data: Graph, device: torch.device, training: bool = False
    ) -> WholeGraph | SampledGraph:
        return NodeNetwork._loader(options, preparation, _undirected(data), device, training)

    @classmethod
    def _objective(
        cls,
        options: NetworkOptions,
        preparation: Preparation,
        targets: Targets,
        data: Graph,
        train: np.ndarray,
        val: np.ndarray,
    ) -> LinkObjective:
        assert isinstance(options, EncoderOptions)
        assert isinstance(data, Links)
        loader = cls._loader(options, preparation, data, find_device(options.device), training=True)
        return LinkObjective(options, loader, data, val)

    @classmethod
    def fit(cls, options: NetworkOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        """Train the network, and then choose the heuristic that it is compared with."""
        assert isinstance(data, Links)
        learner = super().fit(options, _undirected(data), train, val, monitor)
        if not learner.options.heuristic:
            data, val = with_validation(data, train, val, options.seed)
            learner.options = with_best_heuristic(learner.options, LinkGraph(data), pairs.link_ends(data, val))
        learner.details = run_details(learner.options)
        return learner

    def predict(self, data: Links, items: np.ndarray, device: torch.device) -> GraphPrediction:  # type: ignore[override]
        return GraphPrediction(data, items, self.options, [partial(self.scorer, device=device)])

    @torch.no_grad()
    def scorer(self, graph: LinkGraph, device: torch.device) -> DistanceScorer:
        """Embed all the nodes of a graph."""
        loader = self._loader(self.options, self.preparation, graph.data, device)
        points = inference.points(loader, self.network.to(device).eval().encoder, np.arange(graph.space.nodes))
        return DistanceScorer(self.network, inference.finite(points, graph.data.name))


def _undirected(graph: GraphT) -> GraphT:
    """Messages pass both ways along a link, whatever its direction."""
    return replace(graph, layout=replace(graph.layout, directed=False))
