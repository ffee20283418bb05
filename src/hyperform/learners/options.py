"""The options that all models have, and how a model's defaults are resolved."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.errors import InputError
from hyperform.options import COMMA_SEPARATED, OptionSet, OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

SEED_LIMIT = 2**31


@dataclass(frozen=True)
class Only:
    """Marks an option that applies only to some problems. Elsewhere it is refused, and keeps its field's default."""

    applies: Callable[[Profile], bool]


ON_NODES = Only(lambda profile: profile.task == "node")
ON_OBJECTS = Only(lambda profile: profile.has_objects)
ON_ONE_GRAPH = Only(lambda profile: not profile.has_objects)

Lifts = Annotated[
    list[Literal["time", "velocity", "lags", "globe", "none"]] | None,
    COMMA_SEPARATED,
    Only(lambda profile: profile.kind in ("paths", "steps")),
]


class Workload(NamedTuple):
    """The sizes on which a model's memory and time depend."""

    nodes: float  # in one step of training
    edges: float  # likewise, counting each direction
    faces: float  # likewise, where 2-forms read them
    features: int  # of a node, once encoded
    items: int  # that are trained on in one split
    steps: int  # in an epoch
    targets: int
    outputs: int  # one for each regression target, or for each class of each target
    stored_features: float  # the features of a node that are not zero
    row_width: int  # the features of an item for the learners of tables


class Batching(NamedTuple):
    """How much of the data one step of training takes. The default is all of it."""

    size: int | None = None  # the objects, or the sampled nodes or links
    fanout: int = 0  # the neighbours that are sampled at each layer, or 0 for all
    layers: int = 0
    width: int = 0  # of the layers
    triangles: bool = False  # whether the objects' triangles are read
    all_edges: bool = False  # whether each step propagates over the whole graph, even if it is sampled


