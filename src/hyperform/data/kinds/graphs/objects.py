"""NetworkX graphs, files of graphs and sparse matrices, as the tables of nodes and edges that they stand for."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform import limits
from hyperform.data.dataset import Layout, numbered
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.graphs import formats
from hyperform.data.kinds.roles import id_column, recalled
from hyperform.errors import InputError
from hyperform.io.access import suffix
from hyperform.io.frames import from_frame
from hyperform.io.table import Table
from hyperform.options import Source

if TYPE_CHECKING:
    import networkx as nx


def holds_edges(data: Any) -> bool:
    """Whether this is a NetworkX graph, a list of them, or a sparse matrix."""
    graphs = data if isinstance(data, list | tuple) and data else [data]
    nx = sys.modules.get("networkx")
    return sparse.issparse(data) or (nx is not None and all(isinstance(graph, nx.Graph) for graph in graphs))


def as_tables(inputs: Inputs, layout: Layout | None) -> Inputs:
    """Replace a NetworkX graph, file of a graph or sparse matrix by tables. A user's own table of nodes is kept."""
    given = inputs.nodes if inputs.edges is None else inputs.edges
    if sparse.issparse(given):
        return _from_matrix(given, inputs, layout)
    if suffix(inputs.edges) == ".mtx" and inputs.skip_rows is None:
        return _from_market(given, inputs, layout)
    if formats.holds_graphs(given):
        name, graphs = str(given), formats.read_graphs(given)
    elif holds_edges(given):
        name, graphs = "the NetworkX graph", list(given) if isinstance(given, list | tuple) else [given]
    else:
        return inputs
    directed = (layout or inputs).directed
    nodes = from_frame(pd.DataFrame(list(_node_rows(graphs)), dtype=object), name, inputs.decimal)
    rows: Any = list(_edge_rows(graphs, directed, (layout or inputs).bipartite)) or {"source": [], "target": []}
    edges = from_frame(pd.DataFrame(rows, dtype=object), f"the edges of {name}", inputs.decimal)
    if not directed and any(graph.is_directed() for graph in graphs):
        edges.notes.append(f"{name} is directed, but without --directed its edges count in both directions.")
    own = inputs.nodes is None or inputs.nodes is given or (suffix(given) and str(inputs.nodes) == str(given))
    return inputs.changed(edges=edges, nodes=nodes if own else inputs.nodes)


def _node_rows(graphs: Sequence[nx.Graph]) -> Iterator[dict[str, Any]]:
    for graph, scope in _scoped(graphs):
        whole = {key: value for key, value in graph.graph.items() if scope and key != "name" and np.isscalar(value)}
        for node, values in graph.nodes(data=True):
            yield _row(scope | {"id": node}, whole | graph.graph.get("node_default", {}) | values)


def _edge_rows(graphs: Sequence[nx.Graph], directed: bool, bipartite: bool) -> Iterator[dict[str, Any]]:
    for graph, scope in _scoped(graphs):
        for source, target, values in (graph.to_directed(as_view=True) if directed else graph).edges(data=True):
            if bipartite and graph.nodes[source].get("bipartite") == 1:
                source, target = target, source
            own = {key: value for key, value in values.items() if key != "id"}
            yield _row(scope | {"source": source, "target": target}, graph.graph.get("edge_default", {}) | own)


def _scoped(graphs: Sequence[nx.Graph]) -> Iterator[tuple[nx.Graph, dict[str, int]]]:
    for number, graph in enumerate(graphs):
        if not len(graph):
            raise InputError(f"Graph {number} has no nodes.")
        yield graph, {"graph_id": number} if len(graphs) > 1 else {}


def _row(keys: Mapping[str, Any], attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """A vector gives a column for each of its entries, and an attribute gives way to a key of its name."""
    row = dict(keys)
    for name, value in attributes.items():
        name = f"{name}_attribute" if name in keys else str(name)
        if isinstance(value, list | tuple) or getattr(value, "shape", None):
            row |= {f"{name}{place}": entry for place, entry in enumerate(np.ravel(value))}
        else:
            row[name] = value
    return row


def _from_market(source: Source, inputs: Inputs, layout: Layout | None) -> Inputs:
    """Matrix Market numbers its nodes from 1. Those are the ids, unless the user's nodes have others, row by row."""
    matrix = formats.read_market(source)
    ids = numbered(matrix.shape[0] + 1)[1:]
    nodes = Table(str(source), ["id"], ids[:, None], np.arange(len(ids)))
    if inputs.nodes is not None:
        nodes = recalled(inputs.nodes, "nodes", inputs, layout)
        own = nodes[id_column(nodes, inputs.id_column, layout)]
        if len(own) == len(ids) and set(own) != set(ids):
            nodes.notes.append(f"{source}: its rows and columns are taken to be the rows of {nodes.name}, in order.")
            ids = own
    return inputs.changed(nodes=nodes, edges=_entries(matrix, str(source), ids, layout))


def _from_matrix(matrix: Any, inputs: Inputs, layout: Layout | None) -> Inputs:
    """The entry (i, j) is an edge from the i-th row of the nodes to the j-th, and is its weight."""
    name, count = "the sparse matrix", matrix.shape[0]
    limits.check(name, count, "nodes", limits.NODES)
    nodes = Table(name, [], np.empty((count, 0), object), np.arange(count))
    if inputs.nodes is not None and inputs.nodes is not matrix:
        nodes = recalled(inputs.nodes, "nodes", inputs, layout)
    if len(nodes) != count:
        raise InputError(f"{name} has {count:,} rows, but {nodes.name} has {len(nodes):,}.")
    key = nodes.column(inputs.id_column, "--id-column") if inputs.id_column else None
    if (key := key or nodes.find(layout.id_column if layout else None, "id")) is None:
        key, nodes = "id", replace(nodes, header=["id", *nodes.header], cells=np.c_[numbered(count), nodes.cells])
    return inputs.changed(nodes=nodes, edges=_entries(matrix, name, nodes[key], layout))


def _entries(matrix: Any, name: str, ids: np.ndarray, layout: Layout | None) -> Table:
    if matrix.shape != (len(ids), len(ids)):
        raise InputError(f"{name} must be square, not of the shape {matrix.shape}.")
    entries = sparse.coo_array(matrix, dtype=float, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    columns = {"source": ids[entries.row], "target": ids[entries.col]}
    if layout.edge_weight if layout else (entries.data != 1).any():
        columns["weight"] = entries.data
    return from_frame(pd.DataFrame(columns), name, None)
