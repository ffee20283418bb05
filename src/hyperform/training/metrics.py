"""Scores. With several targets, each is the mean over the targets for which it is defined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from hyperform.training.targets import MISSING


class Metric(NamedTuple):
    objective: str
    higher_is_better: bool
    score: Callable[[np.ndarray, np.ndarray], float]  # of one target's labels and predictions; NaN if undefined


def _ranking(score: Callable[[np.ndarray, np.ndarray], float]) -> Callable[[np.ndarray, np.ndarray], float]:
    """Of two classes the second is the positive one. More are each ranked against the rest, and averaged."""

    def ranked(labels: np.ndarray, probabilities: np.ndarray) -> float:
        classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
        present = [c for c in classes if 0 < np.sum(labels == c) < len(labels)]
        return float(np.mean([score(labels == c, probabilities[:, c]) for c in present])) if present else np.nan

    return ranked


METRICS = {
    "accuracy": Metric("classification", True, lambda labels, p: np.mean(p.argmax(1) == labels)),
    "f1": Metric("classification", True, lambda labels, p: metrics.f1_score(labels, p.argmax(1), average="macro")),
    "auroc": Metric("classification", True, _ranking(metrics.roc_auc_score)),
    "average_precision": Metric("classification", True, _ranking(metrics.average_precision_score)),
    "rmse": Metric("regression", False, lambda values, predicted: np.sqrt(np.mean((values - predicted) ** 2))),
    "mae": Metric("regression", False, lambda values, predicted: np.mean(np.abs(values - predicted))),
}

# With two classes, one of them rarer than this, always guessing the other would have a good accuracy.
_RARE = 0.25


def of(objective: str | None) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.objective == objective]


def default_metric(encoded: np.ndarray, classes: list[list[str]], ranks: bool) -> str:
    """`ranks`: the field scores two classes by AUROC even where they are balanced."""
    if not classes:
        return "rmse"
    shares = [np.mean(labels[labels >= 0]) for labels in encoded.T]
    binary = all(len(names) == 2 for names in classes)
    lopsided = any(not _RARE <= share <= 1 - _RARE for share in shares)
    return "auroc" if binary and (lopsided or ranks) else "accuracy"


def defined(name: str, encoded: np.ndarray, classes: list[list[str]]) -> bool:
    """Whether the labels allow this metric: a ranking needs two classes."""
    guess = np.zeros((*encoded.shape, max(map(len, classes))) if classes else encoded.shape)
    return not np.isnan(score(name, encoded, guess, classes))


def score(name: str, encoded: np.ndarray, decoded: np.ndarray, classes: list[list[str]]) -> float:
    """From what `Targets.encode` and `Targets.decode` give. NaN if no target has the labels for it."""
    scores = []
    for target, labels in enumerate(encoded.T):
        known = labels != MISSING if classes else ~np.isnan(labels)
        predicted = decoded[known, target, : len(classes[target])] if classes else decoded[known, target]
        scores.append(METRICS[name].score(labels[known], predicted) if known.any() else np.nan)
    return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))
