"""A toy model, in one file: least squares on each item's row of features."""

from dataclasses import dataclass

import numpy as np
import torch

from hyperform.recipes.tabular import TabularRecipe


@dataclass(frozen=True)
class RidgeSettings:
    penalty: float = 1.0


class Linear(torch.nn.Module):
    """Its width is that of the rows, which it learns when it is solved or loaded."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.UninitializedParameter()
        self.register_load_state_dict_pre_hook(lambda _, state, prefix, *rest: self.fill(state[f"{prefix}weight"]))

    def fill(self, weight):
        self.weight = torch.nn.Parameter(torch.as_tensor(weight, dtype=torch.float32))

    def forward(self, x):
        return torch.nn.functional.pad(x, (0, 1), value=1.0) @ self.weight


class Ridge(TabularRecipe):
    settings_class = RidgeSettings

    def search_space(self, defaults):
        return {"penalty": (0.01, 100.0)}

    def build(self, settings, shape):
        return Linear()

    def solve(self, network, objective, settings):
        x = np.pad(objective.loader.matrix[objective.train].toarray(), [(0, 0), (0, 1)], constant_values=1)
        y = np.eye(objective.targets.width)[objective.encoded[objective.train, 0]]
        network.fill(np.linalg.solve(x.T @ x + settings.penalty * np.eye(x.shape[1]), x.T @ y))
