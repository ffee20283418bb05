"""The options of tanimoto."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hyperform.errors import InputError
from hyperform.learners.options import SupervisedOptions, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

# The kernel is solved among at most so many molecules.
_MOST_ITEMS = 5000


class TanimotoOptions(SupervisedOptions):
    is_baseline = True

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        if profile.kind != "molecules":
            raise InputError(f"tanimoto reads molecules. {profile.dataset.name} holds {profile.kind}.")
        return super().defaults(profile, given)

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.tanimoto.learner import TanimotoRidge

        return TanimotoRidge

    def memory(self, load: Workload) -> float:
        return 50 * min(load.items, _MOST_ITEMS) ** 2

    def work(self, load: Workload) -> float:
        items = min(load.items, _MOST_ITEMS)
        # Targets whose labels are missing for different molecules are solved one by one.
        kernels = 1 if load.items <= _MOST_ITEMS else load.targets
        return 5e-7 * items * load.items * kernels + 3e-10 * items**3 * load.targets
