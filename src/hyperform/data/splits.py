"""Parting the labelled items into training, validation and test."""

import numpy as np

from hyperform.data.dataset import Split
from hyperform.errors import InputError

_WORDS = {"train": "training", "val": "validation", "test": "test"}


def deal(items: np.ndarray, strata: np.ndarray, pattern: list[int], seed: int) -> np.ndarray:
    """A part for each item, dealt round the repeating `pattern` within each shuffled stratum.

    Every stratum starts where the one before it ended, so the totals are right to within one round.
    """
    shuffled = np.random.RandomState(seed).permutation(len(items))
    order = shuffled[np.argsort(strata[items][shuffled], kind="stable")]
    parts = np.empty(len(items), int)
    parts[order] = np.resize(pattern, len(items))
    return parts


def random_split(items: np.ndarray, strata: np.ndarray, seed: int) -> Split:
    """60/20/20, with each stratum in those shares. A class of two or more always has an item in training."""
    parts = deal(items, strata, [0, 1, 0, 2, 0], seed)
    return Split(*(items[parts == part] for part in range(3)))


def completed(split: Split, seed: int) -> Split:
    """The split, with a fifth of its training items for validation if it has none."""
    if len(split.val):
        return split
    parts = deal(split.train, np.zeros(split.train.max(initial=0) + 1), [0, 1, 0, 0, 0], seed)
    return Split(split.train[parts == 0], split.train[parts == 1], split.test)


def check(split: Split, ids: np.ndarray, name: str) -> Split:
    """Refuse a split whose parts overlap, or one with an empty part."""
    for part, items in split._asdict().items():
        if not len(items):
            counts = ", ".join(f"{len(other)} {word}" for other, word in zip(split, _WORDS.values(), strict=True))
            raise InputError(f"{name}: no labelled item is left for {_WORDS[part]} ({counts}).")
    for item in np.flatnonzero(np.bincount(np.concatenate(split)) > 1)[:1]:
        parts = " and ".join(_WORDS[part] for part, items in split._asdict().items() if item in items)
        raise InputError(f"{name}: the split is not disjoint. The item {ids[item]!r} is in {parts}.")
    return split
