"""A graph from a user's tables of edges and nodes."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.dataset import Dataset, Graph, Layout, Objects, converted
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.graphs import links
from hyperform.data.kinds.graphs.ends import END_NAMES, find_ends, first_edition, has_names
from hyperform.data.kinds.roles import Roles, id_column, numbers_rows, parts_of, recalled, scoped, unique_ids
from hyperform.errors import InputError, listing
from hyperform.io import bulk
from hyperform.io.matrices import read_matrix
from hyperform.io.table import Table, canonical, respelled, unified

_Edges = tuple[Table, list[str]]
_ID_NAME = re.compile(r"vertex|node|name|key|id$", re.IGNORECASE)
_GRAPH_NAMES = ("graph_id", "graph")


def read_graph_tables(inputs: Inputs, purpose: Purpose) -> Dataset:
    """Read one graph, or many if the nodes have a column that says which graph each is in."""
    layout, needs_target = purpose.layout, purpose.needs_target and not purpose.edges_are_targets
    (edges, unread), ends = _edge_table(inputs, purpose), list[str]()
    bipartite, sides = (layout or inputs).bipartite, None
    if inputs.nodes is not None:
        nodes = recalled(inputs.nodes, "nodes", inputs, layout)
    elif not (layout.nodes or purpose.per_graph) if layout else not needs_target:
        edges, ends = _with_ends(edges, None, None, inputs, purpose)
        nodes = _nodes_of(edges, ends, purpose)
        if bipartite:
            edges, nodes = links.as_two_sets(edges, ends)
    else:
        wanted = "the features" if layout else "the target, or else --task link"
        raise InputError(f"--edges needs --nodes, a table with an id and {wanted}.")
    if not len(nodes):
        raise InputError(f"{nodes.name} has a header, but no nodes.")
    limits.check(nodes.name, len(nodes), "nodes", limits.NODES)
    graph = _graph_column(nodes, inputs, purpose)
    if unread and numbers_rows(nodes, nodes.header[0]):
        edges, unread = _read_edges(inputs, layout), False
    key = _key(nodes, edges, inputs, purpose, graph)
    owner = None
    if graph:
        nodes = nodes.with_column(graph, unified(nodes[graph])) if purpose.edition > 1 else nodes
        nodes = nodes.take(pd.factorize(nodes.filled(graph, "graph"))[0].argsort(kind="stable"))
        owner, ids = pd.factorize(nodes[graph])
    # Where each edge names its graph too, a node's id need only be unique within that graph.
    scope = graph and edges.find(graph)
    edges, ends = (edges, ends) if ends else _with_ends(edges, nodes[key], scope, inputs, purpose)
    names = unique_ids(nodes, key, graph if scope else None)
    edge_index = bulk.positions(inputs.edges, ends, names) if unread and not graph else None
    if edge_index is None:
        edges = replace(_read_edges(inputs, layout), settings=edges.settings) if unread else edges
        edge_index = np.stack([_positions(edges, end, scope, names, nodes.name) for end in ends])
    if owner is None:
        ids, sides = links.with_sides(names, edge_index, nodes.name) if bipartite else (names, None)
        alone = ids[np.bincount(edge_index.ravel(), minlength=len(ids)) == 0]
        if len(alone) and inputs.edges is not None:
            nodes.notes.append(f"{nodes.name}: no edge touches {listing(map(repr, alone), 3)}.")
    else:
        for row in np.flatnonzero(np.not_equal(*owner[edge_index]))[:1]:
            first, second = ids[owner[edge_index[:, row]]]
            raise edges.mistake(row, ends[1], f"the edge joins the graphs {first!r} and {second!r}.")

    matrix = None
    if inputs.feature_matrix is not None:
        if graph or inputs.nodes is None or inputs.features:
            raise InputError("--feature-matrix holds all the features of one graph's --nodes, without --features.")
        matrix, inputs = read_matrix(inputs.feature_matrix, len(nodes), nodes.name), inputs.changed(features=[])
    elif layout and layout.matrix:
        raise InputError("The model was trained with --feature-matrix, and needs one.")
    roles, (time, part) = None, links.columns(edges, inputs, purpose)
    if layout is None or inputs.target:
        own = inputs.changed(split_column=None) if purpose.edges_are_targets else inputs
        roles = Roles.assign(nodes, own, purpose, [key, *filter(None, [graph])])
    if layout is None:
        assert roles is not None
        columns = roles.features if matrix is None else matrix.columns
        if inputs.edges is None and not columns:
            raise InputError(f"{nodes.name} has no features to find neighbours by. Give --edges.")
        edge_columns = _edge_columns(edges, [*ends, scope, time, part], inputs)
        kind = "graphs" if graph else "nodes"
        layout = Layout(columns, *edge_columns, key, inputs.directed, kind, key_column=graph)
        tables = {"nodes": nodes.settings, "edges": edges.settings}
        layout = replace(layout, edgeless=inputs.edges is None, matrix=matrix is not None, tables=tables)
        layout = replace(layout, bipartite=bipartite, edge_time=time)
    features = Features.from_table(nodes, layout.nodes) if matrix is None else matrix
    dataset = Graph(nodes.name, layout, ids, features, edge_index, notes=nodes.notes + edges.notes)
    dataset = dataset if owner is None else converted(dataset, Objects, owner=owner)
    dataset.edges = Features.from_table(edges, layout.edges) if layout.edges else None
    dataset.edge_weight = _weights(edges, layout.edge_weight) if layout.edge_weight else None
    dataset.sides, dataset.edge_part = sides, parts_of(edges, part) if part else None
    dataset.edge_time = links.times_of(edges, time, inputs, layout) if time else None
    if roles is None:
        return dataset
    return roles.label(dataset, nodes.per_item(graph, roles.of_items) if graph else nodes)


def _edge_table(inputs: Inputs, purpose: Purpose) -> tuple[Table, bool]:
    """The user's edges, and whether their rows are left for `bulk`. There are none where neighbours stand in."""
    layout = purpose.layout
    if inputs.edges is not None:
        if layout and layout.edgeless:
            raise InputError("The model was trained without --edges, on each node's nearest neighbours. Leave it out.")
        header = [] if inputs.nodes is None or inputs.no_header else bulk.header(inputs.edges)
        if any(set(map(str.lower, header)) == set(names) for names in END_NAMES):
            return _without_rows(str(inputs.edges), header), True
        return _read_edges(inputs, layout), False
    if purpose.edges_are_targets or (layout and not layout.edgeless) or inputs.edge_weight or inputs.edge_features:
        raise InputError("--nodes needs --edges here, a table with the columns source and target.")
    return _without_rows("the edges", ["source", "target"]), False


