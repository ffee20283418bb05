"""What a model must provide, and the typed settings of one predictor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, get_type_hints

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError, listing
from hyperform.recipes import RECIPES
from hyperform.schema import Values
from hyperform.training.settings import DataSettings

if TYPE_CHECKING:
    from torch import nn

    from hyperform.training.loaders import Loader
    from hyperform.training.loop import Epoch, ShowBar, Store
    from hyperform.data.preprocessing.preparation import Preparation


class Shape(NamedTuple):
    """The sizes that the data and the task demand of a network."""

    in_channels: int  # a node's features, or the size of the vocabulary
    out_channels: int | None = None  # None asks for an embedding
    edge_dim: int | None = None
    graph_dim: int = 0  # the features of an object as a whole
    oriented: Sequence[int] = ()  # the dimensions whose simplices have an orientation
    regression: bool = False


class Workload(NamedTuple):
    """What a model's memory depends on."""

    nodes: float  # in one step of training
    edges: float
    trained: int  # the training items, summed over the splits
    faces: float = 0  # in one step, where 2-forms read them
    features: int = 0  # of a node, once encoded


class Recipe(ABC):
    """All that is particular to one model."""

    tasks: tuple[str, ...]
    scope = ""  # a sentence for the user who asks it for another task
    settings_class: type  # a frozen dataclass, whose fields are named as their options
    choices: Mapping[str, tuple[Any, ...]] = {}  # what validation tries for each option whose default is None
    starts: Mapping[str, list[Values]] = {}  # for a task, changes to the defaults that `tune` tries first

    variant = ""  # which of the task's `variants` it needs, if not the usual predictor
    baseline = False
    stops_early = False  # validation tells it how long to train
    embeds = True  # it gives each item a point
    distributed = True  # several processes can train it together
    reads_edge_features = True

    def __init__(self, name: str) -> None:
        self.name = name

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        """The default of each option that applies to this model here, or None for one that may stay unset."""
        return field_defaults(self.settings_class)

    def adjusted(self, defaults: Values, given: Values) -> Values:
        """Change the defaults to suit the options that the user gave, and those that the task has changed."""
        return defaults

    def search_space(self, defaults: Values) -> Values:
        """What `tune` may try: for each option a list of values, or a tuple of bounds on a logarithmic scale."""
        return {}

    @abstractmethod
    def build(self, settings: Any, shape: Shape) -> nn.Module:
        """Make an untrained network. Its attributes' names are the keys of its stored weights."""

    def build_pooled(self, settings: Any, shape: Shape) -> nn.Module:
        """Make an untrained network that gives one row of outputs for each whole object."""
        return self.build(settings, shape)

    def loader(self, dataset: Dataset, preparation: Preparation) -> Loader | None:
        """The model's own loader, or None to take the task's."""
        return None

    @abstractmethod
    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        """Train a network in place on the task's objective, and return its epochs, if it has any."""

    def memory(self, settings: Any, load: Workload) -> float:
        """The bytes that training needs beyond the data and the weights."""
        return 0.0

    def weights(self, settings: Any, features: int) -> float:
        """About how many weights gradient descent will train, found without building the network."""
        return 0.0

    def size(self, network: Any) -> int:
        return sum(parameter.numel() for parameter in network.parameters())

    def remarks(self, settings: Any, ensemble: str) -> list[str]:
        """How this model departs from the one published under its name, for its label. Empty ones are dropped."""
        return [ensemble]


def serves(model: str, task: str) -> bool:
    return any(task in recipe.tasks for recipe in RECIPES[model].load(model))


def find_recipe(model: str, task: str) -> Recipe:
    """The recipe of a model for a task."""
    recipes = RECIPES[model].load(model)
    for recipe in recipes:
        if task in recipe.tasks:
            return recipe
    others = listing((name for name in RECIPES if serves(name, task)), 50)
    raise InputError(f"For the task {task}, --model must be one of {others}, not {model}. {recipes[0].scope}".strip())


@dataclass(frozen=True)
class Settings:
    """All that decides how one predictor is trained."""

    task: str
    recipe: Recipe
    of_model: Any  # an instance of the recipe's `settings_class`
    of_task: Any  # and of the task's
    data: DataSettings
    metric: str
    higher_is_better: bool
    seed: int
    device: str
    options: Values  # those that it was made from, before any choice
    objective: str = ""  # classification or regression, where the task has one
    ensemble: int = 1
    choices: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # what is left for validation to choose
    chosen: Values = field(default_factory=dict)  # and what it has chosen

    def choose(self, chosen: Values) -> Self:
        return replace(with_values(self, chosen), chosen=chosen)

    @property
    def label(self) -> str:
        """The model's name, with whatever makes it another model than the one published under that name."""
        ensemble = f"ensemble of {self.ensemble}" if self.ensemble > 1 else ""
        remarks = ", ".join(filter(None, self.recipe.remarks(self.of_model, ensemble)))
        return f"{self.recipe.name} ({remarks})" if remarks else self.recipe.name


def field_defaults(kind: type) -> Values:
    return {own.name: own.default for own in fields(kind) if own.default is not MISSING}


def from_values(kind: Any, values: Values) -> Any:
    """Make a dataclass, and those nested in it, from the values that are named as their fields."""
    nested = {name: from_values(own, values) for name, own in get_type_hints(kind).items() if is_dataclass(own)}
    return kind(**{own.name: values[own.name] for own in fields(kind) if own.name in values} | nested)


def with_values(settings: Any, values: Values) -> Any:
    """Copy a dataclass, with these values in whichever of its fields, or nested fields, have their names."""
    nested = {name: with_values(part, values) for name, part in vars(settings).items() if is_dataclass(part)}
    return replace(settings, **{name: values[name] for name in vars(settings) if name in values} | nested)
