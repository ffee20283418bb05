"""The task of predicting a target at every point of some recordings."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Steps
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.data.targets import labelled
from hyperform.errors import InputError, listing
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject
from hyperform.tasks.supervised import leaks
from hyperform.tasks.supervised.task import TEXT_COLUMNS, SupervisedTask, split_labelled_items

# With fewer recordings than a split has parts, their labelled points are cut into this many blocks of time.
_MIN_RECORDINGS = 3
_BLOCKS = 10
# The user's groups and parts must keep at least this many consecutive steps together, on average.
_MIN_STEPS_TOGETHER = 10


class StepsTask(SupervisedTask):
    """Neighbouring points are nearly copies of each other, so splits keep recordings or blocks of time whole."""

    name = "steps"
    purpose = Purpose(per_step=True)

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        assert isinstance(dataset, Steps)
        if dataset.targets is None:
            raise InputError(f"--task steps needs a --target, a column of {dataset.name} with the points' labels.")
        uses_own_split = bool(dataset.splits) and scoring.split in (None, "published")
        if dataset.groups is None or scoring.split == "random":
            dataset = _grouped(dataset, uses_own_split)
        if scoring.split == "random":
            scoring = scoring._replace(split="group")
        if scoring.split == "kfold" and scoring.splits is None:
            scoring = scoring._replace(splits=min(_BLOCKS, len(pd.unique(dataset.groups))))
        return split_labelled_items(_cut_between_groups(dataset, uses_own_split), scoring)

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

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        of_classes = ["target", "prediction"] if metrics["objective"] == "classification" else []
        rows = read_csv(path, [*TEXT_COLUMNS, "time", *of_classes])
        # The times are numbers, or else dates or clock times as the user wrote them.
        with suppress(ValueError):
            rows["time"] = pd.to_numeric(rows.time.astype(object))
        return rows


def _grouped(steps: Steps, uses_own_split: bool) -> Steps:
    """Give each point a group: its recording, or its block of time if there are too few recordings to divide."""
    assert steps.targets is not None
    groups = np.empty(len(steps.ids), int)
    groups[steps.order] = steps.owner
    is_labelled = np.asarray(labelled(steps.targets).any(1))
    divided = steps.splits[0].train if uses_own_split else np.arange(len(groups))
    divided = divided[is_labelled[divided]]
    if 0 < len(np.unique(groups[divided])) < _MIN_RECORDINGS:
        in_time_order = steps.order[np.isin(steps.order, divided)]
        groups[in_time_order] = groups.max() + 1 + _blocks(steps.targets.cells[in_time_order, 0])
    return replace(steps, groups=groups)


def _cut_between_groups(steps: Steps, uses_own_split: bool) -> Steps:
    """Cut the recordings wherever the group or the part of the split changes, into pieces that count as recordings.

    A window or the smoothing would otherwise reach across a cut, and carry the labels of training into the test steps.
    """
    assert steps.targets is not None
    parts = np.full(len(steps.ids), -1)
    for part, items in enumerate(steps.splits[0] if uses_own_split else ()):
        parts[items] = part
    labelled_rows = np.flatnonzero(labelled(steps.targets)[steps.order].any(1))
    starts_piece = np.diff(steps.owner, prepend=-1) != 0
    for key in (pd.factorize(steps.groups)[0], parts):
        changes = np.diff(key[steps.order[labelled_rows]]) != 0
        starts_piece[labelled_rows[1:][changes & (np.diff(steps.owner[labelled_rows]) == 0)]] = True
    cut_count = starts_piece.sum() - steps.owner[-1] - 1
    if cut_count > max(_BLOCKS, len(steps.ids) / _MIN_STEPS_TOGETHER):
        raise InputError(
            f"{steps.name}: the split or the group changes {cut_count:,} times along the recordings. Neighbouring "
            "steps are nearly copies, so give one value to each whole recording, or to long blocks of time."
        )
    return replace(steps, owner=starts_piece.cumsum() - 1)


def _blocks(labels: np.ndarray) -> np.ndarray:
    """Number about equal blocks of consecutive points. A cut moves to a nearby change of label, to split no segment."""
    block_length = len(labels) / _BLOCKS
    cuts = (np.arange(1, _BLOCKS) * block_length).astype(int)
    changes = 1 + np.flatnonzero(labels[1:] != labels[:-1])
    if len(changes):
        nearest = changes[[np.abs(changes - cut).argmin() for cut in cuts]]
        cuts = np.where(np.abs(nearest - cuts) < block_length / 2, nearest, cuts)
    return cuts.searchsorted(np.arange(len(labels)), "right")
