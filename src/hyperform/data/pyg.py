"""A graph from PyTorch Geometric's `Data`."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from hyperform.data.dataset import Dataset, Layout, Split, numbered, target_table
from hyperform.data.features import Columns, Features
from hyperform.errors import InputError

_NAME = "the Data object"


def read_data(data: Data, directed: bool) -> Dataset:
    """Reads `x`, `edge_index`, `edge_attr`, `edge_weight`, `y` and the three masks."""
    count = data.num_nodes
    if data.edge_index is None or data.edge_index.dim() != 2 or data.edge_index.size(0) != 2 or not count:
        raise InputError(f"{_NAME} needs nodes, and an edge_index of shape [2, E].")
    edge_index = data.edge_index.cpu().long().numpy()
    for end in edge_index[(edge_index < 0) | (edge_index >= count)][:1]:
        raise InputError(f"edge_index of {_NAME} names the node {end}, but there are {count} nodes.")
    x = _matrix(data, "x", count)
    nodes = Features.from_matrix(np.empty((count, 0)) if x is None else x)
    edge_attr, weight = (_matrix(data, name, edge_index.shape[1]) for name in ("edge_attr", "edge_weight"))
    if weight is not None and (weight.shape[1] != 1 or not (weight >= 0).all()):
        raise InputError(f"edge_weight of {_NAME} must be one number, 0 or more, for each edge.")
    edges = None if edge_attr is None else Features.from_matrix(edge_attr)
    layout = Layout(
        nodes.columns,
        edges.columns if edges else Columns(),
        None if weight is None else "weight",
        None,
        directed,
    )
    dataset = Dataset(
        _NAME, layout, numbered(count), nodes, edge_index, edges, None if weight is None else weight[:, 0]
    )
    if isinstance(data.y, Tensor) and data.y.dim() and len(data.y) == count:
        y = data.y.detach().cpu().numpy()
        dataset.targets, dataset.splits = target_table(_NAME, y), _splits(data, count)
        if not data.y.is_floating_point() and y.min() >= -1:
            # PyG's data sets mark a node without a class by -1, unless the classes are -1 and 1.
            dataset.targets.cells[y.reshape(count, -1) == -1] = "" if (y == 0).any() else "-1"
    return dataset


def _matrix(data: Data, name: str, rows: int) -> np.ndarray | sparse.csr_array | None:
    if (tensor := getattr(data, name, None)) is None:
        return None
    if tensor.dim() not in (1, 2) or tensor.size(0) != rows:
        raise InputError(f"{name} of {_NAME} must have {rows} rows, but has the shape {list(tensor.shape)}.")
    tensor = tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float32))
    if tensor.layout != torch.strided and name == "x":
        entries = tensor.to_sparse_coo().coalesce()
        if entries.values().isfinite().all():
            return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(tensor.shape))
    matrix = (tensor.to_dense() if tensor.dim() == 2 else tensor.to_dense().unsqueeze(1)).numpy()
    for row, column in np.argwhere(np.isinf(matrix))[:1]:
        raise InputError(f"{name} of {_NAME} is infinite in row {row}, column {column}.")
    return matrix


def _splits(data: Data, count: int) -> list[Split]:
    """One split for each column of the masks. A mask of one column serves all."""
    given = [getattr(data, f"{part}_mask", None) for part in Split._fields]
    if all(mask is None for mask in given):
        return []
    masks: list[Tensor] = [torch.zeros(count, dtype=torch.bool) if mask is None else mask.cpu() for mask in given]
    if any(len(mask) != count or not ((mask == 0) | (mask == 1)).all() for mask in masks):
        raise InputError(f"The masks of {_NAME} must be true or false for each of its {count} nodes.")
    columns = torch.broadcast_tensors(*(mask.reshape(count, -1) for mask in masks))
    return [Split(*map(np.flatnonzero, parts)) for parts in zip(*(mask.T.numpy() for mask in columns), strict=True)]
