"""Ridge regression on very many features, with its penalty chosen by leaving out groups of training items."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

# Up to this many items, the dual problem is solved, whose size is the number of items. With more items, the primal
# problem is solved, whose size is the number of features.
MOST_ITEMS = 5000
# The penalties to try. They suit standardised features whose squares sum to about 1 for each item.
_PENALTIES = np.logspace(-4, 2, 13)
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

    weights: np.ndarray
    mean: np.ndarray
    bias: np.ndarray
    left_out: np.ndarray
    validation: np.ndarray


# Computes the float32 `[items, features]` of the items with these indices. The caller may overwrite the result.
Features = Callable[[np.ndarray], np.ndarray]
# From centred features, their targets and their groups to the `[features]` factors that scale them.
Scaling = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# `ridge` or `on_kernel`, with its first argument bound.
Solver = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Ridge]


def deviations(centred: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each column, without making a second matrix of this size."""
    return np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))


def standard_scaling(centred: np.ndarray, *_labels: np.ndarray) -> np.ndarray:
    """The `Scaling` that gives all features the same variance."""
    return 1 / ((deviations(centred) + _DEVIATION_FLOOR) * centred.shape[1] ** 0.5)


def damped_factors(feature_deviations: np.ndarray) -> np.ndarray:
    """Factors that divide each feature by its deviation plus the median one, so that rare features count for less."""
    return np.asarray(1 / (feature_deviations + np.median(feature_deviations) + _DEVIATION_FLOOR))


def ridge(
    features: Features,
    items: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray,
    is_validation: np.ndarray,
    scaling: Scaling = standard_scaling,
) -> Ridge:
    """Fit a ridge regression to all these items, including the validation items.

    Args:
        features: Computes the features of some items.
        items: The indices to pass to `features`. The next three arguments have a row for each.
        y: `[items, outputs]` targets, in float64.
        groups: Items of one group are left out together when the penalty is chosen.
        is_validation: A mask of the items for which `Ridge.validation` is wanted.
        scaling: How the features are scaled before they are penalised.
    """
    groups = _group_indices(groups)
    is_small = len(items) <= MOST_ITEMS
    rows = np.arange(len(items)) if is_small else np.sort(np.random.default_rng(0).permutation(len(items))[:_CHUNK])
    x = features(items[rows])
    mean = x.mean(0, dtype=float).astype(x.dtype)
    x -= mean
    factor = scaling(x, y[rows], groups[rows]).astype(x.dtype)
    if is_small:
        x *= factor
        fit = _solve_dual(x @ x.T, y, groups, is_validation)
        fit = fit._replace(weights=(fit.weights.T @ x).T)
    else:
        fit = _solve_primal(lambda rows: (features(items[rows]) - mean) * factor, y, groups, is_validation)
    return fit._replace(weights=fit.weights * factor[:, None], mean=mean)


def on_kernel(
    kernel: np.ndarray, items: np.ndarray, y: np.ndarray, groups: np.ndarray, is_validation: np.ndarray
) -> Ridge:
    """Like `ridge`, from a kernel matrix of all items, with 1 on its diagonal. An item's features are its row of it."""
    dual = _solve_dual(kernel[np.ix_(items, items)], y, _group_indices(groups), is_validation)
    weights = np.zeros((len(kernel), y.shape[1]), np.float32)
    weights[items] = dual.weights
    return dual._replace(weights=weights, mean=kernel[items].mean(0))


