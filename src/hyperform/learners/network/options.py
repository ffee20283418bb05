"""The options of every network that is trained by gradient descent. Defaults were chosen on validation scores."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

from pydantic import Field

from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.errors import InputError
from hyperform.learners.options import ON_NODES, ON_ONE_GRAPH, Batching, Only, Options, SupervisedOptions, Workload
from hyperform.options import OptionValues
from hyperform.training.settings import FANOUT, NODES_A_BATCH, Schedule

if TYPE_CHECKING:
    from torch import nn

    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

_DEFAULTS_BY_TASK: dict[str, OptionValues] = {
    "node": {"epochs": 500, "patience": 50, "lr": 0.01, "layers": 2},
    "link": {"epochs": 300, "patience": 30, "lr": 0.01, "layers": 2, "weight_decay": 0.0, "hidden": 32, "dropout": 0.0},
    "graph": {"epochs": 200, "patience": 30, "lr": 3e-3, "weight_decay": 1e-5, "average": 3.0},
}
# From so many training objects on, batches are larger.
_LARGE_BATCHES_FROM = 4000
# Sampled training has at least these, however many steps an epoch has.
_FEWEST_EPOCHS, _LEAST_PATIENCE = 30, 5
# More steps of propagation than these would reach most of the graph from a sampled batch.
_MOST_SAMPLED_STEPS = 2

# In bytes. A weight in training has a gradient, Adam's two moments, and copies of these in the last two checkpoints.
_WEIGHT_IN_TRAINING, _FINISHED_WEIGHT = 48, 8
# In seconds: for each layer in a step, for each multiplication by a weight, and for each coordinate sent along an edge.
_LAYER_OVERHEAD, _MULTIPLICATION, _MESSAGE = 4e-3, 1e-10, 1e-8

# Each network takes those that apply to it. The HKConv paper's come first. The order decides a study's draws.
SEARCH_SPACE: OptionValues = {
    "lr": (3e-4, 3e-2),
    "weight_decay": [0.0, 1e-5, 1e-4, 1e-3, 5e-3, 1e-2, 3e-2],
    "dropout": [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7],
    "layers": [1, 2, 3, 4, 5, 8],
    "hidden": [16, 32, 64, 128],
    "kernel_size": [2, 3, 4, 5, 6, 7, 8, 9],
    "correlation": ["self", "point"],
    "feature_dropout": [0.0, 0.2, 0.4, 0.6],
    "share": [0.0, 0.5, 0.95],
    "direct": [False, True],
    "base": ["centroid", "sum"],
    "bins": [0, 16],
    "norm": ["none", "batch"],
    "learn_curvature": [False, True],
    "virtual_node": [False, True],
    "readout": ["forms", "centroid", "sum"],
    "forms": [16, 32, 64],
    "neighbours": [3, 5, 10, 20],
}
# Three kinds of node task that the defaults do not suit. Each needs several changes at once, which small steps miss.
_NODE_STARTS: list[OptionValues] = [
    # A node's own features matter most.
    {"share": 0.0, "direct": True, "feature_dropout": 0.0, "weight_decay": 1e-2},
    # Its neighbours, and their number, matter most.
    {"share": 0.95, "direct": True, "base": "sum", "hidden": 32},
    # The answer takes many steps over the graph.
    {"share": 0.0, "direct": True, "layers": 8, "hidden": 16, "norm": "batch", "kernel_size": 2},
]


class Shape(NamedTuple):
    """The sizes that the data and the task demand of a network."""

    in_channels: int
    out_channels: int | None = None  # None asks for an embedding
    edge_dim: int | None = None
    graph_dim: int = 0  # the features of an object as a whole
    oriented: Sequence[int] = ()  # the dimensions whose simplices have an orientation
    regression: bool = False


class GradientOptions(Options):
    """The size of a network, and the schedule of its training."""

    distributed = True
    stops_early = True

    epochs: int = Field(ge=1, description="The most passes over the training data.")
    patience: int = Field(ge=1, description="Stop after this many epochs without a better validation score.")
    lr: float = Field(gt=0, description="The learning rate.")
    weight_decay: float = Field(ge=0, description="The weight decay (L2 penalty).")
    batch_size: int | None = Field(
        None, ge=1, description="The objects, sampled nodes or links, or tokens in a batch, over all devices."
    )
    average: float = Field(0.0, ge=0, description="Keep a moving average of the weights over about this many epochs.")
    hidden: int = Field(ge=1, lt=2**31, description="The width of the layers, or the dimension of the space.")
    layers: int = Field(ge=1, le=1000, description="The number of layers.")
    dropout: float = Field(ge=0, lt=1, description="The dropout rate inside the network.")

    def schedule(self, validated: bool) -> Schedule:
        """How the network is trained. Unless it is `validated`, it trains for all the epochs and keeps the last."""
        return Schedule(
            self.epochs, self.patience if validated else 0, self.lr, self.weight_decay, average=self.average
        )

    def search_space(self, profile: Profile) -> OptionValues:
        return dict(SEARCH_SPACE)

    def memory_of_weights(self, count: float) -> float:
        """The bytes that so many weights take in training, and once each split's networks are finished."""
        return count * (_WEIGHT_IN_TRAINING + _FINISHED_WEIGHT * self.splits * self.ensemble)


