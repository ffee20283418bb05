"""The options that all models of links have."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.options import Options, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.profile import Profile

Heuristic = Literal[
    "resource-allocation", "adamic-adar", "common-neighbours", "paths", "pagerank", "popularity", "degrees", "ease"
]

# EASE models at most so many targets, which bounds the matrix that it inverts.
EASE_TARGETS = 4096
_EASE_PENALTY = 100.0
_EASE_PENALTIES = (10.0, 3000.0)
# In bytes: an edge's weights in all channels, and an entry of EASE's matrices.
_EDGE, _EASE_ENTRY = 150, 16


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
