"""In a table of paths: whether a row is a point or a whole series, and which columns hold the ids and the times.

Throughout, `owner` has the index of the path that each row of the table belongs to.
"""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from hyperform.data.columns.nodes import find_id_column
from hyperform.data.columns.rule import (
    gives_names,
    is_row_number_column,
    named_by_flags,
    numbered_columns,
    requested_columns,
    stop,
)
from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.data.timing import row_order
from hyperform.errors import InputError, listing
from hyperform.io import numerals, times
from hyperform.io.table import Table
from hyperform.options import JsonObject

# With fewer numbered columns than this, they are taken for coordinates, such as x1 to x3, unless --wide is given.
MIN_STEPS = 8
_STANDARD_NAMES = ("time", "t", "timestamp", "step")
_UNIT = r"(s|secs?|seconds?|[mun]s|millis|(milli|micro|nano)seconds?|utc|unix|epoch)"
_STEM = r"(time[ _]?(stamp|step)?|date[ _]?time|date|epoch|frame|step|t|(?-i:ts|TS))"
_STEM_AND_UNIT = rf"{_STEM}([\W_]*({_UNIT}|id|no|num(ber)?|index))?"
# A numeric column with such a name holds times.
_CERTAIN_NAME = re.compile(
    rf"((unix|gps|utc|epoch|elapsed)[\W_]?)?{_STEM_AND_UNIT}\W*|.*(date.?time|time.?stamp)", re.IGNORECASE
)
# A numeric column with such a name may hold times, or measurements.
_LIKELY_NAME = re.compile(
    rf".*(time|date|epoch|frame|elapsed).*|.*_at|ticks?|{_UNIT}(?<!^s)|(point[ _]?)?(seq(uence)?|order|index|idx)|"
    "(year|month|week|day|hour|minute|sample|point)s?|clock",
    re.IGNORECASE,
)


def _holds_times(table: Table, column: str) -> bool:
    """Whether a column certainly holds times, judging by its name or its cells."""
    return bool(_CERTAIN_NAME.fullmatch(column)) or times.is_date(table[column]) or times.is_clock(table[column])


def _flagged_columns(table: Table, inputs: Inputs) -> set[str]:
    flags = inputs.target, inputs.features, inputs.ignore, inputs.categorical, inputs.split_column, inputs.group_column
    return named_by_flags(table, *flags)


def step_columns(table: Table, inputs: Inputs) -> dict[str, list[str]]:
    """The columns that hold the time steps if each row is a series: for each channel's name, its columns in order.

    They are the columns whose names are dates, or else the longest groups of numbered names, such as x1, y1, x2, y2.
    """
    with_role = _flagged_columns(table, inputs) | named_by_flags(table, inputs.id_column)
    columns = table.columns(inputs.features, "--features") or [name for name in table.header if name not in with_role]
    dates = [name for name in columns if times.is_date(np.array([name], object))]
    groups = {"": dates} if len(dates) > 1 else numbered_columns(columns)
    longest = max(map(len, groups.values()), default=0)
    if inputs.wide and longest < 2:
        columns = [name for name in columns if name.lower() != "id" and not is_row_number_column(table, name)]
        return {"": [name for name in columns if numerals.share_of_numbers(table[name]) > 0.5]}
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
    id_column = table.find(inputs.id_column, "id", *timeless)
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


def has_no_header(table: Table) -> bool:
    """Whether the first row is data: it repeats a number, or has only numbers and a label that recurs below."""
    if not table.header_line or table.has_numbered_header() or not any(map(numerals.is_number, table.header[:2])):
        return False
    if not table.header[0] and is_row_number_column(table, ""):
        return False
    if len(numbers := list(filter(numerals.is_number, table.header))) > len(set(numbers)):
        return True
    columns = zip(table.header, table.cells.T, strict=True)
    return all(numerals.is_number(cell) or cell.lower() in numerals.MISSING or cell in below for cell, below in columns)


