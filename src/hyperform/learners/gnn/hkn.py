"""hkn: our stack of `HKBlock`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.learners.gnn.convolution import ConvolutionOptions
from hyperform.learners.gnn.space import SpaceOptions
from hyperform.learners.gnn.stack import PROPAGATION_STEPS, Norm, Propagate, StackOptions
from hyperform.learners.network.options import Shape
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.profile import Profile
    from hyperform.models import HKN


class HKNOptions(StackOptions, SpaceOptions, ConvolutionOptions):
    choices = {**StackOptions.choices, "direct": (False, True)}
    on_objects = {"norm": "batch", "readout": "forms"}

    norm: Norm = "none"
    base: Literal["centroid", "sum"] = Field(
        "centroid", description="How a node is joined with its neighbours. Only the sum reflects their number."
    )
    propagate: Propagate = 0

    @classmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        defaults = super().network_defaults(profile, given)
        # With the other correlation the direct convolution is not fused, so trying it would cost too much.
        if profile.task != "node" or given.get("correlation") == "point":
            defaults["direct"] = False
        defaults["propagate"] = PROPAGATION_STEPS if profile.is_citation_like else 0
        if given.get("propagate", defaults["propagate"]):
            # Propagation replaces the neighbours' share, and one direct block suits it.
            defaults |= {"layers": 1, "share": 0.0, "direct": True}
            defaults["consistency"] = 0.0 if profile.is_regression else 1.0
        return defaults

    def build(self, shape: Shape) -> HKN:
        from hyperform.models import HKN

        network = HKN(
            shape.in_channels,
            self.hidden,
            self.layers,
            shape.out_channels,
            self.dropout,
            manifold=self.make_space(),
            feature_dropout=self.feature_dropout,
            norm="batch_norm" if self.norm == "batch" else None,
            share=self.chosen_share,
            base=self.base,
            **self.convolution_arguments(shape),
        )
        network.steps = self.propagate
        return network

    @property
    def propagation_steps(self) -> int:
        return self.propagate

    @property
    def matrices(self) -> float:
        return self.layers * self.matrices_per_layer

    def remarks(self) -> list[str]:
        return super().remarks() + (["propagated"] if self.propagate else [])
