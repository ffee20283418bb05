"""What a learner of links predicts, and how that is scored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from hyperform.data.dataset import Links
from hyperform.data.targets import Targets
from hyperform.tasks.links import pairs, ranking
from hyperform.tasks.links.space import PairSpace
from hyperform.tasks.supervised import metrics
from hyperform.tasks.supervised.prediction import Prediction

TARGETS = Targets([pairs.TARGET], [["0", "1"]], [], [])
# The model, and the two baselines that every run reports beside it. The last two are also keys of metrics.json.
MODEL, HEURISTIC, DEGREE_BASELINE = "model", "heuristic", "degree_baseline"


class PairScores(NamedTuple):
    """A model's outputs for some pairs, in two arrays of the same shape."""

    scores: np.ndarray  # by which pairs are ranked
    logits: np.ndarray  # of the probability of a link


class LinkPrediction(Protocol):
    """A model applied to one graph. Beyond the items that it was asked for, it can score any pair of that graph."""

    @property
    def of_items(self) -> PairScores:
        """The outputs for the items that were asked for."""

    def degree_baseline_logits(self) -> np.ndarray:
        """The degree baseline's logits for the same items."""

    def score_all_targets(self, sources: np.ndarray, baselines: bool = False) -> Mapping[str, np.ndarray]:
        """`[sources, targets]` scores of the `MODEL`, and with `baselines` also of those that it has."""


def as_classes(logits: np.ndarray) -> Prediction:
    """The logits of links as a prediction of the classes 0 and 1."""
    return Prediction(TARGETS, special.expit(np.stack([-logits, logits], 1))[:, None])


def rank_items(
    graph: Links, items: np.ndarray, prediction: LinkPrediction, baselines: bool, known: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """`ranking.rank_links` for the links among these items. The terms have a row for every item of the data set.

    The rows of all other items are zero, as are those of self-loops and of links that are listed again.
    """
    ends = graph.pairs.ends
    links = items[pairs.are_links(graph, items) & (ends[0, items] != ends[1, items])]
    if not len(links):
        return {}
    links = links[np.unique(PairSpace.of(graph).numbers(ends[:, links]), return_index=True)[1]]
    score_all_targets = partial(prediction.score_all_targets, baselines=baselines)
    of_all_items = {}
    for name, terms in ranking.rank_links(graph, ends[:, links], score_all_targets, known).items():
        of_all_items[name] = np.zeros((len(graph.ids), *ranking.TERMS_SHAPE))
        of_all_items[name][links] = terms
    return of_all_items


@dataclass(frozen=True)
class LinkScorer:
    """Computes any metric on any items. "heuristic mrr" asks for a baseline's score, and "mrr" for the model's.

    Attributes:
        labels: `[items, 1]`, as `TARGETS` encodes them.
        logits: For the model and the degree baseline, one for each item.
        terms: For the model and the baselines, as `rank_items` gives them.
    """

    labels: np.ndarray
    logits: Mapping[str, np.ndarray]
    terms: Mapping[str, np.ndarray]

    def __call__(self, name: str, items: np.ndarray) -> float:
        baseline, _, metric = name.rpartition(" ")
        model = baseline or MODEL
        if metric in ranking.METRICS:
            return ranking.score(metric, self.terms[model][items]) if model in self.terms else np.nan
        return metrics.score(metric, self.labels[items], as_classes(self.logits[model][items]).values, TARGETS.classes)
