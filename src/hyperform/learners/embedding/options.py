"""The options of hyperbolic and euclidean."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from hyperform.learners.options import Options, Workload
from hyperform.learners.placer.options import PlacingOptions

if TYPE_CHECKING:
    from hyperform.learners.base import Learner

# In bytes: for each term, and for each of its coordinates, which are padded to at least so many.
_TERM, _COORDINATE, _FEWEST_COORDINATES = 2000, 100, 16


class EmbeddingOptions(PlacingOptions):
    is_hyperbolic: ClassVar[bool] = True

    hidden: int = Field(10, ge=2, le=1000, description="The dimension of the terms' points. Default: 10.")
    epochs: int = Field(10, ge=1, description="The epochs of ten steps for which the points are trained. Default: 10.")

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.embedding.learner import TermEmbedding

        return TermEmbedding

    def memory(self, load: Workload) -> float:
        return load.nodes * (_TERM + _COORDINATE * max(_FEWEST_COORDINATES, self.hidden))


class EuclideanEmbeddingOptions(EmbeddingOptions):
    is_baseline = True
    is_hyperbolic = False


HIERARCHY_MODELS: dict[str, type[Options]] = {"hyperbolic": EmbeddingOptions, "euclidean": EuclideanEmbeddingOptions}
