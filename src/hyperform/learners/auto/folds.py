"""How auto divides its items, so that each member predicts some that it has not trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperform.data.dataset import Graph
from hyperform.learners.auto.options import AutoOptions
from hyperform.tasks.supervised import splitting

# So many held-out items suffice to weigh the members. With fewer, every training item is held out once.
ENOUGH_HELD_OUT = 500
_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """A member is fitted once for each fold, on the `pool` without that fold.

    Attributes:
        pool: The items that may be trained on.
        val: The items that may not.
        folds: Disjoint parts of the pool. With enough validation items there is only one, which is empty.
        stopping: The held-out items that may stop a training. A model's errors on those are optimistic, so only the
            others calibrate the intervals.
    """

    pool: np.ndarray
    val: np.ndarray
    folds: list[np.ndarray]
    stopping: np.ndarray

    @classmethod
    def of(cls, options: AutoOptions, data: Graph, train: np.ndarray, val: np.ndarray) -> Self:
        assert options.objective is not None
        splitter = splitting.FoldMaker(data, options.objective, options.split == "scaffold", options.seed)
        pool, empty = train, val[:0]
        folds = [empty]
        if splitting.is_borrowed(data, options.split):
            # The data's own training part lent these validation items, so the final members may train on them.
            pool, folds, val = np.concatenate([train, val]), [val], empty
        if len(folds[0]) + len(val) < ENOUGH_HELD_OUT:
            folds = splitter.folds(pool, _FOLDS)
            folds = folds[:1] if len(folds[0]) + len(val) >= 2 * ENOUGH_HELD_OUT else folds
        halves = [splitter.folds(part, 2)[0] for part in (*folds, val) if len(part)]
        return cls(pool, val, folds, np.concatenate(halves))

    @property
    def held_out(self) -> np.ndarray:
        """The items that the members are weighed on."""
        return np.concatenate([*self.folds, self.val])

    def of_member(self, stops_early: bool) -> list[np.ndarray]:
        """The part of the pool to leave out of each fit. Without early stopping, a last fit uses all of it."""
        fits_all = len(self.folds[0]) > 0 and not stops_early
        return [*self.folds, self.val[:0]] if fits_all else self.folds
