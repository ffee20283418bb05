"""Which splits a supervised run uses, and which items must stay together in them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.registry import find_kind
from hyperform.data.splits import Scoring, Splitter, check
from hyperform.data.targets import infer_objective, labelled
from hyperform.errors import InputError
from hyperform.io.table import Table

_FOLDS = 10
# Where the data have no validation part, one training item in so many validates.
_VALIDATE_ONE_IN = 5


def make_splits(
    dataset: Dataset, items: np.ndarray, scoring: Scoring, pattern: Sequence[int]
) -> tuple[str, list[Split]]:
    """Infer the objective, and split the labelled `items`. A random split follows the `pattern`."""
    labels = dataset.targets
    assert labels is not None
    published = _published(dataset, items, scoring) if scoring.split == "published" else []
    objective = scoring.objective or infer_objective(labels, np.concatenate(published[0][:2]) if published else items)
    if scoring.split == "group" and dataset.groups is None:
        raise InputError("--split group needs --group-column.")
    grouped = replace(dataset, groups=None) if scoring.split == "random" else dataset
    # Finding duplicates reads all the features, and published splits with a validation part do not need them.
    is_whole = bool(published) and all(len(split.val) for split in published)
    groups = None if is_whole else groups_of(grouped, by_scaffold=scoring.split == "scaffold")
    # Otherwise the groups are only repeats of an item.
    has_large_groups = grouped.groups is not None or scoring.split == "scaffold"

    def splitter(items: np.ndarray) -> Splitter:
        strata = _strata(labels.take(items), objective)
        return Splitter(items, strata, None if groups is None else groups[items], has_large_groups)

    def with_validation(split: Split) -> Split:
        if len(split.val) or not len(split.train):
            return split
        return Split(*splitter(split.train).held_out(_VALIDATE_ONE_IN, scoring.seed), split.test)

    if published:
        splits = [with_validation(split) for split in published]
    elif scoring.split == "kfold":
        count = scoring.splits or _FOLDS
        if not 2 <= count <= len(items):
            raise InputError(f"--split kfold needs from 2 to {len(items):,} folds here, and --splits is {count}.")
        splits = splitter(items).folds(count, scoring.seed)
    else:
        of_all = splitter(items)
        splits = [of_all.random(scoring.seed + number, pattern) for number in range(scoring.splits or 1)]
    cure = " There are too few groups or scaffolds: --split random ignores them." if has_large_groups else ""
    return objective, [check(split, dataset.ids, dataset.name, cure) for split in splits]


def _published(dataset: Dataset, items: np.ndarray, scoring: Scoring) -> list[Split]:
    """The data's own splits, without unlabelled items. A single one is repeated for several seeds."""
    given = dataset.splits
    if not given:
        raise InputError(f"{dataset.name} comes with no split. Use --split random, or --split-column.")
    count = scoring.splits or len(given)
    if count > len(given) > 1:
        raise InputError(f"--splits is {count}, but {dataset.name} has {len(given)} published splits.")
    return [Split(*(part[np.isin(part, items)] for part in given[number % len(given)])) for number in range(count)]


def groups_of(dataset: Dataset, by_scaffold: bool) -> np.ndarray | None:
    """A number for each item, the same for items that the user's groups or their kind of input keep together."""
    of_kind = find_kind(dataset.layout.kind).groups(dataset, by_scaffold)
    keys = [pd.factorize(key)[0] for key in (dataset.groups, of_kind) if key is not None]
    if not keys:
        return None
    # Items that share either key are together: the components of a graph that joins each item's two keys.
    count = len(keys[0])
    links = sparse.coo_array((np.ones(count), (keys[0], keys[-1] + count)), (2 * count, 2 * count))
    return csgraph.connected_components(links, directed=False)[1][keys[0]]


def _strata(labels: Table, objective: str) -> np.ndarray:
    """Each item's rarest class, or for regression its tenth of the first target's values."""
    if objective == "regression":
        return labels.numbers(labels.header[0]).argsort(kind="stable").argsort() * 10 // len(labels)
    rarest = np.zeros(len(labels), int)
    fewest = np.full(len(labels), np.inf)
    offset = 0
    for cells, known in zip(labels.cells.T, labelled(labels).T, strict=True):
        codes, names = pd.factorize(cells, sort=True)
        counts = np.where(known, np.bincount(codes)[codes], np.inf)
        rarest = np.where(counts < fewest, codes + offset, rarest)
        fewest = np.minimum(counts, fewest)
        offset += len(names)
    return rarest


def is_borrowed(dataset: Dataset, split: str | None) -> bool:
    """Whether the validation items were taken out of the data's own training part."""
    return split == "published" and not any(len(given.val) for given in dataset.splits)


class FoldMaker:
    """Divides any labelled items of one data set into stratified folds."""

    def __init__(self, dataset: Dataset, objective: str, by_scaffold: bool, seed: int) -> None:
        assert dataset.targets is not None
        self._labels = dataset.targets
        self._groups = groups_of(dataset, by_scaffold)
        self._has_large_groups = by_scaffold or dataset.groups is not None
        self._objective = objective
        self._seed = seed

    def folds(self, items: np.ndarray, count: int) -> list[np.ndarray]:
        """So many folds, or fewer. Groups stay whole, if these items have two or more."""
        groups = None if self._groups is None else self._groups[items]
        if groups is not None and len(np.unique(groups)) < 2:
            groups = None
        splitter = Splitter(items, _strata(self._labels.take(items), self._objective), groups, self._has_large_groups)
        fold_of_item = splitter.deal(range(count), self._seed)
        return [items[fold_of_item == fold] for fold in np.unique(fold_of_item)]
