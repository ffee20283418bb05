"""The options of rkf."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.learners.options import Lifts, Options, SupervisedOptions, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

RANDOM_FORMS = 4096
# The head is solved among at most so many items.
_MOST_ITEMS = 5000


def forms_for_paths(channels: int) -> int:
    """The default number of forms. Several channels have more combinations to cover."""
    return RANDOM_FORMS if channels == 1 else 2 * RANDOM_FORMS


class RKFOptions(SupervisedOptions):
    random_forms: int = Field(
        RANDOM_FORMS,
        ge=1,
        le=2**16,
        description="The number of random forms. Default: 4096, or 8192 for paths with several channels.",
    )

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        forms = forms_for_paths(len(profile.dataset.layout.nodes.numeric)) if profile.kind == "paths" else RANDOM_FORMS
        return super().defaults(profile, given) | {"random_forms": forms}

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


class FormEmbeddingOptions(Options):
    """The options of rkf for paths and meshes without a target."""

    random_forms: int = Field(RANDOM_FORMS, ge=1, le=2**16, description="The number of random forms. Default: 4096.")
    hidden: int = Field(32, ge=2, le=128, description="The number of features of each path or mesh. Default: 32.")
    lift: Lifts = Field(None, description=SupervisedOptions.model_fields["lift"].description)

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.rkf.embedding import FormEmbedding

        return FormEmbedding

    def feature_settings(self) -> FeatureSettings:
        return FeatureSettings(lift=tuple(self.lift or ()))
