"""In a table of paths: whether a row is a point or a whole series, and which columns hold the ids and the times.

Throughout, `owner` has the index of the path that each row of the table belongs to.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.columns.nodes import find_id_column
from hyperform.data.columns.rule import (
    MIN_ROWS,
    gives_names,
    is_row_number_column,
    named_by_flags,
    numbered_columns,
    requested_columns,
    stop,
    words,
)
from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.data.timing import row_order
from hyperform.errors import listing
from hyperform.io import numerals, times
from hyperform.io.table import Table
from hyperform.options import JsonObject

# With fewer numbered columns than this, they are taken for coordinates, such as x1 to x3, unless --wide is given.
MIN_STEPS = 8
# A table without ids is taken for one recording if its labels last this many rows on average.
_MIN_STEPS_PER_LABEL = 5
_MAX_SHARE_OF_REPEATED_TIMES = 0.1
_STANDARD_NAMES = ("time", "t", "timestamp", "step")
# A name that has only these words, and perhaps some qualifiers, is that of the time.
_TIME_WORDS = {"time", "timestamp", "timestep", "datetime", "date", "clock", "epoch", "frame", "step"}
_QUALIFIERS = {"s", "sec", "seconds", "ms", "us", "ns", "utc", "unix", "gps", "base", "elapsed", "stamp", "id", "no"}
# A name that contains one of those or one of these words may be that of the time, or of a measurement.
_DOUBTFUL_WORDS = _TIME_WORDS | {"at", "ts", "seq", "index", "sample", "year", "day", "hour", "minute", "seconds"}


def _holds_times(table: Table, column: str) -> bool:
    """Whether a column has a documented name of the time, or holds dates."""
    named = set(words(column)) - _QUALIFIERS
    return column.lower() == "t" or bool(named and named <= _TIME_WORDS) or times.is_date(table[column])


def _may_hold_times(table: Table, column: str) -> bool:
    is_named = bool(_DOUBTFUL_WORDS & set(words(column)))
    return is_named or _holds_times(table, column) or times.is_clock(table[column])


def _flagged_columns(table: Table, inputs: Inputs) -> set[str]:
    flags = inputs.target, inputs.features, inputs.ignore, inputs.categorical, inputs.split_column, inputs.group_column
    return named_by_flags(table, *flags)


def step_columns(table: Table, inputs: Inputs, excluded: Collection[str] = ()) -> dict[str, list[str]]:
    """The columns that hold the time steps if each row is a series: for each channel's name, its columns in order.

    They are the columns whose names are dates, or else the longest groups of numbered names, such as x1, y1, x2, y2.
    """
    with_role = {*_flagged_columns(table, inputs), *named_by_flags(table, inputs.id_column), *excluded}
    columns = table.columns(inputs.features, "--features") or [name for name in table.header if name not in with_role]
    columns = [name for name in columns if numerals.share_of_numbers(table[name][:20]) > 0.5]
    dates = [name for name in columns if times.is_date(np.array([name], object))]
    if all(name[:4].isdecimal() for name in dates):
        dates.sort(key=lambda name: list(map(int, filter(str.isdecimal, words(name)))))
    groups = {"": dates} if len(dates) > 1 else numbered_columns(columns)
    longest = max(map(len, groups.values()), default=0)
    if inputs.wide and longest < 2:
        return {"": [name for name in columns if name.lower() != "id" and not is_row_number_column(table, name)]}
    return {stem: group for stem, group in sorted(groups.items()) if len(group) == longest}


def has_a_series_in_each_row(table: Table, inputs: Inputs) -> bool:
    """Whether a training table is wide: it has many columns of steps, and no column of ids that repeat."""
    steps = step_columns(table, inputs)
    step_count = max(map(len, steps.values()), default=0)
    if step_count < MIN_STEPS or inputs.time_column:
        return False
    excluded = {*_flagged_columns(table, inputs), *(name for group in steps.values() for name in group)}
    others = [name for name in table.header if name not in excluded and not is_row_number_column(table, name)]
    timeless = [name for name in others if not _holds_times(table, name)]
    repeated_ids = [name for name in timeless if words(name)[-1:] == ["id"] and len(set(table[name])) < len(table)]
    id_column = table.find(inputs.id_column, "id", *repeated_ids, *timeless)
    rows_per_id = len(table) / len(set(table[id_column])) if id_column else 1
    if rows_per_id == 1:
        return True
    if not inputs.id_column and timeless == others:
        cause = f"each row may be a series of {step_count} steps, or a point of the path that {id_column!r} names"
        advice = f"For series pass --wide, and for points --id-column {id_column}."
        if rows_per_id < step_count:
            raise stop(table, cause, advice)
        table.notes.append(f"{table.name}: {cause}, and is taken as a point. {advice}")
    return False


def has_no_header(table: Table, target: list[str] | None) -> bool:
    """Whether the first row is data: it repeats a number, or has only numbers and a label that recurs below."""
    if not table.header_line or table.has_numbered_header() or not any(map(numerals.is_number, table.header[:2])):
        return False
    if not table.header[0] and is_row_number_column(table, ""):
        return False
    if target and not gives_names(target) and not table.find(*target):
        return True
    if len(numbers := list(filter(numerals.is_number, table.header))) > len(set(numbers)):
        return True
    columns = zip(table.header, table.cells.T, strict=True)
    return all(numerals.is_number(cell) or cell.lower() in numerals.MISSING or cell in below for cell, below in columns)


def label_position(table: Table, target: list[str] | None, trained: JsonObject) -> int | None:
    """In a wide table without a header, the index of the labels, which is -1 for the last column, or None.

    --target may give it. Otherwise it is that of training, or the first, if that column holds classes.
    """
    width = len(table.header)
    if target and not gives_names(target):
        position = requested_columns(table, target, "--target")[0]
        return -1 if position == width - 1 else position
    position = int(trained.get("label_position", 0))
    if target or trained.get("columns") in (width, width + 1):
        return position if target or trained["columns"] == width else None
    labels = set(table.cells[:, position])
    if "labels" in trained:
        return position if labels <= set(trained["labels"]) else None
    are_whole = not any(numerals.is_number(label) and float(label.replace(",", ".")) % 1 for label in labels)
    return position if are_whole and len(labels) <= max(2, 0.6 * len(table)) else None


def counts_its_rows(table: Table) -> bool:
    """Whether the second column mostly goes up by one, as a time does, so that a row is a point and no series."""
    cells = table.cells[:1000, 1]
    return len(cells) > MIN_ROWS and all(map(str.isdecimal, cells)) and (np.diff(cells.astype(float)) == 1).mean() > 0.5


def check_times_do_not_restart(table: Table, owner: np.ndarray, id_column: str, time_column: str) -> None:
    """Stop if a path runs through the same times several times, as the trials of one subject do."""
    is_repeated = pd.MultiIndex.from_arrays([owner, table[time_column]]).duplicated()
    follows_itself = np.r_[False, table[time_column][1:] == table[time_column][:-1]]
    if (is_repeated & ~follows_itself).mean() < 0.4:
        return
    for name in table.header[:4]:
        keys = pd.MultiIndex.from_arrays([owner, table[name], table[time_column]])
        if 2 * len(set(table[name])) < len(table) and not keys.has_duplicates:
            cause = f"the times in {time_column!r} start again within each {id_column!r}"
            raise stop(table, cause, f"If each {name!r} is a path of its own, pass --id-column {id_column},{name}.")


def is_one_recording(table: Table, inputs: Inputs, layout: Layout | None, per_step: bool | None) -> bool:
    """Whether a table with a label for each step has no column of ids, and is a single recording.

    If `per_step` is None, the table is taken for one only if its target stays the same for stretches of rows.
    """
    if per_step is False or inputs.id_column or table.find("id", layout.id_column if layout else None):
        return False
    with_role = _flagged_columns(table, inputs) - named_by_flags(table, inputs.group_column)
    if layout:
        with_role |= named_by_flags(table, layout.nodes.numeric, layout.nodes.categorical)
    free = [name for name in table.header if name not in with_role]
    time_columns = table.columns([inputs.time_column], "--time-column") if inputs.time_column else []
    time_columns = time_columns or [name for name in free if _holds_times(table, name)]
    others = [name for name in free if name not in time_columns and not _may_hold_times(table, name)]
    is_repeat = pd.DataFrame({name: table[name] for name in time_columns}).duplicated().to_numpy()
    has_repeated_times = bool(time_columns) and is_repeat.mean() > _MAX_SHARE_OF_REPEATED_TIMES

    if layout:
        # New input may still have its labels among the other columns, so only its times can show several recordings.
        if has_repeated_times and _run_count(table[time_columns[-1]]) > 1.5 * (~is_repeat).sum():
            raise stop(
                table, "its times start again, as those of several recordings do", "Name their ids with --id-column."
            )
        return not any(words(name)[-1:] == ["id"] for name in others)
    if any(_may_name_recordings(table, name, has_repeated_times) for name in others):
        return False
    targets = table.columns(inputs.target, "--target")
    return bool(per_step or (targets and 1 < _run_count(table[targets[0]]) < len(table) / _MIN_STEPS_PER_LABEL))


def _may_name_recordings(table: Table, column: str, has_repeated_times: bool) -> bool:
    """Whether a column is named like ids, has its values in blocks of rows, or may tell apart rows of one time."""
    cells = table[column]
    distinct = len(pd.unique(cells))
    is_in_blocks = _run_count(cells) < 1.5 * distinct and distinct < len(cells) / 2
    is_discrete = numerals.share_of_numbers(cells[:1000]) <= 0.5 or all(map(numerals.is_whole, cells[:1000]))
    return words(column)[-1:] == ["id"] or is_in_blocks or (has_repeated_times and is_discrete)


def _run_count(cells: np.ndarray) -> int:
    """The number of stretches of equal cells."""
    return 1 + int((cells[1:] != cells[:-1]).sum())


def find_path_id_column(table: Table, inputs: Inputs, layout: Layout | None) -> str:
    """The column of path ids. Without a flag or the name `id`, it is the first that has no other role."""
    flagged = named_by_flags(table, inputs.time_column) | _flagged_columns(table, inputs)
    # The groups of a split may well be the paths themselves.
    flagged -= named_by_flags(table, inputs.group_column)
    free = [name for name in table.header if name not in flagged]
    time_count = bool(inputs.time_column) + sum(_may_hold_times(table, name) for name in free)

    def may_be_id(name: str) -> bool:
        cells = table[name]
        if _may_hold_times(table, name) or is_row_number_column(table, name):
            # A date or an epoch may identify a path, if each value has consecutive rows and another is the time.
            is_in_runs = 1 + (cells[1:] != cells[:-1]).sum() == len(pd.unique(cells)) < len(table)
            return is_in_runs and (time_count > 1 or not _holds_times(table, name))
        is_coordinate = numerals.share_of_numbers(cells) == 1 and not all(map(numerals.is_whole, cells[:1000]))
        return name == table.header[0] or not is_coordinate

    first = next(filter(may_be_id, free), None)
    column = find_id_column(table, inputs.id_column, layout, set(table.header) - {first})
    if layout is not None:
        return column
    is_guess = not inputs.id_column and column.lower() != "id"
    is_single_point = np.bincount(pd.factorize(table[column])[0]) == 1
    if is_single_point.all() or (is_guess and is_single_point.mean() > 0.5):
        how_many = "no two" if is_single_point.all() else "few"
        cause = f"{how_many} rows have the same {column!r}, but a path has several points"
        advice = "Name the paths' ids with --id-column, or if each row is a series, pass --wide."
        raise stop(table, cause, f"{advice} For one recording with a target at each step, pass --task steps.")
    if is_guess and column != table.header[0]:
        table.notes.append(f"{table.name}: took {column!r} as the paths' ids. See --id-column.")
    return column


def find_time_columns(
    table: Table, owner: np.ndarray, id_column: str, inputs: Inputs, layout: Layout | None
) -> list[str]:
    """Find the columns that order the points: none, one, or a date followed by a time of day.

    They are the user's choice, else those of training, else found among the columns that have no other role.
    """
    if inputs.time_column:
        return table.columns([inputs.time_column], "--time-column")
    with_role = {id_column, *_flagged_columns(table, inputs)}
    if layout:
        with_role |= named_by_flags(table, layout.nodes.numeric, layout.nodes.categorical)
    standard = table.find(*(name for name in _STANDARD_NAMES if table.find(name) not in with_role))
    if layout:
        trained = layout.settings_of("paths").get("times", [layout.key_column] if layout.key_column else [])
        if len(trained) < 2 and (column := table.find(*trained, standard)):
            return [column]
        return [table.column(name, "the times in training; --time-column names another") for name in trained]

    # Only a column that changes along some path can be its time.
    first_row_of_path = np.unique(owner, return_index=True)[1][owner]
    free = [name for name in dict.fromkeys(table.header) if name not in with_role and _may_hold_times(table, name)]
    candidates = [name for name in free if (table[name] != table[name][first_row_of_path]).any()]
    columns = _date_and_time_of_day(table, owner, standard, candidates)
    if not columns:
        columns = [standard] if standard else _the_only_time(table, owner, candidates, inputs.date_order)
    if columns and columns != [standard]:
        advice = "See --time-column, or --ignore to keep the order of the file."
        table.notes.append(f"{table.name}: took {' and '.join(map(repr, columns))} as the time. {advice}")
    return columns


def _date_and_time_of_day(table: Table, owner: np.ndarray, standard: str | None, candidates: list[str]) -> list[str]:
    """The only column of dates without a time, with the column that counts within each day, if there are both."""
    dates = [name for name in candidates if name.lower() == "date" or times.is_date(table[name])]
    within_day = standard or next((name for name in candidates if times.is_clock(table[name])), None)
    if len(dates) != 1 or within_day in (None, dates[0]) or ":" in table[dates[0]][0] or "" in table[dates[0]]:
        return []
    # Beside dates that never repeat, a column T is more likely a temperature.
    is_measurement = within_day == "T" and not pd.MultiIndex.from_arrays([owner, table[dates[0]]]).has_duplicates
    return dates if is_measurement else [dates[0], str(within_day)]


def _the_only_time(table: Table, owner: np.ndarray, candidates: list[str], date_order: str | None) -> list[str]:
    """The first column that certainly holds times, or else one that may and that agrees with the order of the file.

    The command stops if the certain columns give different orders.
    """

    def order_by(*columns: str) -> bytes:
        # Trying a column must not record its date order in the table's settings.
        return row_order(replace(table, settings={}), owner, list(columns), date_order).tobytes()

    complete = [name for name in candidates if "" not in table[name]]
    certain = [name for name in complete if _holds_times(table, name)]
    if len(set(map(order_by, certain))) > 1:
        raise stop(table, f"{listing(map(repr, certain))} may each be the time", "Name it with --time-column.")
    doubtful = [
        name for name in candidates if numerals.share_of_numbers(table[name]) == 1 or times.is_clock(table[name])
    ]
    ordered = [name for name in doubtful if name in complete and order_by(name) == order_by()]
    columns = certain or [
        name for name in ordered if not pd.MultiIndex.from_arrays([owner, table[name]]).has_duplicates
    ]
    if doubtful and not columns:
        name = doubtful[0]
        table.notes.append(
            f"{table.name}: {name!r} is a feature, and points are in the order of the file. "
            f"If it is the time, pass --time-column {name}."
        )
    return columns[:1]
