"""Reading one graph, or many, from a user's tables of nodes and edges."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.columns.edges import END_NAMES, check_structure, find_ends, has_documented_names, relation_columns
from hyperform.data.columns.nodes import find_graph_column, find_node_id_column, with_row_numbers_if_needed
from hyperform.data.columns.rule import is_row_number_column, named_by_flags
from hyperform.data.dataset import Colours, Graph, Layout, Objects, converted
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.graphs import links, maps
from hyperform.data.kinds.graphs.matrices import read_matrix
from hyperform.data.kinds.roles import (
    Roles,
    read_input_table,
    read_split_column,
    scoped_ids,
    unique_ids,
)
from hyperform.errors import InputError, listing
from hyperform.io import bulk
from hyperform.io.table import Table, canonical, unified


@dataclass(frozen=True)
class _JoinedTables:
    """The tables of nodes and edges, after each edge's ends have been looked up among the nodes."""

    nodes: Table  # sorted by graph, if there are many graphs
    edges: Table  # without rows, if `bulk` has read them
    id_column: str
    graph_column: str | None  # the column of graph ids among the nodes, if there are many graphs
    edge_graph_column: str | None  # the same column among the edges, if they have it
    ends: list[str]  # the source and target columns
    node_ids: np.ndarray
    edge_index: np.ndarray


def read_graph_tables(inputs: Inputs, purpose: Purpose) -> Graph:
    """Read one graph, or many as `Objects` if the nodes have a column that says which graph each belongs to."""
    layout = purpose.layout
    maps.check_options(inputs, purpose)
    tables = _read_and_join(inputs, purpose)
    nodes, edges, graph_column = tables.nodes, tables.edges, tables.graph_column
    owner = sides = None
    if graph_column:
        owner, ids = pd.factorize(nodes[graph_column])
        _refuse_edges_between_graphs(tables, owner, ids)
    else:
        ids = tables.node_ids
        if (layout or inputs).bipartite:
            ids, sides = links.ids_and_sides(ids, tables.edge_index, nodes.name)
        isolated = ids[np.bincount(tables.edge_index.ravel(), minlength=len(ids)) == 0]
        if len(isolated) and inputs.edges is not None:
            nodes.notes.append(f"{nodes.name}: no edge touches {listing(map(repr, isolated), 3)}.")

    matrix = _read_feature_matrix(tables, inputs, layout)
    if matrix is not None:
        inputs = inputs.changed(features=[])
    time_column, split_column = links.time_and_split_columns(edges, inputs, purpose)
    colour_column = inputs.colour and nodes.column(inputs.colour, "--colour")
    length_column = links.edge_column(edges, inputs.edge_length, "--edge-length")
    roles = None
    if layout is None or inputs.target:
        # For links, --split-column is a column of the edges.
        node_inputs = inputs.changed(split_column=None) if purpose.edges_are_targets else inputs
        reserved = [tables.id_column, *filter(None, [graph_column, colour_column])]
        roles = Roles.assign(nodes, node_inputs, purpose, reserved)
    if layout is None:
        assert roles is not None
        node_columns = roles.features if matrix is None else matrix.columns
        layout = _infer_layout(tables, inputs, node_columns, time_column, [split_column, length_column])
        layout = replace(layout, zero_weight_is_no_link=purpose.edges_are_targets)

    features = Features.from_table(nodes, layout.nodes) if matrix is None else matrix
    dataset = Graph(nodes.name, layout, ids, features, tables.edge_index, notes=nodes.notes + edges.notes, sides=sides)
    dataset.edges = Features.from_table(edges, layout.edges) if layout.edges else None
    dataset.edge_weight = _read_weights(edges, layout.edge_weight) if layout.edge_weight else None
    dataset.edge_part = read_split_column(edges, split_column) if split_column else None
    dataset.edge_time = links.read_edge_times(edges, time_column, inputs, layout) if time_column else None
    dataset.edge_length = maps.read_lengths(edges, length_column) if length_column else None
    dataset.colours = Colours(colour_column, nodes[colour_column].tolist()) if colour_column else None
    if layout.zero_weight_is_no_link:
        dataset = links.without_zero_weights(dataset, edges.name)
    if owner is not None:
        dataset = converted(dataset, Objects, owner=owner)
    if roles is None:
        return dataset
    return roles.label(dataset, nodes.per_item(graph_column, roles.item_columns) if graph_column else nodes)


