"""The options of rkf."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from hyperform.learners.options import SupervisedOptions, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

RANDOM_FORMS = 4096
# The head is solved among at most so many items.
_MOST_ITEMS = 5000


class RKFOptions(SupervisedOptions):
    random_forms: int = Field(RANDOM_FORMS, ge=1, le=2**16, description="The number of random forms. Default: 4096.")

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.rkf.learner import RandomForms

        return RandomForms

    def search_space(self, profile: Profile) -> OptionValues:
        return {"random_forms": [1024, 2048, 4096, 8192, 16384]}

    def memory(self, load: Workload) -> float:
        items = min(load.items, _MOST_ITEMS)
        return 24 * items * self.random_forms + 40 * items**2

    def work(self, load: Workload) -> float:
        items = min(load.items, _MOST_ITEMS)
        integrals = 3e-9 * self.random_forms * (load.nodes + load.edges) * load.steps
        head = 2e-10 * self.random_forms * items * load.items + 3e-10 * items**3
        # Targets whose labels are missing for different items are solved one by one.
        return integrals * (1 if load.items <= _MOST_ITEMS else load.targets) + head * load.targets
