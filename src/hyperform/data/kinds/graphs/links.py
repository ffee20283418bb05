"""What only link prediction reads in a table of edges: two sets of nodes, times, and a split."""

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import timing
from hyperform.data.kinds.base import Purpose
from hyperform.errors import InputError, listing
from hyperform.io.table import Table, unified
from hyperform.options import flag

_MARK = "\x1e"


def as_two_sets(edges: Table, ends: list[str]) -> tuple[Table, Table]:
    """The edges with each target's id marked, so that it is not that of a source, and the table of all nodes."""
    sources, targets = unified(edges[ends[0]]), _MARK + unified(edges[ends[1]])
    ids = pd.unique(np.concatenate([sources, targets]))
    edges = edges.with_column(ends[0], sources).with_column(ends[1], targets)
    return edges, Table(edges.name, ["id"], ids[:, None], np.arange(len(ids)))


def with_sides(ids: np.ndarray, edge_index: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The ids as the user wrote them, and each node's side."""
    source, target = (np.bincount(ends, minlength=len(ids)) > 0 for ends in edge_index)
    if (source & target).any():
        cause = f"{listing(map(repr, ids[source & target]), 3)} name both a source and a target"
        raise InputError(f"{name}: with --bipartite, {cause}. Give the two sets different ids, or leave out --nodes.")
    return np.array([text.removeprefix(_MARK) for text in ids], dtype=object), source + 2 * target - 1


def columns(edges: Table, inputs: Inputs, purpose: Purpose) -> tuple[str | None, str | None]:
    """The columns of the links' times and of their split. A table without a header has `column 3`, or just `3`."""

    def found(name: str | None, wanted_by: str) -> str | None:
        return name and (edges.find(name, f"column {name}") or edges.column(name, wanted_by))

    layout, given = purpose.layout, sorted(inputs.given() & {"bipartite", "time_column"})
    if given and not (layout.edge_time if layout else purpose.edges_are_targets):
        raise InputError(f"{flag(given[0])} is for a run with --task link{' and times' * bool(layout)}.")
    if layout:
        return found(inputs.time_column or layout.edge_time, "the times in training; --time-column names another"), None
    if not purpose.edges_are_targets:
        return None, None
    if inputs.time_column and inputs.split_column:
        raise InputError("Links are split by --time-column or by --split-column. Give one of them.")
    return found(inputs.time_column, "--time-column"), found(inputs.split_column, "--split-column")


def times_of(edges: Table, column: str, inputs: Inputs, layout: Layout) -> np.ndarray:
    """Each edge's time, as a number that keeps the order."""
    trained = layout.tables.get("edges", {}).get("date_order")
    return timing.read_times(edges, np.zeros(len(edges), int), column, inputs.date_order, trained)