def label_position(table: Table, target: list[str] | None, trained: JsonObject) -> int | None:
    """In a wide table without a header, the index of the labels, which is -1 for the last column, or None.

    --target may give it. Otherwise it is that of training, or the first, if that column holds text or whole numbers.
    """
    width = len(table.header)
    if target and not gives_names(target):
        position = requested_columns(table, target, "--target")[0]
        return -1 if position == width - 1 else position
    position = int(trained.get("label_position", 0))
    if trained.get("columns") in (width, width + 1):
        return position if trained["columns"] == width else None
    column = table.header[position]
    holds_classes = numerals.share_of_numbers(table[column]) < 1 or not (table.numbers(column) % 1 > 0).any()
    return position if holds_classes else None


def find_path_id_column(table: Table, inputs: Inputs, layout: Layout | None) -> str:
    """The column of path ids. Without a flag or the name `id`, it is the first that has no other role."""
    flagged = {*named_by_flags(table, inputs.time_column), *_flagged_columns(table, inputs)}
    # The groups of a split may well be the paths themselves.
    flagged -= named_by_flags(table, inputs.group_column)
    free = [name for name in table.header if name not in flagged]
    time_count = sum(_holds_times(table, name) or bool(_LIKELY_NAME.fullmatch(name)) for name in free)
    has_other_times = bool(inputs.time_column) or time_count > 1
    for name, next_name in pairwise(free):
        cells = table[name]
        if name != table.header[0] and _holds_fractions(cells):
            flagged.add(name)
            continue
        distinct_count = len(pd.unique(cells))
        is_row_number = is_row_number_column(table, name) and distinct_count == len(table)
        # A date or an epoch may identify a path, if each value has consecutive rows and no other column can.
        is_in_runs = 1 + (cells[1:] != cells[:-1]).sum() == distinct_count < len(table)
        may_be_id = is_in_runs and (has_other_times or 2 * len(pd.unique(table[next_name])) > len(table))
        if not is_row_number and (may_be_id or not _holds_times(table, name)):
            break
        flagged.add(name)
    column = find_id_column(table, inputs.id_column, layout, flagged)
    if layout is None:
        _check_paths_have_several_points(table, column, is_guess=not inputs.id_column and column.lower() != "id")
    return column


def _holds_fractions(cells: np.ndarray) -> bool:
    return numerals.share_of_numbers(cells) == 1 and not all(map(numerals.is_whole, cells[:1000]))


def _check_paths_have_several_points(table: Table, column: str, is_guess: bool) -> None:
    is_single_point = np.bincount(pd.factorize(table[column])[0]) == 1
    if is_single_point.all() or (is_guess and is_single_point.mean() > 0.5):
        how_many = "no two" if is_single_point.all() else "few"
        cause = f"{how_many} rows have the same {column!r}, but a path has several points"
        raise stop(table, cause, "Name the paths' ids with --id-column, or if each row is a series, pass --wide.")
    if is_guess and column != table.header[0]:
        table.notes.append(f"{table.name}: took {column!r} as the paths' ids. See --id-column.")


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
    if layout and layout.key_column:
        trained = layout.settings_of("paths").get("times", [layout.key_column])
        alternatives = [name for name in _STANDARD_NAMES if table.find(name) not in with_role]
        if len(trained) == 1 and (column := table.find(*trained, *alternatives)):
            return [column]
        return [table.column(name, "the times in training; --time-column names another") for name in trained]
    targets = named_by_flags(table, inputs.target)
    standard = table.find(*(name for name in _STANDARD_NAMES if table.find(name) not in {id_column, *targets}))
    if layout:
        return [standard] if standard and standard not in with_role else []

    # Only a column that changes along some path can be its time.
    first_row_of_path = np.unique(owner, return_index=True)[1][owner]
    candidates = [name for name in dict.fromkeys(table.header) if name not in with_role]
    candidates = [name for name in candidates if (table[name] != table[name][first_row_of_path]).any()]
    if standard:
        columns = _with_any_date_column(table, owner, standard, candidates)
    else:
        columns = _guess_time_columns(table, owner, candidates, inputs.date_order)
    if columns and columns != [standard]:
        advice = "See --time-column, or --ignore to keep the order of the file."
        table.notes.append(f"{table.name}: took {' and '.join(map(repr, columns))} as the time. {advice}")
    return columns


