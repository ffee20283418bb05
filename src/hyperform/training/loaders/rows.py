"""The loader for the learners of tables, such as the forest: one row of features for each item."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.utils import scatter

from hyperform.data.dataset import Graph, Objects
from hyperform.data.kinds.registry import find_kind
from hyperform.data.preprocessing.preparation import EncodedGraph, Preparation

_CELLS_A_BATCH = 2**23


class Rows:
    """`matrix` has each item's fingerprint if its kind of input has one, and otherwise summaries of its graph."""

    matrix: sparse.csr_array

    def __init__(self, dataset: Graph, preparation: Preparation) -> None:
        if not isinstance(dataset, Objects):
            self.matrix = sparse.hstack(node_blocks(preparation(dataset)), "csr", np.float32)
            return
        fingerprints = find_kind(dataset.layout.kind).fingerprints(dataset)
        blocks = _object_blocks(preparation(dataset), dataset) if fingerprints is None else [fingerprints]
        of_whole = preparation.of_whole(dataset)
        if of_whole is not None:
            blocks.append(to_csr(of_whole))
        self.matrix = sparse.hstack(blocks, "csr", np.float32)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        count = 1 + len(items) * self.matrix.shape[1] // _CELLS_A_BATCH
        return np.array_split(items, min(len(items), count))

    def arguments(self, items: np.ndarray, training: bool = False) -> dict[str, Tensor]:
        """One batch, as the keyword arguments of a model."""
        return {"x": torch.from_numpy(self.matrix[items].toarray())}


def to_csr(x: Tensor) -> sparse.csr_array:
    """A dense or sparse tensor as SciPy's sparse matrix."""
    entries = x.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(x.shape))


def node_blocks(graph: EncodedGraph) -> list[sparse.csr_array]:
    """Each node's features, their mean over its neighbours, and its degree."""
    x = to_csr(graph.x)
    source, target = graph.edge_index.numpy()
    weight = np.ones(len(source)) if graph.edge_weight is None else graph.edge_weight.numpy()
    degree = np.bincount(target, weight, len(graph.x))
    mean = sparse.csr_array((weight / degree[target].clip(1e-30), (target, source)), (len(degree),) * 2)
    return [x, mean @ x, sparse.csr_array(degree[:, None])]


def _object_blocks(graph: EncodedGraph, objects: Objects) -> list[sparse.csr_array]:
    """The sum, mean, minimum and maximum of each object's node features, degrees, and their changes along edges."""
    owner = torch.from_numpy(objects.owner)
    source, target = graph.edge_index
    x = graph.x.to_dense()
    x = torch.cat([x, target.bincount(minlength=len(x)).unsqueeze(1), x.new_ones(len(x), 1)], 1)
    changes = x[target] - x[source]
    changes = torch.cat([changes, changes.abs(), *([] if graph.edge_attr is None else [graph.edge_attr])], 1)
    # In float64, so that the order of the nodes does not decide on which side of a threshold a sum falls.
    return [
        to_csr(scatter(values.double(), index, 0, len(objects.ids), reduction))
        for values, index in ((x, owner), (changes, owner[target]))
        for reduction in ("sum", "mean", "min", "max")
    ]
