"""Dividing the labelled items into training, validation and test, and the `Problem` that results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.base import InputKind
from hyperform.data.kinds.registry import find_kind
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.io.table import Table

_WORDS = {"train": "training", "val": "validation", "test": "test"}
# Items go in turn to these parts: 0 is training, 1 validation and 2 test. This one gives 60/20/20.
FIFTHS = (0, 1, 0, 2, 0)


@dataclass(frozen=True)
class Splitter:
    """Divides items into parts: each stratum, such as a class, in the parts' shares, and each group into one part."""

    items: np.ndarray
    strata: np.ndarray  # [items] of int, from 0
    groups: np.ndarray | None = None  # [items] of int
    large_first: bool = False  # the groups are uneven, and not just the odd repeat

    def random(self, seed: int, pattern: Sequence[int] = FIFTHS) -> Split:
        """A random split. Without groups, a class of two or more always has an item in training."""
        parts = self.deal(pattern, seed)
        return Split(*(self.items[parts == part] for part in range(3)))

    def folds(self, count: int, seed: int) -> list[Split]:
        """Each item is tested once. Validation comes out of the other folds, and is a fold's size or less."""
        parts = self.deal(list(range(count)), seed)
        rests = (self._only(parts != fold).held_out(max(5, count - 1), seed + fold) for fold in range(count))
        return [Split(*rest, self.items[parts == fold]) for fold, rest in enumerate(rests)]

    def held_out(self, one_in: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Hold out one item in so many, and return the training and the validation items."""
        parts = self.deal([0, 1] + [0] * (one_in - 2), seed)
        return self.items[parts == 0], self.items[parts == 1]

    def _only(self, kept: np.ndarray) -> "Splitter":
        return Splitter(
            self.items[kept], self.strata[kept], None if self.groups is None else self.groups[kept], self.large_first
        )

    def deal(self, pattern: Sequence[int], seed: int) -> np.ndarray:
        """A part for each item, dealt round the repeating `pattern` within each shuffled stratum.

        Every stratum starts where the one before it ended, so the totals are right to within one round.
        """
        groups = np.arange(len(self.items)) if self.groups is None else self.groups
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        shuffled = np.random.RandomState(seed).permutation(len(first))
        if self.large_first and len(first):
            return self._fill(np.bincount(pattern) / len(pattern), groups, shuffled)[groups]
        parts = np.empty(len(first), int)
        parts[shuffled[np.argsort(self.strata[first][shuffled], kind="stable")]] = np.resize(pattern, len(first))
        return parts[groups]

    def _fill(self, shares: np.ndarray, groups: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
        """A part for each group: the one that is shortest of its strata. Groups that could swamp a part go first."""
        counts = sparse.csr_array((np.ones(len(groups)), (groups, self.strata)))
        sizes, totals = np.bincount(groups), np.bincount(self.strata)
        large = np.where(sizes > shares.min() * len(groups) / 2, sizes, 0)
        held, parts = np.zeros((len(shares), len(totals))), np.empty(len(sizes), int)
        for dealt, group in enumerate(shuffled[np.argsort(-large[shuffled], kind="stable")]):
            row = slice(*counts.indptr[group : group + 2])
            strata, amounts = counts.indices[row], counts.data[row]
            cost = (held[:, strata] + amounts / 2) @ (amounts / totals[strata]) / shares
            if len(sizes) - dealt <= len(shares) and (empty := ~held.any(1)).sum() >= len(sizes) - dealt:
                cost[~empty] = np.inf
            parts[group] = cost.argmin()
            held[parts[group], strata] += amounts
        return parts


T = TypeVar("T")


def check(split: Split, ids: np.ndarray, name: str, cure: str = "") -> Split:
    """Refuse a split whose parts overlap, or one with an empty part."""
    for part, items in split._asdict().items():
        if not len(items):
            counts = ", ".join(f"{len(other)} {word}" for other, word in zip(split, _WORDS.values(), strict=True))
            raise InputError(f"{name}: no labelled item is left for {_WORDS[part]} ({counts}).{cure}")
    for item in np.flatnonzero(np.bincount(np.concatenate(split)) > 1)[:1]:
        parts = " and ".join(_WORDS[part] for part, items in split._asdict().items() if item in items)
        raise InputError(f"{name}: the split is not disjoint. The item {ids[item]!r} is in {parts}.")
    return split


def hold_out(items: list[T], key: Callable[[T], Any], seed: int, name: object) -> tuple[list[T], list[T]]:
    """Hold out the items of a tenth of the distinct keys, or of 2,000 if that is fewer. Returns the rest, and them."""
    if len(keys := sorted(set(map(key, items)))) < 2:
        raise InputError(f"{name} has too few different sentences to validate and test on some.")
    order = np.random.RandomState(seed).permutation(len(keys))
    held = {keys[place] for place in order[: min(2000, len(keys) // 10 or 1)]}
    return [item for item in items if key(item) not in held], [item for item in items if key(item) in held]


def repeats(sentences: dict[str, list[Any]]) -> list[str]:
    """A note for each two parts that share sentences."""
    notes = []
    for earlier, later in combinations(_WORDS, 2):
        known = set(sentences[earlier])
        if count := sum(sentence in known for sentence in sentences[later]):
            notes.append(
                f"{count:,} of {len(sentences[later]):,} {_WORDS[later]} sentences are in {_WORDS[earlier]} too."
            )
    return notes


class Scoring(NamedTuple):
    """How the user has asked for models to be scored. The task infers whatever is None."""

    objective: str | None = None
    metric: str | None = None
    split: str | None = None
    splits: int | None = None
    seed: int = 0
    bleu_tokenizer: str | None = None


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    items: np.ndarray  # the positions of those that have a label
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
        """A split's classes or scales, learned without its test labels."""
        return Targets.fit(self.labels, str(self.scoring.objective), np.concatenate(self.splits[number][:2]))
