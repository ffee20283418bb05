"""The options that all models of links have, and those of the ranker."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.options import Options, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

Heuristic = Literal[
    "resource-allocation", "adamic-adar", "common-neighbours", "paths", "pagerank", "popularity", "degrees", "ease"
]

# EASE models at most so many targets, which bounds the matrix that it inverts.
EASE_TARGETS = 4096
_EASE_PENALTY = 100.0
_EASE_PENALTIES = (10.0, 3000.0)
RANKER_LR, RANKER_WEIGHT_DECAY = 0.01, 0.02
# The ranker learns from at most so many lists of negatives, in so many folds of the links.
LISTS, FOLDS = 15_000, 10
# In bytes: a list's features with their copy, an edge's weights in all channels, and an entry of EASE's matrices.
_LIST, _EDGE, _EASE_ENTRY = 25_000, 150, 16


class LinkOptions(Options):
    """The options of every model of links. Each also chooses the heuristic that its run is compared with."""

    heuristic: Heuristic | None = Field(
        None,
        description="The formula of --model heuristic, and the baseline of other models. Default: by validation.",
    )
    ease_penalty: float = Field(
        0.0,
        ge=0,
        description="The L2 penalty of EASE, an item-to-item score that is a heuristic and a feature of the ranker. "
        f"0 leaves EASE out. Default: {_EASE_PENALTY:g} with --bipartite, and otherwise 0.",
    )
    link_rate: float = Field(
        0.5, gt=0, lt=1, description="The share of links among the pairs that probabilities are for. Default: 0.5."
    )

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        layout = profile.dataset.layout
        wants_ease = given.get("heuristic") == "ease"
        penalty = given.get("ease_penalty", _EASE_PENALTY if layout.bipartite or wants_ease else 0.0)
        if penalty and not (layout.bipartite or layout.directed):
            raise InputError("EASE scores a target for a source, so it needs --bipartite or --directed.")
        if wants_ease and not penalty:
            raise InputError("--heuristic ease needs an --ease-penalty above 0.")
        return super().defaults(profile, given) | {"ease_penalty": penalty}

    @property
    def ease_search_space(self) -> OptionValues:
        return {"ease_penalty": _EASE_PENALTIES} if self.ease_penalty else {}

    def memory(self, load: Workload) -> float:
        of_ease = _EASE_ENTRY * min(load.nodes, EASE_TARGETS) ** 2 if self.ease_penalty else 0
        return super().memory(load) + _EDGE * load.edges + of_ease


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
