"""Which splits a run uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.data.dataset import Dataset, Split
from hyperform.io.table import Table
from hyperform.data.kinds.base import find_kind
from hyperform.data.splits import Scoring, Splitter, check
from hyperform.data.targets import infer_objective, labelled
from hyperform.errors import InputError

_FOLDS = 10


def make_splits(
    dataset: Dataset, labels: Table, items: np.ndarray, scoring: Scoring, pattern: Sequence[int]
) -> tuple[str, list[Split]]:
    """Infer the objective, and split the labelled `items`. A random split follows the `pattern`."""
    published = _published(dataset, items, scoring) if scoring.split == "published" else []
    objective = scoring.objective or infer_objective(labels, np.concatenate(published[0][:2]) if published else items)
    groups, uneven = _groups(dataset, str(scoring.split))

    def splitter(items: np.ndarray) -> Splitter:
        return Splitter(
            items, _strata(labels.take(items), objective), None if groups is None else groups[items], uneven
        )

    if published:
        # A fifth of training validates where nothing else does.
        parts = [
            s if len(s.val) or not len(s.train) else Split(*splitter(s.train).held_out(5, scoring.seed), s.test)
            for s in published
        ]
    elif scoring.split == "kfold":
        if not 2 <= (count := scoring.splits or _FOLDS) <= len(items):
            raise InputError(f"--split kfold needs from 2 to {len(items):,} folds here, and --splits is {count}.")
        parts = splitter(items).folds(count, scoring.seed)
    else:
        whole = splitter(items)
        parts = [whole.random(scoring.seed + n, pattern) for n in range(scoring.splits or 1)]
    cure = " There are too few groups or scaffolds: --split random ignores them." if uneven else ""
    return objective, [check(split, dataset.ids, dataset.name, cure) for split in parts]


def _published(dataset: Dataset, items: np.ndarray, scoring: Scoring) -> list[Split]:
    """The data's own splits, without unlabelled items. A single one is repeated for several seeds."""
    given, count = dataset.splits, scoring.splits or len(dataset.splits)
    if not given:
        raise InputError(f"{dataset.name} comes with no split. Use --split random, or --split-column.")
    if count > len(given) > 1:
        raise InputError(f"--splits is {count}, but {dataset.name} has {len(given)} published splits.")
    return [Split(*(part[np.isin(part, items)] for part in given[n % len(given)])) for n in range(count)]


def _groups(dataset: Dataset, split: str) -> tuple[np.ndarray | None, bool]:
    """Number the groups that a split must not divide, and say whether they are large, and not just repeats."""
    groups = groups_of(replace(dataset, groups=None) if split == "random" else dataset, split == "scaffold")
    if split == "group" and dataset.groups is None:
        raise InputError("--split group needs --group-column.")
    return groups, (dataset.groups is not None and split != "random") or split == "scaffold"


def groups_of(dataset: Dataset, by_scaffold: bool) -> np.ndarray | None:
    """Number the items that belong together, by the user's groups or by those of their kind."""
    keys = [
        key for key in (dataset.groups, find_kind(dataset.layout.kind).groups(dataset, by_scaffold)) if key is not None
    ]
    return _joined([pd.factorize(key)[0] for key in keys]) if keys else None


def _joined(keys: list[np.ndarray]) -> np.ndarray:
    """Groups in which items that share either of two keys are together."""
    first, second = keys[0], keys[-1] + len(keys[0])
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (2 * len(first),) * 2)
    return csgraph.connected_components(links, directed=False)[1][first]


def _strata(labels: Table, objective: str) -> np.ndarray:
    """Each item's rarest class, or for amounts ten bands of the first target."""
    if objective == "regression":
        return labels.numbers(labels.header[0]).argsort(kind="stable").argsort() * 10 // len(labels)
    rarest, fewest, offset = np.zeros(len(labels), int), np.full(len(labels), np.inf), 0
    for cells, known in zip(labels.cells.T, labelled(labels).T, strict=True):
        codes, names = pd.factorize(cells, sort=True)
        counts = np.where(known, np.bincount(codes)[codes], np.inf)
        rarest, fewest = np.where(counts < fewest, codes + offset, rarest), np.minimum(counts, fewest)
        offset += len(names)
    return rarest


def is_borrowed(dataset: Dataset, split: str | None) -> bool:
    """Whether the validation items were taken out of the data's own training part."""
    return split == "published" and not any(len(own.val) for own in dataset.splits)


def folds(
    dataset: Any, items: np.ndarray, count: int, objective: str, by_scaffold: bool, seed: int
) -> list[np.ndarray]:
    """Divide items into so many stratified folds, or fewer. Groups stay whole, if there are two or more."""
    groups, uneven = groups_of(dataset, by_scaffold), by_scaffold or dataset.groups is not None
    groups = None if groups is None or len(np.unique(groups[items])) < 2 else groups[items]
    parts = Splitter(items, _strata(dataset.targets.take(items), objective), groups, uneven).deal(range(count), seed)
    return [items[parts == part] for part in np.unique(parts)]
