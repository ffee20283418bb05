"""Ridge regression on more features than can be kept, with its penalty chosen on items that are left out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# From the numbers of some items to their `[items, features]`, which the caller may overwrite.
Features = Callable[[np.ndarray], Tensor]

# Up to so many items, the problem is solved among the items. With more, it is solved among the features.
MOST_ITEMS = 5000
# For standardised features whose squares sum to about 1.
_PENALTIES = torch.logspace(-4, 2, 13, dtype=torch.float64)
# Added to each feature's deviation, so that one which hardly varies is not magnified.
_FLOOR = 0.01
_CHUNK = 1024


class Ridge(NamedTuple):
    weights: Tensor  # [features, outputs], for features less their `mean`
    mean: Tensor  # [features]
    bias: Tensor  # [outputs]
    left_out: Tensor  # [items, outputs]: each item's prediction without its group, or NaN
    apart: Tensor  # the predictions for the items that are set apart, without any of them


def standardise(x: Tensor) -> tuple[Tensor, Tensor]:
    """Centre and scale features in place, and return their means and factors."""
    x -= (mean := x.mean(0))
    squares = sum(rows.square().sum(0) for rows in x.split(16))
    x *= (factor := 1 / (((squares / len(x)) ** 0.5 + _FLOOR) * x.size(1) ** 0.5))
    return mean, factor


def ridge(features: Features, items: np.ndarray, y: Tensor, groups: np.ndarray, apart: np.ndarray) -> Ridge:
    """Fit `[items, outputs]` float64 targets of all these items. `groups` and the mask `apart` have a row for each."""
    groups = np.unique(groups, return_inverse=True)[1]
    # Without a second group, nothing would be left to learn from.
    groups = groups if groups.any() else np.arange(len(groups))
    return (_among_items if len(items) <= MOST_ITEMS else _among_features)(features, items, y, groups, apart)


def _among_items(features: Features, items: np.ndarray, y: Tensor, groups: np.ndarray, apart: np.ndarray) -> Ridge:
    """One eigendecomposition gives every penalty's error with any set of items left out."""
    mean, factor = standardise(x := features(items))
    gram = (x @ x.T).double()
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdim=True)
    values, vectors = torch.linalg.eigh(gram)
    values, bias = values.clamp_min(0), y.mean(0)
    projected, sizes = vectors.T @ (y - bias), np.bincount(groups)
    order = np.lexsort((groups, sizes[groups]))
    blocks = [order[sizes[groups[order]] == size].reshape(-1, size) for size in np.unique(sizes)]

    def without(blocks: list[np.ndarray], penalty: Tensor) -> Tensor:
        """Each row of a block is a set of items. Their errors are (I - H)^-1 times their residuals."""
        kept = penalty / (values + penalty)
        residuals, predicted = vectors @ (kept[:, None] * projected), torch.full_like(y, torch.nan)
        for block in (torch.from_numpy(block) for block in blocks if 0 < block.shape[1] < len(y)):
            rows = vectors[block].mul_(kept.sqrt())
            predicted[block] = y[block] - torch.linalg.solve(rows @ rows.mT - 1 / len(y), residuals[block])
        return predicted

    tried = [without(blocks, penalty) for penalty in _PENALTIES]
    best = int(np.argmin([(predicted - y).square().nansum() for predicted in tried]))
    dual = vectors @ (projected / (values + _PENALTIES[best])[:, None])
    weights = (dual.T.float() @ x).T * factor[:, None]
    return Ridge(weights, mean, bias, tried[best], without([np.flatnonzero(apart)[None]], _PENALTIES[best])[apart])


def _among_features(features: Features, items: np.ndarray, y: Tensor, groups: np.ndarray, apart: np.ndarray) -> Ridge:
    """Sum the features' products a chunk at a time. One part that is left out chooses the penalty, and then joins."""
    mean, factor = standardise(features(np.random.default_rng(0).permutation(items)[:_CHUNK]))
    fifth = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % 5 == 0
    held, width = apart if 0 < apart.sum() < len(apart) else fifth, len(mean)

    def chunks(among: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        for rows in np.array_split(np.flatnonzero(among), -(-among.sum() // _CHUNK)):
            yield rows, torch.nn.functional.pad(features(items[rows]).sub_(mean).mul_(factor), (0, 1), value=1.0)

    products, right = y.new_zeros(width + 1, width + 1), y.new_zeros(width + 1, y.size(1))

    def add(rows: np.ndarray, x: Tensor) -> None:
        # Cholesky reads only the lower triangle.
        for start in range(0, width + 1, _CHUNK):
            products[start : start + _CHUNK, : start + _CHUNK] += (
                x[:, start : start + _CHUNK].T @ x[:, : start + _CHUNK]
            )
        right.add_(x.T.double() @ y[rows])

    def solved(penalty: Tensor) -> Tensor:
        system = products.clone()
        system.diagonal()[:width] += penalty
        lower, failed = torch.linalg.cholesky_ex(system)
        return solved(10 * penalty) if failed else torch.cholesky_solve(right, lower)

    for chunk in chunks(~held):
        add(*chunk)
    penalties = _PENALTIES[2::2]
    solutions, tried = torch.stack(list(map(solved, penalties))).float(), []
    for rows, x in chunks(held):
        tried.append(x @ solutions)
        add(rows, x)
    predicted = torch.cat(tried, 1).double()
    best = int((predicted - y[held]).square().sum((1, 2)).argmin())
    solution, left_out = solved(penalties[best]), torch.full_like(y, torch.nan)
    left_out[held] = predicted[best]
    return Ridge(solution[:-1].float() * factor[:, None], mean, solution[-1], left_out, left_out[apart])
