"""Paths, from a table with a row for each point."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Layout, numbered, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.files import numerals, read_table
from hyperform.data.files.table import Table
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.roles import Roles, id_column
from hyperform.errors import InputError, listing

_TIME_NAMES = ("time", "t", "timestamp", "step")


class Paths(InputKind):
    models = ("nkf", "hkn", "forest")
    hint = "nkf integrates along paths, however finely they are sampled."
    key_role = "time"
    most_drawn = 2000
    marker = "-"

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        layout = purpose.layout
        table = read_table(inputs.paths, "paths", inputs.skip_rows, inputs.decimal)
        if not len(table):
            raise InputError(f"{table.name} has a header, but no points.")
        key = id_column(table, inputs.id_column, layout.id_column if layout else None)
        time = table.find(layout.key_column if layout else None, *_TIME_NAMES)
        time = table.column(inputs.time_column, "--time-column") if inputs.time_column else time
        owner, ids = pd.factorize(table.filled(key, "id"))
        if len(ids) == len(table) and layout is None:
            raise InputError(f"{table.name}: no two rows have the same {key!r}. Name the paths' ids with --id-column.")
        order = np.lexsort((_times(table, time), owner) if time else (owner,))
        table, owner = table.take(order), owner[order]

        reserved, assigned = [key, *filter(None, [time])], layout is None or inputs.target
        roles = Roles.assign(table, inputs, reserved, needs_target=purpose.needs_target) if assigned else None
        if layout is None:
            assert roles is not None
            if not roles.features.numeric:
                raise InputError(f"{table.name} has no column of numbers left to serve as a coordinate.")
            layout = Layout(roles.features, id_column=key, directed=True, kind="paths", key_column=time)
        points = Features.from_table(table, layout.nodes)
        # The mean of all paths would put a spike into this one.
        held = pd.DataFrame(points.numbers).groupby(owner).ffill().groupby(owner).bfill().to_numpy()
        if gaps := points.missing() - int(np.isnan(held).sum()):
            table.notes.append(f"{table.name}: {gaps:,} empty coordinates repeat those of the point next to them.")
        if len(still := ids[np.bincount(owner) == 1]):
            table.notes.append(f"{table.name}: the path of {listing(map(repr, still), 3)} is a single point.")
        dataset = Dataset(table.name, layout, ids, replace(points, numbers=held), _steps(owner), owner=owner)
        dataset.notes = table.notes
        return roles.label(dataset, table.per_item(key, roles.of_items)) if roles else dataset

    def can_rotate(self, layout: Layout) -> bool:
        return not layout.nodes.categorical

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        """A path is drawn in its first two coordinates, or if it has only one, against time."""
        points = np.nan_to_num(dataset.nodes.numbers[nodes])
        positions = np.c_[np.arange(len(nodes)), points] if points.shape[1] == 1 else points[:, :2]
        return {"positions": positions, "edges": edges.tolist()}


def from_paths(name: str, paths: Sequence[np.ndarray], axes: list[str], labels: np.ndarray) -> Dataset:
    """Make a data set from a `[T, n]` array for each path."""
    owner, points = np.repeat(np.arange(len(paths)), list(map(len, paths))), Features(Columns(axes), np.vstack(paths))
    layout, targets = Layout(points.columns, directed=True, kind="paths"), target_table(name, labels, ["class"])
    return Dataset(name, layout, numbered(len(paths)), points, _steps(owner), targets=targets, owner=owner)


def _steps(owner: np.ndarray) -> np.ndarray:
    start = np.flatnonzero(owner[1:] == owner[:-1])
    return np.stack([start, start + 1])


def _times(table: Table, column: str) -> np.ndarray:
    """Numbers, ISO dates or times of day, as numbers. Other dates are ambiguous: 01/02 has two readings."""
    cells = table.filled(column, "time")
    if numerals.share_of_numbers(cells) > 0.5:
        values = table.numbers(column)
    else:
        texts = pd.Series(cells, dtype=str)
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        of_day = texts.str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?")
        values = (pd.to_timedelta(texts, errors="coerce") if of_day.all() else dates).rank(method="dense").to_numpy()
    for row in np.flatnonzero(np.isnan(values))[:1]:
        cause = f"{cells[row]!r} is not a time. Write a number, or a date as in 2024-01-31 13:45:00."
        raise table.mistake(row, column, cause)
    return values