def _read_and_join(inputs: Inputs, purpose: Purpose) -> _JoinedTables:
    """Read the two tables, find their columns of ids, and turn the edges' ends into node indices."""
    layout = purpose.layout
    edges, is_deferred = _open_edges(inputs, purpose)
    ends: list[str] = []
    if inputs.nodes is not None:
        nodes = read_input_table(inputs.nodes, "nodes", inputs, layout)
    else:
        _check_nodes_are_optional(purpose)
        edges, ends = _find_ends_as_trained(edges, None, None, inputs, layout)
        nodes = _nodes_from_edges(edges, ends, purpose.unify_spellings)
        if layout is None:
            check_structure(edges, ends, inputs.bipartite)
        if (layout or inputs).bipartite:
            edges, nodes = links.as_two_sets(edges, ends)
    if not len(nodes):
        raise InputError(f"{nodes.name} has a header, but no nodes.")
    limits.check(nodes.name, len(nodes), "nodes", limits.NODES)

    graph_column = find_graph_column(nodes, inputs, layout, purpose.per_graph)
    if inputs.edges is None and not graph_column:
        nodes = with_row_numbers_if_needed(nodes, inputs, layout)
    if is_deferred and is_row_number_column(nodes, nodes.header[0]):
        # Choosing between the row numbers and another column of ids needs the edges' cells.
        edges = _read_edges(inputs, layout)
        is_deferred = False
    id_column = find_node_id_column(nodes, edges, inputs, layout, graph_column)
    if graph_column:
        if purpose.unify_spellings:
            nodes = nodes.with_column(graph_column, unified(nodes[graph_column]))
        nodes = nodes.take(pd.factorize(nodes.filled(graph_column, "graph"))[0].argsort(kind="stable"))

    # If each edge names its graph too, a node's id need only be unique within that graph.
    scope = graph_column and edges.find(graph_column)
    if not ends:
        edges, ends = _find_ends_as_trained(edges, nodes[id_column], scope, inputs, layout)
    node_ids = unique_ids(nodes, id_column, graph_column if scope else None)
    edge_index = bulk.positions(inputs.edges, ends, node_ids) if is_deferred and not graph_column else None
    if edge_index is None:
        if is_deferred:
            edges = replace(_read_edges(inputs, layout), settings=edges.settings)
        edge_index = np.stack([_node_indices(edges, end, scope, node_ids, nodes.name) for end in ends])
    return _JoinedTables(nodes, edges, id_column, graph_column, scope, ends, node_ids, edge_index)


def _check_nodes_are_optional(purpose: Purpose) -> None:
    """Raise an error if features or targets are needed, which only a table of nodes can give."""
    if purpose.layout and (purpose.layout.nodes or purpose.per_graph):
        raise InputError("--edges needs --nodes, a table with an id and the features.")
    if not purpose.layout and purpose.needs_target and not purpose.edges_are_targets:
        raise InputError("--edges needs --nodes, a table with an id and the target, or else --task link or embed.")


def _refuse_edges_between_graphs(tables: _JoinedTables, owner: np.ndarray, graph_ids: np.ndarray) -> None:
    crossing = np.flatnonzero(np.not_equal(*owner[tables.edge_index]))
    if len(crossing):
        row = crossing[0]
        first, second = graph_ids[owner[tables.edge_index[:, row]]]
        raise tables.edges.cell_error(row, tables.ends[1], f"the edge joins the graphs {first!r} and {second!r}.")


def _read_feature_matrix(tables: _JoinedTables, inputs: Inputs, layout: Layout | None) -> Features | None:
    if inputs.feature_matrix is None:
        if layout and layout.matrix:
            raise InputError("The model was trained with --feature-matrix, and needs one.")
        return None
    if tables.graph_column or inputs.nodes is None or inputs.features:
        raise InputError("--feature-matrix holds all the features of one graph's --nodes, without --features.")
    return read_matrix(inputs.feature_matrix, len(tables.nodes), tables.nodes.name)


