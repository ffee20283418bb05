"""What only link prediction reads from a table of edges: the two sides of a bipartite graph, times and splits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data import timing
from hyperform.data.dataset import Graph, Layout
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.errors import InputError, listing
from hyperform.io.table import Table, unified
from hyperform.options import flag

_TARGET_PREFIX = "\x1e"


def as_two_sets(edges: Table, ends: list[str]) -> tuple[Table, Table]:
    """Prefix the id of each target, so that it differs from every source. Returns the edges, and a table of nodes."""
    sources = unified(edges[ends[0]])
    targets = _TARGET_PREFIX + unified(edges[ends[1]])
    ids = pd.unique(np.concatenate([sources, targets]))
    edges = edges.with_column(ends[0], sources).with_column(ends[1], targets)
    return edges, Table(edges.name, ["id"], ids[:, None], np.arange(len(ids)))


def ids_and_sides(ids: np.ndarray, edge_index: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The node ids without the prefix of `as_two_sets`, and `Graph.sides`."""
    is_source, is_target = (np.bincount(ends, minlength=len(ids)) > 0 for ends in edge_index)
    if (is_source & is_target).any():
        cause = f"{listing(map(repr, ids[is_source & is_target]), 3)} name both a source and a target"
        raise InputError(f"{name}: with --bipartite, {cause}. Give the two sets different ids, or leave out --nodes.")
    plain_ids = np.array([text.removeprefix(_TARGET_PREFIX) for text in ids], dtype=object)
    return plain_ids, np.select([is_source, is_target], [0, 1], -1)


def time_and_split_columns(edges: Table, inputs: Inputs, purpose: Purpose) -> tuple[str | None, str | None]:
    """Find the edges' column of times and their split column."""
    layout = purpose.layout
    link_options = sorted(inputs.given() & {"bipartite", "time_column"})
    if layout:
        if link_options and not layout.edge_time:
            raise InputError(f"{flag(link_options[0])} is for a run with --task link and times.")
        wanted_by = "the times in training; --time-column names another"
        return edge_column(edges, inputs.time_column or layout.edge_time, wanted_by), None
    if not purpose.edges_are_targets:
        if refused := [name for name in link_options if name != "bipartite" or not purpose.is_map]:
            raise InputError(f"{flag(refused[0])} is for a run with --task link.")
        return None, None
    if inputs.time_column and inputs.split_column:
        raise InputError("Links are split by --time-column or by --split-column. Give one of them.")
    time_column = edge_column(edges, inputs.time_column, "--time-column")
    return time_column, edge_column(edges, inputs.split_column, "--split-column")


def edge_column(edges: Table, name: str | None, wanted_by: str) -> str | None:
    """Find the column that a flag names, if it is given. Without a header, `3` also finds `column 3`."""
    return name and (edges.find(name, f"column {name}") or edges.column(name, wanted_by))


def without_zero_weights(graph: Graph, name: str) -> Graph:
    """Drop the edges whose weight is 0, which says that there is no link. Their nodes stay."""
    if graph.edge_weight is None or graph.edge_weight.all():
        return graph
    rows = np.flatnonzero(graph.edge_weight)
    note = f"{name}: {len(graph.edge_weight) - len(rows):,} rows have the weight 0, and are no links."
    return replace(
        graph,
        edge_index=graph.edge_index[:, rows],
        edge_weight=graph.edge_weight[rows],
        edges=None if graph.edges is None else graph.edges.take(rows),
        edge_part=None if graph.edge_part is None else graph.edge_part[rows],
        edge_time=None if graph.edge_time is None else graph.edge_time[rows],
        notes=[*graph.notes, note],
    )


def read_edge_times(edges: Table, column: str, inputs: Inputs, layout: Layout) -> np.ndarray:
    """Read the edges' times as numbers that have the same order."""
    trained_order = layout.settings_of("edges").get("date_order")
    one_sequence = np.zeros(len(edges), int)
    return timing.read_times(edges, one_sequence, column, inputs.date_order, trained_order)
