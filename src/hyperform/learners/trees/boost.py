"""boost: LightGBM's gradient-boosted trees. On a graph, they also read the training labels of a node's neighbours."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from scipy import sparse

from hyperform.data.dataset import Graph, Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.learners.tabular import TabularLearner
from hyperform.learners.trees.arrays import Tree, TreeSum
from hyperform.learners.trees.neighbour_labels import NeighbourRows, TrainingLabels
from hyperform.learners.trees.options import MOST_BOOSTED_COLUMNS, BoostOptions
from hyperform.options import JsonObject
from hyperform.training.loaders.rows import Rows

if TYPE_CHECKING:
    from lightgbm import Booster

# Boosting stops after so many rounds without a better validation loss.
_PATIENCE = 50
# The logit of a class that no training item has.
_ABSENT = -30.0
# One training node in so many is learned a second time without its neighbours' labels, as a new graph's nodes come.
_UNLABELLED_EVERY = 3
# One thread makes the trees the same on every machine, and keeps LightGBM's OpenMP from clashing with torch's.
_LIGHTGBM: JsonObject = {
    "num_leaves": 20,
    "feature_fraction_bynode": 0.25,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "lambda_l2": 1.0,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbosity": -1,
}


class _Examples(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "_Examples":
        return _Examples(self.x[rows], self.y[rows])


class _TreesAndLabels(TreeSum):
    """Boosted trees, with the training nodes' labels if they were fitted to one graph."""

    def __init__(self, out_channels: int) -> None:
        super().__init__(out_channels, logarithm=False)
        for name in TrainingLabels._fields:
            self.register_buffer(name, torch.empty(0))

    @property
    def training_labels(self) -> TrainingLabels:
        return TrainingLabels(*(self.get_buffer(name).numpy() for name in TrainingLabels._fields))

    def remember(self, labels: TrainingLabels) -> None:
        for name, array in labels._asdict().items():
            setattr(self, name, torch.from_numpy(np.ascontiguousarray(array)))


