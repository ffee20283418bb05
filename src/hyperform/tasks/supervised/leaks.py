"""Leaks: whatever would make a score better than the model is."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from hyperform.data.features import Features
from hyperform.data.splits import Problem
from hyperform.data.targets import labelled
from hyperform.errors import listing
from hyperform.io.table import respelled

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 20, 5000, 2**23
_ALMOST_ALL = 0.99
# How often chance alone may raise a warning.
_BY_CHANCE = 1e-3


def warnings(problem: Problem) -> list[str]:
    """Look for features that give the target away, and for items that occur twice."""
    return [*_giveaways(problem), *_repeated_structures(problem), *_in_both_parts(problem)]


def _giveaways(problem: Problem) -> list[str]:
    targets, dataset, notes = problem.targets(0), problem.dataset, []
    for place, labels in enumerate(targets.encode(problem.labels).T):
        rows = np.sort(np.concatenate(problem.splits[0][:2]))
        rows = rows[labels[rows] >= 0 if targets.classes else ~np.isnan(labels[rows])]
        rows = np.random.default_rng(0).permutation(rows)[: _sample_size(dataset.nodes)]
        if len(rows) < _FEWEST_ROWS or (features := problem.kind.item_features(dataset, rows)) is None:
            continue
        numbers = features.numbers.toarray() if sparse.issparse(features.numbers) else features.numbers
        # That a value is missing can tell as much as the value.
        numbers, labels = np.nan_to_num(numbers.astype(float), nan=-1e300), labels[rows]
        if targets.classes:
            telling = [*_separates(numbers, labels), *(_is_pure(column, labels) for column in features.categories)]
        else:
            telling = [*_ranks_alike(numbers, labels), *[False] * len(features.categories)]
        if names := np.array(features.columns.numeric + features.columns.categorical)[np.array(telling, bool)].tolist():
            notes.append(
                f"{listing(map(repr, names), 5)} alone gives {targets.names[place]!r} away. If it is made from the "
                "target, or is not known when you predict, leave it out with --ignore."
            )
    return notes


def _sample_size(features: Features) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // max(1, features.numbers.shape[1]))


def _separates(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column: whether each class has a range of it to itself."""
    classes, counts = np.unique(labels, return_counts=True)
    # The share of all orders of the items in which each class stands together.
    chance = np.exp(special.gammaln([len(classes) + 1, *counts + 1]).sum() - special.gammaln(len(labels) + 1))
    ends = [1 - _ALMOST_ALL, _ALMOST_ALL]
    low, high = np.sort(np.stack([np.quantile(numbers[labels == c], ends, 0, method="nearest") for c in classes], 1), 1)
    return (high[:-1] < low[1:]).all(0) & (chance * numbers.shape[1] < _BY_CHANCE)


def _is_pure(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether most items have the class of the first item of their category, far more often than by chance."""
    groups = pd.Series(labels).groupby(column)
    later = groups.cumcount().to_numpy() > 0
    agree = (groups.transform("first").to_numpy() == labels)[later]
    expected_misses = (1 - np.square(np.bincount(labels) / len(labels)).sum()) * len(agree)
    return bool(
        later.mean() > 0.5 and expected_misses > 8 and (~agree).sum() <= 4 * (1 - _ALMOST_ALL) * expected_misses
    )


def _ranks_alike(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each column: whether its rank correlation with the values is all but perfect."""
    columns, ranks = (pd.DataFrame(part).rank().to_numpy() - (len(values) + 1) / 2 for part in (numbers, values))
    return np.abs(ranks[:, 0] @ columns) > _ALMOST_ALL * np.linalg.norm(columns, axis=0) * np.linalg.norm(ranks)


def _repeated_structures(problem: Problem) -> list[str]:
    if (structures := problem.dataset.structures) is None:
        return []
    notes = []
    if (found := _repeats(problem, problem.items, structures))[0]:
        notes.append("{:,} structures occur more than once, {:,} of them with conflicting labels.".format(*found))
    distinct = problem.items[~pd.Index(structures[problem.items]).duplicated()]
    if (found := _repeats(problem, distinct, problem.kind.groups(problem.dataset, False)))[0]:
        said = "{:,} pairs or sets of molecules differ only in stereochemistry, {:,} of them with conflicting labels."
        notes.append(said.format(*found))
    return notes


def _repeats(problem: Problem, items: np.ndarray, keys: np.ndarray) -> tuple[int, int]:
    """How many keys occur several times among the items, and how many of those with different labels."""
    if not len(repeated := items[pd.Index(keys[items]).duplicated(keep=False)]):
        return 0, 0
    labels = np.array([respelled(cells) for cells in problem.labels.cells[repeated].T], dtype=object).T
    values = pd.DataFrame(labels).where(labelled(problem.labels)[repeated]).groupby(keys[repeated])
    return values.ngroups, int((values.nunique() > 1).any(axis=1).sum())


def _in_both_parts(problem: Problem) -> list[str]:
    dataset, kind, (train, _, test) = problem.dataset, problem.kind, problem.splits[0]
    keys = kind.item_keys(dataset) if kind.objects else _distinctive_rows(dataset.nodes, train, test)
    if keys is None or not len(twins := test[pd.Index(keys[test]).isin(keys[train])]):
        return []
    how = "are in training too" if kind.objects else "have the very features of one in training"
    names = listing(map(repr, dataset.ids[twins]), 3)
    return [f"The split flatters the score: {len(twins):,} test {dataset.layout.kind} {how} ({names})."]


def _distinctive_rows(features: Features, train: np.ndarray, test: np.ndarray) -> np.ndarray | None:
    """A key for each node's features, if those vary so much that two equal rows must be one item entered twice."""
    if sparse.issparse(features.numbers) or not features.columns:
        return None
    distinct = _frame(features.take(train[: _sample_size(features)])).drop_duplicates()
    chance = float(len(train)) * len(test)
    for _, column in distinct.items():
        counts = column.value_counts(dropna=False).to_numpy(float)
        chance *= np.square(counts / len(column)).sum()
    if chance > 1:
        return None
    keys = []
    for rows in map(_frame, features.chunks()):
        # Rows that say little, such as empty ones, are equal by chance.
        blank = rows.fillna(0).isin([0, ""]).all(axis=1)
        keys.append(np.where(blank, 0, pd.util.hash_pandas_object(rows, index=False)))
    joined = np.concatenate(keys)
    return np.where(joined, joined, np.arange(len(joined), dtype=np.uint64))


def _frame(features: Features) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate([*features.numbers.T, *features.categories])))
