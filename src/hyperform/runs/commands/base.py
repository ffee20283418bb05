"""The commands that a run may offer. Those of a task override the ones that its runs do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
import torch

from hyperform.data.dataset import Dataset, Layout
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.read import read
from hyperform.data.targets import Targets
from hyperform.errors import InputError, listing
from hyperform.learners.base import Learner, SupervisedLearner
from hyperform.options import JsonObject, OptionValues, Source
from hyperform.runs.plan import Plan
from hyperform.runs.points import Points
from hyperform.runs.results import Results
from hyperform.training.progress import Progress


@dataclass(frozen=True)
class Query:
    """What a command is given: the run, the learner that the user chose, and the user's new input.

    Attributes:
        learner: That of one split, the refitted one, or the `Ensemble` of all the splits'.
        numbers: Which of the run's learners that is made of.
    """

    results: Results
    learner: Learner
    numbers: list[int]
    device: torch.device
    progress: Progress
    data: Source = None
    inputs: OptionValues = field(default_factory=dict)

    @property
    def has_input(self) -> bool:
        return self.data is not None or bool(Inputs.parse(self.inputs).given() - {"data_root"})

    def read(self, targets: Targets | None = None, renamed: list[str] | None = None) -> Dataset:
        """Read the input as training did. To evaluate, also read the `targets`, which may be `renamed` in it."""
        taken = Inputs.of_new_input()
        if others := sorted(self.inputs.keys() - taken):
            cause = f"A run has no option {others[0]!r}: it reads columns as training did."
            raise InputError(f"{cause} It takes {', '.join(taken)}.")
        return read(self.data, Inputs.parse(self.inputs | {"target": renamed}), Purpose(self.results.layout, targets))


class Baseline(NamedTuple):
    """What the report's verdict compares a model with."""

    title: str  # as in "The model beats the trivial baseline"
    metric: str
    test: Sequence[float | None]  # its score on each split


class Commands:
    """Each command is refused unless a subclass overrides it. `Run` documents their arguments."""

    offered: Sequence[str] = ()  # the names of the commands that it overrides, for the refusal of others
    report_sections: Sequence[str] = ()  # macros of report/sections.html
    file_names: Sequence[str] = ()  # all that its runs may have beyond the files of every run
    checkpoint_file_names: Sequence[str] = ()  # those of them that an unfinished run has

    # What a run stores

    def record_input(self, plan: Plan) -> tuple[JsonObject, Layout | None]:
        """What config.json holds of the input: facts about its `source`, and the layout of its columns."""
        dataset = plan.problem.dataset
        return {"name": dataset.name, "notes": dataset.notes, "digest": plan.task.digest(plan.problem)}, dataset.layout

    def input_files(self, plan: Plan) -> dict[str, object]:
        """The files that are known before training, by name."""
        return {}

    def report_files(self, plan: Plan, learner: Learner, device: torch.device) -> dict[str, object]:
        """What the report and the explorer need of the data, by file name. The learner is the first split's."""
        return {}

    def check_files(self, results: Results) -> None:
        """Raise a ValueError if the files of a run that was read do not fit each other."""

    # What its report says

    def title(self, results: Results) -> str:
        """The task in words."""
        return results.options.task.capitalize()

    def trivial_scores(self, results: Results) -> dict[str, list[float]]:
        """For each metric and split, the test score of a baseline that learns nothing from the input."""
        return {}

    def best_baseline(self, results: Results) -> Baseline | None:
        """A stronger baseline than the trivial one, if the run has stored any."""
        return None

    def own_points(self, results: Results, number: int = 0) -> Points | None:
        """The points of all the run's items under one split's learner, if the task is to find those."""
        return None

    def targets(self, results: Results) -> Targets | None:
        """The classes or regression targets that the run predicts, if it has such."""
        learner = results.learners[0].find(SupervisedLearner)  # type: ignore[type-abstract]
        return learner.targets if learner else None

    # The commands

    def predict(self, query: Query, pairs: Source, top: int | None) -> pd.DataFrame:
        raise self._refusal(query, "predict")

    def segments(self, query: Query) -> pd.DataFrame:
        raise InputError("--segments is for a run with --task steps.")

    def evaluate(self, query: Query, pairs: Source, target: list[str] | None) -> JsonObject:
        raise self._refusal(query, "evaluate")

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        raise self._refusal(query, "embed")

    def points(self, query: Query) -> Points:
        """For `nearest` and `explore`: the points of the query's input, or without one those of the run's own items."""
        raise self._refusal(query, "nearest or explore")

    def explored_points(self, query: Query) -> Points:
        """For `explore`: the `points`, with any targets and predictions."""
        return self.points(query)

    def neighbour_candidates(self, query: Query) -> Points | None:
        """The items among which `nearest` searches, if they are not the other `points`."""
        return None

    def coordinates(self, points: Points, manifold: str | None) -> pd.DataFrame:
        """The table that `embed` gives of some points."""
        return points.table(manifold)

    def audit(self, query: Query) -> pd.DataFrame:
        raise self._refusal(query, "audit")

    def place(self, query: Query, terms: Source, top: int) -> pd.DataFrame:
        raise self._refusal(query, "place")

    def translate(self, query: Query, source: Source, reference: Source, beam: int | None) -> pd.DataFrame:
        raise self._refusal(query, "translate")

    def probe(self, query: Query, treebanks: tuple[Source, Source, Source], seed: int) -> pd.DataFrame:
        raise self._refusal(query, "probe")

    def _refusal(self, query: Query, command: str) -> InputError:
        task = query.results.task
        return InputError(
            f"A run of the task {task.requested_as or task.name} has no {command}. Use {listing(self.offered)}."
        )