def _read_edges(inputs: Inputs, layout: Layout | None) -> Table:
    """Beside --nodes, --skip-rows applies to the edges too if that shows their header, or if they need it."""
    if inputs.nodes is None or not inputs.skip_rows:
        return recalled(inputs.edges, "edges", inputs, layout)
    with suppress(InputError):
        skipped = recalled(inputs.edges, "edges", inputs, layout)
        if any(all(map(skipped.find, names)) for names in END_NAMES):
            return skipped
    try:
        edges = recalled(inputs.edges, "edges", inputs.changed(skip_rows=None), layout)
        find_ends(replace(edges, notes=[]), np.empty(0, object), None, inputs.ends, inputs.no_header)
    except InputError:
        return recalled(inputs.edges, "edges", inputs, layout)
    return edges


def _without_rows(name: str, header: list[str]) -> Table:
    return Table(name, header, np.empty((0, 2), object), np.arange(0))


def _graph_column(nodes: Table, inputs: Inputs, purpose: Purpose) -> str | None:
    """The column of graph ids, if whole graphs are the items: as asked, or because each has one value of the target."""
    layout, per_graph = purpose.layout, purpose.per_graph
    if per_graph is False and inputs.graph_column:
        raise InputError("--graph-column is for --task graph, which predicts one target for each graph.")
    if inputs.graph_column:
        return nodes.column(inputs.graph_column, "--graph-column")
    found = nodes.find(layout.key_column if layout else None, *_GRAPH_NAMES)
    if per_graph is not None:
        wanted = (layout and layout.key_column) or "graph_id"
        return found or nodes.column(wanted, "or name it with --graph-column") if per_graph else None
    targets = nodes.columns(inputs.target, "--target")
    if not found or found in targets or len(set(nodes[found])) < 2:
        return None
    labels = (pd.Series(nodes[name]).where(nodes[name] != "") for name in targets)
    return found if all(values.groupby(nodes[found]).nunique().max() <= 1 for values in labels) else None


def _with_ends(edges: Table, ids: np.ndarray | None, scope: str | None, inputs: Inputs, purpose: Purpose) -> _Edges:
    """Find the ends by the user's flags, else as training did if that suits this table, else by the table alone."""
    layout, given, bare = purpose.layout, inputs.ends, inputs.no_header
    if purpose.edition == 1 and not given and not bare:
        return first_edition(edges, ids, scope)
    trained = layout.tables.get("edges", {}) if layout else {}
    if not given and (ends := trained.get("ends")):
        if not trained["no_header"] and all(map(edges.find, ends)) and not any(map(str.isdecimal, ends)):
            given = ends
        elif trained["columns"] == len(edges.header) and not has_names(edges, ids):
            given, bare = trained["places"], bare or (trained["no_header"] and ids is None)
    table, ends = find_ends(edges, ids, scope, given, bare)
    places = [str(table.header.index(end) + 1) for end in ends]
    table.settings |= {"ends": ends, "places": places, "columns": len(table.header), "no_header": table is not edges}
    return table, ends


