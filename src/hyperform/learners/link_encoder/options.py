"""The options of the graph networks on links: those that they have on nodes, and those of the decoder."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.errors import InputError
from hyperform.learners.gnn import baselines
from hyperform.learners.gnn.hkn import HKNOptions
from hyperform.learners.gnn.published import PublishedOptions
from hyperform.learners.link_ranker.options import memory_of_examples
from hyperform.learners.links.options import LinkOptions
from hyperform.learners.network.options import NetworkOptions
from hyperform.learners.options import Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

_SIGNATURES = 64
_HIDE = 0.25


class EncoderOptions(LinkOptions, NetworkOptions):
    decoder: Literal["fermi-dirac", "margin", "ranker"] = Field(
        "fermi-dirac",
        description="What scores a pair: the distance, trained by cross entropy (fermi-dirac) or by a margin loss; or "
        "the ranker, less a multiple of the distance. Default: fermi-dirac, or ranker with --directed.",
    )
    distance_weight: float | None = Field(
        None,
        ge=0,
        description="What --decoder ranker subtracts for each unit of distance. Default: chosen on validation.",
    )
    hide: float = Field(
        _HIDE, ge=0, le=0.5, description="The share of links that each step hides, and then predicts. Default: 0.25."
    )
    signatures: int = Field(
        0,
        ge=0,
        le=1024,
        description="Give each node this many random features, made from its id. Default: 64 if it has no others.",
    )

    @classmethod
    def applicable(cls, profile: Profile) -> list[str]:
        """There is nothing to balance, as each link is set against one non-link."""
        return [name for name in super().applicable(profile) if name != "balance"]

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        layout = profile.dataset.layout
        is_directed = layout.directed and not layout.bipartite
        decoder = given.get("decoder", "ranker" if is_directed else "fermi-dirac")
        if decoder != "ranker" and is_directed:
            raise InputError(f"--decoder {decoder} scores by the distance alone, which has no direction.")
        if decoder != "ranker" and "distance_weight" in given:
            raise InputError("--distance-weight is for --decoder ranker.")
        return super().defaults(profile, given) | {"decoder": decoder, "signatures": 0 if layout.nodes else _SIGNATURES}

    @classmethod
    def sampled_steps(cls, profile: Profile, values: OptionValues, batch_size: int) -> float:
        """Half of the items are links, and an epoch on the whole graph already has 1 / `hide` steps."""
        return math.ceil(len(profile.train) // 2 / batch_size) * (values.get("hide", _HIDE) or 1)

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.link_encoder.learner import LinkEncoder
        from hyperform.learners.link_encoder.with_ranker import RankerWithDistance

        return RankerWithDistance if self.decoder == "ranker" else LinkEncoder

    def feature_settings(self) -> FeatureSettings:
        return replace(super().feature_settings(), signatures=self.signatures)

    def search_space(self, profile: Profile) -> OptionValues:
        return super().search_space(profile) | {"hide": [0.1, 0.25, 0.5]}

    def memory(self, load: Workload) -> float:
        return super().memory(load) + (memory_of_examples(load) if self.decoder == "ranker" else 0)


class HKNEncoderOptions(EncoderOptions, HKNOptions):
    pass


class PublishedEncoderOptions(EncoderOptions, PublishedOptions):
    pass


class MLPEncoderOptions(EncoderOptions, baselines.MLPOptions):
    pass


class GCNEncoderOptions(EncoderOptions, baselines.GCNOptions):
    pass


class GATEncoderOptions(EncoderOptions, baselines.GATOptions):
    pass


class SAGEEncoderOptions(EncoderOptions, baselines.SAGEOptions):
    pass


class GINEncoderOptions(EncoderOptions, baselines.GINOptions):
    pass


class HyperbolicGCNEncoderOptions(EncoderOptions, baselines.HyperbolicGCNOptions):
    pass
