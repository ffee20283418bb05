"""The options of rkf for the task steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from hyperform.learners.options import Only, SupervisedOptions, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile


class StepOptions(SupervisedOptions):
    choices = {"time_smoothing": (0.0, 1.0, 2.0, 4.0, 8.0, 16.0)}

    random_forms: int = Field(1536, ge=1, le=2**13, description="The number of random forms. Default: 1536.")
    time_smoothing: Annotated[float | None, Only(lambda profile: not profile.is_regression)] = Field(
        None,
        ge=0,
        description="How many frames count as one observation when classes are smoothed along time. 0 turns smoothing "
        "off. Default: chosen on validation.",
    )

    @property
    def open_choices(self) -> dict[str, tuple[object, ...]]:
        return super().open_choices if self.objective == "classification" else {}

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.steps.learner import StepForms

        return StepForms

    def search_space(self, profile: Profile) -> OptionValues:
        return {"random_forms": [768, 1536, 3072]}

    def memory(self, load: Workload) -> float:
        # Two copies of the normal equations, in float64.
        return 16 * (3 * self.random_forms) ** 2
