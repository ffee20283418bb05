"""--decoder ranker: the ranker's score, less a multiple of the distance between an encoder's points.

The distance is no feature of the ranker. The encoder has seen the training links, so the ranker would overrate it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Links
from hyperform.learners.base import Learner, State
from hyperform.learners.link_encoder.learner import DistanceScorer, LinkEncoder
from hyperform.learners.link_encoder.options import EncoderOptions
from hyperform.learners.link_ranker.learner import RankerScorer, ranker_from_state, train_ranker
from hyperform.learners.link_ranker.options import RANKER_LR, RANKER_WEIGHT_DECAY
from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.learners.links.prediction import GraphPrediction, run_details
from hyperform.learners.links.scorer import Calibration, PairScorer, on_pairs
from hyperform.models.ranker import Ranker
from hyperform.tasks.links import pairs, ranking
from hyperform.tasks.links.splitting import with_validation
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device

# The weights that validation tries, for a distance whose standard deviation is 1.
_RELATIVE_WEIGHTS = (0, 0.25, 0.5, 1, 2, 4)


@dataclass(frozen=True)
class CombinedScorer(PairScorer):
    ranker: RankerScorer
    encoders: Sequence[DistanceScorer]
    distance_weight: float

    def mean_distances(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The encoders' mean distance from `[A]` sources to their `[A, K]` targets."""
        squares = torch.stack([encoder.squared_distances(sources, targets) for encoder in self.encoders])
        return squares.sqrt().mean(0).cpu().double().numpy()

    def scores(self, candidates: Candidates) -> np.ndarray:
        scores = self.ranker.scores(candidates)
        if self.distance_weight:
            scores -= self.distance_weight * self.mean_distances(candidates.sources, candidates.targets)
        return scores

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.ranker.logits(scores)

    def distances(self, ends: np.ndarray) -> np.ndarray:
        return self.mean_distances(ends[0], ends[1, :, None])[:, 0]

    def search_vectors(self) -> list[Tensor]:
        return self.encoders[0].search_vectors() + self.ranker.search_vectors()


class RankerWithDistance(Learner[EncoderOptions, Links, GraphPrediction]):
    """A ranker whose members are encoders. `fit` trains one, and a stored learner may have several."""

    members: Sequence[LinkEncoder]

    def __init__(
        self, options: EncoderOptions, encoders: Sequence[LinkEncoder], network: Ranker, calibration: Calibration
    ) -> None:
        super().__init__(options)
        self.members = encoders
        self.network = network
        self.calibration = calibration
        self.networks = [network]
        self.details = run_details(options)

    @classmethod
    def fit(cls, options: EncoderOptions, data: Links, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        """Train the encoder and the ranker apart. The validation items then weigh the distance, and calibrate."""
        of_encoder = options.updated({"decoder": "fermi-dirac", "distance_weight": None})
        encoder = LinkEncoder.fit(of_encoder, data, train, val, monitor)
        graph = LinkGraph(data)
        network = train_ranker(graph, options.ease_penalty, options.seed, RANKER_LR, RANKER_WEIGHT_DECAY)
        if not len(val):
            data, val = with_validation(data, train, val, options.seed)
            graph = LinkGraph(data)
        ends, is_link = data.pairs.ends[:, val], pairs.are_links(data, val)
        ranker = RankerScorer(graph, network, options.ease_penalty)
        scorer = CombinedScorer(ranker, [encoder.scorer(graph, find_device(options.device))], 0.0)
        weight = options.distance_weight
        if weight is None:
            weight = _best_distance_weight(scorer, ends, is_link, options.metric)
        scores = on_pairs(graph, ends, replace(scorer, distance_weight=weight).scores)
        chosen = encoder.options.updated({"decoder": "ranker", "distance_weight": weight})
        return cls(chosen, [encoder], network, Calibration.fit(scores, is_link))

    def predict(self, data: Links, items: np.ndarray, device: torch.device) -> GraphPrediction:
        return GraphPrediction(data, items, self.options, [partial(self._scorer, device=device)])

    def _scorer(self, graph: LinkGraph, device: torch.device) -> CombinedScorer:
        assert self.options.distance_weight is not None
        ranker = RankerScorer(graph, self.network, self.options.ease_penalty, self.calibration)
        encoders = [encoder.scorer(graph, device) for encoder in self.members]
        return CombinedScorer(ranker, encoders, self.options.distance_weight)

    def state(self) -> State:
        return State({"calibration": list(self.calibration)}, self.network.state_dict(), self.members)

    @classmethod
    def from_state(cls, options: EncoderOptions, state: State) -> Self:
        encoders = [member for member in state.members if isinstance(member, LinkEncoder)]
        if not encoders:
            raise ValueError("its ranker has no encoder")
        return cls(options, encoders, *ranker_from_state(state))


def _best_distance_weight(scorer: CombinedScorer, ends: np.ndarray, is_link: np.ndarray, metric: str) -> float:
    """The weight under which the links among `[2, P]` validation pairs rank best, to two significant digits."""
    graph, deviation = scorer.ranker.graph, scorer.distances(ends).std() or 1.0
    weights = [f"{weight / deviation:.2g}" for weight in _RELATIVE_WEIGHTS]

    def score_all_targets(sources: np.ndarray) -> dict[str, np.ndarray]:
        candidates = graph.all_targets(sources)
        scores, distances = scorer.ranker.scores(candidates), scorer.mean_distances(sources, candidates.targets)
        return {weight: scores - float(weight) * distances for weight in weights}

    return float(ranking.best_by(metric, ranking.rank_links(graph.data, ends[:, is_link], score_all_targets)))
