"""Ridge regression on more features than can be kept, with its penalty chosen on items that are left out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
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
    if len(items) > MOST_ITEMS:
        return _among_features(features, items, y, _numbered(groups), apart)
    mean, factor = standardise(x := features(items))
    found = _among_items((x @ x.T).double(), y, _numbered(groups), apart)
    return found._replace(weights=(found.weights.T @ x).T * factor[:, None], mean=mean)


def on_kernel(kernel: Tensor, items: np.ndarray, y: Tensor, groups: np.ndarray, apart: np.ndarray) -> Ridge:
    """As `ridge`, from a kernel between all items, with 1 on its diagonal. An item's features are its row of that."""
    found = _among_items(kernel[items][:, items].double(), y, _numbered(groups), apart)
    weights = torch.zeros(len(kernel), y.size(1)).index_copy(0, torch.from_numpy(items), found.weights)
    return found._replace(weights=weights, mean=kernel[items].mean(0))


def _numbered(groups: np.ndarray) -> np.ndarray:
    groups = np.unique(groups, return_inverse=True)[1]
    # Without a second group, nothing would be left to learn from.
    return groups if groups.any() else np.arange(len(groups))


def _among_items(gram: Tensor, y: Tensor, groups: np.ndarray, apart: np.ndarray) -> Ridge:
    """One eigendecomposition gives every penalty's error with any set of items left out. The weights are the items'."""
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
    validated = without([np.flatnonzero(apart)[None]], _PENALTIES[best])[apart]
    return Ridge(dual.float(), torch.empty(0), bias, tried[best], validated)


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


def head(
    solve: Callable[..., Ridge],
    centre: Tensor,
    labels: np.ndarray,
    classes: list[int],
    groups: np.ndarray,
    apart: np.ndarray,
    balance: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights and bias that give logits or amounts, and the outputs for the items `apart`, as if they were unseen.

    Args:
        solve: `ridge` or `on_kernel`, without its first argument.
        centre: What will be taken from the features before the weights.
        labels: `[items, targets]`: classes from 0, or standardised amounts. NaN is missing.
        classes: How many each target has, or nothing for amounts. Each gets as many outputs as the widest.
        groups: Items that are left out together when the penalty is chosen and the logits are scaled.
        apart: A mask of the items to validate on.
        balance: Take each class to be as likely as the others beforehand.
    """
    width = max(classes, default=1)
    bias = torch.zeros(labels.shape[1] * width)
    weights, validated = (torch.zeros(rows, len(bias)) for rows in (len(centre), len(labels)))
    # Targets that have labels for the same items are solved together.
    patterns, pattern_of = np.unique(~np.isnan(labels.T), axis=0, return_inverse=True)
    for number, known in ((number, known) for number, known in enumerate(patterns) if known.any()):
        own = np.flatnonzero(pattern_of.ravel() == number)
        y, columns = torch.from_numpy(labels[known][:, own]), (own[:, None] * width + np.arange(width)).ravel()
        wide = torch.nn.functional.one_hot(y.long(), width).flatten(1).double() if classes else y
        found = solve(np.flatnonzero(known), wide, groups[known], apart[known])
        scale, shift = torch.ones(len(own), width), torch.zeros(len(own), width)
        for place, target in enumerate(own if classes else ()):
            scores = found.left_out.view(len(y), -1, width)[:, place, : classes[target]]
            scale[place] = _temperature(scores.numpy(), y[:, place].long().numpy())
            shift[place] = -y[:, place].long().bincount(minlength=width).clamp_min(1).log() * balance
        scale, shift = scale.flatten(), shift.flatten()
        weights[:, columns] = found.weights * scale
        bias[columns] = (found.bias.float() + (centre - found.mean) @ found.weights) * scale + shift
        validated[np.ix_(apart & known, columns)] = found.apart.float().nan_to_num() * scale + shift
    return weights, bias, validated[apart]


def _temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor that makes logits of left-out scores. As in Platt's scaling, no label is taken as quite certain."""
    known = np.isfinite(scores[:, 0])
    scores, labels, doubt = scores[known], labels[known], 1 / (known.sum() + 2)
    if not len(labels):
        return 1.0
    scores = scores - scores.max(1, keepdims=True)
    wanted = (1 - doubt) * scores[np.arange(len(labels)), labels].mean() + doubt * scores.mean()

    def loss(logarithm: float) -> float:
        return np.log(np.exp(np.exp(logarithm) * scores).sum(1)).mean() - np.exp(logarithm) * wanted

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 6), options={"xatol": 1e-4}).x))