def signal_to_noise(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    """Return the variance that a ridge regression on scaled features explains, over the variance that it leaves.

    Both are measured with each group left out in turn, and relative to the mean of the other groups.
    """
    if len(y) < 2:
        return 0.0
    groups = _group_indices(groups)
    error = np.square(_solve_dual(x @ x.T, y, groups, np.zeros(len(y), bool)).left_out - y).sum()
    group_sums = np.zeros((groups.max() + 1, y.shape[1]))
    np.add.at(group_sums, groups, y)
    means_of_others = (y.sum(0) - group_sums[groups]) / (len(y) - np.bincount(groups)[groups, None])
    return float((np.square(means_of_others - y).sum() - error) / (error + 1e-12))


def _group_indices(groups: np.ndarray) -> np.ndarray:
    """Number the groups from 0. If there is only one, leaving it out would leave nothing, so each item is a group."""
    _, indices = np.unique(groups, return_inverse=True)
    return indices if indices.any() else np.arange(len(indices))


def _solve_dual(gram: np.ndarray, y: np.ndarray, groups: np.ndarray, is_validation: np.ndarray) -> Ridge:
    """Solve the dual problem from the items' Gram matrix.

    The `weights` of the result are the dual coefficients, with a row for each item, and its `mean` is empty.
    """
    centred = gram - gram.mean(0, dtype=float)
    centred -= centred.mean(1, keepdims=True)
    group_batches = _batch_groups_by_size(groups)
    validation_set = np.flatnonzero(is_validation)[None]

    @cache
    def solve(index: int) -> tuple[float, Ridge | None]:
        """Return the left-out error and the fit with one of the penalties."""
        try:
            system = _DualSystem(centred, y, _PENALTIES[index])
        except linalg.LinAlgError:
            # The rounding of the Gram matrix can outweigh a small penalty.
            return np.inf, None
        left_out = system.predict_left_out(group_batches)
        validation = system.predict_left_out([validation_set])[is_validation]
        fit = Ridge(system.coefficients.astype(np.float32), np.empty(0), y.mean(0), left_out, validation)
        return np.nansum(np.square(left_out - y)), fit

    _, best_fit = solve(_descend(lambda index: solve(index)[0], len(_PENALTIES)))
    assert best_fit is not None
    return best_fit


def _descend(error: Callable[[int], float], count: int) -> int:
    """Find a minimum of `error` in `range(count)` by walking downhill from the middle, first in steps of two."""
    best = count // 2
    for step in (-2, 2, -1, 1):
        while 0 <= best + step < count and error(best + step) < error(best):
            best += step
    return best


class _DualSystem:
    """The dual problem with one penalty. Its one factorisation gives the predictions with any set of items left out."""

    def __init__(self, centred_gram: np.ndarray, y: np.ndarray, penalty: float) -> None:
        system = centred_gram.copy()
        system[np.diag_indices_from(system)] += penalty
        # The transpose of this symmetric matrix is in the order in which LAPACK works in place.
        lower = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        # The inverse of the system is root @ root.T.
        self._root = linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
        self._y = y
        self._penalty = penalty
        self.coefficients = self._root @ (self._root.T @ (y - y.mean(0)))

    def predict_left_out(self, batches: list[np.ndarray]) -> np.ndarray:
        """Predict each set of items from a fit without that set. Each row of each batch is one set.

        The errors of a left-out set are (I - H)^-1 times its residuals, where H is its block of the hat matrix.
        """
        y = self._y
        predicted = np.full_like(y, np.nan)
        for sets in batches:
            if 0 < sets.shape[1] < len(y):
                rows = self._root[sets]
                identity_minus_hat = self._penalty * (rows @ rows.swapaxes(1, 2)) - 1 / len(y)
                residuals = self._penalty * self.coefficients[sets]
                predicted[sets] = y[sets] - np.linalg.inv(identity_minus_hat) @ residuals
        return predicted


def _batch_groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size that a group has, return the `[groups, size]` items of those groups, to be solved as one batch."""
    group_sizes = np.bincount(groups)
    size_of_item = group_sizes[groups]
    order = np.lexsort((groups, size_of_item))
    return [order[size_of_item[order] == size].reshape(-1, size) for size in np.unique(group_sizes)]


def _solve_primal(scaled_features: Features, y: np.ndarray, groups: np.ndarray, is_validation: np.ndarray) -> Ridge:
    """Solve the normal equations, which are accumulated a chunk of items at a time.

    The penalty is chosen on a holdout set, which then joins the final fit. That set is the validation items, or if
    there are none, a random fifth of the groups.
    """
    if 0 < is_validation.sum() < len(is_validation):
        is_holdout = is_validation
    else:
        shuffled_groups = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        is_holdout = shuffled_groups % 5 == 0

    def chunks(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield rows of the mask, and their features with a last column of ones for the bias."""
        for rows in np.array_split(np.flatnonzero(mask), math.ceil(mask.sum() / _CHUNK)):
            yield rows, np.pad(scaled_features(rows), ((0, 0), (0, 1)), constant_values=1)

    equations = _NormalEquations()
    for rows, x in chunks(~is_holdout):
        equations.add(x, y[rows])
    penalties = _PENALTIES[2::2]
    solutions = np.stack([equations.solve(penalty) for penalty in penalties], dtype=np.float32)

    holdout_chunks = []
    for rows, x in chunks(is_holdout):
        holdout_chunks.append(x @ solutions)
        equations.add(x, y[rows])
    holdout_by_penalty = np.concatenate(holdout_chunks, 1)
    best = np.argmin([np.square(predicted - y[is_holdout]).sum() for predicted in holdout_by_penalty])

    solution = equations.solve(penalties[best])
    left_out = np.full_like(y, np.nan)
    left_out[is_holdout] = holdout_by_penalty[best]
    return Ridge(solution[:-1].astype(np.float32), np.empty(0), solution[-1], left_out, left_out[is_validation])


class _NormalEquations:
    """The sums X^T X and X^T y over the items so far, in float64. The last column of X is for the bias."""

    def __init__(self) -> None:
        self._xtx = np.empty((0, 0))
        self._xty = np.empty((0, 0))

    def add(self, x: np.ndarray, y: np.ndarray) -> None:
        """Add some items to the sums."""
        width = x.shape[1]
        if not self._xtx.size:
            self._xtx = np.zeros((width, width))
            self._xty = np.zeros((width, y.shape[1]))
        # The Cholesky decomposition reads only the lower triangle, so the blocks above the diagonal are skipped.
        for start in range(0, width, _CHUNK):
            stop = start + _CHUNK
            self._xtx[start:stop, :stop] += x[:, start:stop].T @ x[:, :stop]
        self._xty += x.T @ y

    def solve(self, penalty: float) -> np.ndarray:
        """Return the weights and, in the last row, the bias, which is not penalised.

        If rounding makes the system indefinite, the penalty is raised tenfold until it is not.
        """
        system = self._xtx.copy()
        system[np.diag_indices(len(system) - 1)] += penalty
        try:
            factor = linalg.cho_factor(system.T, lower=False, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            return self.solve(10 * penalty)
        return linalg.cho_solve(factor, self._xty, check_finite=False)
