"""Paths, from a table with a row for each point. `series` reads those that come whole."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Layout, Paths
from hyperform.data.features import Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import series, timing
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.roles import Roles, id_column, numbers_rows, recalled
from hyperform.data.outliers import OutlierLimits
from hyperform.errors import InputError, listing
from hyperform.io import times
from hyperform.io.series import Series, held, read_series
from hyperform.io.table import Table, unified

LONGITUDE = re.compile(r".*longitude.*|(.*[\W_])?(lon|lng)([\W_].*)?|((gps|location)[\W_]?)?long?", re.IGNORECASE)


class PathInput(InputKind):
    name = "paths"
    ordered = True
    key_role = "time"
    most_drawn = 2000
    marker = "-"

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        dataset, test = self._read(inputs, purpose), inputs.test_paths
        if purpose.layout is None:
            dataset.notes += _outlier_notes(dataset)
        if test is None and purpose.layout is None and (found := series.beside(inputs.paths)):
            test = None if read_series(found).labels is None else found
            dataset.notes.append(f"{found} is the test set." if test else f"{found} has no labels, and is not used.")
        if test is None or dataset.targets is None:
            return dataset
        if inputs.split_column:
            raise InputError("Give --test-paths or --split-column, not both.")
        whole = series.holds_series(test)
        inputs = Inputs(paths=test) if whole else inputs.changed(paths=test, target=dataset.targets.header, features=[])
        held_out = self._read(inputs, replace(purpose, layout=None if whole else dataset.layout))
        return series.with_test(dataset, held_out)

    def _read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        if series.holds_series(inputs.paths, inputs.target):
            return series.read_whole(inputs, purpose)
        layout = purpose.layout
        table = recalled(inputs.paths, "paths", inputs, layout)
        if not len(table):
            raise InputError(f"{table.name} has a header, but no points.")
        table, key = _with_ids(table, inputs, purpose)
        table, time = _in_order(table, key, inputs, purpose)
        owner, ids = pd.factorize(table[key])
        roles = Roles.assign(table, inputs, purpose, [key, *time]) if layout is None or inputs.target else None
        if layout is None:
            assert roles is not None
            if not roles.features.numeric:
                raise InputError(f"{table.name} has no column of numbers left to serve as a coordinate.")
            layout = Layout(
                roles.features, id_column=key, directed=True, kind="paths", key_column=time[0] if time else None
            )
            layout = replace(layout, tables={"paths": table.settings | {"times": time}})
        points = Features.from_table(table, layout.nodes)
        filled = held(points.numbers, owner)
        if gaps := points.missing() - int(np.isnan(filled).sum()):
            table.notes.append(f"{table.name}: {gaps:,} empty coordinates repeat those of the point next to them.")
        if purpose.layout is None and (others := _not_degrees(filled, layout.nodes.numeric)):
            layout = replace(layout, tables={"paths": layout.tables["paths"] | {"not_degrees": others}})
        filled = filled if purpose.edition == 1 else _across_the_date_line(table, filled, owner, layout)
        if len(still := ids[np.bincount(owner) == 1]):
            table.notes.append(f"{table.name}: the path of {listing(map(repr, still), 3)} is a single point.")
        dataset = Paths(table.name, layout, ids, replace(points, numbers=filled), series.steps(owner), owner=owner)
        if time and purpose.edition > 1:
            order = inputs.date_order or layout.tables.get("paths", {}).get("date_order")
            dataset.times = timing.elapsed(table, owner, time, order, bool(inputs.date_order))
        dataset.notes = table.notes
        return roles.label(dataset, table.per_item(key, roles.of_items)) if roles else dataset

    def can_rotate(self, layout: Layout) -> bool:
        return not layout.nodes.categorical

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        """A path is drawn in its first two coordinates, or if it has only one, against time."""
        points = np.nan_to_num(dataset.nodes.numbers[nodes])
        times = (
            dataset.times[nodes] if dataset.times is not None and dataset.times[nodes].any() else np.arange(len(nodes))
        )
        positions = np.c_[times, points] if points.shape[1] == 1 else points[:, :2]
        return {"positions": positions, "edges": edges.tolist(), "times": times.tolist()}


def from_paths(name: str, paths: Sequence[np.ndarray], axes: list[str], labels: np.ndarray) -> Dataset:
    """Make a data set from a `[T, n]` array for each path."""
    return series.from_series(name, Series(np.vstack(paths), np.array(list(map(len, paths))), labels), axes, ["class"])


def _outlier_notes(dataset: Dataset) -> list[str]:
    """A note that counts the gross outliers, and says where the first one is."""
    assert dataset.owner is not None
    values, owner = dataset.nodes.numbers, dataset.owner
    if (outliers := OutlierLimits.fit(values, owner)) is None:
        return []
    rows, columns = np.nonzero(outliers.beyond(values))
    row, channel = rows[0], outliers.channels[columns[0]]
    where = f"{dataset.nodes.columns.numeric[channel]!r} of the path {dataset.ids[owner[row]]!r}"
    return [
        f"{dataset.name}: gross outliers among the coordinates: {len(rows):,}, such as {values[row, channel]:g} in "
        f"{where}. In the training paths, common fill values are treated as missing and other outliers are compressed."
    ]


def _with_ids(table: Table, inputs: Inputs, purpose: Purpose) -> tuple[Table, str]:
    """Find the column of the paths' ids. A first column of times, or of the rows' numbers, is not it."""
    later, named = purpose.edition > 1, table.find(inputs.time_column)
    others = _before_the_ids(table, named) if later else []
    key = id_column(table, inputs.id_column, purpose.layout, [named, *others])
    table = table.with_column(key, unified(table.filled(key, "id"))) if later else table
    single = np.bincount(pd.factorize(table.filled(key, "id"))[0]) == 1
    if purpose.layout is None and (
        single.all() or (single.mean() > 0.5 and not inputs.id_column and key.lower() != "id")
    ):
        which = "no two rows have" if single.all() else "few rows have"
        raise InputError(f"{table.name}: {which} the same {key!r}. Name the paths' ids with --id-column.")
    if key != table.header[0] and key.lower() != "id" and not inputs.id_column and purpose.layout is None:
        table.notes.append(f"{table.name}: took {key!r} as the paths' ids. See --id-column.")
    return table, key


def _before_the_ids(table: Table, time: str | None) -> list[str]:
    """The first columns, if they number the rows or hold the time. A date or an epoch may also name a path."""
    others: list[str] = []
    for name in table.header[:3]:
        runs, distinct = 1 + (table[name][1:] != table[name][:-1]).sum(), len(pd.unique(table[name]))
        if not (timing.holds_times(table, name) or (numbers_rows(table, name) and distinct == len(table))):
            # A coordinate seldom repeats.
            return others if 2 * distinct <= len(table) or not others or not others[-1] else others[:-1]
        rest = [other for other in table.header if other != name]
        if (
            runs == distinct < len(table)
            and name != time
            and (time or any(timing.may_hold_times(table, n) for n in rest))
        ):
            break
        others.append(name)
    return others


def _in_order(table: Table, key: str, inputs: Inputs, purpose: Purpose) -> tuple[Table, list[str]]:
    """The table path by path, each in the order of time, and the columns that hold that time."""
    layout, owner = purpose.layout, pd.factorize(table[key])[0]
    named = [
        *(inputs.target or ()),
        *(inputs.features or ()),
        *(inputs.ignore or ()),
        *filter(None, [inputs.split_column, inputs.group_column]),
    ]
    named += layout.nodes.numeric + layout.nodes.categorical if layout else []
    taken = {key, *filter(None, (table.find(part) for name in named for part in (name, *name.split(","))))}
    time = timing.time_columns(table, owner, inputs, layout, purpose.edition, taken)
    trained = layout.tables.get("paths", {}).get("date_order") if layout else None
    order = timing.ordered(table, owner, time, inputs.date_order, trained)
    if purpose.edition > 1 and len(time) == 1 and times.is_clock(table[time[0]]):
        order = timing.past_midnight(table, owner, time[0], order)
    return table.take(order), time


def _not_degrees(points: np.ndarray, axes: list[str]) -> list[str]:
    """The columns that are named like a longitude, but whose values are too large to be degrees."""
    columns = zip(axes, points.T, strict=True)
    return [name for name, values in columns if LONGITUDE.fullmatch(name) and (np.abs(values) > 360).any()]


def _across_the_date_line(table: Table, points: np.ndarray, owner: np.ndarray, layout: Layout) -> np.ndarray:
    """Let longitudes run on past 180 or 360 degrees, so that a short step stays short. Each path is judged alone."""
    axes, not_degrees = layout.nodes.numeric, layout.tables.get("paths", {}).get("not_degrees", [])
    if not any("lat" in name.lower() or "longitude" in name.lower() for name in axes):
        return points
    for place in (place for place, name in enumerate(axes) if LONGITUDE.fullmatch(name) and name not in not_degrees):
        degrees = pd.Series(points[:, place])
        steps = degrees.groupby(owner).diff().fillna(0)
        in_range = degrees.abs().groupby(owner).transform("max") <= 360
        if (turns := np.sign(steps) * ((steps.abs() > 180) & in_range)).any():
            points = points.copy()
            points[:, place] -= 360 * turns.groupby(owner).cumsum()
            cause = f"{axes[place]!r} leaps by over 180 in {len(set(owner[turns != 0])):,} paths"
            table.notes.append(f"{table.name}: {cause}, which are taken to cross the date line.")
    return points
