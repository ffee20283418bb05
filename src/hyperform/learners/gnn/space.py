"""The options that choose the space of a hyperbolic network."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.network.options import NetworkOptions
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.geometry import Space
    from hyperform.learners.profile import Profile


class SpaceOptions(NetworkOptions):
    manifold: Literal["hyperbolic", "euclidean"] = Field(
        "hyperbolic", description="The space of the points. euclidean trains the network's flat twin, as an ablation."
    )
    curvature: float = Field(1.0, gt=0, description="The space has the curvature minus this number. Default: 1.")
    learn_curvature: bool = Field(False, description="Learn the curvature in training.")

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        if given.get("manifold") == "euclidean" and (given.get("curvature", 1) != 1 or given.get("learn_curvature")):
            raise InputError("--curvature and --learn-curvature do not apply to --manifold euclidean.")
        return super().defaults(profile, given)

    @property
    def is_flat(self) -> bool:
        return self.manifold == "euclidean"

    def make_space(self) -> Space:
        """The network's space. Hyperbolic points are in Lorentz coordinates."""
        from hyperform.geometry import Euclidean, Lorentz

        return Euclidean() if self.is_flat else Lorentz(self.curvature, self.learn_curvature)

    def search_space(self, profile: Profile) -> OptionValues:
        unused = ("learn_curvature",) if self.is_flat else ()
        return {name: values for name, values in super().search_space(profile).items() if name not in unused}

    def remarks(self) -> list[str]:
        return (["Euclidean"] if self.is_flat else []) + super().remarks()
