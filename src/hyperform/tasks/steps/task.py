"""The task of predicting a target at every point of some recordings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Steps
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.data.targets import labelled
from hyperform.errors import InputError, listing
from hyperform.tasks.supervised import leaks
from hyperform.tasks.supervised.task import SupervisedTask, split_labelled_items

# With fewer recordings than a split has parts, their labelled points are cut into this many blocks of time.
_MIN_RECORDINGS = 3
_BLOCKS = 10


class StepsTask(SupervisedTask):
    """Neighbouring points are nearly copies of each other, so splits keep recordings or blocks of time whole."""

    name = "steps"
    purpose = Purpose(per_step=True)

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        assert isinstance(dataset, Steps)
        if dataset.targets is None:
            raise InputError(f"--task steps needs a --target, a column of {dataset.name} with the points' labels.")
        if dataset.groups is None or scoring.split == "random":
            dataset = _grouped(dataset, scoring.split in (None, "published"))
        return split_labelled_items(dataset, scoring._replace(split="group") if scoring.split == "random" else scoring)

    def describe(self, problem: Problem) -> str:
        targets = problem.targets(0)
        classes = f" (classes: {listing(targets.classes[0], 8)})" if len(targets.classes) == 1 else ""
        return f"{problem.scoring.objective} of {listing(targets.names, 8)} at every step{classes}"

    def warnings(self, problem: Problem) -> list[str]:
        dataset = problem.dataset
        assert isinstance(dataset, Steps)
        notes = leaks.leaking_features(problem, dataset)
        train, _, test = problem.splits[0]
        if shared := set(pd.unique(dataset.ids[train])) & set(pd.unique(dataset.ids[test])):
            notes.append(
                f"Training and test are different blocks of time of the same recording ({listing(sorted(shared), 3)}), "
                "so the score is for that recording, and may be optimistic for others."
            )
        return notes


def _grouped(steps: Steps, uses_own_split: bool) -> Steps:
    """Give each point a group: its recording, or its block of time if there are too few recordings to divide."""
    assert steps.targets is not None
    groups = np.empty(len(steps.ids), int)
    groups[steps.order] = steps.owner
    is_labelled = np.asarray(labelled(steps.targets).any(1))
    divided = steps.splits[0].train if steps.splits and uses_own_split else np.arange(len(groups))
    divided = divided[is_labelled[divided]]
    if 0 < len(np.unique(groups[divided])) < _MIN_RECORDINGS:
        in_time_order = steps.order[np.isin(steps.order, divided)]
        groups[in_time_order] = groups.max() + 1 + _blocks(steps.targets.cells[in_time_order, 0])
    return replace(steps, groups=groups)


def _blocks(labels: np.ndarray) -> np.ndarray:
    """Number about equal blocks of consecutive points. A cut moves to a nearby change of label, to split no segment."""
    block_length = len(labels) / _BLOCKS
    cuts = (np.arange(1, _BLOCKS) * block_length).astype(int)
    changes = 1 + np.flatnonzero(labels[1:] != labels[:-1])
    if len(changes):
        nearest = changes[[np.abs(changes - cut).argmin() for cut in cuts]]
        cuts = np.where(np.abs(nearest - cuts) < block_length / 2, nearest, cuts)
    return cuts.searchsorted(np.arange(len(labels)), "right")
