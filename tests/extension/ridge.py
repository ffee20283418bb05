"""A toy model, in one file: least squares on each item's row of features."""

import numpy as np
import torch
from pydantic import Field

from hyperform.learners.base import State, SupervisedLearner, encodings_from_json, fit_encodings
from hyperform.learners.options import SupervisedOptions
from hyperform.learners.outputs import to_prediction
from hyperform.training.loaders.rows import Rows


class RidgeOptions(SupervisedOptions):
    penalty: float = Field(1.0, gt=0, description="The ridge penalty.")

    def learner_class(self):
        return Ridge

    def search_space(self, profile):
        return {"penalty": (0.01, 100.0)}


class Ridge(SupervisedLearner):
    def _features(self, data, items):
        return np.pad(Rows(data, self.preparation).matrix[items].toarray(), [(0, 0), (0, 1)], constant_values=1)

    @classmethod
    def fit(cls, options, data, train, val, monitor):
        ridge = cls(options, *fit_encodings(options, data, train, val))
        x = ridge._features(data, train)
        y = np.eye(ridge.targets.width)[ridge.targets.encode(data.targets)[train, 0]]
        ridge.weights = np.linalg.solve(x.T @ x + options.penalty * np.eye(x.shape[1]), x.T @ y)
        return ridge

    def predict(self, data, items, device):
        return to_prediction(self.targets, torch.from_numpy(self._features(data, items) @ self.weights), data.name)

    def state(self):
        return State(self.encodings_to_json(), {"weights": torch.from_numpy(self.weights)})

    @classmethod
    def from_state(cls, options, state):
        ridge = cls(options, *encodings_from_json(state.config))
        ridge.weights = state.tensors["weights"].numpy()
        return ridge
