"""What a run has found: all that its folder holds."""

import statistics
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.schema import Values
from hyperform.tasks.base import Predictor, Task, find_task
from hyperform.training.loop import Epoch, best_of

# For each metric, and for "val" and "test", a score for each split.
Scores = dict[str, dict[str, list[float]]]
# Stands for the best epoch of a model that has no epochs.
_NO_EPOCH = Epoch(1, np.nan, np.nan, np.nan, np.nan)


class Fitted(NamedTuple):
    predictor: Predictor
    histories: list[list[Epoch]]  # for each of its networks

    @property
    def best(self) -> Epoch:
        """The epoch at which the first network was kept."""
        return best_of(self.histories[0] or [_NO_EPOCH], self.predictor.settings.higher_is_better)

    @property
    def merit(self) -> tuple[float, float]:
        return self.best.merit(self.predictor.settings.higher_is_better)


@dataclass
class Results:
    options: Values
    source: dict[str, Any]  # the input's name and digest, and the notes on how it was read
    layout: Layout | None  # that of the input's columns, if it has any
    predictors: list[Any]  # one for each split, and last any that was refitted
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    history: pd.DataFrame
    files: dict[str, Any]  # the task's own, by name
    # For each split, and not stored: the predictions as an array, and the time of training.
    predicted: list[np.ndarray] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    @property
    def task(self) -> Task:
        return find_task(self.options["task"])

    @property
    def sample(self) -> dict[str, Any]:
        """The items that the report draws, if the run has stored any."""
        return self.files.get("sample.json", {})


def history_of(fitted: list[Fitted]) -> pd.DataFrame:
    """The content of history.csv."""
    networks = [(number, *pair) for number, split in enumerate(fitted) for pair in enumerate(split.histories)]
    rows = [(number, network, *epoch) for number, network, history in networks for epoch in history]
    return pd.DataFrame(rows, columns=["run", "network", *Epoch._fields])


def summary(scores: Scores, fitted: list[Fitted], finished: bool) -> dict[str, Any]:
    """The content of metrics.json, where a score that is undefined is null."""
    settings = fitted[0].predictor.settings
    stored = {
        name: {part: [None if np.isnan(value) else value for value in values] for part, values in parts.items()}
        for name, parts in scores.items()
    }
    task = find_task(settings.task)
    reconstruction = {name: stored.pop(name)["test"] for name in task.reconstruction_metrics if name in stored}
    # A reconstruction metric has no held-out scores, but the lists still have an entry for each split.
    held_out = stored.get(settings.metric, {"val": [None] * len(fitted), "test": [None] * len(fitted)})
    test = [value for value in held_out["test"] if value is not None]
    metrics = {
        **{"task": settings.task, "model": settings.recipe.name, "label": settings.label},
        **{"objective": settings.objective, "metric": settings.metric, "higher_is_better": settings.higher_is_better},
        **held_out,
        "test_mean": statistics.fmean(test) if test else None,
        "test_std": statistics.stdev(test) if len(test) > 1 else None,
        "scores": stored,
        **({"reconstruction": reconstruction} if reconstruction else {}),
        "best_epoch": [split.best.epoch if split.histories[0] else None for split in fitted],
        "parameters": fitted[0].predictor.size(),
        "finished": finished,
    }
    return task.summarised(metrics, [split.predictor.settings for split in fitted])