def _nodes_of(edges: Table, ends: list[str], purpose: Purpose) -> Table:
    ids = pd.unique(np.stack([edges.filled(end, "id") for end in ends], 1).ravel())
    if purpose.edition > 1 and len(twice := ids[(spelled := unified(ids)) != ids]):
        edges.notes.append(f"{edges.name}: {listing(map(repr, twice), 3)} are other spellings of ids that it has too.")
        ids = pd.unique(spelled)
    return Table(edges.name, ["id"], ids[:, None], np.arange(len(ids)))


def _key(nodes: Table, edges: Table, inputs: Inputs, purpose: Purpose, graph: str | None) -> str:
    """The column of the nodes' ids. The numbers of the rows serve only if no other column can be what edges name."""
    key = id_column(nodes, inputs.id_column, purpose.layout, [graph])
    if inputs.id_column or purpose.layout or purpose.edition == 1 or not numbers_rows(nodes, key):
        return key
    table, ends = find_ends(replace(edges, notes=[]), None, None, inputs.ends, inputs.no_header)
    named = set(respelled(np.concatenate([table[end] for end in ends])))
    spoken_for = *nodes.columns(inputs.ignore, "--ignore"), *nodes.columns(inputs.features, "--features")
    others = [
        name
        for name in nodes.header
        if name not in (key, graph, *nodes.columns(inputs.target, "--target"), *spoken_for)
    ]
    fitting = [name for name in others if pd.Index(nodes[name]).is_unique and named <= set(respelled(nodes[name]))]
    if not named or not fitting:
        return key
    fitting.sort(key=lambda name: not _ID_NAME.search(name))
    if named <= set(nodes[key]) and not _ID_NAME.search(fitting[0]) and (nodes[key] != nodes[fitting[0]]).any():
        cause = f"the edges may name the rows' numbers or the column {fitting[0]!r}"
        raise InputError(f"{nodes.name}: {cause}. Pass --id-column {fitting[0]}, or name it in --ignore or --features.")
    nodes.notes.append(f"{nodes.name}: took {fitting[0]!r} as the ids, and not the column without a name before it.")
    return fitting[0]


def _edge_columns(edges: Table, ends: list[str | None], inputs: Inputs) -> tuple[Columns, str | None]:
    weight = edges.column(inputs.edge_weight, "--edge-weight") if inputs.edge_weight else edges.find("weight")
    features = edges.columns(inputs.edge_features, "--edge-features")
    weight = None if weight in features and not inputs.edge_weight else weight
    if unused := [name for name in edges.header if name not in {*ends, weight, *features, ""}]:
        edges.notes.append(f"{edges.name}: not using {listing(unused)}. See --edge-weight and --edge-features.")
    return Columns.infer(edges, features, []), weight


def places_among(ids: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Each name's place among distinct ids, or -1. One that is not there to the letter may be in another spelling."""

    def keys(texts: np.ndarray) -> list[str]:
        return ["\x1f".join(map(canonical, text.split("\x1f"))) for text in texts]

    places = pd.Index(ids, dtype=object).get_indexer(names)
    if (unknown := places < 0).any():
        known = pd.Series(np.arange(len(ids)), keys(ids))
        places[unknown] = known[~known.index.duplicated(keep=False)].reindex(keys(names[unknown]), fill_value=-1)
    return places


def _positions(edges: Table, column: str, scope: str | None, ids: np.ndarray, nodes: str) -> np.ndarray:
    ends = edges.filled(column, "id")
    positions = places_among(ids, scoped(edges, column, scope))
    unknown = np.flatnonzero(positions < 0)
    for row in unknown[:1]:
        others = f" ({len(unknown) - 1:,} more edges are like it)" if len(unknown) > 1 else ""
        where = f"the graph {edges[scope][row]!r} of {nodes}" if scope else nodes
        cause = f"{ends[row]!r} is not an id in {where}{others}. Add the node or drop the edge, or see --ends."
        raise edges.mistake(row, column, cause)
    return positions


def _weights(edges: Table, name: str) -> np.ndarray:
    column = edges.column(name, "the model reads it")
    weights = edges.numbers(column)
    for row in np.flatnonzero(~(weights >= 0))[:1]:
        cure = "For signed or missing values, name the column in --edge-features."
        raise edges.mistake(row, column, f"a weight must be 0 or more, not {edges[column][row]!r}. {cure}")
    return weights