def _infer_layout(
    tables: _JoinedTables, inputs: Inputs, node_columns: Columns, time_column: str | None, others: list[str | None]
) -> Layout:
    """The layout of a training input. `time_column` and the `others` are columns of the edges that have a role."""
    if inputs.edges is None and not node_columns:
        raise InputError(f"{tables.nodes.name} has no features to find neighbours by. Give --edges.")
    with_role = [tables.edge_graph_column, time_column, *others]
    edge_columns, weight_column = _edge_features_and_weight(tables.edges, tables.ends, with_role, inputs)
    return Layout(
        nodes=node_columns,
        edges=edge_columns,
        edge_weight=weight_column,
        id_column=tables.id_column,
        directed=inputs.directed,
        kind="graphs" if tables.graph_column else "nodes",
        key_column=tables.graph_column,
        edgeless=inputs.edges is None,
        matrix=inputs.feature_matrix is not None,
        tables={"nodes": tables.nodes.settings, "edges": tables.edges.settings},
        bipartite=inputs.bipartite,
        edge_time=time_column,
    )


def _open_edges(inputs: Inputs, purpose: Purpose) -> tuple[Table, bool]:
    """The table of edges, and whether reading its rows is deferred.

    If a file has only a source and a target column, just its header is read, since `bulk` can read the rows faster once
    the nodes are known. Without --edges the table is empty, and nearest neighbours will serve as edges.
    """
    layout = purpose.layout
    if inputs.edges is not None:
        if layout and layout.edgeless:
            raise InputError("The model was trained without --edges, on each node's nearest neighbours. Leave it out.")
        header = [] if inputs.nodes is None or inputs.no_header else bulk.header(inputs.edges)
        if any(set(map(str.lower, header)) == set(names) for names in END_NAMES):
            return _empty_table(str(inputs.edges), header), True
        return _read_edges(inputs, layout), False
    if purpose.edges_are_targets or (layout and not layout.edgeless) or inputs.edge_weight or inputs.edge_features:
        raise InputError("--nodes needs --edges here, a table with the columns source and target.")
    return _empty_table("the edges", ["source", "target"]), False


def _read_edges(inputs: Inputs, layout: Layout | None) -> Table:
    """Read the table of edges.

    With --nodes, --skip-rows is meant for the nodes. It applies to the edges too if skipping reveals a standard header,
    or if they cannot be read without it.
    """
    if inputs.nodes is None or not inputs.skip_rows:
        return read_input_table(inputs.edges, "edges", inputs, layout)
    with suppress(InputError):
        skipped = read_input_table(inputs.edges, "edges", inputs, layout)
        if any(all(map(skipped.find, names)) for names in END_NAMES):
            return skipped
    try:
        edges = read_input_table(inputs.edges, "edges", inputs.changed(skip_rows=None), layout)
        find_ends(replace(edges, notes=[]), np.empty(0, object), inputs.ends, inputs.no_header)
    except InputError:
        return read_input_table(inputs.edges, "edges", inputs, layout)
    return edges


def _empty_table(name: str, header: list[str]) -> Table:
    return Table(name, header, np.empty((0, 2), object), np.arange(0))


def _find_ends_as_trained(
    edges: Table, ids: np.ndarray | None, scope: str | None, inputs: Inputs, layout: Layout | None
) -> tuple[Table, list[str]]:
    """Call `find_ends`, and record its result in the table's settings.

    The user's flags come first, then the columns that training used if they suit this table, and then a guess.
    """
    requested = inputs.ends
    no_header = inputs.no_header
    trained = layout.settings_of("edges") if layout else {}
    if not requested and (trained_names := trained.get("ends")):
        had_names = not trained["no_header"] and not any(map(str.isdecimal, trained_names))
        if had_names and all(map(edges.find, trained_names)):
            requested = trained_names
        elif trained["columns"] == len(edges.header) and not has_documented_names(edges, ids):
            requested = trained["places"]
            no_header = no_header or (trained["no_header"] and ids is None)
    time_column = inputs.time_column or (layout.edge_time if layout else None)
    flagged = inputs.split_column, inputs.edge_weight, inputs.edge_length, inputs.edge_features
    with_role = named_by_flags(edges, scope, time_column, *flagged)
    table, ends = find_ends(edges, ids, requested, no_header, with_role, (layout or inputs).bipartite)
    table.settings |= {
        "ends": ends,
        "places": [str(table.header.index(end) + 1) for end in ends],
        "columns": len(table.header),
        "no_header": table is not edges,
    }
    return table, ends


