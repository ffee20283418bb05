"""forest: scikit-learn's random forest."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from hyperform.data.dataset import Graph
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.learners.tabular import TabularLearner
from hyperform.learners.trees.arrays import Tree, TreeSum
from hyperform.learners.trees.options import ForestOptions

# scikit-learn is quicker on a dense matrix once more than this share of the entries are not zero.
_DENSE_FROM = 0.1


class RandomForest(TabularLearner[ForestOptions]):
    """A forest for each target, grown on the training items that have a label for it."""

    model: TreeSum

    def __init__(self, options: ForestOptions, preparation: Preparation, targets: Targets) -> None:
        super().__init__(options, preparation, targets)
        self.model = TreeSum(targets.width, logarithm=bool(targets.classes))
        self.networks = [self.model]

    def _solve(self, data: Graph, labels: np.ndarray, train: np.ndarray, val: np.ndarray) -> None:
        matrix = self._rows(data).matrix
        width = self.targets.width // len(self.targets.names)
        trees: list[Tree] = []
        for target, y in enumerate(labels.T):
            known = train[~np.isnan(y[train])]
            outputs = target * width + np.arange(width)
            if len(known):
                trees += self._grow(matrix[known], y[known], outputs)
            else:
                # Only validation items have this target. One leaf gives each class the same, or the mean.
                trees.append(Tree.constant(1.0 if self.targets.classes else 0.0, outputs))
        self.model.set_trees(trees)

    def _grow(self, x: sparse.csr_array, y: np.ndarray, outputs: np.ndarray) -> Iterator[Tree]:
        """The trees of one target, scaled so that their sum is their mean."""
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        # scikit-learn takes no 64-bit indices.
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        features = x.toarray() if x.nnz > _DENSE_FROM * np.prod(x.shape) else x
        settings = {
            "n_estimators": self.options.trees,
            "min_samples_leaf": self.options.leaf_size,
            "n_jobs": torch.get_num_threads(),
            "random_state": int(torch.randint(2**31, ())),
        }
        if self.targets.classes:
            class_weight = "balanced" if self.options.balance else None
            forest = RandomForestClassifier(class_weight=class_weight, **settings).fit(features, y.astype(int))
            outputs = outputs[forest.classes_]
        else:
            forest = RandomForestRegressor(max_features=1 / 3, **settings).fit(features, y)
        for tree in (estimator.tree_ for estimator in forest.estimators_):
            children = np.c_[tree.children_left, tree.children_right]
            yield Tree(children, tree.feature, tree.threshold, tree.value[:, 0] / len(forest), outputs)

    @property
    def size(self) -> int:
        """The number of the trees' nodes."""
        return len(self.model.threshold)
