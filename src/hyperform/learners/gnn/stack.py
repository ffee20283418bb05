"""What hkn and its baselines share. Each is a stack of graph layers, with the same sizes and the same readouts."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from hyperform.learners.network.forms import FormOptions
from hyperform.learners.network.options import Shape
from hyperform.learners.options import ON_NODES, ON_OBJECTS, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from torch import nn

    from hyperform.learners.profile import Profile
    from hyperform.models.encoder import Stack

PROPAGATION_STEPS = 10
# Many features for few labels, as with bags of words, need strong regularisation. A few columns need little.
_MANY_FEATURES: OptionValues = {"hidden": 64, "dropout": 0.6, "feature_dropout": 0.6, "weight_decay": 5e-3}
_FEW_FEATURES: OptionValues = {"hidden": 32, "dropout": 0.1, "weight_decay": 1e-5}
_ON_OBJECTS: OptionValues = {"hidden": 32, "layers": 3, "dropout": 0.1, "share": 0.5}
_FORMS: OptionValues = {"k": ["0", "1"], "norms": ["l1"], "forms": 32, "form_kind": "low-rank", "rank": 1, "degree": 3}

# Fields that several of the stacks have.
Norm = Annotated[Literal["batch", "none"], Field(description="The normalisation in each layer.")]
Propagate = Annotated[
    int,
    ON_NODES,
    Field(
        ge=0, le=100, description="Steps that spread the outputs over the graph, as in APPNP. Default: by the labels."
    ),
]


class StackOptions(FormOptions):
    # The neighbours' share moves little in training, and bins help as often as they harm.
    choices = {"share": (0.0, 0.95), "bins": (0, 16)}
    # The model's own defaults for whole objects.
    on_objects: ClassVar[OptionValues] = {}

    feature_dropout: float = Field(0.0, ge=0, lt=1, description="The dropout rate on the input features.")
    share: float | None = Field(
        None, ge=0, le=1, description="The neighbours' weight against a node's own. Default: chosen on validation."
    )
    virtual_node: Annotated[bool, ON_OBJECTS] = Field(
        False, description="Give each graph one more node, which is joined to all the others."
    )
    readout: Annotated[Literal["forms", "centroid", "sum", "chords"], ON_OBJECTS] = Field(
        "sum", description="How a graph's points become one vector. chords are forms on straight edges."
    )

    @classmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        if profile.has_objects:
            return _ON_OBJECTS | _FORMS | cls.on_objects
        if profile.task != "node":
            return {}
        if profile.has_many_features:
            return dict(_MANY_FEATURES)
        return _FEW_FEATURES | {"bins": None if profile.can_bin else 0}

    @abstractmethod
    def build(self, shape: Shape) -> Stack: ...

    def build_pooled(self, shape: Shape) -> nn.Module:
        from hyperform.models.encoder import Encoder
        from hyperform.models.head import Head
        from hyperform.models.pooled import Pooled
        from hyperform.nn import FormPool

        encoder = self.build(shape._replace(out_channels=None))
        pool: FormPool | str = self.readout
        width = self.hidden
        if self._integrates:
            # 0-forms are always taken, because an edge between equal points integrates to 0.
            space = encoder.space if isinstance(encoder, Encoder) and self.readout == "forms" else None
            pool = FormPool(
                self.hidden,
                self.readouts(self.hidden, shape.oriented, with_nodes=True),
                manifold=space,
                hidden_channels=self.hidden,
                num_layers=1,
                **self.form_arguments(),
            )
            width = pool.out_channels
        head = Head(width, self.hidden, shape.out_channels or 0, self.dropout, shape.graph_dim)
        return Pooled(encoder, pool, head, self.virtual_node)

    @property
    def _integrates(self) -> bool:
        return self.readout in ("forms", "chords")

    @property
    def chosen_share(self) -> float:
        """The neighbours' share, once validation has chosen it."""
        assert self.share is not None
        return self.share

    def memory(self, load: Workload) -> float:
        form_bytes = self.memory_of_forms(self.hidden, 1, load, self.readout == "forms") if self._integrates else 0
        return super().memory(load) + form_bytes

    def work_of_step(self, load: Workload) -> float:
        return super().work_of_step(load) + (self.work_of_forms(load) if self._integrates else 0)