class NetworkOptions(GradientOptions, SupervisedOptions):
    """The options of a network that predicts for nodes or for whole objects."""

    reads_edge_features = True
    # The bytes that training keeps for each coordinate of a node, and of an edge, in each layer.
    node_bytes: ClassVar[int] = 90
    edge_bytes: ClassVar[int] = 0
    # Whether its layers read the neighbours.
    passes_messages: ClassVar[bool] = True

    halve_every: int | None = Field(
        None, ge=1, description="Halve the learning rate each time this many epochs have passed."
    )
    fanout: Annotated[int, ON_ONE_GRAPH] = Field(
        0, ge=0, lt=2**31, description="Neighbours to sample at each layer; 0 takes all. Default: 0 if memory allows."
    )
    consistency: Annotated[float, ON_NODES] = Field(
        0.0,
        ge=0,
        description="The weight of a loss that sharpens every node's confident predictions. Default: 1 where hkn "
        "propagates.",
    )
    bins: int | None = Field(
        None, ge=0, le=256, description="Quantile bins for each numeric feature. Default: chosen on validation."
    )
    normalise: Annotated[bool, ON_NODES] = Field(
        False, description="Scale each node's features to the same total, as suits bags of words."
    )
    total: Annotated[float | None, ON_NODES] = Field(
        None, gt=0, description="With --normalise, that total. Default: the mean of the training nodes' totals."
    )
    rotate: Annotated[bool, Only(lambda profile: profile.can_rotate)] = Field(
        False, description="Rotate each path or mesh at random during training."
    )

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        _check_conflicts(profile, given)
        defaults = super().defaults(profile, given) | _DEFAULTS_BY_TASK[profile.task] | {"bins": 0}
        if profile.has_objects:
            defaults["batch_size"] = 32 if len(profile.train) < _LARGE_BATCHES_FROM else 128
        defaults |= cls.network_defaults(profile, given)
        values = defaults | given
        if not profile.has_objects and (values.get("fanout") or values.get("batch_size")):
            batch_size = given.get("batch_size", NODES_A_BATCH)
            defaults |= {"fanout": FANOUT, "batch_size": batch_size}
            if not _needs_all_nodes(values.get("consistency", 0), values.get("propagate", 0)):
                # An epoch now has many steps, so fewer epochs are needed.
                steps = max(1, cls.sampled_steps(profile, values, batch_size))
                defaults["epochs"] = max(_FEWEST_EPOCHS, math.ceil(defaults["epochs"] / steps))
                defaults["patience"] = max(_LEAST_PATIENCE, math.ceil(defaults["patience"] / steps))
        return defaults

    @classmethod
    @abstractmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        """The part of `defaults` that is particular to one kind of network."""

    @classmethod
    def sampled_steps(cls, profile: Profile, values: OptionValues, batch_size: int) -> float:
        """How many epochs on the whole graph one sampled epoch is worth."""
        return math.ceil(len(profile.train) / batch_size)

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.network.learner import NodeNetwork, ObjectNetwork

        return {"node": NodeNetwork, "graph": ObjectNetwork}[self.task]

    @abstractmethod
    def build(self, shape: Shape) -> nn.Module:
        """Make an untrained network for nodes. Its attributes' names are the keys of its stored weights."""

    def build_pooled(self, shape: Shape) -> nn.Module:
        """Make an untrained network that gives one row of outputs for each whole object."""
        return self.build(shape)

    @property
    def propagation_steps(self) -> int:
        """How many steps spread the network's outputs over the graph."""
        return 0

    @property
    def needs_all_nodes(self) -> bool:
        """Whether each step of training needs the outputs of all nodes, even if their neighbours are sampled."""
        return _needs_all_nodes(self.consistency, self.propagation_steps)

    @property
    def reads_triangles(self) -> bool:
        return False

    @property
    def matrices(self) -> float:
        """How many square matrices of its width the network has."""
        return self.layers

    def schedule(self, validated: bool) -> Schedule:
        return replace(super().schedule(validated), halve_every=self.halve_every or 0)

    def feature_settings(self) -> FeatureSettings:
        settings = super().feature_settings()
        return replace(
            settings, bins=self.bins or 0, normalise=self.normalise, total=self.total or 0.0, rotate=self.rotate
        )

    def batching(self) -> Batching:
        return Batching(
            self.batch_size, self.fanout, self.layers, self.hidden, self.reads_triangles, self.needs_all_nodes
        )

    def search_space(self, profile: Profile) -> OptionValues:
        """Bins are searched only where validation would otherwise choose them."""
        space = super().search_space(profile)
        if "bins" not in self.choices or profile.task != "node" or not profile.can_bin:
            del space["bins"]
        return space

    def search_starts(self) -> list[OptionValues]:
        return _NODE_STARTS if self.task == "node" else []

    def memory(self, load: Workload) -> float:
        activations = self.hidden * self.layers * (self.node_bytes * load.nodes + self.edge_bytes * load.edges)
        return activations + self.memory_of_weights(self.hidden * (load.features + self.hidden * self.matrices))

    def work(self, load: Workload) -> float:
        # Early stopping mostly ends a training within four times its patience.
        return min(self.epochs, 4 * self.patience) * load.steps * self.work_of_step(load)

    def work_of_step(self, load: Workload) -> float:
        """About how many seconds a step of training takes."""
        multiplications = load.nodes * self.hidden * (load.stored_features + self.hidden * self.matrices)
        messages = load.edges * (
            self.hidden * self.layers * self.passes_messages + load.outputs * self.propagation_steps
        )
        return _LAYER_OVERHEAD * self.layers + _MULTIPLICATION * multiplications + _MESSAGE * messages


def _needs_all_nodes(consistency: float, propagation_steps: int) -> bool:
    return bool(consistency) or propagation_steps > _MOST_SAMPLED_STEPS


def _check_conflicts(profile: Profile, given: OptionValues) -> None:
    lifts = set(given.get("lift", ())) - {"none"}
    if given.get("rotate") and (given.get("bins") or given.get("degree_features") or lifts):
        raise InputError("--rotate turns coordinates, and goes with neither --bins, --lift nor --degree-features.")
    if given.get("consistency") and profile.is_regression:
        raise InputError("--consistency is for classification, and this target is numeric.")
    if given.get("fanout") == 0 and given.get("batch_size"):
        raise InputError("--batch-size is for sampling, which --fanout 0 turns off.")
