"""What a task must provide, and what its fitted models, the predictors, must do."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Layout, Split
from hyperform.data.inputs import Inputs, input_groups
from hyperform.data.kinds.base import Purpose
from hyperform.data.read import read
from hyperform.data.splits import Problem, Scoring
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.recipes.base import Settings, field_defaults
from hyperform.schema import Values, flattened
from hyperform.tasks import TASKS

if TYPE_CHECKING:
    import torch
    from torch import nn

    from hyperform.tasks.points import Points
    from hyperform.training.loop import Objective
    from hyperform.training.progress import Progress

# From a metric's name and some items to their score, which is NaN where it is undefined.
Scorer = Callable[[str, np.ndarray], float]


class Predictor(ABC):
    """One network or an ensemble, with its own settings and all that stands between it and the user's data."""

    def __init__(self, settings: Settings) -> None:
        from torch import nn

        self.settings, self.networks = settings, nn.ModuleList()

    @classmethod
    @abstractmethod
    def prepare(cls, dataset: Any, train: np.ndarray, val: np.ndarray, settings: Settings) -> Self:
        """Learn scales, classes or the like from these items. The predictor has no network yet."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What config.json holds of this predictor."""

    @classmethod
    @abstractmethod
    def from_json(cls, stored: Values, settings: Settings, source: Values, files: Values) -> Self:
        """Restore what `prepare` learned, from `to_json`, the run's record of its input, and the task's files."""

    @abstractmethod
    def build(self) -> nn.Module:
        """Make an untrained network: the recipe's, with the task's head."""

    @abstractmethod
    def objective(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> Objective: ...

    def finish(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> None:  # noqa: B027
        """Fit whatever comes after the networks. This has no checkpoint, and must follow from the seed."""

    @abstractmethod
    def predict(self, dataset: Any, items: np.ndarray, device: torch.device) -> np.ndarray:
        """An array with a row for every item of training's data set, of which those in `items` are filled."""

    def predict_split(self, dataset: Any, split: Split, device: torch.device) -> np.ndarray:
        """Predict the items that predictions.csv holds for a split."""
        return self.predict(dataset, np.flatnonzero(dataset.readable()), device)

    @abstractmethod
    def scorer(self, dataset: Any, predicted: np.ndarray) -> Scorer:
        """A function that scores predictions against the data set's labels."""

    @abstractmethod
    def table(self, dataset: Any, split: Split, predicted: np.ndarray) -> pd.DataFrame:
        """A split's rows of predictions.csv, without the column `run`."""

    def report_files(self, problem: Problem, seen: Dataset, device: torch.device) -> dict[str, Any]:
        """What the report needs of the data, by file name. A run stores it, and so needs its input no more."""
        return {}

    def findings(self, rows: pd.DataFrame) -> dict[str, Any]:
        """What metrics.json says of this predictor beyond its scores, from its `table`. Each key has a list there."""
        return {}

    def stored_module(self) -> nn.Module:
        """The module whose state is the weights file."""
        return self.networks

    def add_network(self) -> nn.Module:
        self.networks.append(self.build())
        return self.networks[-1]

    def size(self) -> int:
        return sum(map(self.settings.recipe.size, self.networks))


@dataclass(frozen=True)
class Query:
    """What a command on a trained run is given: the chosen predictors, what the run stored, and the user's input."""

    predictors: list[Any]
    numbers: list[int]  # their places among the run's predictors
    layout: Layout | None
    files: dict[str, Any]
    device: torch.device
    progress: Progress
    data: Any = None
    inputs: Values = field(default_factory=dict)

    @property
    def has_input(self) -> bool:
        return self.data is not None or bool(Inputs(**self.inputs).given() - {"data_root"})

    def read(self, targets: Targets | None = None, renamed: list[str] | None = None) -> Dataset:
        """Read the input as training did. To evaluate, also read the `targets`, which may be `renamed` in it."""
        taken = [name for name, option in flattened(input_groups()).items() if option.predicts]
        if others := sorted(self.inputs.keys() - taken):
            cause = f"A run has no option {others[0]!r}: it reads columns as training did."
            raise InputError(f"{cause} It takes {', '.join(taken)}.")
        return read(self.data, Inputs(**self.inputs, target=renamed), Purpose(self.layout, targets))


class Task(ABC):
    """All that is particular to one thing that can be learned."""

    settings_class: type  # a frozen dataclass, whose fields are named as their options
    predicted_by: str  # "module:Class" of its `Predictor`, which is imported only to train or to predict
    variants: Mapping[str, str] = {}  # other predictors, likewise, which a recipe may ask for
    purpose = Purpose()  # how tables are read when the user names this task
    scoring: Sequence[str] = ("objective", "metric", "split", "splits")  # the options of `Scoring` that it takes
    metrics: Mapping[str, bool]  # for each, whether higher is better
    baselines: Sequence[str]  # the models that `compare` adds by default
    search_space: Mapping[str, Any] = {}  # as a recipe's

    commands: Mapping[str, Sequence[str]]  # its methods that take a `Query`, each with its own arguments
    compared_too: Sequence[str] = ()  # the metrics whose test means `compare` shows, whatever it compares by
    # The metrics that say how well a model reproduces its training data. They have no validation or test score.
    reconstruction_metrics: Sequence[str] = ()
    report_sections: Sequence[str]  # macros of report/sections.html
    item_name = ""  # what its items are called, if not as their kind is

    # Its own files in a run folder: those known before training, and those that `Predictor.report_files` gives.
    input_files: Sequence[str] = ()
    report_files: Sequence[str] = ()
    columns: Sequence[str] = ("run", "id", "split", "target", "prediction")  # predictions.csv has at least these

    def __init__(self, name: str) -> None:
        self.name = name

    def predictor(self, settings: Settings) -> type[Predictor]:
        return pkgutil.resolve_name(self.variants.get(settings.recipe.variant, self.predicted_by))

    @abstractmethod
    def pose(self, dataset: Any, scoring: Scoring) -> Problem:
        """Find the items and their labels, split them, and infer what `scoring` leaves open."""

    def defaults(self, dataset: Dataset) -> Values:
        """The default of each option that applies to this task, whatever the model."""
        return field_defaults(self.settings_class)

    def adjusted(self, defaults: Values, given: Values, problem: Problem) -> Values:
        """Change the defaults to suit the options that the user gave, and refuse those that conflict."""
        return defaults

    def prepared(self, problem: Problem, settings: Settings, stored: Path | None) -> Problem:
        """The problem with whatever depends on the settings. A resumed run has its `input_files` in `stored`."""
        return problem

    def visible(self, dataset: Dataset, split: Split) -> Dataset:
        """The data set as a split's model may see it."""
        return dataset

    def metrics_of(self, objective: str) -> list[str]:
        """The metrics that a run stores."""
        return list(self.metrics)

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int | None:
        """How many splits `compare` takes unless told. None leaves it to `pose`."""
        return None

    def compared_by(self) -> Values:
        """The options that `compare` takes unless told."""
        return {}

    @abstractmethod
    def describe(self, problem: Problem) -> str:
        """The task in words, for the console."""

    def warnings(self, problem: Problem, settings: Settings) -> list[str]:
        """What the user should know before trusting the score."""
        return []

    def findings(self, problem: Problem) -> dict[str, Any]:
        """What `inspect` says of the labels."""
        return {}

    @abstractmethod
    def digest(self, problem: Problem) -> str:
        """A hash of all that training sees, by which a run or a study refuses to go on with other data."""

    def record(self, problem: Problem) -> tuple[dict[str, Any], Layout | None]:
        """What config.json holds of the input: facts about its `source`, and the layout of its columns."""
        dataset = problem.dataset
        return {"name": dataset.name, "notes": dataset.notes, "digest": self.digest(problem)}, dataset.layout

    def files(self, problem: Problem, refit: bool) -> dict[str, Any]:
        """The content of each of its `input_files`."""
        return {}

    def summarised(self, metrics: dict[str, Any], settings: list[Settings]) -> dict[str, Any]:
        """The content of metrics.json, with the task's own changes. Each split has its `settings`."""
        return metrics

    def reconstruction_scores(self, metrics: dict[str, Any], name: str) -> list[float]:
        """Each split's score by one of `reconstruction_metrics`, from the metrics.json of a finished run."""
        # Runs without the key `reconstruction` stored these scores as test scores.
        return metrics["reconstruction"][name] if "reconstruction" in metrics else metrics["scores"][name]["test"]

    def headline(self, metrics: dict[str, Any]) -> list[str]:
        """Lines on a finished run that come before its metric."""
        return []

    def score_line(self, metrics: dict[str, Any]) -> str:
        """The last line that a finished run prints: its score."""
        count = len(metrics["test"])
        mean = "undefined" if metrics["test_mean"] is None else f"{metrics['test_mean']:.4f}"
        spread = "" if metrics["test_std"] is None else f" +- {metrics['test_std']:.4f} over {count} splits"
        return f"{metrics['label']}: test {metrics['metric']} {mean}{spread}"

    def points(self, query: Query) -> Points:
        """Those of the query's input, or without one of the run's own items. `commands` says whether there are any."""
        raise NotImplementedError

    def nearest(self, query: Query, item: str, top: int) -> pd.DataFrame:
        return self.points(query).nearest(item, top)

    @abstractmethod
    def read_predictions(self, path: Path, predictors: list[Any], files: dict[str, Any]) -> pd.DataFrame:
        """Read a stored predictions.csv, with each column in its type."""

    @abstractmethod
    def trivial_scores(self, rows: pd.DataFrame, predictors: list[Any]) -> dict[str, list[float]]:
        """For each metric and split, the test score of a baseline that learns nothing from the input."""


def find_task(name: str) -> Task:
    """The task that is registered under a name."""
    return TASKS[name].load(name)[0]


def zero_filled(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the probability 0 to each class that a row's model or target does not have."""
    shares = [name for name in rows.columns if name.startswith("p_")]
    filled = rows[shares].fillna(0.0).where(rows["prediction"].notna(), axis=0)
    return pd.concat([rows.drop(columns=shares), filled], axis=1)[rows.columns].copy()
