"""What the learners share that read one row of features for each item, and are fitted without epochs."""

from abc import abstractmethod
from typing import Self

import numpy as np
import torch
from torch import nn

from hyperform.data.dataset import Graph
from hyperform.learners.base import State, SupervisedLearner, SupervisedOptionsT, encodings_from_json, fit_encodings
from hyperform.learners.outputs import to_prediction
from hyperform.tasks.supervised.prediction import Prediction
from hyperform.training import inference, loop
from hyperform.training.loaders.rows import Rows
from hyperform.training.monitor import Monitor
from hyperform.training.processes import seeded


class TabularLearner(SupervisedLearner[SupervisedOptionsT]):
    """A subclass makes an empty `model` in its constructor, and fills it in `_solve`.

    The model takes `[items, features]`, and gives logits or standardised regression targets.
    """

    model: nn.Module

    @abstractmethod
    def _solve(self, data: Graph, labels: np.ndarray, train: np.ndarray, val: np.ndarray) -> None:
        """Fit the model. `labels` has a row for every item: classes' positions or standardised values, or NaN."""

    def _rows(self, data: Graph) -> Rows:
        return Rows(data, self.preparation)

    @classmethod
    def fit(
        cls, options: SupervisedOptionsT, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor
    ) -> Self:
        assert data.targets is not None
        learner = cls(options, *fit_encodings(options, data, train, val))
        checkpoint = monitor.checkpoint(learner.record())
        if checkpoint.earlier:
            learner.model.load_state_dict(checkpoint.earlier.best)
            return learner
        labels = learner.targets.standard(learner.targets.encode(data.targets))
        with seeded(options.seed, torch.device("cpu")):
            learner._solve(data, labels, train, val)
        checkpoint.keep(loop.State([], loop.copied(learner.model.state_dict())))
        return learner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> Prediction:
        outputs = torch.zeros(0, self.targets.width)
        if len(items):
            outputs = inference.all_outputs(self._rows(data), self.model, items)
        return to_prediction(self.targets, outputs, data.name)

    def state(self) -> State:
        return State(self.encodings_to_json(), self.model.state_dict())

    @classmethod
    def from_state(cls, options: SupervisedOptionsT, state: State) -> Self:
        learner = cls(options, *encodings_from_json(state.config))
        learner.model.load_state_dict(state.tensors)
        return learner
