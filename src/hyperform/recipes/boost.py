"""boost: scikit-learn's boosted trees, stored as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.recipes.base import Shape, Workload
from hyperform.recipes.tabular import TabularRecipe
from hyperform.schema import Values

if TYPE_CHECKING:
    from hyperform.models.tabular.boosted import Boosted
    from hyperform.training.loaders.rows import Rows
    from hyperform.data.preprocessing.preparation import Preparation

# The trees see so many columns at most: those that go most with the target.
_COLUMNS = 512
# Validation is asked after each so many rounds.
_ROUNDS = 50
_ABSENT = -30.0
# One training node in so many is learned again without its neighbours' labels, as the nodes of a new graph come.
_UNTOLD_EVERY = 3


@dataclass(frozen=True)
class BoostSettings:
    trees: int = 500
    leaf_size: int = 10
    lr: float = 0.06


class BoostRecipe(TabularRecipe):
    scope = "boost has no embedding to measure distances in. For links, the plain baseline is heuristic."
    settings_class = BoostSettings
    baseline = stops_early = True

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        return super().defaults(task, dataset, train) | ({} if dataset.structures is None else {"descriptors": True})

    def search_space(self, defaults: Values) -> Values:
        return {"lr": (0.01, 0.3), "leaf_size": [2, 5, 10, 20, 50]}

    def loader(self, dataset: Dataset, preparation: Preparation) -> Rows:
        from hyperform.training.loaders.rows import RowsAndNeighbours

        return (
            super().loader(dataset, preparation)
            if dataset.owner is not None
            else RowsAndNeighbours(dataset, preparation)
        )

    def build(self, settings: BoostSettings, shape: Shape) -> Boosted:
        from hyperform.models.tabular.boosted import Boosted

        return Boosted(shape.out_channels or 0)

    def solve(self, network: Boosted, objective: Any, settings: BoostSettings) -> None:
        """Grow trees for each target. A node is told its neighbours' training labels, and never its own."""
        import torch
        from scipy import sparse

        from hyperform.models.tabular.boosted import constant, trees_of
        from hyperform.models.tabular.neighbour_labels import remember

        targets, loader, parts = objective.targets, objective.loader, (objective.train, objective.val)
        labels, width = targets.standard(objective.encoded), targets.width // len(targets.names)
        if (graph := loader.identities) is not None:
            known = labels[parts[0]]
            known = known[:, :, None] == np.arange(width) if targets.classes else np.nan_to_num(known)
            network.keys, network.labels, network.sketches = remember(graph, parts[0], known.reshape(len(known), -1))

        def rows(items: np.ndarray) -> Any:
            each = (network.labelled(**loader.arguments(batch)).numpy() for batch in loader.batches(items, False))
            return sparse.vstack(list(map(sparse.csr_array, each)), "csr")

        every, fitted = rows(items := np.concatenate(parts)), []
        if graph is not None:
            (untold := loader.matrix[again := parts[0][::_UNTOLD_EVERY]]).resize(len(again), every.shape[1])
            every, items = sparse.vstack([untold, every], "csr"), np.concatenate([again, items])
        trained = np.arange(len(items)) < len(items) - len(parts[1])
        for target, y in enumerate(labels[items].T):
            train, val = ~np.isnan(y) & trained, ~np.isnan(y) & ~trained
            classes = np.unique(y[train]).astype(int) if targets.classes else np.zeros(1, int)
            absent = np.setdiff1d(np.arange(width), classes)
            fitted += [(constant(_ABSENT * bool(len(classes))), np.array([target * width + place])) for place in absent]
            if len(np.unique(y[train])) < 2:
                fitted.append((constant(0), np.array([target * width])))
                continue
            columns = _telling(every[train], y[train, None] == classes if targets.classes else y[train, None])
            val &= np.isin(y, classes) | (not targets.classes)
            data = [(every[own][:, columns].toarray(), y[own]) for own in (train, val)]
            model, rounds = _grown(
                data[0], data[1], bool(targets.classes), objective.balance, settings, int(torch.randint(2**31, ()))
            )
            # Of two classes, only the second has trees.
            fitted += trees_of(model, rounds, columns, target * width + classes[int(len(classes) == 2) :])
        network.plant(fitted)

    def memory(self, settings: BoostSettings, load: Workload) -> float:
        return 16 * _COLUMNS * load.trained

    def size(self, network: Boosted) -> int:
        """The number of the trees' nodes."""
        return len(network.threshold)


def _telling(x: Any, y: np.ndarray) -> np.ndarray:
    """The columns of a sparse matrix that have the greatest correlation with any of those of `y`."""
    x, y = x.astype(float), (y - y.mean(0)) / y.std(0)
    variance = x.power(2).mean(0) - x.mean(0) ** 2
    strength = np.abs(x.T @ y).max(1) / np.sqrt(np.where(variance > 1e-12, variance, np.inf))
    return np.sort(np.argsort(-strength, kind="stable")[:_COLUMNS])


def _grown(train: Any, val: Any, classes: bool, balance: bool, settings: BoostSettings, seed: int) -> tuple[Any, int]:
    """A model, and how many of its rounds validate best. Without validation, a fifth of training tells that first."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    options: Values = {"learning_rate": settings.lr, "min_samples_leaf": settings.leaf_size, "max_leaf_nodes": 20}
    options |= {"max_features": 0.25, "max_bins": 63, "l2_regularization": 1.0, "random_state": seed}
    options |= {"class_weight": "balanced"} if balance else {}
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    model, (x, y) = kind(early_stopping=False, warm_start=True, **options), val
    if not len(y):
        held = np.random.default_rng(seed).permutation(len(train[1])) % 5 == 0
        held[np.unique(train[1], return_index=True)[1] if classes else 0] = False
        parts = [(train[0][own], train[1][own]) for own in (~held, held)]
        best = _grown(parts[0], parts[1], classes, balance, settings, seed)[1] if held.any() else _ROUNDS
        return model.set_params(max_iter=best).fit(*train), best
    best, least = 0, np.inf
    for rounds in (*range(_ROUNDS, settings.trees, _ROUNDS), settings.trees):
        model.set_params(max_iter=rounds).fit(*train)
        if classes:
            loss = -np.log(model.predict_proba(x)[y[:, None] == model.classes_]).mean()
        else:
            loss = np.square(model.predict(x) - y).mean()
        if loss > least * 0.998:
            break
        best, least = rounds, loss
    if classes and best == _ROUNDS:
        # On noisy labels the best round comes early.
        losses = [-np.log(p[y[:, None] == model.classes_]).mean() for p in model.staged_predict_proba(x)]
        best = int(np.argmin(losses)) + 1
    return model, best
