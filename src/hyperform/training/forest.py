"""The random forest: a row of features for each item, and its fitting."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from torch import Tensor, nn
from torch_geometric.utils import scatter

from hyperform.data import fingerprints
from hyperform.data.dataset import Dataset
from hyperform.models.forest import Forest
from hyperform.options import Options
from hyperform.training.preparation import Graph, Preparation
from hyperform.training.targets import Targets

_CELLS_A_BATCH = 2**23


class Rows:
    """A feed of one row for each item."""

    def __init__(self, dataset: Dataset, preparation: Preparation) -> None:
        if dataset.structures is not None:
            blocks = [fingerprints.counts(dataset.structures)]
        elif dataset.owner is None:
            blocks = _of_nodes(preparation(dataset))
        else:
            blocks = _of_objects(preparation(dataset), torch.from_numpy(dataset.owner), len(dataset.ids))
        if preparation.items and dataset.items is not None:
            blocks.append(_matrix(preparation.items(dataset.items)))
        self.matrix = sparse.hstack(blocks, "csr", np.float32)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return np.array_split(items, min(len(items), 1 + len(items) * self.matrix.shape[1] // _CELLS_A_BATCH))

    def outputs(self, network: nn.Module, items: np.ndarray) -> Tensor:
        return network(torch.from_numpy(self.matrix[items].toarray()))


def _matrix(x: Tensor) -> sparse.csr_array:
    entries = x.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(x.shape))


def _of_nodes(graph: Graph) -> list[sparse.csr_array]:
    """A node's features, their mean over its neighbours, and its degree."""
    x, (source, target) = _matrix(graph.x), graph.edge_index.numpy()
    weight = np.ones(len(source)) if graph.edge_weight is None else graph.edge_weight.numpy()
    degree = np.bincount(target, weight, len(graph.x))
    mean = sparse.csr_array((weight / degree[target].clip(1e-30), (target, source)), (len(degree),) * 2)
    return [x, mean @ x, sparse.csr_array(degree[:, None])]


def _of_objects(graph: Graph, owner: Tensor, count: int) -> list[sparse.csr_array]:
    """The sum, mean, least and greatest: of the nodes' features and degrees, and of their changes along edges."""
    x, (source, target) = graph.x.to_dense(), graph.edge_index
    x = torch.cat([x, target.bincount(minlength=len(x)).unsqueeze(1), x.new_ones(len(x), 1)], 1)
    steps = x[target] - x[source]
    steps = torch.cat([steps, steps.abs(), *([] if graph.edge_attr is None else [graph.edge_attr])], 1)
    # In float64, so that the order of the nodes does not decide on which side of a threshold a sum falls.
    return [
        _matrix(scatter(values.double(), index, 0, count, how))
        for values, index in ((x, owner), (steps, owner[target]))
        for how in ("sum", "mean", "min", "max")
    ]


def grow(
    forest: Forest, rows: Rows, targets: Targets, encoded: np.ndarray, train: np.ndarray, options: Options
) -> None:
    """Fit trees for each target, on the training items that have a label for it."""
    settings = {"n_estimators": options.trees, "min_samples_leaf": options.leaf_size, "n_jobs": torch.get_num_threads()}
    fitted, width = [], targets.width // len(targets.names)
    for target, labels in enumerate(encoded.T):
        known = train[labels[train] >= 0 if targets.classes else ~np.isnan(labels[train])]
        x, seed = rows.matrix[known], int(torch.randint(2**31, ()))
        # scikit-learn takes no 64-bit indices.
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        x = x.toarray() if x.nnz > 0.1 * np.prod(x.shape) else x
        if not len(known):
            # Only validation items have this target. One leaf gives each class the same, or the mean.
            model = RandomForestRegressor(1).fit([[0]], [float(bool(targets.classes))])
            fitted += [(model, np.array([target * width + place])) for place in range(width)]
        elif targets.classes:
            weights = "balanced" if options.balance else None
            model = RandomForestClassifier(class_weight=weights, random_state=seed, **settings).fit(x, labels[known])
            fitted.append((model, target * width + model.classes_))
        else:
            standard = (labels[known] - targets.mean[target]) / targets.scale[target]
            model = RandomForestRegressor(max_features=1 / 3, random_state=seed, **settings).fit(x, standard)
            fitted.append((model, np.array([target])))
    forest.plant(fitted)
