"""Data sets whose items are pairs of nodes, and how links are hidden from their graph."""

from dataclasses import replace

import numpy as np

from hyperform.data.columns.edges import find_ends
from hyperform.data.columns.rule import named_by_flags
from hyperform.data.dataset import Graph, GraphT, Links, Pairs, converted, numbered, target_table
from hyperform.data.kinds.graphs.tables import indices_among
from hyperform.errors import InputError
from hyperform.io.table import Table
from hyperform.tasks.links.space import PairSpace

# The name of the target, which is 1 for a link and 0 for a non-link.
TARGET = "link"


def with_pairs(graph: Graph, ends: np.ndarray, names: np.ndarray | None = None) -> Links:
    """The graph with these `[2, P]` pairs as its unlabelled items. `names` are their ids as the user wrote them."""
    pairs = Pairs(ends, graph.node_names[ends] if names is None else names, graph.node_names)
    return converted(graph, Links, ids=numbered(ends.shape[1]), pairs=pairs, targets=None, splits=[], groups=None)


def read_pairs(graph: Graph, table: Table, label_column: str | None = None) -> Links:
    """The graph with the pairs of a user's table as its items. A pair with an unknown node stays, with an error."""
    trained_columns = graph.layout.tables.get("edges", {}).get("ends", [])
    has_those = trained_columns and all(table.find(name) and not name.isdecimal() for name in trained_columns)
    requested = trained_columns if has_those else None
    with_role = named_by_flags(table, label_column)
    table, end_columns = find_ends(table, graph.ids, requested, with_role=with_role, bipartite=graph.layout.bipartite)
    if not len(table):
        raise InputError(f"{table.name} has a header, but no pairs.")
    space = PairSpace.of(graph)
    names = np.stack([table.ids(column) for column in end_columns])
    ends = np.stack([_find_nodes(graph, space.sources, names[0]), _find_nodes(graph, space.targets, names[1])])
    roles = ("node", "node") if graph.sides is None else ("source", "target")
    errors = {
        int(row): f"row {table.lines[row]}: {names[end, row]!r} is not a {roles[end]} of {graph.name}"
        for row, end in np.argwhere(ends.T < 0)
    }
    dataset = replace(with_pairs(graph, ends, names), name=table.name, errors=errors, notes=graph.notes + table.notes)
    return dataset if label_column is None else replace(dataset, targets=_read_labels(table, label_column))


def _find_nodes(graph: Graph, among: np.ndarray, names: np.ndarray) -> np.ndarray:
    """The node with each of these ids, or -1 if it is not `among` some nodes."""
    positions = indices_among(graph.ids[among], names)
    return np.append(among, -1)[positions]


def _read_labels(table: Table, name: str) -> Table:
    column = table.column(name, "1 for a link, and 0 for none")
    labels = table.numbers(column, "Write 1 for a link, and 0 for none.")
    wrong_rows = np.flatnonzero(~np.isin(labels, (0, 1)) & ~np.isnan(labels))
    if len(wrong_rows):
        row = wrong_rows[0]
        raise table.cell_error(row, column, f"{table[column][row]!r} is neither 1, for a link, nor 0.")
    return target_table(table.name, labels, [TARGET])


def are_links(dataset: Links, items: np.ndarray) -> np.ndarray:
    """Whether each of these items is labelled as a link."""
    assert dataset.targets is not None
    return dataset.targets.take(items).numbers(TARGET) == 1


def link_ends(dataset: Links, items: np.ndarray) -> np.ndarray:
    """`[2, L]`: the nodes of those of these items that are labelled as links."""
    return dataset.pairs.ends[:, items[are_links(dataset, items)]]


def hide_items(dataset: Links, items: np.ndarray, rewind: bool = True) -> Links:
    """`hide_links` for the pairs of these items."""
    return hide_links(dataset, PairSpace.of(dataset).links(dataset.pairs.ends[:, items]), rewind)


def hide_links(graph: GraphT, links: np.ndarray, rewind: bool = True) -> GraphT:
    """The graph without the edges of the links with these numbers.

    With `rewind`, a graph whose edges have times also loses all edges from the time of the first hidden one on.
    """
    source, target = graph.edge_index
    is_hidden = np.isin(PairSpace.of(graph).numbers(graph.edge_index), links) & (source != target)
    if rewind and graph.edge_time is not None and is_hidden.any():
        is_hidden = graph.edge_time >= graph.edge_time[is_hidden].min()
    return keep_edges(graph, np.flatnonzero(~is_hidden))


def keep_edges(graph: GraphT, kept: np.ndarray) -> GraphT:
    """The graph with only the edges at these positions."""

    def of_kept(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values[kept]

    return replace(
        graph,
        edge_index=graph.edge_index[:, kept],
        edges=None if graph.edges is None else graph.edges.take(kept),
        edge_weight=of_kept(graph.edge_weight),
        edge_time=of_kept(graph.edge_time),
        edge_part=of_kept(graph.edge_part),
    )


def future_nodes(graph: Graph) -> np.ndarray:
    """`[nodes]` of bool: in a graph with times, the nodes without links or features. Only later edges name them."""
    if graph.edge_time is None or graph.layout.nodes:
        return np.zeros(len(graph.nodes), bool)
    source, target = graph.edge_index
    return np.bincount(graph.edge_index[:, source != target].ravel(), minlength=len(graph.nodes)) == 0
