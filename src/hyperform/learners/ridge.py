"""Ridge regression on very many features, with its penalty chosen by leaving out groups of training items.

`ridge` and `on_kernel` solve one regression. `head` uses either to fit the linear output layer of a model, for classes
or for regression targets.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional

# Up to this many items, the dual problem is solved, whose size is the number of items. With more items, the primal
# problem is solved, whose size is the number of features.
MOST_ITEMS = 5000
# The penalties to try. They suit standardised features whose squares sum to about 1 for each item.
_PENALTIES = torch.logspace(-4, 2, 13, dtype=torch.float64)
# This is added to each feature's standard deviation, so that a feature that hardly varies is not magnified.
_DEVIATION_FLOOR = 0.01
_CHUNK = 1024


class Ridge(NamedTuple):
    """A fitted regression, which predicts `(features - mean) @ weights + bias`.

    Attributes:
        weights: `[features, outputs]`.
        mean: `[features]`.
        bias: `[outputs]`.
        left_out: `[items, outputs]`, each item's prediction by a fit without its group, or NaN if there is none.
        validation: The predictions for the validation items, by a fit without any of them.
    """

    weights: Tensor
    mean: Tensor
    bias: Tensor
    left_out: Tensor
    validation: Tensor


# Computes the `[items, features]` of the items with these indices. The caller may overwrite the result.
Features = Callable[[np.ndarray], Tensor]
# `ridge` or `on_kernel`, with its first argument bound.
Solver = Callable[[np.ndarray, Tensor, np.ndarray, np.ndarray], Ridge]


def standardise(x: Tensor) -> tuple[Tensor, Tensor]:
    """Centre and scale `[items, features]` in place, and return each feature's mean and the factor that scaled it."""
    mean = x.mean(0)
    x -= mean
    # A few rows at a time, to avoid a second matrix of this size.
    sum_of_squares = sum(rows.square().sum(0) for rows in x.split(16))
    deviation = (sum_of_squares / len(x)) ** 0.5
    factor = 1 / ((deviation + _DEVIATION_FLOOR) * x.size(1) ** 0.5)
    x *= factor
    return mean, factor


def ridge(features: Features, items: np.ndarray, y: Tensor, groups: np.ndarray, is_validation: np.ndarray) -> Ridge:
    """Fit a ridge regression to all these items, including the validation items.

    Args:
        features: Computes the features of some items.
        items: The indices to pass to `features`. The other arguments have a row for each.
        y: `[items, outputs]` targets, in float64.
        groups: Items of one group are left out together when the penalty is chosen.
        is_validation: A mask of the items for which `Ridge.validation` is wanted.
    """
    if len(items) > MOST_ITEMS:
        return _solve_primal(features, items, y, _group_indices(groups), is_validation)
    x = features(items)
    mean, factor = standardise(x)
    dual = _solve_dual((x @ x.T).double(), y, _group_indices(groups), is_validation)
    return dual._replace(weights=(dual.weights.T @ x).T * factor[:, None], mean=mean)


def on_kernel(kernel: Tensor, items: np.ndarray, y: Tensor, groups: np.ndarray, is_validation: np.ndarray) -> Ridge:
    """Like `ridge`, from a kernel matrix of all items, with 1 on its diagonal. An item's features are its row of it."""
    dual = _solve_dual(kernel[items][:, items].double(), y, _group_indices(groups), is_validation)
    weights = torch.zeros(len(kernel), y.size(1)).index_copy(0, torch.from_numpy(items), dual.weights)
    return dual._replace(weights=weights, mean=kernel[items].mean(0))


def _group_indices(groups: np.ndarray) -> np.ndarray:
    """Number the groups from 0. If there is only one, leaving it out would leave nothing, so each item is a group."""
    _, indices = np.unique(groups, return_inverse=True)
    return indices if indices.any() else np.arange(len(indices))


