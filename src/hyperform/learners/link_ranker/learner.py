"""The ranker: a small network on the features of a pair, which learns to find links that are hidden from the graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Links
from hyperform.learners.base import Learner, State
from hyperform.learners.link_ranker.examples import training_lists
from hyperform.learners.link_ranker.features import pair_features
from hyperform.learners.link_ranker.options import RankerOptions
from hyperform.learners.links.formulas import with_best_heuristic
from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.learners.links.prediction import GraphPrediction, run_details
from hyperform.learners.links.scorer import UNCALIBRATED, Calibration, PairScorer, on_pairs
from hyperform.models.ranker import Ranker
from hyperform.tasks.links import pairs
from hyperform.tasks.links.splitting import with_validation
from hyperform.training.loop import Diverged
from hyperform.training.monitor import Monitor
from hyperform.training.processes import seeded


@dataclass(frozen=True)
class RankerScorer(PairScorer):
    graph: LinkGraph
    network: Ranker
    ease_penalty: float
    calibration: Calibration = UNCALIBRATED

    @torch.no_grad()
    def scores(self, candidates: Candidates) -> np.ndarray:
        return self.network(pair_features(self.graph, candidates, self.ease_penalty)).double().numpy()

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration(scores)

    def search_vectors(self) -> list[Tensor]:
        return self.graph.smoothed_content[-1:]


def train_ranker(graph: LinkGraph, ease_penalty: float, seed: int, lr: float, weight_decay: float) -> Ranker:
    """Train the network on all the links of a graph, on the CPU."""
    with seeded(seed, torch.device("cpu")):
        lists = training_lists(graph, ease_penalty)
        network = Ranker(lists.positives.size(1))
        network.fit(lists, lr=lr, weight_decay=weight_decay)
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise Diverged(f"The ranker's weights are not finite. Lower --lr, which is {lr:g}, or look for huge features.")
    return network


def ranker_from_state(state: State) -> tuple[Ranker, Calibration]:
    network = Ranker(len(state.tensors["mean"]))
    network.load_state_dict(state.tensors)
    return network, Calibration(*state.config["calibration"])


class LinkRanker(Learner[RankerOptions, Links, GraphPrediction]):
    """The validation items calibrate its probabilities, and choose the heuristic that it is compared with."""

    def __init__(self, options: RankerOptions, network: Ranker, calibration: Calibration) -> None:
        super().__init__(options)
        self.network = network
        self.calibration = calibration
        self.networks = [network]
        self.details = run_details(options)

    @classmethod
    def fit(cls, options: RankerOptions, data: Links, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        graph = LinkGraph(data)
        network = train_ranker(graph, options.ease_penalty, options.seed, options.lr, options.weight_decay)
        if not len(val):
            data, val = with_validation(data, train, val, options.seed)
            graph = LinkGraph(data)
        scores = on_pairs(graph, data.pairs.ends[:, val], RankerScorer(graph, network, options.ease_penalty).scores)
        calibration = Calibration.fit(scores, pairs.are_links(data, val))
        return cls(with_best_heuristic(options, graph, pairs.link_ends(data, val)), network, calibration)

    def predict(self, data: Links, items: np.ndarray, device: torch.device) -> GraphPrediction:
        return GraphPrediction(data, items, self.options, [self._scorer])

    def _scorer(self, graph: LinkGraph) -> RankerScorer:
        return RankerScorer(graph, self.network, self.options.ease_penalty, self.calibration)

    def state(self) -> State:
        return State({"calibration": list(self.calibration)}, self.network.state_dict())

    @classmethod
    def from_state(cls, options: RankerOptions, state: State) -> Self:
        return cls(options, *ranker_from_state(state))
