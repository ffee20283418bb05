"""The options of the ranker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from hyperform.learners.links.options import LinkOptions
from hyperform.learners.options import Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

RANKER_LR, RANKER_WEIGHT_DECAY = 0.01, 0.02
# The ranker learns from at most so many lists of negatives, in so many folds of the links.
LISTS, FOLDS = 15_000, 10
# The bytes of a list's features, with their copy.
_LIST = 25_000


def memory_of_examples(load: Workload) -> float:
    """About how many bytes the ranker's training examples take."""
    return _LIST * min(LISTS, FOLDS * load.nodes, load.items)


class RankerOptions(LinkOptions):
    lr: float = Field(RANKER_LR, gt=0, description="The learning rate.")
    weight_decay: float = Field(RANKER_WEIGHT_DECAY, ge=0, description="The weight decay (L2 penalty).")

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.link_ranker.learner import LinkRanker

        return LinkRanker

    def search_space(self, profile: Profile) -> OptionValues:
        return {"lr": (1e-3, 3e-2), "weight_decay": [0.0, 0.02, 0.1, 0.5], **self.ease_search_space}

    def memory(self, load: Workload) -> float:
        return super().memory(load) + memory_of_examples(load)