def _solve_dual(gram: Tensor, y: Tensor, groups: np.ndarray, is_validation: np.ndarray) -> Ridge:
    """Solve the dual problem from the items' Gram matrix, which is centred in place.

    One eigendecomposition gives the error of every penalty with any set of items left out. The `weights` of the result
    are the dual coefficients, with a row for each item, and its `mean` is empty.
    """
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdim=True)
    eigenvalues, eigenvectors = torch.linalg.eigh(gram)
    eigenvalues = eigenvalues.clamp_min(0)
    bias = y.mean(0)
    y_in_eigenbasis = eigenvectors.T @ (y - bias)

    def predict_left_out(batches: list[np.ndarray], penalty: Tensor) -> Tensor:
        """Predict each set of items from a fit without that set. Each row of each batch is one set.

        The errors of a left-out set are (I - H)^-1 times its residuals, where H is its block of the hat matrix.
        """
        shrinkage = penalty / (eigenvalues + penalty)
        residuals = eigenvectors @ (shrinkage[:, None] * y_in_eigenbasis)
        predicted = torch.full_like(y, torch.nan)
        for batch in batches:
            if 0 < batch.shape[1] < len(y):
                sets = torch.from_numpy(batch)
                scaled_rows = eigenvectors[sets].mul_(shrinkage.sqrt())
                identity_minus_hat = scaled_rows @ scaled_rows.mT - 1 / len(y)
                predicted[sets] = y[sets] - torch.linalg.solve(identity_minus_hat, residuals[sets])
        return predicted

    group_batches = _batch_groups_by_size(groups)
    left_out_by_penalty = [predict_left_out(group_batches, penalty) for penalty in _PENALTIES]
    best = int(np.argmin([(predicted - y).square().nansum() for predicted in left_out_by_penalty]))
    coefficients = eigenvectors @ (y_in_eigenbasis / (eigenvalues + _PENALTIES[best])[:, None])
    validation_set = np.flatnonzero(is_validation)[None]
    validation = predict_left_out([validation_set], _PENALTIES[best])[is_validation]
    return Ridge(coefficients.float(), torch.empty(0), bias, left_out_by_penalty[best], validation)


def _batch_groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size that a group has, return the `[groups, size]` items of those groups, to be solved as one batch."""
    group_sizes = np.bincount(groups)
    size_of_item = group_sizes[groups]
    order = np.lexsort((groups, size_of_item))
    return [order[size_of_item[order] == size].reshape(-1, size) for size in np.unique(group_sizes)]


def _solve_primal(
    features: Features, items: np.ndarray, y: Tensor, groups: np.ndarray, is_validation: np.ndarray
) -> Ridge:
    """Solve the normal equations, which are accumulated a chunk of items at a time.

    The penalty is chosen on a holdout set, which then joins the final fit. That set is the validation items, or if
    there are none, a random fifth of the groups.
    """
    mean, factor = standardise(features(np.random.default_rng(0).permutation(items)[:_CHUNK]))
    if 0 < is_validation.sum() < len(is_validation):
        is_holdout = is_validation
    else:
        shuffled_groups = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        is_holdout = shuffled_groups % 5 == 0

    def chunks(mask: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield rows of the mask, and their standardised features with a last column of ones for the bias."""
        for rows in np.array_split(np.flatnonzero(mask), math.ceil(mask.sum() / _CHUNK)):
            standardised = features(items[rows]).sub_(mean).mul_(factor)
            yield rows, functional.pad(standardised, (0, 1), value=1.0)

    equations = _NormalEquations(len(mean) + 1, y)
    for rows, x in chunks(~is_holdout):
        equations.add(x, y[rows])
    penalties = _PENALTIES[2::2]
    solutions = torch.stack([equations.solve(penalty) for penalty in penalties]).float()

    holdout_chunks = []
    for rows, x in chunks(is_holdout):
        holdout_chunks.append(x @ solutions)
        equations.add(x, y[rows])
    holdout_by_penalty = torch.cat(holdout_chunks, 1).double()
    best = int((holdout_by_penalty - y[is_holdout]).square().sum((1, 2)).argmin())

    solution = equations.solve(penalties[best])
    left_out = torch.full_like(y, torch.nan)
    left_out[is_holdout] = holdout_by_penalty[best]
    return Ridge(solution[:-1].float() * factor[:, None], mean, solution[-1], left_out, left_out[is_validation])


