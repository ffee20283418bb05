"""What a learner must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.data.dataset import Dataset, Graph, Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.learners.options import Options, SupervisedOptions
from hyperform.options import JsonObject
from hyperform.tasks.supervised.prediction import Prediction
from hyperform.training.loop import Epoch
from hyperform.training.monitor import Monitor

OptionsT = TypeVar("OptionsT", bound=Options)
SupervisedOptionsT = TypeVar("SupervisedOptionsT", bound=SupervisedOptions)
DataT = TypeVar("DataT", bound=Dataset)
PredictionT = TypeVar("PredictionT")
T = TypeVar("T")


@dataclass(frozen=True)
class State:
    """All that a fitted learner needs to predict, apart from its options. None of it is pickled.

    Attributes:
        config: Goes into the run's config.json.
        tensors: Go into its weights file.
        members: Other learners that this one contains, which are stored with it.
        files: Files of the run folder that all its splits share, by name. `from_state` gets all the run's files.
    """

    config: JsonObject = field(default_factory=dict)
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    members: Sequence["Learner"] = ()
    files: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of_arrays(cls, config: JsonObject, arrays: Mapping[str, np.ndarray]) -> Self:
        """The state of a learner that computes with NumPy."""
        return cls(config, {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Copies of `tensors`, for NumPy."""
        return {name: tensor.numpy().copy() for name, tensor in self.tensors.items()}


class Learner(ABC, Generic[OptionsT, DataT, PredictionT]):
    """A fitted model. `fit` and `from_state` make one, and it does not change afterwards.

    Attributes:
        options: Those that it was fitted with, including what validation chose.
        members: The learners that it contains.
        networks: Its own torch modules.
        history: The epochs of its own training, if it has any. A learner that was loaded has none.
        validation: If it went on to train on its validation items, what it predicted for them before that.
        details: What metrics.json says about it beyond its scores.
    """

    members: Sequence["Learner"] = ()
    networks: Sequence[nn.Module] = ()
    history: Sequence[Epoch] = ()
    validation: PredictionT | None = None
    details: Mapping[str, object] = {}

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @classmethod
    @abstractmethod
    def fit(cls, options: OptionsT, data: DataT, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        """Learn from the items at the positions `train`, and make any choice on those at `val`, which may be empty.

        The result follows from the options' seed. No other item's label may be read.
        """

    @abstractmethod
    def predict(self, data: DataT, items: np.ndarray, device: torch.device) -> PredictionT:
        """Predict the items at these positions, in the form that the task scores. No item depends on the others."""

    @abstractmethod
    def state(self) -> State:
        """What a run stores of this learner."""

    @classmethod
    @abstractmethod
    def from_state(cls, options: OptionsT, state: State) -> Self:
        """The inverse of `state`."""

    def record(self) -> JsonObject:
        """Its own options and state as JSON, without its tensors and members."""
        return {"options": self.options.to_json(), "state": self.state().config}

    @property
    def size(self) -> int:
        """The number of fitted parameters."""
        parameters = sum(parameter.numel() for network in self.networks for parameter in network.parameters())
        return parameters + sum(member.size for member in self.members)

    @property
    def histories(self) -> list[Sequence[Epoch]]:
        """The epochs of each network that history.csv lists."""
        return [self.history] if self.history else [epochs for member in self.members for epochs in member.histories]

    def walk(self) -> Iterator["Learner"]:
        """This learner, and then all that it contains, depth first."""
        yield self
        for member in self.members:
            yield from member.walk()

    def find(self, kind: type[T]) -> T | None:
        """The first learner of `walk` that is an instance of a class or a protocol."""
        return next((learner for learner in self.walk() if isinstance(learner, kind)), None)


class SupervisedLearner(Learner[SupervisedOptionsT, Graph, Prediction]):
    """A learner of classes or regression targets, with the encodings of its features and of its targets."""

    def __init__(self, options: SupervisedOptionsT, preparation: Preparation, targets: Targets) -> None:
        super().__init__(options)
        self.preparation = preparation
        self.targets = targets

    def encodings_to_json(self) -> JsonObject:
        return {"preparation": self.preparation.to_json(), "targets": self.targets.to_json()}


def fit_encodings(
    options: SupervisedOptions, data: Graph, train: np.ndarray, val: np.ndarray
) -> tuple[Preparation, Targets]:
    """Learn the features' encoding from the training items, and the classes or scales from the validation items too."""
    assert data.targets is not None
    assert options.objective is not None
    targets = data.target_encoding or Targets.fit(data.targets, options.objective, np.concatenate([train, val]))
    return Preparation.fit(data, train, options.feature_settings()), targets


def encodings_from_json(config: JsonObject) -> tuple[Preparation, Targets]:
    """The inverse of `SupervisedLearner.encodings_to_json`."""
    return Preparation.from_json(config["preparation"]), Targets.from_json(config["targets"])


class Embedding(NamedTuple):
    """A point for each of some items."""

    coordinates: np.ndarray  # [items, dimension]: Lorentz coordinates without the time, or Euclidean ones
    curvature: float  # minus that of the space, so 0 for Euclidean space


@runtime_checkable
class Embedder(Protocol):
    """A learner that gives each node, object or term a point."""

    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding: ...


class Explanation(NamedTuple):
    """Why a learner predicts what it does for some objects.

    Attributes:
        contributions: For each object and each dimension k: its `[k + 1, S]` simplices, and what each adds to the
            log odds of the predicted class, or to the standardised first target.
        fields: The learned forms on a grid, as sample.json stores them, if the learner has such.
    """

    contributions: list[dict[int, tuple[Tensor, Tensor]]]
    fields: JsonObject | None = None


@runtime_checkable
class Explainer(Protocol):
    """A learner that can say which parts of an object decided its prediction."""

    def explain(
        self, data: Objects, items: np.ndarray, classes: Sequence[int], device: torch.device
    ) -> Explanation | None:
        """Explain each item's first target: its value, or its log odds of the class at that position in `classes`."""


def explained_output(outputs: Tensor, targets: Targets, predicted_class: int) -> Tensor:
    """What is explained of one item's outputs: the first target's value, or the log odds of its predicted class."""
    if not targets.classes:
        return outputs[0]
    others = torch.cat([outputs[:predicted_class], outputs[predicted_class + 1 : len(targets.classes[0])]])
    return outputs[predicted_class] - others.logsumexp(0)
