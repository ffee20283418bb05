"""The metrics of classification and regression.

With several targets, a score is the mean over the targets for which the metric is defined. scikit-learn is imported
only when one of its metrics is computed, because importing it takes a second.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hyperform.data.features import magnitude
from hyperform.data.splits import Problem
from hyperform.data.targets import MISSING
from hyperform.errors import InputError

# Scores one target from its labels and its predictions, which are class probabilities or values. NaN means undefined.
Scorer = Callable[[np.ndarray, np.ndarray], float]

# If one of two classes is rarer than this, always predicting the other class has a good accuracy.
_RARE_CLASS_SHARE = 0.25


class Metric(NamedTuple):
    objective: str  # "classification" or "regression"
    higher_is_better: bool
    score: Scorer


def _accuracy(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return np.mean(probabilities.argmax(1) == labels)


def _macro_f1(labels: np.ndarray, probabilities: np.ndarray) -> float:
    from sklearn.metrics import f1_score

    return f1_score(labels, probabilities.argmax(1), average="macro")


def _auroc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    return _one_vs_rest(roc_auc_score, labels, probabilities)


def _average_precision(labels: np.ndarray, probabilities: np.ndarray) -> float:
    from sklearn.metrics import average_precision_score

    return _one_vs_rest(average_precision_score, labels, probabilities)


def _one_vs_rest(binary_score: Scorer, labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Average a binary ranking metric over the classes that have both positive and negative items.

    If there are two classes, only the second one counts as positive.
    """
    class_count = probabilities.shape[1]
    positive_classes = [1] if class_count == 2 else range(class_count)
    scores = [
        binary_score(labels == positive, probabilities[:, positive])
        for positive in positive_classes
        if 0 < np.sum(labels == positive) < len(labels)
    ]
    return float(np.mean(scores)) if scores else np.nan


def _rmse(values: np.ndarray, predicted: np.ndarray) -> float:
    errors = values - predicted
    # Rescaling keeps the squares of very large or very small errors from overflowing or underflowing.
    unit = magnitude(np.abs(errors).max())
    return np.sqrt(np.mean((errors / unit) ** 2)) * unit


def _mae(values: np.ndarray, predicted: np.ndarray) -> float:
    return np.mean(np.abs(values - predicted))


METRICS = {
    "accuracy": Metric("classification", True, _accuracy),
    "f1": Metric("classification", True, _macro_f1),
    "auroc": Metric("classification", True, _auroc),
    "average_precision": Metric("classification", True, _average_precision),
    "rmse": Metric("regression", False, _rmse),
    "mae": Metric("regression", False, _mae),
}


def of(objective: str | None) -> list[str]:
    """Return the names of the metrics for "classification" or for "regression"."""
    return [name for name, metric in METRICS.items() if metric.objective == objective]


def checked_metric(problem: Problem) -> str:
    """Return the user's metric, or else the default, after checking that every split's validation items define it."""
    targets_by_split = [problem.targets(number) for number in range(len(problem.splits))]
    labels_by_split = [targets.encode(problem.labels) for targets in targets_by_split]

    def splits_where_undefined(name: str) -> list[int]:
        return [
            number
            for number, split in enumerate(problem.splits)
            if not _is_defined(name, labels_by_split[number][split.val], targets_by_split[number].classes)
        ]

    name = problem.scoring.metric
    if name is None:
        first_split = problem.splits[0]
        labels = labels_by_split[0][np.concatenate([first_split.train, first_split.val])]
        name = _default_metric(labels, targets_by_split[0].classes, prefers_auroc=problem.kind.ranked)
        if name == "auroc" and splits_where_undefined(name):
            name = "accuracy"
    if name not in of(problem.scoring.objective):
        raise InputError(f"--metric {name} does not apply to {problem.scoring.objective}.")
    undefined = splits_where_undefined(name)
    if undefined:
        raise InputError(f"The validation items of split {undefined[0]} have one class only, so {name} is undefined.")
    return name


def _default_metric(encoded: np.ndarray, classes: list[list[str]], prefers_auroc: bool) -> str:
    """Choose RMSE for regression, and accuracy for classification, except that binary targets may get AUROC.

    They do if one class is rare, or if AUROC is the custom for this kind of input (`prefers_auroc`).
    """
    if not classes:
        return "rmse"
    is_binary = all(len(names) == 2 for names in classes)
    positive_shares = [np.mean(labels[labels >= 0]) for labels in encoded.T]
    is_imbalanced = any(not _RARE_CLASS_SHARE <= share <= 1 - _RARE_CLASS_SHARE for share in positive_shares)
    return "auroc" if is_binary and (is_imbalanced or prefers_auroc) else "accuracy"


def _is_defined(name: str, encoded: np.ndarray, classes: list[list[str]]) -> bool:
    """Whether a metric can be computed on these labels. A ranking metric needs items of two classes."""
    shape = (*encoded.shape, max(map(len, classes))) if classes else encoded.shape
    return not np.isnan(score(name, encoded, np.zeros(shape), classes))


def score(name: str, encoded: np.ndarray, decoded: np.ndarray, classes: list[list[str]]) -> float:
    """Compute a metric. The result is NaN if it is undefined for every target.

    Args:
        name: A key of `METRICS`.
        encoded: `[items, targets]` class indices or values, from `Targets.encode`. Missing labels are skipped.
        decoded: `[items, targets, classes]` probabilities, or `[items, targets]` values.
        classes: The classes of each target. It is empty for regression.
    """
    scores = []
    for target, labels in enumerate(encoded.T):
        if classes:
            known = labels != MISSING
            predicted = decoded[known, target, : len(classes[target])]
        else:
            known = ~np.isnan(labels)
            predicted = decoded[known, target]
        scores.append(METRICS[name].score(labels[known], predicted) if known.any() else np.nan)
    return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))
