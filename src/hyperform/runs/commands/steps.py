"""The commands of a run that predicts a target at every point of a recording."""

import pandas as pd

from hyperform.data.dataset import Steps
from hyperform.errors import InputError
from hyperform.runs.commands.base import Query
from hyperform.runs.commands.supervised import SupervisedCommands, predicted, read_input, supervised_part
from hyperform.tasks.steps.segments import segments_of


class StepCommands(SupervisedCommands):
    offered = ("predict", "evaluate")
    report_sections = ("summary", "scores", "timeline", "errors")

    def segments(self, query: Query) -> pd.DataFrame:
        if not supervised_part(query.learner).targets.classes:
            raise InputError("--segments is for classes, and this run predicts numbers.")
        steps = read_input(query)
        assert isinstance(steps, Steps)
        return segments_of(steps, predicted(query, steps))
