"""The model heuristic: the formula that ranks the validation links best, with calibrated probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from hyperform.data.dataset import Links
from hyperform.learners.base import Learner, State
from hyperform.learners.heuristics.options import HeuristicOptions
from hyperform.learners.links.formulas import Heuristics, with_best_heuristic
from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.learners.links.prediction import GraphPrediction, run_details
from hyperform.learners.links.scorer import UNCALIBRATED, Calibration, PairScorer, on_pairs
from hyperform.tasks.links import pairs
from hyperform.tasks.links.splitting import with_validation
from hyperform.training.monitor import Monitor

_FLOOR, _EASE_UNIT = 1e-4, 0.01


@dataclass(frozen=True)
class HeuristicScorer(PairScorer):
    heuristics: Heuristics
    name: str
    calibration: Calibration

    def scores(self, candidates: Candidates) -> np.ndarray:
        return self.heuristics.scores(self.name, candidates)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """The scores are calibrated on a logarithmic scale. Those of EASE can be negative, and keep their signs."""
        return self.calibration(np.arcsinh(scores / _EASE_UNIT) if self.name == "ease" else np.log(scores + _FLOOR))


class HeuristicLearner(Learner[HeuristicOptions, Links, GraphPrediction]):
    def __init__(self, options: HeuristicOptions, calibration: Calibration) -> None:
        super().__init__(options)
        self.calibration = calibration
        self.details = run_details(options)

    @classmethod
    def fit(cls, options: HeuristicOptions, data: Links, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        data, val = with_validation(data, train, val, options.seed)
        graph = LinkGraph(data)
        options = with_best_heuristic(options, graph, pairs.link_ends(data, val))
        scorer = cls(options, UNCALIBRATED)._scorer(graph)
        log_scores = scorer.logits(on_pairs(graph, data.pairs.ends[:, val], scorer.scores))
        return cls(options, Calibration.fit(log_scores, pairs.are_links(data, val)))

    def predict(self, data: Links, items: np.ndarray, device: torch.device) -> GraphPrediction:
        return GraphPrediction(data, items, self.options, [self._scorer])

    def _scorer(self, graph: LinkGraph) -> HeuristicScorer:
        assert self.options.heuristic is not None
        return HeuristicScorer(Heuristics(graph, self.options.ease_penalty), self.options.heuristic, self.calibration)

    def state(self) -> State:
        return State({"calibration": list(self.calibration)})

    @classmethod
    def from_state(cls, options: HeuristicOptions, state: State) -> Self:
        return cls(options, Calibration(*state.config["calibration"]))
