"""The graph networks that hkn is measured against. Most get its width, depth, schedule and choices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.gnn.space import SpaceOptions
from hyperform.learners.gnn.stack import PROPAGATION_STEPS, Norm, Propagate, StackOptions
from hyperform.learners.network.options import Shape
from hyperform.learners.options import ON_NODES
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.profile import Profile
    from hyperform.models.encoder import Stack

# The regularisation of Kipf and Welling. Their rows sum to 1, which suits only bags of words.
_KIPF_WELLING: OptionValues = {
    "dropout": 0.5,
    "feature_dropout": 0.5,
    "weight_decay": 5e-4,
    "normalise": True,
    "total": 1.0,
}


class EuclideanOptions(StackOptions):
    """A stack of PyG's layers, with residuals."""

    is_baseline = True
    on_objects = {"norm": "batch", "share": 0.0}

    norm: Norm = "none"

    def build(self, shape: Shape) -> Stack:
        from hyperform.models.baselines import ResidualGNN

        return ResidualGNN(
            self.model,
            shape.in_channels,
            self.hidden,
            self.layers,
            shape.out_channels,
            self.dropout,
            self.feature_dropout,
            self.norm == "batch",
            shape.edge_dim,
            self.chosen_share,
        )


class SAGEOptions(EuclideanOptions):
    node_bytes, edge_bytes = 25, 4

    @property
    def matrices(self) -> float:
        return 2 * self.layers


class GINOptions(SAGEOptions):
    node_bytes, edge_bytes = 35, 4


class GCNOptions(EuclideanOptions):
    """The textbook's network on graphs that suit it, and otherwise one with residuals."""

    node_bytes, edge_bytes = 25, 6

    textbook: Annotated[bool, ON_NODES] = Field(
        False, description="No residuals, as the network was published. Default: by the labels."
    )
    propagate: Propagate = 0

    @classmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        defaults = super().network_defaults(profile, given)
        # The textbook's network has neither a share for the neighbours nor a norm.
        defaults["textbook"] = profile.is_citation_like and not given.get("share") and given.get("norm") != "batch"
        if given.get("textbook", defaults["textbook"]):
            defaults |= {"share": 0.0} | (_KIPF_WELLING if profile.is_bag_of_words else {})
        return defaults

    def search_space(self, profile: Profile) -> OptionValues:
        unused = ("share", "norm") if self.textbook else ()
        return {name: values for name, values in super().search_space(profile).items() if name not in unused}

    def build(self, shape: Shape) -> Stack:
        network = _textbook(self, shape, self.model) if self.textbook else super().build(shape)
        network.steps = self.propagate
        return network

    @property
    def propagation_steps(self) -> int:
        return self.propagate


class GATOptions(GCNOptions):
    node_bytes, edge_bytes = 30, 12


class MLPOptions(GCNOptions):
    node_bytes, edge_bytes = 20, 0
    passes_messages = False


class APPNPOptions(StackOptions):
    """A network on each node's own features, whose outputs are propagated (Gasteiger et al., 2019)."""

    is_baseline = True
    node_bytes = 20
    passes_messages = False

    propagate: Propagate = 0

    @classmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        if given.get("share"):
            raise InputError("--share does not apply to appnp. --propagate says how far it looks.")
        defaults = super().network_defaults(profile, given) | {"share": 0.0, "propagate": PROPAGATION_STEPS}
        return defaults | (_KIPF_WELLING if profile.has_many_features and profile.is_bag_of_words else {})

    def search_space(self, profile: Profile) -> OptionValues:
        return {name: values for name, values in super().search_space(profile).items() if name != "share"}

    def build(self, shape: Shape) -> Stack:
        network = _textbook(self, shape._replace(edge_dim=None), "mlp")
        network.steps = self.propagate
        return network

    @property
    def propagation_steps(self) -> int:
        return self.propagate


def _textbook(options: StackOptions, shape: Shape, layer_kind: str) -> Stack:
    from hyperform.models.baselines import Textbook

    return Textbook(
        shape.in_channels,
        options.hidden,
        options.layers,
        shape.out_channels,
        options.dropout,
        options.feature_dropout,
        layer_kind,
        shape.edge_dim,
    )


class HyperbolicGCNOptions(StackOptions, SpaceOptions):
    """hgcn (Chami et al., 2019) and hybonet (Chen et al., 2022): stacks of `HGCNConv` and of `HyboNetConv`."""

    is_baseline = True

    def build(self, shape: Shape) -> Stack:
        from hyperform.models.baselines import HyperbolicGCN
        from hyperform.nn import HGCNConv, HyboNetConv

        return HyperbolicGCN(
            {"hgcn": HGCNConv, "hybonet": HyboNetConv}[self.model],
            shape.in_channels,
            self.hidden,
            self.layers,
            shape.out_channels,
            self.dropout,
            self.feature_dropout,
            self.make_space(),
            self.chosen_share,
        )
