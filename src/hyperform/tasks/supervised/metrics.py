"""Scores. With several targets, each is the mean over the targets for which it is defined."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from hyperform.data.features import magnitude
from hyperform.data.splits import Problem
from hyperform.data.targets import MISSING
from hyperform.errors import InputError


class Metric(NamedTuple):
    objective: str
    higher_is_better: bool
    score: Callable[[np.ndarray, np.ndarray], float]  # of one target's labels and predictions; NaN if undefined


def _sklearn(name: str, *arguments: np.ndarray, **options: str) -> float:
    """A score of scikit-learn's, which takes a second to import."""
    return getattr(import_module("sklearn.metrics"), name)(*arguments, **options)


def _ranking(score: str) -> Callable[[np.ndarray, np.ndarray], float]:
    """Extend a score of two classes, the second being positive, to more: each against the rest, and averaged."""

    def ranked(labels: np.ndarray, probabilities: np.ndarray) -> float:
        classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
        present = [c for c in classes if 0 < np.sum(labels == c) < len(labels)]
        return (
            float(np.mean([_sklearn(score, labels == c, probabilities[:, c]) for c in present])) if present else np.nan
        )

    return ranked


def _rmse(values: np.ndarray, predicted: np.ndarray) -> float:
    unit = magnitude(np.abs(errors := values - predicted).max())
    return np.sqrt(np.mean((errors / unit) ** 2)) * unit


METRICS = {
    "accuracy": Metric("classification", True, lambda labels, p: np.mean(p.argmax(1) == labels)),
    "f1": Metric("classification", True, lambda labels, p: _sklearn("f1_score", labels, p.argmax(1), average="macro")),
    "auroc": Metric("classification", True, _ranking("roc_auc_score")),
    "average_precision": Metric("classification", True, _ranking("average_precision_score")),
    "rmse": Metric("regression", False, _rmse),
    "mae": Metric("regression", False, lambda values, predicted: np.mean(np.abs(values - predicted))),
}

# With two classes, one of them rarer than this, always guessing the other would have a good accuracy.
_RARE = 0.25


def of(objective: str | None) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.objective == objective]


def checked_metric(problem: Problem) -> str:
    """The user's metric or the default, once it is known to be defined on every split's validation items."""
    encoded = [(own.encode(problem.labels), own.classes) for own in map(problem.targets, range(len(problem.splits)))]

    def undefined_on(name: str) -> list[int]:
        parts = enumerate(zip(encoded, problem.splits, strict=True))
        return [n for n, ((labels, classes), split) in parts if not _defined(name, labels[split.val], classes)]

    if (name := problem.scoring.metric) is None:
        (labels, classes), known = encoded[0], np.concatenate(problem.splits[0][:2])
        name = _default_metric(labels[known], classes, problem.kind.ranked)
        name = "accuracy" if name == "auroc" and undefined_on(name) else name
    if name not in of(problem.scoring.objective):
        raise InputError(f"--metric {name} does not apply to {problem.scoring.objective}.")
    if numbers := undefined_on(name):
        raise InputError(f"The validation items of split {numbers[0]} have one class only, so {name} is undefined.")
    return name


def _default_metric(encoded: np.ndarray, classes: list[list[str]], ranks: bool) -> str:
    """RMSE for amounts. AUROC for two classes, if one is rare or the field `ranks` anyway. Else accuracy."""
    if not classes:
        return "rmse"
    shares = [np.mean(labels[labels >= 0]) for labels in encoded.T]
    binary = all(len(names) == 2 for names in classes)
    lopsided = any(not _RARE <= share <= 1 - _RARE for share in shares)
    return "auroc" if binary and (lopsided or ranks) else "accuracy"


def _defined(name: str, encoded: np.ndarray, classes: list[list[str]]) -> bool:
    """Whether the labels allow this metric: a ranking needs two classes."""
    guess = np.zeros((*encoded.shape, max(map(len, classes))) if classes else encoded.shape)
    return not np.isnan(score(name, encoded, guess, classes))


def score(name: str, encoded: np.ndarray, decoded: np.ndarray, classes: list[list[str]]) -> float:
    """Score decoded predictions against encoded labels. The result is NaN if no target has the labels for it."""
    scores = []
    for target, labels in enumerate(encoded.T):
        known = labels != MISSING if classes else ~np.isnan(labels)
        predicted = decoded[known, target, : len(classes[target])] if classes else decoded[known, target]
        scores.append(METRICS[name].score(labels[known], predicted) if known.any() else np.nan)
    return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))
