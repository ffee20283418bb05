"""Conversion of NetworkX graphs, graph files and sparse matrices to a table of nodes and a table of edges."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform import limits
from hyperform.data.columns.nodes import find_id_column
from hyperform.data.dataset import Layout, numbered
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.graphs import formats
from hyperform.data.kinds.roles import read_input_table
from hyperform.errors import InputError
from hyperform.io.access import suffix
from hyperform.io.frames import from_frame
from hyperform.io.table import Table
from hyperform.options import Source

if TYPE_CHECKING:
    import networkx as nx

_Row = dict[str, object]


def is_graph_in_memory(data: Source) -> bool:
    """Whether this is a NetworkX graph, a list of them, or a sparse matrix."""
    graphs = data if isinstance(data, list | tuple) and data else [data]
    # If NetworkX has not been imported, the user cannot have one of its graphs.
    nx = sys.modules.get("networkx")
    return sparse.issparse(data) or (nx is not None and all(isinstance(graph, nx.Graph) for graph in graphs))


def as_tables(inputs: Inputs, layout: Layout | None) -> Inputs:
    """Replace a NetworkX graph, graph file, sparse matrix or array among the inputs by tables of nodes and edges.

    If the user has given a separate table of nodes, it is kept.
    """
    source = inputs.nodes if inputs.edges is None else inputs.edges
    if hasattr(inputs.edges, "__array__") and not isinstance(inputs.edges, pd.DataFrame):
        return inputs.changed(edges=_from_array(np.asarray(inputs.edges)))
    if sparse.issparse(source):
        return _from_sparse_matrix(source, inputs, layout)
    if suffix(inputs.edges) == ".mtx" and inputs.skip_rows is None:
        return _from_matrix_market(source, inputs, layout)
    if formats.holds_graphs(source):
        name = str(source)
        graphs = formats.read_graphs(source)
    elif is_graph_in_memory(source):
        name = "the NetworkX graph"
        graphs = list(source) if isinstance(source, list | tuple) else [source]
    else:
        return inputs

    directed = (layout or inputs).directed
    nodes = from_frame(pd.DataFrame(list(_node_rows(graphs)), dtype=object), name, inputs.decimal)
    edge_rows = list(_edge_rows(graphs, directed, (layout or inputs).bipartite))
    edge_frame = pd.DataFrame(edge_rows or {"source": [], "target": []}, dtype=object)
    edges = from_frame(edge_frame, f"the edges of {name}", inputs.decimal)
    if not directed and any(graph.is_directed() for graph in graphs):
        edges.notes.append(f"{name} is directed, but without --directed its edges count in both directions.")
    is_same_source = inputs.nodes is source or (suffix(source) and str(inputs.nodes) == str(source))
    return inputs.changed(edges=edges, nodes=nodes if inputs.nodes is None or is_same_source else inputs.nodes)


def _node_rows(graphs: Sequence[nx.Graph]) -> Iterator[_Row]:
    """A row for each node. With several graphs, a graph's scalar attributes are repeated in the rows of its nodes."""
    for graph, graph_id in _with_graph_ids(graphs):
        shared = {}
        if graph_id:
            shared = {key: value for key, value in graph.graph.items() if key != "name" and np.isscalar(value)}
        shared |= graph.graph.get("node_default", {})
        for node, attributes in graph.nodes(data=True):
            yield _row(graph_id | {"id": node}, shared | attributes)


def _edge_rows(graphs: Sequence[nx.Graph], directed: bool, bipartite: bool) -> Iterator[_Row]:
    """A row for each edge. If `directed`, an undirected graph gives each edge in both directions."""
    for graph, graph_id in _with_graph_ids(graphs):
        view = graph.to_directed(as_view=True) if directed else graph
        defaults = graph.graph.get("edge_default", {})
        for source, target, attributes in view.edges(data=True):
            if bipartite and graph.nodes[source].get("bipartite") == 1:
                source, target = target, source
            without_id = {key: value for key, value in attributes.items() if key != "id"}
            yield _row(graph_id | {"source": source, "target": target}, defaults | without_id)


def _with_graph_ids(graphs: Sequence[nx.Graph]) -> Iterator[tuple[nx.Graph, _Row]]:
    """Each graph, with the cell `graph_id` for its rows, or with no cell if it is the only graph."""
    for number, graph in enumerate(graphs):
        if not len(graph):
            raise InputError(f"Graph {number} has no nodes.")
        yield graph, {"graph_id": number} if len(graphs) > 1 else {}


