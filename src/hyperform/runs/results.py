"""What a run has found: all that its folder holds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.learners.base import Learner
from hyperform.learners.options import Options
from hyperform.options import JsonObject, OptionValues
from hyperform.tasks.base import Scorer, Task
from hyperform.tasks.registry import find_task
from hyperform.training.loop import Epoch, best_of

# For each metric, and for "val" and "test", a score for each split.
Scores = dict[str, dict[str, list[float]]]


@dataclass
class Results:
    options: Options
    source: JsonObject  # the input's name and digest, and the notes on how it was read
    layout: Layout | None  # that of the input's columns, if it has any
    learners: list[Learner]  # one for each split, and last any that was refitted
    metrics: JsonObject
    predictions: pd.DataFrame
    history: pd.DataFrame
    files: dict[str, object]  # the task's and the learners' own, by name
    # For each split, and not stored: what scores its predictions, and the time of training.
    scorers: list[Scorer] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    @property
    def task(self) -> Task:
        return find_task(self.options.task)

    @property
    def sample(self) -> JsonObject:
        """The items that the report draws, if the run has stored any."""
        sample = self.files.get("sample.json", {})
        assert isinstance(sample, dict)
        return sample


def chosen_by_validation(options: Options, learner: Learner) -> OptionValues:
    """The values that a learner has for the options that the run left open."""
    given = options.to_json()
    return {name: value for name, value in learner.options.to_json().items() if name not in given}


def best_epoch(learner: Learner) -> Epoch | None:
    """The epoch at which a learner's first network was kept, if it has one that was trained by epochs."""
    if not learner.histories:
        return None
    task = find_task(learner.options.task)
    return best_of(learner.histories[0], task.metrics[task.epoch_metric(learner.options.metric)])


def history_of(learners: Sequence[Learner]) -> pd.DataFrame:
    """The content of history.csv."""
    rows = [
        (number, network, *epoch)
        for number, learner in enumerate(learners)
        for network, history in enumerate(learner.histories)
        for epoch in history
    ]
    return pd.DataFrame(rows, columns=["run", "network", *Epoch._fields])


def summary(
    metric: str, scores: Scores, learners: Sequence[Learner], details: Sequence[JsonObject], finished: bool
) -> JsonObject:
    """The content of metrics.json, where a score that is undefined is null. Each split has its `details`."""
    options = learners[0].options
    task = find_task(options.task)
    stored = {
        name: {part: [None if math.isnan(value) else value for value in values] for part, values in parts.items()}
        for name, parts in scores.items()
    }
    reconstruction = {name: stored.pop(name)["test"] for name in task.reconstruction_metrics if name in stored}
    # A reconstruction metric has no held-out scores, but the lists still have an entry for each split.
    held_out = stored.get(metric, {"val": [None] * len(learners), "test": [None] * len(learners)})
    test = [value for value in held_out["test"] if value is not None]
    best_epochs = [best_epoch(learner) for learner in learners]
    metrics = {
        "task": options.task,
        "model": options.model,
        "label": options.label,
        "objective": options.objective,
        "metric": metric,
        "higher_is_better": task.metrics[metric],
        **held_out,
        "test_mean": statistics.fmean(test) if test else None,
        "test_std": statistics.stdev(test) if len(test) > 1 else None,
        "scores": stored,
        **({"reconstruction": reconstruction} if reconstruction else {}),
        "best_epoch": [epoch.epoch if epoch else None for epoch in best_epochs],
        "parameters": learners[0].size,
        "finished": finished,
        **{key: [of_split[key] for of_split in details] for key in (details[0] if details else ())},
    }
    return task.summarise(metrics)
