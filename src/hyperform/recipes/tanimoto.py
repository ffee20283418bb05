"""tanimoto: a kernel machine on molecules' fingerprints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.fingerprints import WIDTH
from hyperform.errors import InputError
from hyperform.recipes.base import Shape, Workload
from hyperform.recipes.tabular import TabularRecipe
from hyperform.schema import Values

if TYPE_CHECKING:
    from hyperform.models.tabular.tanimoto import Tanimoto


@dataclass(frozen=True)
class TanimotoSettings:
    pass


class TanimotoRecipe(TabularRecipe):
    tasks = ("graph",)
    scope = "tanimoto reads molecules."
    settings_class = TanimotoSettings
    baseline = True

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        if dataset.structures is None:
            raise InputError(f"{self.scope} {dataset.name} holds {dataset.layout.kind}.")
        return {}

    def build(self, settings: TanimotoSettings, shape: Shape) -> Tanimoto:
        from hyperform.models.tabular.tanimoto import Tanimoto

        return Tanimoto(WIDTH)

    def solve(self, network: Tanimoto, objective: Any, settings: TanimotoSettings) -> None:
        targets, train, loader = objective.targets, objective.train, objective.loader
        labels, classes = targets.standard(objective.encoded)[train], list(map(len, targets.classes))
        network.fit(loader.matrix[train], labels, classes, objective.groups()[train], objective.balance)

    def memory(self, settings: TanimotoSettings, load: Workload) -> float:
        return 50 * min(load.trained, 5000) ** 2

    def size(self, network: Tanimoto) -> int:
        return network.weights.numel()