class BoostedTrees(TabularLearner[BoostOptions]):
    """Trees for each target, of as many rounds as validate best."""

    model: _TreesAndLabels

    def __init__(self, options: BoostOptions, preparation: Preparation, targets: Targets) -> None:
        super().__init__(options, preparation, targets)
        self.model = _TreesAndLabels(targets.width)
        self.networks = [self.model]
        self._width = targets.width // len(targets.names)

    def _rows(self, data: Graph) -> Rows:
        if isinstance(data, Objects):
            return Rows(data, self.preparation)
        rows = NeighbourRows(data, self.preparation)
        rows.add_labels(self.model.training_labels)
        return rows

    def _solve(self, data: Graph, labels: np.ndarray, train: np.ndarray, val: np.ndarray) -> None:
        items = np.concatenate([train, val])
        if isinstance(data, Objects):
            matrix = Rows(data, self.preparation).matrix[items]
        else:
            matrix, items = self._node_examples(data, labels, train, val)
        is_training = np.arange(len(items)) < len(items) - len(val)
        trees: list[Tree] = []
        for target, y in enumerate(labels[items].T):
            outputs = target * self._width + np.arange(self._width)
            trees += self._trees_of_target(matrix, y, is_training, outputs)
        self.model.set_trees(trees)

    def _node_examples(
        self, graph: Graph, labels: np.ndarray, train: np.ndarray, val: np.ndarray
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """The rows to learn from, with validation's last, and the node of each. A node never sees its own label."""
        rows = NeighbourRows(graph, self.preparation)
        known = labels[train]
        known = known[:, :, None] == np.arange(self._width) if self.targets.classes else np.nan_to_num(known)
        self.model.remember(rows.training_labels(train, known.reshape(len(train), -1)))
        repeated = train[::_UNLABELLED_EVERY]
        without_labels = rows.matrix[repeated]
        rows.add_labels(self.model.training_labels)
        without_labels.resize(len(repeated), rows.matrix.shape[1])
        items = np.concatenate([train, val])
        return sparse.vstack([without_labels, rows.matrix[items]], "csr"), np.concatenate([repeated, items])

    def _trees_of_target(
        self, matrix: sparse.csr_array, y: np.ndarray, is_training: np.ndarray, outputs: np.ndarray
    ) -> Iterator[Tree]:
        train = ~np.isnan(y) & is_training
        val = ~np.isnan(y) & ~is_training
        values = np.unique(y[train])
        classes = len(values) if self.targets.classes else 0
        if classes:
            yield Tree.constant(_ABSENT, np.delete(outputs, values.astype(int)))
        if len(values) < 2:
            yield Tree.constant(0.0, outputs)
            return
        columns = _most_correlated(matrix[train], y[train, None] == values if classes else y[train, None])
        if classes:
            val &= np.isin(y, values)
            y = values.searchsorted(y)
            # Of two classes, only the second has trees.
            outputs = outputs[values.astype(int)][1 if classes == 2 else 0 :]
        training, validation = (_Examples(matrix[part][:, columns].toarray(), y[part]) for part in (train, val))
        booster = self._boosted(training, validation, classes, int(torch.randint(2**31, ())))
        for index, tree in enumerate(booster.dump_model()["tree_info"]):
            yield _as_arrays(tree["tree_structure"], columns, outputs[[index % len(outputs)]])

    def _boosted(self, train: _Examples, val: _Examples, classes: int, seed: int) -> "Booster":
        """Boost for as many rounds as validate best. Without validation, a fifth of training tells how many."""
        if len(val.y):
            return self._lightgbm(train, val, classes, seed, self.options.trees)
        held_out = np.random.default_rng(seed).permutation(len(train.y)) % 5 == 0
        # Every class keeps an item for training.
        held_out[np.unique(train.y, return_index=True)[1] if classes else 0] = False
        rounds = min(_PATIENCE, self.options.trees)
        if held_out.any():
            rounds = self._boosted(train.take(~held_out), train.take(held_out), classes, seed).current_iteration()
        return self._lightgbm(train, None, classes, seed, max(1, rounds))

    def _lightgbm(self, train: _Examples, val: _Examples | None, classes: int, seed: int, rounds: int) -> "Booster":
        """Run LightGBM. With validation examples, the result has only the rounds up to the best one."""
        try:
            import lightgbm
        except OSError as error:
            cure = "On macOS it needs OpenMP: run `brew install libomp`."
            raise InputError(f"boost cannot load LightGBM. {cure}") from error

        settings = _LIGHTGBM | {"learning_rate": self.options.lr, "min_data_in_leaf": self.options.leaf_size}
        settings["seed"] = seed
        settings["objective"] = {0: "regression", 2: "binary"}.get(classes, "multiclass")
        settings["num_class"] = classes if classes > 2 else 1
        weights = None
        if self.options.balance:
            weights = len(train.y) / classes / np.bincount(train.y)[train.y]
        examples = lightgbm.Dataset(train.x, train.y, weight=weights, params=settings)
        if val is None:
            return lightgbm.train(settings, examples, rounds)
        stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
        return lightgbm.train(settings, examples, rounds, [examples.create_valid(*val)], callbacks=[stopping])

    @property
    def size(self) -> int:
        """The number of the trees' nodes."""
        return len(self.model.threshold)


def _most_correlated(x: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    """The columns of `x` that have the greatest correlation with any column of `y`, in ascending order."""
    x = x.astype(float)
    y = (y - y.mean(0)) / y.std(0)
    variance = x.power(2).mean(0) - x.mean(0) ** 2
    strength = np.abs(x.T @ y).max(1) / np.sqrt(np.where(variance > 1e-12, variance, np.inf))
    return np.sort(np.argsort(-strength, kind="stable")[:MOST_BOOSTED_COLUMNS])


def _as_arrays(root: JsonObject, columns: np.ndarray, outputs: np.ndarray) -> Tree:
    """A tree of `Booster.dump_model`, which saw these columns, with its nodes numbered breadth first."""
    nodes = [root]
    children = []
    for node in nodes:
        if "left_child" in node:
            children.append([len(nodes), len(nodes) + 1])
            nodes += [node["left_child"], node["right_child"]]
        else:
            children.append([-1, -1])
    return Tree(
        np.array(children),
        columns[[node.get("split_feature", 0) for node in nodes]],
        np.array([node.get("threshold", 0) for node in nodes], float),
        np.array([[node.get("leaf_value", 0)] for node in nodes], float),
        outputs,
    )