def _date_columns(table: Table, columns: list[str]) -> list[str]:
    """The columns that hold dates. One that is named `date` counts even if it holds numbers such as 20240131."""
    return [name for name in columns if times.is_date(table[name]) or name.lower() == "date"]


def _with_any_date_column(table: Table, owner: np.ndarray, standard: str, candidates: list[str]) -> list[str]:
    """The time columns of a table in which the column `standard` has one of the `_STANDARD_NAMES`.

    If there is also a column of dates, `standard` may be the time within a day, or a measurement such as a
    temperature T.
    """
    dates = [name for name in _date_columns(table, candidates) if name != standard and _CERTAIN_NAME.fullmatch(name)]
    if len(dates) != 1 or times.is_date(table[standard]) or (table[dates[0]] == "").any():
        return [standard]
    dates_repeat = pd.DataFrame({"path": owner, "day": table[dates[0]]}).duplicated().any()
    if dates_repeat or standard.lower().startswith("time"):
        return [dates[0], standard]
    return _first_if_equivalent(table, owner, [standard, dates[0]], None)


def _guess_time_columns(table: Table, owner: np.ndarray, candidates: list[str], date_order: str | None) -> list[str]:
    """Guess the time columns from the names and cells of the candidates, when none has a standard name."""
    dates = _date_columns(table, candidates)
    clocks = [name for name in candidates if times.is_clock(table[name])]
    if len(dates) == len(clocks) == 1 and ":" not in table[dates[0]][0]:
        return dates + clocks
    numeric = [name for name in candidates if numerals.share_of_numbers(table[name]) == 1]
    certain = [
        name
        for name in candidates
        if _CERTAIN_NAME.fullmatch(name) and name in (*clocks, *numeric) and name not in dates
    ]
    certain += [name for name in clocks if name not in certain and _LIKELY_NAME.fullmatch(name)]
    certain = [name for name in certain if name in clocks or not np.isnan(table.numbers(name)).any()]
    likely = [name for name in candidates if name in clocks or _LIKELY_NAME.fullmatch(name) or ":" in table[name][0]]
    return _first_if_equivalent(table, owner, dates + certain, date_order) or _first_increasing(table, owner, likely)


def _first_if_equivalent(table: Table, owner: np.ndarray, columns: list[str], date_order: str | None) -> list[str]:
    """Choose the first of some time columns, after checking that they all give the same order."""
    if len(columns) > 1:
        # Trying a column must not record its date order in the table's settings.
        orders = (row_order(replace(table, settings={}), owner, [name], date_order) for name in columns)
        if len({order.tobytes() for order in orders}) > 1:
            raise stop(table, f"{listing(map(repr, columns))} may each be the time", "Name it with --time-column.")
    return columns[:1]


def _first_increasing(table: Table, owner: np.ndarray, columns: list[str]) -> list[str]:
    """The first of these columns that increases along every path, if any. One that decreases somewhere gets a note."""
    for name in columns:
        try:
            values = next(iter(times.readings(table, name, None).values()))
            steps = pd.Series(values).groupby(owner).diff().dropna()
        except InputError:
            # A column that cannot be read as times gets the same note as one that decreases.
            steps = pd.Series([-1])
        if (steps > 0).all():
            return [name]
        if (steps < 0).any():
            table.notes.append(
                f"{table.name}: {name!r} is a feature, and points are in the order of the file. "
                f"If it is the time, pass --time-column {name}."
            )
    return []
