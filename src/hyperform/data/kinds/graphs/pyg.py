"""Graphs from PyTorch Geometric's `Data`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data import Dataset as PygDataset

from hyperform import limits
from hyperform.data.dataset import Graph, Layout, Objects, Split, concatenate_objects, converted, numbered, target_table
from hyperform.data.features import Columns, Features, Matrix
from hyperform.data.kinds.graphs.matrices import check_finite
from hyperform.errors import InputError
from hyperform.io.table import Table
from hyperform.options import Source

_NAME = "the Data object"


def read_pyg(data: Source) -> Graph:
    """Read one `Data` as a graph whose items are nodes, or a list, `Dataset` or `Batch` of them as many graphs."""
    if isinstance(data, PygDataset) and len(data) == 1:
        data = data[0]
    if isinstance(data, Batch):
        return _read_graphs(data.to_data_list())
    if isinstance(data, list | tuple | PygDataset):
        return _read_graphs(data)
    if isinstance(data, Data):
        return _read_data(data)
    raise InputError(
        "data must be a data set's name, a sparse matrix, or graphs of PyG or NetworkX, "
        f"not a {type(data).__name__}. Give a table by its role, as in nodes=, molecules= or paths=."
    )


def _read_data(data: Data) -> Graph:
    """Read `x`, `edge_index`, `edge_attr`, `edge_weight`, `y` and the three masks of one graph."""
    node_count = data.num_nodes
    if data.edge_index is None or data.edge_index.dim() != 2 or data.edge_index.size(0) != 2 or not node_count:
        raise InputError(f"{_NAME} needs nodes, and an edge_index of shape [2, E].")
    limits.check(_NAME, node_count, "nodes", limits.NODES)
    edge_index = data.edge_index.cpu().long().numpy()
    invalid = edge_index[(edge_index < 0) | (edge_index >= node_count)]
    if len(invalid):
        raise InputError(f"edge_index of {_NAME} names the node {invalid[0]}, but there are {node_count} nodes.")

    x = _read_matrix(data, "x", node_count)
    edge_attr = _read_matrix(data, "edge_attr", edge_index.shape[1])
    weight = _read_matrix(data, "edge_weight", edge_index.shape[1])
    if weight is not None and (weight.shape[1] != 1 or not (weight >= 0).all()):
        raise InputError(f"edge_weight of {_NAME} must be one number, 0 or more, for each edge.")
    nodes = Features.from_matrix(np.empty((node_count, 0)) if x is None else x)
    edges = None if edge_attr is None else Features.from_matrix(edge_attr)
    layout = Layout(
        nodes.columns,
        edges=Columns() if edges is None else edges.columns,
        edge_weight=None if weight is None else "weight",
    )
    edge_weight = None if weight is None else weight[:, 0]
    dataset = Graph(_NAME, layout, numbered(node_count), nodes, edge_index, edges, edge_weight)
    if isinstance(data.y, Tensor) and data.y.dim() and len(data.y) == node_count:
        dataset.targets = _read_targets(data.y)
        dataset.splits = _read_splits(data, node_count)
    return dataset


def _read_graphs(given: Iterable[Data]) -> Objects:
    """Read a graph for each item, with its target in `y`. If there is no `x`, `pos` serves as the features."""
    graphs = list(given)
    if not graphs or not all(isinstance(graph, Data) and graph.num_nodes is not None for graph in graphs):
        raise InputError("A list of graphs must hold PyG Data objects that have nodes.")
    edge_indices = []
    for number, graph in enumerate(graphs):
        index = np.empty((2, 0), int) if graph.edge_index is None else graph.edge_index.cpu().long().numpy()
        if index.ndim != 2 or len(index) != 2 or ((index < 0) | (index >= graph.num_nodes)).any():
            raise InputError(f"edge_index of graph {number} must be [2, E], and name its {graph.num_nodes} nodes.")
        limits.check(f"Graph {number}", graph.num_nodes, "nodes", limits.OBJECT_NODES)
        edge_indices.append(index)
    owner, edge_index = concatenate_objects([graph.num_nodes for graph in graphs], edge_indices, 2)

    x = _concatenate_attribute(graphs, "pos" if graphs[0].x is None else "x")
    with_edges = [graph for graph in graphs if graph.num_edges] or graphs
    edge_values = {name: _concatenate_attribute(with_edges, name) for name in ("edge_attr", "edge_weight")}
    union = _read_data(Data(x, torch.from_numpy(edge_index), num_nodes=len(owner), **edge_values))
    labels = [Data(y=None if graph.y is None else torch.as_tensor(graph.y).reshape(1, -1)) for graph in graphs]
    y = _concatenate_attribute(labels, "y")
    return converted(
        union,
        Objects,
        name="the list of graphs",
        layout=replace(union.layout, kind="graphs"),
        ids=numbered(len(graphs)),
        targets=None if y is None else _read_targets(y),
        owner=owner,
    )


def _concatenate_attribute(graphs: list[Data], name: str) -> Tensor | None:
    """Concatenate one attribute of all the graphs. Either none has it, or all have it with rows of the same shape."""
    tensors = [getattr(graph, name, None) for graph in graphs]
    shapes = [None if tensor is None else list(tensor.shape[1:]) for tensor in tensors]
    for shape in shapes:
        if shape != shapes[0]:
            raise InputError(f"The graphs differ in the shape of a row of {name}: {shapes[0]} and {shape}.")
    present = [tensor for tensor in tensors if tensor is not None]
    return torch.cat(present) if present else None


def _read_targets(y: Tensor) -> Table:
    values = y.detach().cpu().numpy().reshape(len(y), -1)
    targets = target_table(_NAME, values)
    if not y.is_floating_point() and values.min() >= -1:
        # PyG's data sets mark an unlabelled item by -1, unless the classes are -1 and 1.
        targets.cells[values == -1] = "" if (values == 0).any() else "-1"
    return targets


def _read_matrix(data: Data, name: str, row_count: int) -> Matrix | None:
    """Read an attribute as a matrix of floats, if it is there. Only `x` may stay sparse."""
    tensor = getattr(data, name, None)
    if tensor is None:
        return None
    if tensor.dim() not in (1, 2) or tensor.size(0) != row_count:
        raise InputError(f"{name} of {_NAME} must have {row_count} rows, but has the shape {list(tensor.shape)}.")
    tensor = tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float32))
    if tensor.layout != torch.strided and name == "x":
        entries = tensor.to_sparse_coo().coalesce()
        if entries.values().isfinite().all():
            return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(tensor.shape))
    matrix = (tensor.to_dense() if tensor.dim() == 2 else tensor.to_dense().unsqueeze(1)).numpy()
    check_finite(Features.from_matrix(matrix), f"{name} of {_NAME}")
    return matrix


def _read_splits(data: Data, node_count: int) -> list[Split]:
    """Read one split from each column of the three masks. A mask with a single column applies to every split."""
    given = [getattr(data, f"{part}_mask", None) for part in Split._fields]
    if all(mask is None for mask in given):
        return []
    masks: list[Tensor] = [torch.zeros(node_count, dtype=torch.bool) if mask is None else mask.cpu() for mask in given]
    if any(len(mask) != node_count or not ((mask == 0) | (mask == 1)).all() for mask in masks):
        raise InputError(f"The masks of {_NAME} must be true or false for each of its {node_count} nodes.")
    masks = torch.broadcast_tensors(*(mask.reshape(node_count, -1) for mask in masks))
    masks_by_split = zip(*(mask.T.numpy() for mask in masks), strict=True)
    return [Split(*map(np.flatnonzero, split_masks)) for split_masks in masks_by_split]