class _NormalEquations:
    """The sums X^T X and X^T y over the items so far, in the type of `y`. The last column of X is for the bias."""

    def __init__(self, width: int, y: Tensor) -> None:
        self._xtx = y.new_zeros(width, width)
        self._xty = y.new_zeros(width, y.size(1))

    def add(self, x: Tensor, y: Tensor) -> None:
        """Add some items to the sums."""
        # The Cholesky decomposition reads only the lower triangle, so the blocks above the diagonal are skipped.
        for start in range(0, x.size(1), _CHUNK):
            stop = start + _CHUNK
            self._xtx[start:stop, :stop] += x[:, start:stop].T @ x[:, :stop]
        self._xty += x.T.double() @ y

    def solve(self, penalty: Tensor) -> Tensor:
        """Return the weights and, in the last row, the bias, which is not penalised.

        If rounding makes the system indefinite, the penalty is raised tenfold until it is not.
        """
        system = self._xtx.clone()
        system.diagonal()[:-1] += penalty
        lower, failed = torch.linalg.cholesky_ex(system)
        return self.solve(10 * penalty) if failed else torch.cholesky_solve(self._xty, lower)


def head(
    solve: Solver,
    centre: Tensor,
    labels: np.ndarray,
    classes: list[int],
    groups: np.ndarray,
    is_validation: np.ndarray,
    balance: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Fit a linear output layer, `(features - centre) @ weights + bias`, that gives logits or regression targets.

    Classes are fitted as one-hot targets, and their scores become logits by temperature scaling.

    Args:
        solve: `ridge` or `on_kernel`, with its first argument bound.
        centre: What the model subtracts from the features before it applies the weights.
        labels: `[items, targets]` class indices, or standardised regression targets. NaN is a missing label.
        classes: The number of classes of each target, or an empty list for regression. Every target gets as many
            outputs as the one with the most classes.
        groups: Items of one group are left out together when the penalty and the temperature are chosen.
        is_validation: A mask of the validation items. They are trained on too.
        balance: Correct the logits to a uniform prior over the classes.

    Returns:
        The weights, the bias, and the outputs for the validation items from a fit without them.
    """
    width = max(classes, default=1)
    output_count = labels.shape[1] * width
    weights = torch.zeros(len(centre), output_count)
    bias = torch.zeros(output_count)
    validation = torch.zeros(len(labels), output_count)
    # Targets that have labels for the same items are solved together.
    label_masks, mask_of_target = np.unique(~np.isnan(labels.T), axis=0, return_inverse=True)
    for mask_index, is_labelled in enumerate(label_masks):
        if not is_labelled.any():
            continue
        targets = np.flatnonzero(mask_of_target.ravel() == mask_index)
        known_labels = torch.from_numpy(labels[is_labelled][:, targets])
        y = functional.one_hot(known_labels.long(), width).flatten(1).double() if classes else known_labels
        fit = solve(np.flatnonzero(is_labelled), y, groups[is_labelled], is_validation[is_labelled])
        if classes:
            class_counts = [classes[target] for target in targets]
            scale, shift = _calibration(fit.left_out, known_labels.long(), class_counts, balance)
        else:
            scale = torch.ones(len(targets))
            shift = torch.zeros(len(targets))
        columns = (targets[:, None] * width + np.arange(width)).ravel()
        weights[:, columns] = fit.weights * scale
        bias[columns] = (fit.bias.float() + (centre - fit.mean) @ fit.weights) * scale + shift
        validation[np.ix_(is_validation & is_labelled, columns)] = fit.validation.float().nan_to_num() * scale + shift
    return weights, bias, validation[is_validation]


def _calibration(left_out: Tensor, labels: Tensor, class_counts: list[int], balance: bool) -> tuple[Tensor, Tensor]:
    """Return the scale and the shift of each output that turn the scores of classes into logits.

    Args:
        left_out: `[items, targets * width]` scores, each from a fit without its item.
        labels: `[items, targets]` class indices.
        class_counts: The number of classes of each target.
        balance: Shift each class by minus the logarithm of its frequency.
    """
    scores = left_out.view(len(labels), len(class_counts), -1)
    width = scores.size(2)
    scale = torch.ones(len(class_counts), width)
    shift = torch.zeros(len(class_counts), width)
    for target, class_count in enumerate(class_counts):
        scale[target] = _inverse_temperature(scores[:, target, :class_count].numpy(), labels[:, target].numpy())
        if balance:
            shift[target] = -labels[:, target].bincount(minlength=width).clamp_min(1).log()
    return scale.flatten(), shift.flatten()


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
