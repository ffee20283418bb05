"""The options of hyperbolic and euclidean."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.maps.options import default_epochs, map_memory
from hyperform.learners.options import Options, Workload
from hyperform.learners.placer.options import PlacingOptions
from hyperform.options import OptionValues
from hyperform.tasks.embed.metrics import MAP_METRICS

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

# The points that keep ancestors are padded to this many coordinates.
_FEWEST_COORDINATES = 16


class EmbeddingOptions(PlacingOptions):
    is_hyperbolic: ClassVar[bool] = True

    preserve: Literal["distances", "ancestors"] = Field(
        "ancestors",
        description="What the points keep: the distances between terms (default), or each term's ancestors as its "
        "nearest.",
    )
    hidden: int = Field(10, ge=2, le=1000, description="The dimension of the terms' points. Default: 10.")
    epochs: int = Field(10, ge=1, description="The epochs for which the points are trained. Default: 10 to 30.")

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        preserve = given.get("preserve", "ancestors" if given.get("metric") == "map" else "distances")
        if preserve == "ancestors" and given.get("metric") in MAP_METRICS:
            raise InputError(f"--metric {given['metric']} is for --preserve distances.")
        defaults = super().defaults(profile, given | {"preserve": preserve}) | {"preserve": preserve}
        return defaults | ({"epochs": default_epochs(len(profile.dataset.ids))} if preserve == "distances" else {})

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.embedding.learner import AncestorEmbedding, DistanceEmbedding

        return AncestorEmbedding if self.preserve == "ancestors" else DistanceEmbedding

    def memory(self, load: Workload) -> float:
        return map_memory(load, max(_FEWEST_COORDINATES, self.hidden))


class EuclideanEmbeddingOptions(EmbeddingOptions):
    is_baseline = True
    is_hyperbolic = False


HIERARCHY_MODELS: dict[str, type[Options]] = {"hyperbolic": EmbeddingOptions, "euclidean": EuclideanEmbeddingOptions}
