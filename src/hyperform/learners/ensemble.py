"""The weighted mean of several learners. `--ensemble`, `auto` and the mean over splits all use it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, Self, TypeVar

import numpy as np
import torch

from hyperform.data.dataset import Dataset
from hyperform.learners.base import Learner, State
from hyperform.learners.options import Options
from hyperform.training.monitor import Monitor

# Between the seeds of the members, so that they are not the seeds of other splits.
_SEED_STRIDE = 1_000_003


class Averageable(Protocol):
    """Predictions that know how to take their own weighted mean."""

    @classmethod
    def average(cls, predictions: Sequence[Self], weights: Sequence[float]) -> Self: ...


PredictionT = TypeVar("PredictionT", bound=Averageable)


class Ensemble(Learner[Options, Dataset, PredictionT]):
    """Learners whose predictions are averaged, with weights that sum to 1. Without weights, they count equally."""

    def __init__(self, options: Options, members: Sequence[Learner], weights: Sequence[float] | None = None) -> None:
        super().__init__(options)
        self.members = list(members)
        self.weights = [1 / len(members)] * len(members) if weights is None else list(weights)
        if len(self.weights) != len(self.members) or not any(self.weights):
            raise ValueError("an ensemble's weights do not fit its members")

    @classmethod
    def fit(cls, options: Options, data: Dataset, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        """Fit `options.ensemble` members from different seeds. Validation makes its choices for the first one only."""
        learner_class = options.learner_class()
        first = learner_class.fit(options.updated({"ensemble": 1}), data, train, val, monitor)
        chosen = {name: getattr(first.options, name) for name in options.open_choices}
        members = [first]
        for index in range(1, options.ensemble):
            member_options = options.updated(chosen | {"ensemble": 1}).with_seed_offset(index * _SEED_STRIDE)
            member_monitor = replace(monitor, member=index, chosen=chosen, watch=None)
            members.append(learner_class.fit(member_options, data, train, val, member_monitor))
        ensemble = cls(first.options.updated({"ensemble": options.ensemble}), members)
        ensemble.details = first.details
        if first.validation is not None:
            ensemble.validation = first.validation.average([member.validation for member in members], ensemble.weights)
        return ensemble

    def predict(self, data: Dataset, items: np.ndarray, device: torch.device) -> PredictionT:
        weighted = [(member, weight) for member, weight in zip(self.members, self.weights, strict=True) if weight]
        predictions = [member.predict(data, items, device) for member, _ in weighted]
        return predictions[0].average(predictions, [weight for _, weight in weighted])

    def state(self) -> State:
        return State({"weights": self.weights}, members=self.members)

    @classmethod
    def from_state(cls, options: Options, state: State) -> Self:
        return cls(options, state.members, state.config["weights"])


def learner_class(options: Options) -> type[Learner]:
    """The class that fits a model with these options: its own, or `Ensemble` for several of it."""
    return Ensemble if options.ensemble > 1 else options.learner_class()
