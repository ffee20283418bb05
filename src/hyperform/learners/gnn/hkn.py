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

# Many features whose labels do not spread along the edges: the number of neighbours tells, and weight decay suits them
# better than dropping features.
_HETEROPHILOUS: OptionValues = {"base": "sum", "feature_dropout": 0.0, "weight_decay": 1e-2}
# Few features say little by themselves, so a narrow network looks far over the graph.
_DEEP: OptionValues = {"layers": 8, "hidden": 16, "kernel_size": 2, "norm": "batch"}
# It needs this many training labels, and more features than these would not fit its width. A graph with more nodes or
# edges may have to be sampled, and the sample of a deep network is most of the graph.
_FEWEST_LABELS, _MOST_FEATURES, _MOST_NODES, _MOST_EDGES = 200, 32, 50_000, 500_000


def _suits_deep_network(profile: Profile, given: OptionValues) -> bool:
    graph = profile.graph
    is_sampled = given.get("fanout") or given.get("batch_size")
    is_small = len(graph.nodes) <= _MOST_NODES and graph.edge_index.shape[1] <= _MOST_EDGES
    is_narrow = profile.feature_width <= _MOST_FEATURES
    return is_small and is_narrow and len(profile.train) >= _FEWEST_LABELS and not (is_sampled or profile.is_edgeless)


class HKNOptions(StackOptions, SpaceOptions, ConvolutionOptions):
    # Runs of earlier releases left `direct` to validation.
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
        is_featureless = profile.kind == "graphs" and not profile.feature_width
        # Validation prefers the direct convolution on these. With the other correlation it has no fused kernel.
        defaults["direct"] = (profile.task == "node" or is_featureless) and given.get("correlation") != "point"
        defaults["propagate"] = PROPAGATION_STEPS if profile.is_citation_like else 0
        if given.get("propagate", defaults["propagate"]):
            # Propagation replaces the neighbours' share, and one direct block suits it.
            defaults |= {"layers": 1, "share": 0.0, "direct": True}
            defaults["consistency"] = 0.0 if profile.is_regression else 1.0
        elif profile.task == "node" and _suits_deep_network(profile, given):
            defaults |= _DEEP
        elif profile.task == "node" and profile.has_many_features and not profile.is_citation_like:
            defaults |= _HETEROPHILOUS
        elif is_featureless:
            # Such graphs differ only in their edges, and only the sum reflects the number of a node's neighbours.
            defaults["base"] = "sum"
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
