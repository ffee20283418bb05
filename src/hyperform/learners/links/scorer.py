"""What every model of links provides: a scorer of one graph's pairs, and the calibration of its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.tasks.links.ranking import PAIRS_PER_CHUNK


class PairScorer(ABC):
    """A fitted model, applied to one graph."""

    # Whether it scores by the graph's structure, so that its best targets are among those that the walks propose.
    reads_structure = True

    @abstractmethod
    def scores(self, candidates: Candidates) -> np.ndarray:
        """The `[A, K]` scores by which pairs are ranked."""

    @abstractmethod
    def logits(self, scores: np.ndarray) -> np.ndarray:
        """The logits of a link for these scores, where links and non-links are equally common."""

    def distances(self, ends: np.ndarray) -> np.ndarray | None:
        """The distance between the points of each of `[2, P]` pairs, if the model has points."""
        return None

    def search_vectors(self) -> list[Tensor]:
        """Euclidean vectors of the nodes, by which near nodes are likely to score well."""
        return []


class Calibration(NamedTuple):
    """Platt scaling: the line that turns a score into a logit. Its slope is positive, so it keeps the order."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: np.ndarray, is_link: np.ndarray) -> Self:
        """Fit to held-out pairs, with equal weight on the links and on the non-links."""
        from sklearn.linear_model import LogisticRegression

        mean, deviation = scores.mean(), scores.std() or 1.0
        model = LogisticRegression(C=10, class_weight="balanced").fit((scores[:, None] - mean) / deviation, is_link)
        slope = max(float(model.coef_[0, 0]), 1e-3) / deviation
        return cls(float(slope), float(model.intercept_[0] - slope * mean))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.intercept


# Stands in until a model's calibration has been fitted.
UNCALIBRATED = Calibration(1.0, 0.0)


def on_pairs(graph: LinkGraph, ends: np.ndarray, compute: Callable[[Candidates], np.ndarray]) -> np.ndarray:
    """Apply a function that gives `[..., A, K]` values to `[2, P]` pairs, in chunks, and return `[..., P]` values.

    Without a direction, the walks start from the lesser node of a pair, so that its reverse gets the same value.
    """
    if not graph.space.ordered:
        ends = np.sort(ends, 0)
    by_source = ends[0].argsort(kind="stable")
    chunks = np.array_split(by_source, 1 + len(by_source) // PAIRS_PER_CHUNK)
    values = np.concatenate([compute(graph.pairs(ends[:, chunk]))[..., 0] for chunk in chunks], -1)
    return values[..., by_source.argsort()]