def _nodes_from_edges(edges: Table, ends: list[str], unify_spellings: bool) -> Table:
    """A table with the id of each node that an edge names, in order of first appearance."""
    ids = pd.unique(np.stack([edges.filled(end, "id") for end in ends], 1).ravel())
    if unify_spellings:
        unified_ids = unified(ids)
        variants = ids[unified_ids != ids]
        if len(variants):
            examples = listing(map(repr, variants), 3)
            edges.notes.append(f"{edges.name}: {examples} are other spellings of ids that it has too.")
            ids = pd.unique(unified_ids)
    return Table(edges.name, ["id"], ids[:, None], np.arange(len(ids)))


def _edge_features_and_weight(
    edges: Table, ends: list[str], with_role: list[str | None], inputs: Inputs
) -> tuple[Columns, str | None]:
    """The feature columns and the weight column of the edges. A note lists the columns that are left without a role."""
    features = edges.columns(inputs.edge_features, "--edge-features")
    weight = links.edge_column(edges, inputs.edge_weight, "--edge-weight") or edges.find("weight")
    if weight in (*features, *ends, *with_role) and not inputs.edge_weight:
        weight = None
    unused = [name for name in edges.header if name not in {*ends, *with_role, weight, *features, ""}]
    for name in filter(unused.__contains__, relation_columns(edges, ends)):
        unused.remove(name)
        edges.notes.append(
            f"{edges.name}: the relations in {name!r} are ignored, so all edges count as one kind of link. "
            "To learn the links of one relation, keep only its rows."
        )
    if unused:
        edges.notes.append(f"{edges.name}: not using {listing(unused)}. See --edge-weight and --edge-features.")
    return Columns.infer(edges, features, []), weight


def indices_among(ids: np.ndarray, names: np.ndarray) -> np.ndarray:
    """The index of each name among unique `ids`, or -1. A name without an exact match may match in another spelling."""

    def canonical_ids(texts: np.ndarray) -> list[str]:
        # A scoped id has two parts, each of which has its own canonical spelling.
        return ["\x1f".join(map(canonical, text.split("\x1f"))) for text in texts]

    indices = pd.Index(ids, dtype=object).get_indexer(names)
    is_unmatched = indices < 0
    if is_unmatched.any():
        index_of = pd.Series(np.arange(len(ids)), canonical_ids(ids))
        unambiguous = index_of[~index_of.index.duplicated(keep=False)]
        indices[is_unmatched] = unambiguous.reindex(canonical_ids(names[is_unmatched]), fill_value=-1)
    return indices


def _node_indices(edges: Table, column: str, scope: str | None, ids: np.ndarray, nodes_name: str) -> np.ndarray:
    """Look up one column of ends among the node ids, and raise an error for an end that is not a node."""
    ends = edges.filled(column, "id")
    indices = indices_among(ids, scoped_ids(edges, column, scope))
    unknown = np.flatnonzero(indices < 0)
    if len(unknown):
        row = unknown[0]
        more = f" ({len(unknown) - 1:,} more edges are like it)" if len(unknown) > 1 else ""
        where = f"the graph {edges[scope][row]!r} of {nodes_name}" if scope else nodes_name
        cause = f"{ends[row]!r} is not an id in {where}{more}. Add the node or drop the edge, or see --ends."
        raise edges.cell_error(row, column, cause)
    return indices


def _read_weights(edges: Table, name: str) -> np.ndarray:
    """Read a column of edge weights, none of which may be negative or missing."""
    column = edges.column(name, "the model reads it")
    weights = edges.numbers(column)
    invalid = np.flatnonzero(~(weights >= 0))
    if len(invalid):
        row = invalid[0]
        advice = "For signed or missing values, name the column in --edge-features."
        raise edges.cell_error(row, column, f"a weight must be 0 or more, not {edges[column][row]!r}. {advice}")
    return weights
