"""The column of ids in a table of items, and in a table of nodes the column of graph ids."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.columns.edges import find_ends
from hyperform.data.columns.rule import is_row_number_column, named_by_flags, stop
from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.errors import InputError
from hyperform.io.numerals import is_whole, share_of_numbers
from hyperform.io.table import Table, respelled

_ID_NAME = re.compile(r"vertex|node|name|key|id$", re.IGNORECASE)
_ROW_NUMBER = "row number"
_GRAPH_NAMES = ("graph_id", "graph")


def find_id_column(
    table: Table, requested: str | None, layout: Layout | None, excluded: Collection[str | None] = ()
) -> str:
    """Find the column of ids: the `requested` one, else that of training, else `id`, else the first not `excluded`."""
    if requested:
        return table.column(requested, "--id-column")
    trained = layout.id_column if layout else None
    column = table.find(trained, "id")
    if column is not None:
        return column
    if trained == "" and "" in table.header:
        return ""
    first = next((name for name in table.header if name not in excluded), table.header[0])
    if layout:
        features = map(str.casefold, layout.nodes.numeric + layout.nodes.categorical)
        # Edges are checked against the ids, so a new graph may safely have another name for the column `id`.
        may_be_renamed = not trained or (trained == "id" and layout.kind != "paths" and not layout.edgeless)
        if not may_be_renamed or first.casefold() in features:
            return table.column(trained or "id", "the ids in training; --id-column names another")
    return first


def with_row_numbers_if_needed(rows: Table, inputs: Inputs, layout: Layout | None) -> Table:
    """Give a table without edges a first column of row numbers, from 0, if it starts with measurements, not ids."""
    if layout:
        is_needed = layout.id_column == _ROW_NUMBER
    else:
        first = rows[find_id_column(rows, None, None, named_by_flags(rows, inputs.target, inputs.colour))]
        are_ids = pd.Index(first).is_unique and (share_of_numbers(first) < 1 or all(map(is_whole, first)))
        is_needed = share_of_numbers(first) > 0.5 and not are_ids
    if not is_needed or inputs.id_column or rows.find(_ROW_NUMBER, "id"):
        return rows
    numbers = np.arange(len(rows)).astype(str).astype(object)
    return replace(rows, header=[_ROW_NUMBER, *rows.header], cells=np.column_stack([numbers, rows.cells]))


def find_node_id_column(
    nodes: Table, edges: Table, inputs: Inputs, layout: Layout | None, graph_column: str | None
) -> str:
    """Find the column of node ids. An unnamed column of row numbers serves only if no other column fits the edges."""
    flagged = named_by_flags(
        nodes, graph_column, inputs.target, inputs.features, inputs.split_column, inputs.group_column, inputs.colour
    )
    default = find_id_column(nodes, inputs.id_column, layout, flagged)
    if inputs.id_column or layout or not is_row_number_column(nodes, default):
        return default
    table, ends = find_ends(replace(edges, notes=[]), None, inputs.ends, inputs.no_header)
    edge_ends = set(respelled(np.concatenate([table[end] for end in ends])))
    with_role = {default, *flagged, *named_by_flags(nodes, inputs.ignore)}
    candidates = [
        name
        for name in nodes.header
        if name not in with_role and pd.Index(nodes[name]).is_unique and edge_ends <= set(respelled(nodes[name]))
    ]
    if not edge_ends or not candidates:
        return default
    best = next(filter(_ID_NAME.search, candidates), candidates[0])
    if edge_ends <= set(nodes[default]) and not _ID_NAME.search(best) and (nodes[default] != nodes[best]).any():
        cause = f"the edges may name the rows' numbers or the column {best!r}"
        raise stop(nodes, cause, f"Pass --id-column {best}, or name it in --ignore or --features.")
    nodes.notes.append(f"{nodes.name}: took {best!r} as the ids, and not the column without a name before it.")
    return best


def find_graph_column(nodes: Table, inputs: Inputs, layout: Layout | None, per_graph: bool | None) -> str | None:
    """The column of graph ids if the items are whole graphs, or None if they are nodes.

    Unless `per_graph` says which, the items are graphs if there is a column `graph_id` or `graph`, and every
    target is constant within each graph.
    """
    if inputs.graph_column:
        if per_graph is False:
            raise InputError("--graph-column is for --task graph, which predicts one target for each graph.")
        return nodes.column(inputs.graph_column, "--graph-column")
    if per_graph is False:
        return None
    trained = layout.key_column if layout else None
    column = nodes.find(trained, *_GRAPH_NAMES)
    if per_graph:
        return column or nodes.column(trained or "graph_id", "or name it with --graph-column")

    targets = nodes.columns(inputs.target, "--target")
    if not column or column in targets or len(set(nodes[column])) < 2:
        return None
    labels = (pd.Series(nodes[name]).where(nodes[name] != "") for name in targets)
    return column if all(values.groupby(nodes[column]).nunique().max() <= 1 for values in labels) else None
