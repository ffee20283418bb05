"""What a task must provide. A task knows no learner: it is given a function that predicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.options import JsonObject, OptionValues

PredictionT = TypeVar("PredictionT")
# From a data set and the positions of some of its items to their predictions.
Predict = Callable[[Dataset, np.ndarray], PredictionT]
# From a metric's name and some items to their score, which is NaN where it is undefined. It must be picklable.
Scorer = Callable[[str, np.ndarray], float]


@dataclass(frozen=True)
class Evaluation:
    """What a learner's predictions for one split come to.

    Attributes:
        score: Scores any of the split's validation or test items, also a sample of them with repeats.
        table: The split's rows of predictions.csv, without the column `run`.
        details: What metrics.json says of the split beyond its scores. There each key has a list over the splits.
    """

    score: Scorer
    table: pd.DataFrame
    details: JsonObject = field(default_factory=dict)


class Task(ABC, Generic[PredictionT]):
    """One thing that can be learned. Its learners predict a `PredictionT`."""

    name: str
    requested_as: str | None = None  # the value of --task that asks for it on its kinds of input, if not its name
    metrics: Mapping[str, bool]  # for each, whether higher is better
    purpose = Purpose()  # how tables are read when the user names this task
    scoring_options: Sequence[str] = ("objective", "metric", "split", "splits")  # the fields of `Scoring` that it takes
    # The metrics that are measured on the whole data set, whatever the split. They have no validation score.
    unsplit_metrics: Sequence[str] = ()
    # Those of them that say how well a model reproduces its training data. They have no test score either.
    reconstruction_metrics: Sequence[str] = ()
    compared_too: Sequence[str] = ()  # the metrics whose test means `compare` shows, whatever it compares by
    item_name = ""  # what its items are called, if not as their kind of input is
    columns: Sequence[str] = ("run", "id", "split", "target", "prediction")  # predictions.csv has at least these

    # Splits

    @abstractmethod
    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        """Find the items and their labels, split them, and infer what `scoring` leaves open."""

    def visible(self, dataset: Dataset, split: Split) -> Dataset:
        """The data set as a split's learner may see it."""
        return dataset

    def split_sizes(self, problem: Problem) -> list[int]:
        """The numbers of training, validation and test items in the first split, as the user counts them."""
        return [len(part) for part in problem.splits[0]]

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int | None:
        """How many splits `compare` takes unless told. None leaves it to `make_splits`."""
        return None

    @abstractmethod
    def digest(self, problem: Problem) -> str:
        """A hash of all that training sees, by which a run or a study refuses to go on with other data."""

    @abstractmethod
    def describe(self, problem: Problem) -> str:
        """The task in words, for the console."""

    def warnings(self, problem: Problem) -> list[str]:
        """What the user should know before trusting the score."""
        return []

    def findings(self, problem: Problem) -> JsonObject:
        """What `inspect` says of the labels."""
        return {}

    # Scores

    @abstractmethod
    def evaluate(
        self, problem: Problem, split: Split, predict: Predict[PredictionT], validation: PredictionT | None
    ) -> Evaluation:
        """Predict and score a split. If the learner has trained on the validation items, `validation` is for those."""

    @abstractmethod
    def validation_score(
        self, problem: Problem, split: Split, predict: Predict[PredictionT], validation: PredictionT | None, metric: str
    ) -> float:
        """The score on a split's validation items alone, for `tune`."""

    def metrics_of(self, objective: str | None) -> list[str]:
        """The metrics that a run stores."""
        return list(self.metrics)

    def epoch_metric(self, metric: str) -> str:
        """The metric of each epoch's validation score, in a run that is scored by `metric`."""
        return metric

    def compared_by(self, given: OptionValues) -> OptionValues:
        """The options that `compare` takes, where those that it is `given` leave them open."""
        return {}

    def summarise(self, metrics: JsonObject) -> JsonObject:
        """The content of metrics.json, with the task's own changes."""
        return metrics

    def headline(self, metrics: JsonObject) -> list[str]:
        """The lines that a run prints before its score."""
        return []

    def score_line(self, metrics: JsonObject) -> str:
        """The last line that a run prints: its score."""
        count = len(metrics["test"])
        mean = "undefined" if metrics["test_mean"] is None else f"{metrics['test_mean']:.4f}"
        spread = "" if metrics["test_std"] is None else f" +- {metrics['test_std']:.4f} over {count} splits"
        return f"{metrics['label']}: test {metrics['metric']} {mean}{spread}"

    def unsplit_scores(self, metrics: JsonObject, name: str) -> list[float]:
        """Each seed's score by one of `unsplit_metrics`, from the metrics.json of a finished run."""
        if name in self.reconstruction_metrics:
            return metrics["reconstruction"][name]
        return [np.nan if score is None else score for score in metrics["scores"][name]["test"]]

    # The table of predictions

    @abstractmethod
    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        """Read a stored predictions.csv, with each column in its type."""
