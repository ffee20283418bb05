"""skn, lkn, bkn and bkn-iso: the networks of the HKConv paper, as published."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.gnn.convolution import ConvolutionOptions
from hyperform.learners.gnn.space import SpaceOptions
from hyperform.learners.network.options import Shape
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from torch import nn

    from hyperform.learners.profile import Profile
    from hyperform.models.published import PublishedHKN

_SUPERVISED: OptionValues = {"hidden": 32, "dropout": 0.1, "lr": 5e-3, "weight_decay": 1e-4}
_BY_TASK: dict[str, OptionValues] = {
    "node": _SUPERVISED | {"patience": 100},
    "link": {},
    "graph": _SUPERVISED | {"layers": 3},
}


class PublishedOptions(SpaceOptions, ConvolutionOptions):
    placement: Literal["edge", "node"] = Field(
        "edge", description="Where activation and dropout are applied: edge is as published, and node is faster."
    )

    @classmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        from hyperform.models.published import VARIANTS

        model = given["model"]
        if profile.dataset.layout.items:
            raise InputError(f"{model} is as published, and has no place for --features of a whole molecule. Use hkn.")
        return _BY_TASK[profile.task] | {"direct": False, "aggr": VARIANTS[model][2]}

    def search_space(self, profile: Profile) -> OptionValues:
        """These networks count their linear layer, so they need at least two layers."""
        space = super().search_space(profile)
        return space | {"layers": [layers for layers in space["layers"] if layers > 1]}

    def build(self, shape: Shape) -> PublishedHKN:
        from hyperform.models.published import PublishedHKN

        # The usual output, a negated distance, cannot take every value that a regression target may have.
        output = "tangent" if shape.regression else None
        return PublishedHKN(
            self.model,
            shape.in_channels,
            self.hidden,
            self.layers,
            shape.out_channels,
            self.dropout,
            self.placement,
            output,
            self.curvature,
            self.learn_curvature,
            "euclidean" if self.is_flat else None,
            **self.convolution_arguments(shape),
        )

    def build_pooled(self, shape: Shape) -> nn.Module:
        from hyperform.models.pooled import Pooled

        return Pooled(self.build(shape), "centroid", None)

    @property
    def matrices(self) -> float:
        return (self.layers - 1) * self.matrices_per_layer

    def remarks(self) -> list[str]:
        return (["activation on nodes"] if self.placement == "node" else []) + super().remarks()
