"""forest: scikit-learn's random forest, stored as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.recipes.base import Shape, Workload
from hyperform.recipes.tabular import TabularRecipe
from hyperform.schema import Values

if TYPE_CHECKING:
    from hyperform.models.tabular.forest import Forest


@dataclass(frozen=True)
class ForestSettings:
    trees: int = 500
    leaf_size: int = 1


class ForestRecipe(TabularRecipe):
    scope = "forest has no embedding to measure distances in. For links, the plain baseline is heuristic."
    settings_class = ForestSettings
    baseline = True

    def search_space(self, defaults: Values) -> Values:
        return {"neighbours": [3, 5, 10, 20], "leaf_size": [1, 2, 3, 5, 10, 20]}

    def build(self, settings: ForestSettings, shape: Shape) -> Forest:
        from hyperform.models.tabular.forest import Forest

        return Forest(shape.out_channels or 0, logarithm=not shape.regression)

    def solve(self, network: Forest, objective: Any, settings: ForestSettings) -> None:
        """Grow trees for each target, on the training items that have a label for it."""
        import torch
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        targets, train, threads = objective.targets, objective.train, torch.get_num_threads()
        common = {"n_estimators": settings.trees, "min_samples_leaf": settings.leaf_size, "n_jobs": threads}
        fitted, width = [], targets.width // len(targets.names)
        for target, labels in enumerate(objective.encoded.T):
            known = train[labels[train] >= 0 if targets.classes else ~np.isnan(labels[train])]
            x, seed = objective.loader.matrix[known], int(torch.randint(2**31, ()))
            # scikit-learn takes no 64-bit indices.
            x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
            x = x.toarray() if x.nnz > 0.1 * np.prod(x.shape) else x
            if not len(known):
                # Only validation items have this target. One leaf gives each class the same, or the mean.
                model = RandomForestRegressor(1).fit([[0]], [float(bool(targets.classes))])
                fitted += [(model, np.array([target * width + place])) for place in range(width)]
            elif targets.classes:
                weights = "balanced" if objective.balance else None
                model = RandomForestClassifier(class_weight=weights, random_state=seed, **common).fit(x, labels[known])
                fitted.append((model, target * width + model.classes_))
            else:
                standard = (labels[known] - targets.mean[target]) / targets.scale[target]
                model = RandomForestRegressor(max_features=1 / 3, random_state=seed, **common).fit(x, standard)
                fitted.append((model, np.array([target])))
        network.plant(fitted)

    def memory(self, settings: ForestSettings, load: Workload) -> float:
        return 100 * settings.trees * load.trained

    def size(self, network: Forest) -> int:
        """The number of the trees' nodes."""
        return len(network.threshold)
