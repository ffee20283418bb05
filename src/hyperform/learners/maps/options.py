"""The options of the models of the task embed."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.options import Options, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

# In bytes: for each node, for each of its coordinates, and for each edge.
_NODE, _COORDINATE, _EDGE = 2000, 150, 100


def default_epochs(nodes: int) -> int:
    """A small graph can afford more epochs."""
    return min(30, max(10, 100_000 // nodes))


def map_memory(load: Workload, dimension: int) -> float:
    """About how many bytes the training of free points takes."""
    return load.nodes * (_NODE + _COORDINATE * dimension) + load.edges * _EDGE


class MapOptions(Options):
    is_hyperbolic: ClassVar[bool] = True

    hidden: int = Field(2, ge=2, le=1000, description="The dimension of the points. Default: 2.")
    epochs: int = Field(10, ge=1, description="The epochs for which the points are trained. Default: 10 to 30.")

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        return {"epochs": default_epochs(len(profile.dataset.ids))}

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.maps.learner import GraphMap

        return GraphMap

    def memory(self, load: Workload) -> float:
        return map_memory(load, self.hidden)


class EuclideanMapOptions(MapOptions):
    is_baseline = True
    is_hyperbolic = False


class NetworkMapOptions(Options):
    """The options of an HKN that computes a node's point from its features and its neighbours'."""

    hidden: int = Field(2, ge=2, le=1000, description="The dimension of the points. Default: 2.")
    layers: int = Field(2, ge=1, le=32, description="The number of HKConv blocks. Default: 2.")
    epochs: int = Field(30, ge=1, description="The epochs of ten steps for which the network is trained. Default: 30.")
    lr: float = Field(0.01, gt=0, description="The first learning rate, which falls to 0. Default: 0.01.")
    manifold: Literal["lorentz", "euclidean"] = Field(
        "lorentz", description="The space of the network and its points. euclidean trains the flat twin alone."
    )

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        if not profile.dataset.layout.nodes:
            raise InputError(f"hkn computes points from the features of --nodes, and {profile.dataset.name} has none.")
        return {}

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.maps.network import NetworkMap

        return NetworkMap

    def memory(self, load: Workload) -> float:
        return map_memory(load, self.hidden) + load.nodes * 20_000 * self.layers


MAP_MODELS: dict[str, type[Options]] = {
    "hyperbolic": MapOptions,
    "euclidean": EuclideanMapOptions,
    "hkn": NetworkMapOptions,
}
