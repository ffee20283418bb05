"""Reading paths from a table of their points. The module `series` reads those that come as whole arrays."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data import identity, timing
from hyperform.data.columns.paths import (
    check_times_do_not_restart,
    find_path_id_column,
    find_time_columns,
    is_one_recording,
)
from hyperform.data.dataset import Layout, Paths, Steps
from hyperform.data.features import Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose, embedded_unless_labelled
from hyperform.data.kinds.paths import gps, series, steps
from hyperform.data.kinds.paths.points import is_multi_index_frame, read_points
from hyperform.data.kinds.roles import Roles
from hyperform.data.outliers import OutlierLimits
from hyperform.errors import InputError, listing
from hyperform.io import times
from hyperform.io.access import suffix
from hyperform.io.series import Series, filled_along_paths, read_series
from hyperform.io.table import Table, unified
from hyperform.options import JsonObject, Source

# A table of one recording needs no column of ids, and gets this one.
_ADDED_ID_COLUMN = "(one recording)"


class PathInput(InputKind[Paths]):
    name = "paths"
    tasks = ("graph", "embed-objects")
    has_novelty = True
    key_role = "time"
    most_drawn = 2000
    marker = "-"

    def read(self, inputs: Inputs, purpose: Purpose) -> Paths | Steps:  # type: ignore[override]
        """Read --paths, and append any test set: --test-paths, or the file NAME_TEST beside NAME_TRAIN."""
        dataset = _read_paths(inputs, purpose)
        if isinstance(dataset, Steps):
            if inputs.test_paths is not None:
                raise InputError("--test-paths does not apply to the task steps. Use --split-column, or evaluate.")
            return dataset
        purpose = replace(purpose, per_step=False)
        test_source = inputs.test_paths
        if purpose.layout is None:
            dataset.notes += _outlier_notes(dataset)
            if test_source is None:
                test_source = _default_test_file(dataset, inputs)
        if test_source is None or dataset.targets is None:
            return dataset
        if inputs.split_column:
            raise InputError("Give --test-paths or --split-column, not both.")
        if _holds_series(test_source):
            test = _read_paths(Inputs.parse({"paths": test_source}), replace(purpose, layout=None))
        else:
            test_inputs = inputs.changed(paths=test_source, target=dataset.targets.header, features=[])
            test = _read_paths(test_inputs, replace(purpose, layout=dataset.layout))
        assert isinstance(test, Paths)
        return series.with_test(dataset, test)

    def finish(self, dataset: Paths, inputs: Inputs, layout: Layout | None) -> Paths:
        return embedded_unless_labelled(dataset)

    def can_rotate(self, layout: Layout) -> bool:
        return not layout.nodes.categorical

    def drawing(self, dataset: Paths, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> JsonObject:
        """A path is drawn in its first two coordinates, or against time if it has only one."""
        points = np.nan_to_num(dataset.nodes.numbers[nodes])
        if dataset.times is not None and dataset.times[nodes].any():
            point_times = dataset.times[nodes]
        else:
            point_times = np.arange(len(nodes))
        positions = np.c_[point_times, points] if points.shape[1] == 1 else points[:, :2]
        return {"positions": positions, "edges": edges.tolist(), "times": point_times.tolist()}


class StepInput(InputKind[Steps]):
    name = "steps"
    read_as = "paths"
    tasks = ("steps",)
    key_role = "time"
    objects = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Steps:
        dataset = PathInput().read(inputs, replace(purpose, per_step=True))
        assert isinstance(dataset, Steps)
        return dataset

    def item_keys(self, dataset: Steps) -> np.ndarray:
        return identity.step_keys(dataset)

    def describe(self, dataset: Steps, neighbours: int) -> str:
        count = len(pd.unique(dataset.ids))
        return f"{len(dataset.ids):,} steps in {count:,} recording{'s' if count > 1 else ''}"

    def item_features(self, dataset: Steps, items: np.ndarray) -> Features:
        return dataset.nodes.take(items)


def from_paths(name: str, paths: Sequence[np.ndarray], axes: list[str], labels: np.ndarray) -> Paths:
    """Make a data set from a `[points, axes]` array and a class for each path."""
    lengths = np.array(list(map(len, paths)))
    return series.from_series(name, Series(np.vstack(paths), lengths, labels), axes, ["class"])


def _default_test_file(train: Paths, inputs: Inputs) -> Path | None:
    """The archive's file NAME_TEST beside NAME_TRAIN, if it exists and has labels. A note says whether it is used."""
    is_ts_file = suffix(inputs.paths) == ".ts"
    file = (
        series.matching_test_file(inputs.paths)
        if is_ts_file or train.layout.settings_of("paths").get("columns")
        else None
    )
    if file is None:
        return None
    if is_ts_file and read_series(file).labels is None:
        train.notes.append(f"{file} has no labels, and is not used.")
        return None
    train.notes.append(f"{file} is the test set.")
    return file


def _holds_series(source: Source, target: list[str] | None = None) -> bool:
    return not is_multi_index_frame(source) and series.holds_series(source, target)


