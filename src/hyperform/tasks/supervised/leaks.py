"""Warnings about data leakage, which makes the test score overestimate how good a model is."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from hyperform.data.dataset import Graph, Molecules
from hyperform.data.duplicates import row_keys
from hyperform.data.kinds.molecules import stereo_free_structures
from hyperform.data.splits import Problem
from hyperform.data.targets import labelled
from hyperform.errors import listing
from hyperform.io.table import respelled

# A smaller sample of rows is not searched.
_MIN_ROWS = 20
_ALMOST_ALL = 0.99
# The probability with which chance alone may raise a warning.
_FALSE_ALARM_RATE = 1e-3


def warnings(problem: Problem) -> list[str]:
    """Look for features that leak the target, for duplicate molecules, and for test items that are in training."""
    dataset = problem.dataset
    assert isinstance(dataset, Graph)
    notes = leaking_features(problem, dataset)
    if isinstance(dataset, Molecules):
        notes += _duplicate_structures(problem, dataset)
    return notes + _test_items_in_training(problem, dataset)


def leaking_features(problem: Problem, dataset: Graph) -> list[str]:
    """A warning for each target that one feature predicts almost perfectly, on a sample without test items."""
    targets = problem.targets(0)
    split = problem.splits[0]
    train_and_val = np.sort(np.concatenate([split.train, split.val]))
    notes = []
    for target, all_labels in zip(targets.names, targets.encode(problem.labels).T, strict=True):
        rows = train_and_val[targets.known(all_labels[train_and_val])]
        rows = np.random.default_rng(0).permutation(rows)[: dataset.nodes.sample_size]
        features = problem.kind.item_features(dataset, rows) if len(rows) >= _MIN_ROWS else None
        if features is None:
            continue
        labels = all_labels[rows]
        numbers = features.numbers.toarray() if sparse.issparse(features.numbers) else features.numbers
        # Missing values count as one extreme value, because the fact that a value is missing can leak the target too.
        numbers = np.nan_to_num(numbers.astype(float), nan=-1e300)
        columns = features.columns
        if targets.classes:
            leaking = [columns.numeric[index] for index in np.flatnonzero(_separates_classes(numbers, labels))]
            categories = zip(columns.categorical, features.categories, strict=True)
            leaking += [name for name, cells in categories if _determines_class(cells, labels)]
        else:
            leaking = [columns.numeric[index] for index in np.flatnonzero(_has_same_ranks(numbers, labels))]
        if leaking:
            notes.append(
                f"{listing(map(repr, leaking), 5)} alone gives {target!r} away. If it is made from the "
                "target, or is not known when you predict, leave it out with --ignore."
            )
    return notes


def _separates_classes(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each numeric column: whether the classes' ranges do not overlap, and chance is unlikely to explain that."""
    classes, counts = np.unique(labels, return_counts=True)
    # The share of all orders of the items in which each class is contiguous.
    chance = np.exp(special.gammaln([len(classes) + 1, *counts + 1]).sum() - special.gammaln(len(labels) + 1))
    quantiles = [1 - _ALMOST_ALL, _ALMOST_ALL]
    ranges = [np.quantile(numbers[labels == label], quantiles, 0, method="nearest") for label in classes]
    low, high = np.sort(np.stack(ranges, 1), 1)
    return (high[:-1] < low[1:]).all(0) & (chance * numbers.shape[1] < _FALSE_ALARM_RATE)


def _determines_class(categories: np.ndarray, labels: np.ndarray) -> bool:
    """Whether items have the class of the first item of their category far more often than chance would give."""
    by_category = pd.Series(labels).groupby(categories)
    is_repeat = by_category.cumcount().to_numpy() > 0
    disagrees = (by_category.transform("first").to_numpy() != labels)[is_repeat]
    chance_of_agreeing = np.square(np.bincount(labels) / len(labels)).sum()
    expected_disagreements = (1 - chance_of_agreeing) * len(disagrees)
    if is_repeat.mean() <= 0.5 or expected_disagreements <= 8:
        return False
    return bool(disagrees.sum() <= 4 * (1 - _ALMOST_ALL) * expected_disagreements)


def _has_same_ranks(numbers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each numeric column: whether its Spearman correlation with a regression target is almost 1 or -1."""
    mean_rank = (len(targets) + 1) / 2
    column_ranks = pd.DataFrame(numbers).rank().to_numpy() - mean_rank
    target_ranks = pd.Series(targets).rank().to_numpy() - mean_rank
    norms = np.linalg.norm(column_ranks, axis=0) * np.linalg.norm(target_ranks)
    return np.abs(target_ranks @ column_ranks) > _ALMOST_ALL * norms


def _duplicate_structures(problem: Problem, molecules: Molecules) -> list[str]:
    """Warnings about molecules that occur more than once, and about stereoisomers."""
    notes = []
    repeated, conflicting = _count_duplicates(problem, problem.items, molecules.structures)
    if repeated:
        notes.append(f"{repeated:,} structures occur more than once, {conflicting:,} of them with conflicting labels.")
    distinct = problem.items[~pd.Index(molecules.structures[problem.items]).duplicated()]
    repeated, conflicting = _count_duplicates(problem, distinct, stereo_free_structures(molecules))
    if repeated:
        notes.append(
            f"{repeated:,} pairs or sets of molecules differ only in stereochemistry, "
            f"{conflicting:,} of them with conflicting labels."
        )
    return notes


def _count_duplicates(problem: Problem, items: np.ndarray, keys: np.ndarray) -> tuple[int, int]:
    """How many keys occur more than once among the items, and how many of those keys have conflicting labels."""
    repeated = items[pd.Index(keys[items]).duplicated(keep=False)]
    if not len(repeated):
        return 0, 0
    labels = np.array([respelled(cells) for cells in problem.labels.cells[repeated].T], dtype=object).T
    by_key = pd.DataFrame(labels).where(labelled(problem.labels)[repeated]).groupby(keys[repeated])
    return by_key.ngroups, int((by_key.nunique() > 1).any(axis=1).sum())


def _test_items_in_training(problem: Problem, dataset: Graph) -> list[str]:
    """A warning if the first split has test items that are duplicates of training items."""
    kind = problem.kind
    train, _, test = problem.splits[0]
    keys = kind.item_keys(dataset) if kind.objects else row_keys(dataset.nodes, len(train) * len(test))
    if keys is None:
        return []
    duplicates = test[pd.Index(keys[test]).isin(keys[train])]
    if not len(duplicates):
        return []
    how = "are in training too" if kind.objects else "have the same features as a training node"
    names = listing(map(repr, dataset.ids[duplicates]), 3)
    return [f"The test score is optimistic: {len(duplicates):,} test {dataset.layout.kind} {how} ({names})."]
