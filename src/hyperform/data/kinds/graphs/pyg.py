"""Graphs from PyTorch Geometric's `Data`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data import Dataset as Graphs

from hyperform import limits
from hyperform.data.dataset import Dataset, Graph, Layout, Objects, Split, converted, joined, numbered, target_table
from hyperform.data.features import Columns, Features
from hyperform.errors import InputError
from hyperform.io.matrices import check_finite
from hyperform.io.table import Table

_NAME = "the Data object"


def read_pyg(data: Any) -> Dataset:
    """Read one `Data` as a graph of nodes, or a list, `Dataset` or `Batch` of them as many graphs."""
    if isinstance(data, Graphs) and len(data) == 1:
        data = data[0]
    if isinstance(data, list | tuple | Graphs | Batch):
        return _read_graphs(data.to_data_list() if isinstance(data, Batch) else data)
    if isinstance(data, Data):
        return _read_data(data)
    raise InputError(
        "data must be a data set's name, a sparse matrix, or graphs of PyG or NetworkX, "
        f"not a {type(data).__name__}. Give a table by its role, as in nodes=, molecules= or paths=."
    )


def _read_data(data: Data) -> Dataset:
    """Reads `x`, `edge_index`, `edge_attr`, `edge_weight`, `y` and the three masks."""
    count = data.num_nodes
    if data.edge_index is None or data.edge_index.dim() != 2 or data.edge_index.size(0) != 2 or not count:
        raise InputError(f"{_NAME} needs nodes, and an edge_index of shape [2, E].")
    limits.check(_NAME, count, "nodes", limits.NODES)
    edge_index = data.edge_index.cpu().long().numpy()
    for end in edge_index[(edge_index < 0) | (edge_index >= count)][:1]:
        raise InputError(f"edge_index of {_NAME} names the node {end}, but there are {count} nodes.")
    x = _matrix(data, "x", count)
    nodes = Features.from_matrix(np.empty((count, 0)) if x is None else x)
    edge_attr, weight = (_matrix(data, name, edge_index.shape[1]) for name in ("edge_attr", "edge_weight"))
    if weight is not None and (weight.shape[1] != 1 or not (weight >= 0).all()):
        raise InputError(f"edge_weight of {_NAME} must be one number, 0 or more, for each edge.")
    edges = None if edge_attr is None else Features.from_matrix(edge_attr)
    layout = Layout(nodes.columns, Columns() if edges is None else edges.columns, None if weight is None else "weight")
    weight = None if weight is None else weight[:, 0]
    dataset = Graph(_NAME, layout, numbered(count), nodes, edge_index, edges, weight)
    if isinstance(data.y, Tensor) and data.y.dim() and len(data.y) == count:
        dataset.targets, dataset.splits = _targets(data.y), _splits(data, count)
    return dataset


def _read_graphs(given: Iterable[Any]) -> Dataset:
    """A graph for each item, with its target in `y`. `pos` serves as features where there is no `x`."""
    graphs = list(given)
    if not graphs or not all(isinstance(graph, Data) and graph.num_nodes is not None for graph in graphs):
        raise InputError("A list of graphs must hold PyG Data objects that have nodes.")
    indices = []
    for number, graph in enumerate(graphs):
        index = np.empty((2, 0), int) if graph.edge_index is None else graph.edge_index.cpu().long().numpy()
        if index.ndim != 2 or len(index) != 2 or ((index < 0) | (index >= graph.num_nodes)).any():
            raise InputError(f"edge_index of graph {number} must be [2, E], and name its {graph.num_nodes} nodes.")
        limits.check(f"Graph {number}", graph.num_nodes, "nodes", limits.OBJECT_NODES)
        indices.append(index)
    owner, edge_index = joined([graph.num_nodes for graph in graphs], indices, 2)
    x = _stacked(graphs, "pos" if graphs[0].x is None else "x")
    with_edges = [graph for graph in graphs if graph.num_edges] or graphs
    values = {name: _stacked(with_edges, name) for name in ("edge_attr", "edge_weight")}
    dataset = _read_data(Data(x, torch.from_numpy(edge_index), num_nodes=len(owner), **values))
    labels = [Data(y=None if graph.y is None else torch.as_tensor(graph.y).reshape(1, -1)) for graph in graphs]
    y = _stacked(labels, "y")
    layout, targets = replace(dataset.layout, kind="graphs"), None if y is None else _targets(y)
    ids = numbered(len(graphs))
    return converted(dataset, Objects, name="the list of graphs", layout=layout, ids=ids, targets=targets, owner=owner)


def _stacked(graphs: list[Data], name: str) -> Tensor | None:
    tensors: list[Any] = [getattr(graph, name, None) for graph in graphs]
    shapes = [None if tensor is None else list(tensor.shape[1:]) for tensor in tensors]
    for shape in shapes:
        if shape != shapes[0]:
            raise InputError(f"The graphs differ in the shape of a row of {name}: {shapes[0]} and {shape}.")
    return torch.cat(tensors) if shapes and shapes[0] is not None else None


def _targets(given: Tensor) -> Table:
    y = given.detach().cpu().numpy().reshape(len(given), -1)
    targets = target_table(_NAME, y)
    if not given.is_floating_point() and y.min() >= -1:
        # PyG's data sets mark an item without a class by -1, unless the classes are -1 and 1.
        targets.cells[y == -1] = "" if (y == 0).any() else "-1"
    return targets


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
    check_finite(Features.from_matrix(matrix), f"{name} of {_NAME}")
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
