"""Splitting the labelled items into training, validation and test sets, and the `Problem` that results."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.base import InputKind
from hyperform.data.kinds.registry import find_kind
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.io.table import Table

T = TypeVar("T")

_PART_NAMES = {"train": "training", "val": "validation", "test": "test"}
# A pattern lists the parts to which items are assigned in turn: 0 is training, 1 validation and 2 test. This one gives
# 60/20/20.
FIFTHS = (0, 1, 0, 2, 0)
_MAX_HELD_OUT_SENTENCES = 2000


@dataclass(frozen=True)
class Splitter:
    """Makes stratified random splits, in which the items of a group all go to the same part."""

    items: np.ndarray
    strata: np.ndarray  # [items] of int, from 0: the class, for example
    groups: np.ndarray | None = None  # [items] of int
    large_first: bool = False  # whether the groups differ much in size, as opposed to being occasional duplicates

    def random(self, seed: int, pattern: Sequence[int] = FIFTHS) -> Split:
        """One random split. Without groups, a class of two or more items always has one in training."""
        parts = self.deal(pattern, seed)
        return Split(*(self.items[parts == part] for part in range(3)))

    def folds(self, count: int, seed: int) -> list[Split]:
        """K-fold splits. Each validation set is taken from the other folds, and is at most the size of a fold."""
        fold_of_item = self.deal(list(range(count)), seed)
        splits = []
        for fold in range(count):
            train, val = self._subset(fold_of_item != fold).held_out(max(5, count - 1), seed + fold)
            splits.append(Split(train, val, self.items[fold_of_item == fold]))
        return splits

    def held_out(self, one_in: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Hold out one item in every `one_in`, and return the training and the validation items."""
        parts = self.deal([0, 1] + [0] * (one_in - 2), seed)
        return self.items[parts == 0], self.items[parts == 1]

    def _subset(self, mask: np.ndarray) -> "Splitter":
        groups = None if self.groups is None else self.groups[mask]
        return Splitter(self.items[mask], self.strata[mask], groups, self.large_first)

    def deal(self, pattern: Sequence[int], seed: int) -> np.ndarray:
        """Assign each item to a part, by cycling through `pattern` over the shuffled groups of each stratum.

        Each stratum continues the cycle where the previous one ended, so the totals are right to within one cycle.
        """
        groups = np.arange(len(self.items)) if self.groups is None else self.groups
        _, first_items, groups = np.unique(groups, return_index=True, return_inverse=True)
        group_count = len(first_items)
        shuffled = np.random.RandomState(seed).permutation(group_count)
        if self.large_first and group_count:
            shares = np.bincount(pattern) / len(pattern)
            return self._assign_greedily(shares, groups, shuffled)[groups]
        by_stratum = shuffled[np.argsort(self.strata[first_items][shuffled], kind="stable")]
        part_of_group = np.empty(group_count, int)
        part_of_group[by_stratum] = np.resize(pattern, group_count)
        return part_of_group[groups]

    def _assign_greedily(self, shares: np.ndarray, groups: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
        """Assign each group in turn to the part that is furthest below its share of that group's strata.

        Groups that would fill more than half of the smallest part go first, and the others in `shuffled` order.
        """
        counts = sparse.csr_array((np.ones(len(groups)), (groups, self.strata)))
        group_sizes = np.bincount(groups)
        stratum_sizes = np.bincount(self.strata)
        priority = np.where(group_sizes > shares.min() * len(groups) / 2, group_sizes, 0)
        assigned = np.zeros((len(shares), len(stratum_sizes)))
        part_of_group = np.empty(len(group_sizes), int)
        for done, group in enumerate(shuffled[np.argsort(-priority[shuffled], kind="stable")]):
            row = slice(*counts.indptr[group : group + 2])
            strata = counts.indices[row]
            item_counts = counts.data[row]
            fullness = (assigned[:, strata] + item_counts / 2) @ (item_counts / stratum_sizes[strata]) / shares
            groups_left = len(group_sizes) - done
            if groups_left <= len(shares):
                # The last groups go to any parts that would otherwise stay empty.
                is_empty = ~assigned.any(1)
                if is_empty.sum() >= groups_left:
                    fullness[~is_empty] = np.inf
            part_of_group[group] = fullness.argmin()
            assigned[part_of_group[group], strata] += item_counts
        return part_of_group


def check(split: Split, ids: np.ndarray, name: str, advice: str = "") -> Split:
    """Return the split, or raise an error if a part is empty or two parts overlap. `advice` is for an empty part."""
    parts = dict(zip(_PART_NAMES.values(), split, strict=True))
    for part, items in parts.items():
        if not len(items):
            counts = ", ".join(f"{len(other_items)} {other}" for other, other_items in parts.items())
            raise InputError(f"{name}: no labelled item is left for {part} ({counts}).{advice}")
    repeated = np.flatnonzero(np.bincount(np.concatenate(split)) > 1)
    if len(repeated):
        containing = " and ".join(part for part, items in parts.items() if repeated[0] in items)
        raise InputError(f"{name}: the split is not disjoint. The item {ids[repeated[0]]!r} is in {containing}.")
    return split


def hold_out(
    items: list[T], key: Callable[[T], str | tuple[str, ...]], seed: int, name: object
) -> tuple[list[T], list[T]]:
    """Hold out a tenth of the distinct sentences, but at most 2,000, where `key` gives an item's sentence.

    Returns:
        The remaining items, and the held-out items.
    """
    sentences = sorted(set(map(key, items)))
    if len(sentences) < 2:
        raise InputError(f"{name} has too few different sentences to validate and test on some.")
    count = min(_MAX_HELD_OUT_SENTENCES, max(1, len(sentences) // 10))
    held = {sentences[index] for index in np.random.RandomState(seed).permutation(len(sentences))[:count]}
    return [item for item in items if key(item) not in held], [item for item in items if key(item) in held]


def repeats(sentences: Mapping[str, Sequence[Hashable]]) -> list[str]:
    """A note for each two parts that share sentences. The keys are "train", "val" and "test"."""
    notes = []
    for earlier, later in combinations(_PART_NAMES, 2):
        seen = set(sentences[earlier])
        if count := sum(sentence in seen for sentence in sentences[later]):
            total = len(sentences[later])
            notes.append(f"{count:,} of {total:,} {_PART_NAMES[later]} sentences are in {_PART_NAMES[earlier]} too.")
    return notes


class Scoring(NamedTuple):
    """The user's options for how models are scored. The task infers whatever is None."""

    objective: str | None = None
    metric: str | None = None
    split: str | None = None
    splits: int | None = None
    seed: int = 0
    bleu_tokenizer: str | None = None


@dataclass(frozen=True)
class Problem:
    """A data set with its splits and its way of scoring: all that is fixed before a model is chosen."""

    dataset: Dataset
    items: np.ndarray  # the indices of the items that have a label
    splits: list[Split]
    scoring: Scoring  # as inferred; what does not apply to the task stays None

    @property
    def kind(self) -> InputKind:
        return find_kind(self.dataset.layout.kind)

    @property
    def labels(self) -> Table:
        assert self.dataset.targets is not None
        return self.dataset.targets

    def targets(self, number: int) -> Targets:
        """The classes or scales of the targets for the split with this index, fitted without its test labels."""
        split = self.splits[number]
        return self.dataset.target_encoding or Targets.fit(
            self.labels, str(self.scoring.objective), np.concatenate([split.train, split.val])
        )
