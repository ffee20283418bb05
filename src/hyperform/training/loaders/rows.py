"""The loader for models of tables, such as the forest: one row of features for each item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.utils import scatter

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.base import find_kind
from hyperform.models.tabular.neighbour_labels import NodeIdentities
from hyperform.data.preprocessing.preparation import Graph, Preparation

_CELLS_A_BATCH, _NARROW = 2**23, 256


class Rows:
    """`matrix` has each item's fingerprint if its kind has one, and otherwise summaries of its graph."""

    identities: NodeIdentities | None = None

    def __init__(self, dataset: Dataset, preparation: Preparation) -> None:
        kind = find_kind(dataset.layout.kind)
        if (fingerprints := kind.fingerprints(dataset)) is not None:
            blocks = [fingerprints]
        elif kind.objects:
            blocks = _of_objects(preparation(dataset), torch.from_numpy(dataset.owner), len(dataset.ids))
        else:
            blocks = _of_nodes(preparation(dataset))
        if (whole := preparation.of_whole(dataset)) is not None:
            blocks.append(_matrix(whole))
        self.matrix = sparse.hstack(blocks, "csr", np.float32)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return np.array_split(items, min(len(items), 1 + len(items) * self.matrix.shape[1] // _CELLS_A_BATCH))

    def arguments(self, items: np.ndarray, training: bool = False) -> dict[str, Tensor]:
        return {"x": torch.from_numpy(self.matrix[items].toarray())}


class RowsAndNeighbours(Rows):
    """Nodes with the least and greatest of their neighbours' features too, and with their `identities`."""

    def __init__(self, dataset: Dataset, preparation: Preparation) -> None:
        graph = preparation(dataset)
        blocks, (source, target) = _of_nodes(graph), graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]
        # The extremes of a bag of words say little, and would fill the memory.
        if graph.x.size(1) <= _NARROW:
            columns = graph.x.to_dense().T
            for how in ("min", "max"):
                extremes = [scatter(column[source], target, 0, len(graph.x), how) for column in columns]
                blocks.append(_matrix(torch.stack(extremes, 1)))
        self.matrix = sparse.hstack(blocks, "csr", np.float32)
        neighbours = sparse.csr_array((np.ones(len(source), bool), (target, source)), (len(graph.x),) * 2)
        self.identities = NodeIdentities(dataset, blocks[0], neighbours)

    def arguments(self, items: np.ndarray, training: bool = False) -> dict[str, Any]:
        return super().arguments(items) | {"graph": self.identities, "nodes": items}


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