def _read_paths(inputs: Inputs, purpose: Purpose) -> Paths | Steps:
    """Read the one source in --paths, in whichever form it is."""
    if _holds_series(inputs.paths, inputs.target):
        if purpose.per_step:
            raise InputError("The task steps needs a table with a row for each point, and these are whole series.")
        return series.read_whole_series(inputs, purpose)
    layout = purpose.layout
    table, inputs = read_points(inputs, purpose)
    purpose = replace(purpose, needs_target=purpose.requires_labels)
    table, id_parts = _with_joined_ids(table, inputs.id_column or (layout and layout.id_column) or "")
    if is_one_recording(table, inputs, layout, purpose.per_step):
        id_column = _ADDED_ID_COLUMN
        table = _with_added_column(table, id_column, np.full(len(table), "1", object))
        table.notes.append(f"{table.name} has no column of ids, and is read as one recording. See --id-column.")
        purpose = replace(purpose, per_step=True)
    else:
        id_column = find_path_id_column(table, inputs, layout)
    ids = table.filled(id_column, "id")
    if purpose.unify_spellings:
        table = table.with_column(id_column, unified(ids))
    order, time_columns = _order_by_path_and_time(table, id_column, inputs, layout)
    unsorted_table, table = table, table.take(order)
    owner, ids = pd.factorize(table[id_column])
    roles = None
    if layout is None or inputs.target:
        roles = Roles.assign(table, inputs, purpose, [id_column, *id_parts, *time_columns])
    if layout is None:
        assert roles is not None
        layout = _infer_layout(table, roles, id_column, time_columns)

    points = Features.from_table(table, layout.nodes)
    if purpose.layout is None and gps.are_gps_tracks(points):
        layout = replace(layout, tables={"paths": layout.settings_of("paths") | {"gps": True}})
    if layout.settings_of("paths").get("gps"):
        points = gps.without_impossible_fixes(table, points)
    coordinates = filled_along_paths(points.numbers, owner)
    if filled_count := points.missing() - int(np.isnan(coordinates).sum()):
        table.notes.append(f"{table.name}: {filled_count:,} empty coordinates repeat those of the point next to them.")
    if purpose.layout is None and (not_degrees := gps.longitudes_not_in_degrees(coordinates, layout.nodes.numeric)):
        layout = replace(layout, tables={"paths": layout.settings_of("paths") | {"not_degrees": not_degrees}})
    if layout.unwrap_longitudes:
        coordinates = gps.unwrap_longitudes(table, coordinates, owner, layout)
    single_points = ids[np.bincount(owner) == 1]
    if len(single_points):
        table.notes.append(f"{table.name}: the path of {listing(map(repr, single_points), 3)} is a single point.")

    nodes = replace(points, numbers=coordinates)
    dataset = Paths(table.name, layout, ids, nodes, series.path_edges(owner), owner=owner, notes=table.notes)
    if table.settings.get("classes"):
        dataset.defaults = {"objective": "classification"}
    if time_columns:
        date_order = inputs.date_order or layout.settings_of("paths").get("date_order")
        dataset.times = timing.elapsed_times(table, owner, time_columns, date_order, bool(inputs.date_order))
    is_per_step = purpose.per_step
    if is_per_step is None and roles:
        is_per_step = any(steps.changes_along_paths(table[name], owner) for name in roles.targets)
    if is_per_step:
        of_steps = steps.as_steps(dataset, table, order, time_columns)
        return roles.label(of_steps, unsorted_table) if roles else of_steps
    return roles.label(dataset, table.per_item(id_column, roles.item_columns)) if roles else dataset


def _with_joined_ids(table: Table, name: str) -> tuple[Table, list[str]]:
    """If `name` lists several columns, as in subject,trial, add a column of that name that joins their cells."""
    if "," not in name or table.find(name):
        return table, []
    parts = table.columns([name], "--id-column")
    ids = list(map("/".join, zip(*(table.filled(part, "id") for part in parts), strict=True)))
    return _with_added_column(table, name, np.array(ids, object)), parts


def _with_added_column(table: Table, name: str, cells: np.ndarray) -> Table:
    return replace(table, header=[*table.header, name], cells=np.c_[table.cells, cells])


def _infer_layout(table: Table, roles: Roles, id_column: str, time_columns: list[str]) -> Layout:
    if not roles.features.numeric:
        raise InputError(f"{table.name} has no column of numbers left to serve as a coordinate.")
    return Layout(
        roles.features,
        id_column=id_column,
        directed=True,
        kind="paths",
        key_column=time_columns[0] if time_columns else None,
        tables={"paths": table.settings | {"times": time_columns}},
    )


def _outlier_notes(dataset: Paths) -> list[str]:
    """A note that counts the gross outliers, and says where the first one is."""
    values = dataset.nodes.numbers
    outliers = OutlierLimits.fit(values, dataset.owner)
    if outliers is None:
        return []
    rows, columns = np.nonzero(outliers.beyond(values))
    row = rows[0]
    channel = outliers.channels[columns[0]]
    where = f"{dataset.nodes.columns.numeric[channel]!r} of the path {dataset.ids[dataset.owner[row]]!r}"
    return [
        f"{dataset.name}: gross outliers among the coordinates: {len(rows):,}, such as {values[row, channel]:g} in "
        f"{where}. In the training paths, common fill values are treated as missing and other outliers are compressed."
    ]


def _order_by_path_and_time(
    table: Table, id_column: str, inputs: Inputs, layout: Layout | None
) -> tuple[np.ndarray, list[str]]:
    """Return the indices that sort the rows by path and then by time, and the columns that hold the time."""
    owner = pd.factorize(table[id_column])[0]
    time_columns = find_time_columns(table, owner, id_column, inputs, layout)
    if layout is None and len(time_columns) == 1:
        check_times_do_not_restart(table, owner, id_column, time_columns[0])
    trained_order = layout.settings_of("paths").get("date_order") if layout else None
    order = timing.row_order(table, owner, time_columns, inputs.date_order, trained_order)
    if len(time_columns) == 1 and times.is_clock(table[time_columns[0]]):
        order = timing.order_past_midnight(table, owner, time_columns[0], order)
    return order, time_columns
