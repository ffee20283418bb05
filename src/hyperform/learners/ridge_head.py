"""The linear output layer of a model, for classes or for regression targets, fitted by ridge regression."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from hyperform.learners.ridge import Solver


class Labels(NamedTuple):
    """What a head learns from. Each array has a row for each item.

    Attributes:
        values: `[items, targets]` class indices, or standardised regression targets. NaN is a missing label.
        classes: The number of classes of each target, or an empty list for regression. Every target gets as many
            outputs as the one with the most classes.
        groups: Items of one group are left out together when the penalty and the temperature are chosen. By default
            each item is its own group.
        is_validation: A mask of the validation items, if there are any. They are trained on too.
        balance: Correct the logits to a uniform prior over the classes.
    """

    values: np.ndarray
    classes: list[int]
    groups: np.ndarray | None = None
    is_validation: np.ndarray | None = None
    balance: bool = False


class Head(NamedTuple):
    """The layer `(features - centre) @ weights + bias`, with the validation items' outputs from a fit without them."""

    weights: np.ndarray
    bias: np.ndarray
    validation: np.ndarray


def fit_head(solve: Solver, centre: np.ndarray, labels: Labels) -> Head:
    """Fit a layer that gives logits or regression targets from features, from which the model subtracts `centre`.

    Classes are fitted as one-hot targets, and their scores become logits by temperature scaling.
    """
    item_count, target_count = labels.values.shape
    groups = np.arange(item_count) if labels.groups is None else labels.groups
    is_validation = np.zeros(item_count, bool) if labels.is_validation is None else labels.is_validation
    width = max(labels.classes, default=1)
    weights = np.zeros((len(centre), target_count * width), np.float32)
    bias = np.zeros(target_count * width, np.float32)
    validation = np.zeros((is_validation.sum(), target_count * width), np.float32)

    # Targets that have labels for the same items are solved together.
    targets_by_mask: dict[bytes, list[int]] = {}
    for target, values in enumerate(labels.values.T):
        targets_by_mask.setdefault(np.isnan(values).tobytes(), []).append(target)
    for targets in targets_by_mask.values():
        items = np.flatnonzero(~np.isnan(labels.values[:, targets[0]]))
        if not len(items):
            continue
        known = labels.values[np.ix_(items, np.array(targets))]
        y = (known[:, :, None] == np.arange(width)).reshape(len(items), -1).astype(float) if labels.classes else known
        fit = solve(items, y, groups[items], is_validation[items])
        scale, shift = np.ones(y.shape[1]), np.zeros(y.shape[1])
        if labels.classes:
            class_counts = [labels.classes[target] for target in targets]
            scale, shift = _calibration(fit.left_out, known.astype(int), class_counts, labels.balance)
        columns = (np.array(targets)[:, None] * width + np.arange(width)).ravel()
        weights[:, columns] = fit.weights * scale.astype(np.float32)
        bias[columns] = (fit.bias + (centre - fit.mean) @ fit.weights) * scale + shift
        has_label = ~np.isnan(labels.values[is_validation, targets[0]])
        validation[np.ix_(has_label, columns)] = np.nan_to_num(fit.validation) * scale + shift
    return Head(weights, bias, validation)


def _calibration(
    left_out: np.ndarray, labels: np.ndarray, class_counts: list[int], balance: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the shift of each output that turn the scores of classes into logits.

    Args:
        left_out: `[items, targets * width]` scores, each from a fit without its item.
        labels: `[items, targets]` class indices.
        class_counts: The number of classes of each target.
        balance: Shift each class by minus the logarithm of its frequency.
    """
    scores = left_out.reshape(len(labels), len(class_counts), -1)
    width = scores.shape[2]
    scale = np.ones((len(class_counts), width))
    shift = np.zeros((len(class_counts), width))
    for target, class_count in enumerate(class_counts):
        scale[target] = _inverse_temperature(scores[:, target, :class_count], labels[:, target])
        if balance:
            shift[target] = -np.log(np.bincount(labels[:, target], minlength=width).clip(1))
    return scale.ravel(), shift.ravel()


def _inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the factor on `[items, classes]` scores that minimises their cross entropy. Rows of NaN are skipped.

    As in Platt's scaling, the labels are smoothed a little, so that perfect scores do not give an infinite factor.
    """
    has_scores = np.isfinite(scores[:, 0])
    if not has_scores.any():
        return 1.0
    scores = scores[has_scores]
    labels = labels[has_scores]
    smoothing = 1 / (len(labels) + 2)
    scores = scores - scores.max(1, keepdims=True)
    mean_target_score = (1 - smoothing) * scores[np.arange(len(labels)), labels].mean() + smoothing * scores.mean()

    def cross_entropy(log_factor: float) -> float:
        factor = np.exp(log_factor)
        return np.log(np.exp(factor * scores).sum(1)).mean() - factor * mean_target_score

    return float(np.exp(optimize.minimize_scalar(cross_entropy, bounds=(-3, 6), options={"xatol": 1e-4}).x))