class Options(OptionSet):
    """All that decides how one learner is fitted. Each model has a subclass.

    The options that are set, as `to_json` gives them, are those that apply to the problem, and a run stores them. So a
    field's own default must mean what runs did before that field existed. The defaults that users get are `defaults`.
    """

    # What validation tries for each of these options while it is None.
    choices: ClassVar[Mapping[str, tuple[object, ...]]] = {}
    is_baseline: ClassVar[bool] = False
    # Whether several processes can train it together.
    distributed: ClassVar[bool] = False
    reads_edge_features: ClassVar[bool] = False
    # Whether the validation items tell it how long to train.
    stops_early: ClassVar[bool] = False

    model: str = Field(description="The model to train. Default: by the input and the task.")
    task: str = Field(description="What to predict. Default: inferred from the input.")
    objective: Annotated[
        Literal["classification", "regression"] | None, Only(lambda profile: "objective" in profile.scoring_options)
    ] = Field(None, description="Whether the target is a class or a number. Default: inferred from the target.")
    metric: Literal[
        "accuracy", "f1", "auroc", "average_precision", "rmse", "mae", "bleu",
        "mrr", "hits@10", "recall@20", "ndcg@20", "map", "distortion", "neighbours",
    ] = Field(description="The score that validation chooses by, and that is reported.")  # fmt: skip
    split: Annotated[
        Literal["published", "random", "kfold", "scaffold", "group"] | None,
        Only(lambda profile: "split" in profile.scoring_options),
    ] = Field(
        None,
        description="How items are divided into training, validation and test. Default: the data's own split; else "
        "group with --group-column or for the siblings of a hierarchy, scaffold for --molecules, and random otherwise.",
    )
    splits: Annotated[int, Only(lambda profile: "splits" in profile.scoring_options)] = Field(
        1, ge=1, le=10_000, description="How many splits or seeds to train on. Default: all published, 10 folds, or 1."
    )
    seed: int = Field(
        0, ge=0, lt=SEED_LIMIT, description="The random seed of the first split. Each further split adds 1. Default: 0."
    )
    device: str = Field(
        "auto",
        description="The torch device, such as cpu or cuda. The default, auto, takes a CUDA GPU if there is one.",
    )
    ensemble: Annotated[int, Only(lambda profile: "objective" in profile.scoring_options)] = Field(
        1, ge=1, le=100, description="Train this many models on each split, and average them. Default: 1."
    )
    refit: Annotated[bool, Only(lambda profile: "objective" in profile.scoring_options)] = Field(
        False, description="At the end, train on all labelled items. That model predicts, and has no score of its own."
    )

    @classmethod
    def applicable(cls, profile: Profile) -> list[str]:
        """The names of the options that apply to a problem."""
        return [
            name
            for name, field in cls.model_fields.items()
            if all(mark.applies(profile) for mark in field.metadata if isinstance(mark, Only))
        ]

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        """The defaults on a problem, where they differ from the fields' own. Those that do not apply are dropped.

        A default may depend on a `given` option only through its value, never on whether it was given. So passing an
        option at its default changes nothing. `given` always has the model's name. This is also the place to refuse
        options that conflict.
        """
        return {}

    @classmethod
    def resolve(cls, model: str, profile: Profile, given: OptionValues) -> Self:
        """Every applicable option: the user's value, or else the default. `given` must have only applicable ones."""
        of_fields = {name: field.default for name, field in cls.model_fields.items() if not field.is_required()}
        given = given | {"model": model, "task": profile.task}
        values = of_fields | profile.scoring | cls.defaults(profile, given) | given
        applicable = cls.applicable(profile)
        return cls.parse({name: value for name, value in values.items() if name in applicable})

    @abstractmethod
    def learner_class(self) -> type[Learner]:
        """Import the class that fits this model. The import is late because it brings torch."""

    @property
    def open_choices(self) -> dict[str, tuple[object, ...]]:
        """The values that validation is to try, for each option that is left to it."""
        return {name: values for name, values in self.choices.items() if getattr(self, name) is None}

    def with_seed_offset(self, offset: int) -> Self:
        return self.updated({"seed": (self.seed + offset) % SEED_LIMIT})

    def search_space(self, profile: Profile) -> OptionValues:
        """What `tune` may try: for each option a list of values, or a tuple of bounds on a logarithmic scale."""
        return {}

    def search_starts(self) -> list[OptionValues]:
        """Changes to the defaults that `tune` tries first."""
        return []

    def feature_settings(self) -> FeatureSettings:
        """How the data's features are encoded for this model."""
        return FeatureSettings()

    def batching(self) -> Batching:
        return Batching()

    def memory(self, load: Workload) -> float:
        """About how many bytes fitting needs beyond the data."""
        return 0.0

    def work(self, load: Workload) -> float:
        """About how many seconds one fit takes on one core. `auto` orders and budgets its members by this."""
        return 0.0

    def remarks(self) -> list[str]:
        """How this model departs from the one that was published under its name."""
        return []

    @property
    def label(self) -> str:
        """The model's name, with its `remarks`."""
        remarks = self.remarks() + ([f"ensemble of {self.ensemble}"] if self.ensemble > 1 else [])
        return f"{self.model} ({', '.join(remarks)})" if remarks else self.model


class SupervisedOptions(Options):
    """The options of every model that predicts classes or regression targets from features."""

    balance: bool = Field(
        False, description="Weight each class equally in the loss. Probabilities then overstate rare classes."
    )
    degree_features: bool = Field(
        False, description="Add statistics of each node's degree to its features, as is done when it has none."
    )
    descriptors: Annotated[bool, Only(lambda profile: profile.kind == "molecules")] = Field(
        False, description="Add RDKit's descriptors of each molecule to its features."
    )
    lift: Lifts = Field(
        None,
        description="Coordinates to add to a path's points. Unless one is none, a single channel gets time, and "
        "latitude and longitude become speed, acceleration and turning. globe adds their place.",
    )
    neighbours: Annotated[int, Only(lambda profile: profile.is_edgeless)] = Field(
        0, ge=1, le=256, description="Without --edges, join each node to this many nearest nodes. Default: 10."
    )

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        if given.get("balance") and profile.is_regression:
            raise InputError("--balance is for classes, and this target is numeric.")
        return {"neighbours": 10}

    def feature_settings(self) -> FeatureSettings:
        return FeatureSettings(
            degree_features=self.degree_features,
            descriptors=self.descriptors,
            lift=tuple(self.lift or ()),
            neighbours=self.neighbours,
        )