def _row(keys: _Row, attributes: Mapping[Hashable, object]) -> _Row:
    """Join keys and attributes. A vector gets a column for each entry. An attribute named like a key is renamed."""
    row = dict(keys)
    for attribute, value in attributes.items():
        name = f"{attribute}_attribute" if attribute in keys else str(attribute)
        if isinstance(value, list | tuple) or getattr(value, "shape", None):
            row |= {f"{name}{index}": entry for index, entry in enumerate(np.asarray(value).ravel())}
        else:
            row[name] = value
    return row


def _from_matrix_market(source: Source, inputs: Inputs, layout: Layout | None) -> Inputs:
    """Convert a Matrix Market file, whose nodes are numbered from 1.

    Those numbers are the ids, unless the user's table has one node for each row of the matrix, with other ids.
    """
    matrix = formats.read_matrix_market(source)
    ids = numbered(max(matrix.shape) + 1)[1:]
    if inputs.nodes is None and (layout or inputs).bipartite:
        return inputs.changed(edges=_edge_table(matrix, str(source), ids, layout))
    _check_square(matrix, str(source))
    nodes = Table(str(source), ["id"], ids[:, None], np.arange(len(ids)))
    if inputs.nodes is not None:
        nodes = read_input_table(inputs.nodes, "nodes", inputs, layout)
        table_ids = nodes[find_id_column(nodes, inputs.id_column, layout)]
        if len(table_ids) == len(ids) and set(table_ids) != set(ids):
            nodes.notes.append(f"{source}: its rows and columns are taken to be the rows of {nodes.name}, in order.")
            ids = table_ids
    return inputs.changed(nodes=nodes, edges=_edge_table(matrix, str(source), ids, layout))


def _from_sparse_matrix(matrix: sparse.sparray, inputs: Inputs, layout: Layout | None) -> Inputs:
    """Convert an adjacency matrix. Its entry (i, j) is the weight of the edge from the i-th node to the j-th.

    With --bipartite and no table of nodes, the rows are the sources and the columns are the targets.
    """
    name = "the sparse matrix"
    count = max(matrix.shape)
    limits.check(name, count, "nodes", limits.NODES)
    if inputs.nodes is None and (layout or inputs).bipartite:
        return inputs.changed(edges=_edge_table(matrix, name, numbered(count), layout))
    _check_square(matrix, name)
    nodes = Table(name, [], np.empty((count, 0), object), np.arange(count))
    if inputs.nodes is not None and inputs.nodes is not matrix:
        nodes = read_input_table(inputs.nodes, "nodes", inputs, layout)
    if len(nodes) != count:
        raise InputError(f"{name} has {count:,} rows, but {nodes.name} has {len(nodes):,}.")
    requested = nodes.column(inputs.id_column, "--id-column") if inputs.id_column else None
    id_column = requested or nodes.find(layout.id_column if layout else None, "id")
    if id_column is None:
        id_column = "id"
        nodes = replace(nodes, header=["id", *nodes.header], cells=np.c_[numbered(count), nodes.cells])
    return inputs.changed(nodes=nodes, edges=_edge_table(matrix, name, nodes[id_column], layout))


def _check_square(matrix: sparse.sparray, name: str) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        advice = "For users by items, pass --task link --bipartite, without --nodes."
        raise InputError(f"{name} must be square, not of the shape {matrix.shape}. {advice}")


def _from_array(array: np.ndarray) -> Table:
    """Convert `[2, E]` ends, as in PyG's `edge_index`, or `[E, 2]` ends."""
    if array.ndim != 2 or 2 not in array.shape:
        advice = "Give an adjacency matrix as a SciPy sparse matrix, and further columns in a DataFrame."
        raise InputError(f"An array of edges must be [2, edges] or [edges, 2], not {list(array.shape)}. {advice}")
    sources, targets = array if len(array) == 2 else array.T
    return from_frame(pd.DataFrame({"source": sources, "target": targets}), "the array of edges", None)


def _edge_table(matrix: sparse.sparray, name: str, ids: np.ndarray, layout: Layout | None) -> Table:
    """A row for each nonzero entry. It has weights if training had them, or in training if any entry is not 1."""
    entries = sparse.coo_array(matrix, dtype=float, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    columns = {"source": ids[entries.row], "target": ids[entries.col]}
    is_weighted = layout.edge_weight if layout else (entries.data != 1).any()
    if is_weighted:
        columns["weight"] = entries.data
    return from_frame(pd.DataFrame(columns), name, None)
