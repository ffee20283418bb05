"""The prediction of every model of links: one or more fitted models, ready to score the pairs of one graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import special
from torch.nn import functional

from hyperform.data.dataset import Links
from hyperform.learners.links.formulas import Heuristics
from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.learners.links.options import LinkOptions
from hyperform.learners.links.scorer import PairScorer, on_pairs
from hyperform.tasks.links.prediction import DEGREE_BASELINE, HEURISTIC, MODEL, PairScores, as_classes


@dataclass(frozen=True)
class GraphPrediction:
    """The task's `LinkPrediction`. Scores are computed on demand, so that an ensemble's members share the walks.

    Attributes:
        options: The first model's, for its rate of links and its baseline.
        models: For each model, what applies it to a graph.
        weights: Those of the models, which sum to 1.
    """

    data: Links
    items: np.ndarray
    options: LinkOptions
    models: Sequence[Callable[[LinkGraph], PairScorer]]
    weights: Sequence[float] = (1.0,)

    @classmethod
    def average(cls, predictions: Sequence[Self], weights: Sequence[float]) -> Self:
        """The weighted mean of the models' probabilities."""
        weighted = zip(predictions, weights, strict=True)
        return replace(
            predictions[0],
            models=[model for prediction in predictions for model in prediction.models],
            weights=[weight * inner for prediction, weight in weighted for inner in prediction.weights],
        )

    @cached_property
    def graph(self) -> LinkGraph:
        return LinkGraph(self.data)

    @cached_property
    def scorers(self) -> list[PairScorer]:
        return [model(self.graph) for model in self.models]

    @cached_property
    def _heuristics(self) -> Heuristics:
        return Heuristics(self.graph, self.options.ease_penalty)

    def score_candidates(self, candidates: Candidates) -> PairScores:
        """The logits are for the run's rate of links. Several models' score is the logit of their mean probability."""
        scores = self.scorers[0].scores(candidates)
        logits = self.scorers[0].logits(scores)
        if len(self.scorers) > 1:
            others = [scorer.logits(scorer.scores(candidates)) for scorer in self.scorers[1:]]
            scores = logits = _logit_of_mean(np.stack([logits, *others]), self.weights)
        return PairScores(scores, logits + special.logit(self.options.link_rate))

    @cached_property
    def of_items(self) -> PairScores:
        if not len(self.items):
            return PairScores(np.empty(0), np.empty(0))
        ends = self.data.pairs.ends[:, self.items]
        scores, logits = on_pairs(self.graph, ends, lambda candidates: np.stack(self.score_candidates(candidates)))
        if self.scorers[0].reads_structure:
            # Such a model has only learned from pairs without a link, and a link that the graph has is certain.
            logits[self.graph.linked[ends[0], ends[1]]] = np.inf
        return PairScores(scores, logits)

    @property
    def values(self) -> np.ndarray:
        """`[items, 1, 2]`: the probabilities of no link and of a link, as for any two classes."""
        return as_classes(self.of_items.logits).values

    def degree_baseline_logits(self) -> np.ndarray:
        sources, targets = self.data.pairs.ends[:, self.items]
        return np.log(self._heuristics.degree_baseline(sources, targets[:, None])[:, 0])

    def score_all_targets(self, sources: np.ndarray, baselines: bool = False) -> dict[str, np.ndarray]:
        candidates = self.graph.all_targets(sources)
        scores = {MODEL: self.score_candidates(candidates).scores}
        if baselines:
            scores[DEGREE_BASELINE] = self._heuristics.scores("degrees", candidates)
        if baselines and self.options.heuristic:
            scores[HEURISTIC] = self._heuristics.scores(self.options.heuristic, candidates)
        return scores

    def distances(self, ends: np.ndarray) -> np.ndarray | None:
        """The models' mean distance for each of `[2, P]` pairs, if they have points."""
        of_models = [distances for scorer in self.scorers if (distances := scorer.distances(ends)) is not None]
        return np.average(of_models, 0, self.weights) if of_models else None


def _logit_of_mean(logits: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """The logit of the weighted mean of `[models, A, K]` probabilities, exact even where they round to 0 or 1."""
    values, log_weights = torch.from_numpy(logits), torch.tensor(weights, dtype=torch.float64).log()[:, None, None]
    of_link = (functional.logsigmoid(values) + log_weights).logsumexp(0)
    of_no_link = (functional.logsigmoid(-values) + log_weights).logsumexp(0)
    return (of_link - of_no_link).numpy()


def run_details(options: LinkOptions) -> dict[str, object]:
    """What metrics.json says of a fitted model of links beyond its scores."""
    return {HEURISTIC: options.heuristic, "link_rate": options.link_rate}
