"""The order of each path's points: which columns hold their times, and how those are read.

Throughout, `owner` has the index of the path that each row of the table belongs to.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.errors import InputError, listing
from hyperform.io import numerals, times
from hyperform.io.table import Table

# A time step may be at most this many times the median step of its path.
_MAX_STEP_RATIO = 1e12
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


def holds_times(table: Table, column: str) -> bool:
    """Whether a column certainly holds times, judging by its name or its cells."""
    return bool(_CERTAIN_NAME.fullmatch(column)) or times.is_date(table[column]) or times.is_clock(table[column])


def may_hold_times(table: Table, column: str) -> bool:
    """Whether a column certainly holds times, or has a name that suggests it."""
    return holds_times(table, column) or bool(_LIKELY_NAME.fullmatch(column))


def find_time_columns(
    table: Table, owner: np.ndarray, inputs: Inputs, layout: Layout | None, with_role: Collection[str]
) -> list[str]:
    """Find the columns that order the points: none, one, or a date followed by a time of day.

    They are the user's choice, else those of training, else a guess among the columns that are not `with_role`.
    """
    if inputs.time_column:
        return table.columns([inputs.time_column], "--time-column")
    if layout and layout.key_column:
        trained = layout.settings_of("paths").get("times", [layout.key_column])
        alternatives = [name for name in _STANDARD_NAMES if table.find(name) not in with_role]
        if len(trained) == 1 and (column := table.find(*trained, *alternatives)):
            return [column]
        return [table.column(name, "the times in training; --time-column names another") for name in trained]
    standard = table.find(*_STANDARD_NAMES)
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
            raise InputError(
                f"{table.name}: {listing(map(repr, columns))} may each be the time. Name it with --time-column."
            )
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


def row_order(
    table: Table, owner: np.ndarray, columns: list[str], date_order: str | None, trained_order: str | None = None
) -> np.ndarray:
    """The indices that sort the rows by path, and then by the times in these columns."""
    keys = [read_times(table, owner, name, date_order, trained_order) for name in reversed(columns)]
    return np.lexsort([*keys, owner])


def read_times(
    table: Table, owner: np.ndarray, column: str, date_order: str | None, trained_order: str | None
) -> np.ndarray:
    """Read a column of times as numbers that have the same order.

    A date such as 01/02/03 has several interpretations. The user's `date_order` decides between them, or else that of
    training. Without either, all interpretations must put each path's rows in the same order. If only one
    interpretation is left, it is recorded in the table's settings.
    """
    by_date_order = times.readings(table, column, date_order)
    if trained_order in by_date_order:
        by_date_order = {trained_order: by_date_order[trained_order]}
    if len({np.lexsort((values, owner)).tobytes() for values in by_date_order.values()}) > 1:
        flags = " or ".join(f"--date-order {order}" for order in by_date_order)
        cause = "the order of these dates depends on which part is the day"
        raise InputError(f"{table.name}, column {column!r}: {cause}. Pass {flags}.")
    # Times that are not ambiguous dates have the key "".
    if len(by_date_order) == 1 and "" not in by_date_order:
        table.settings["date_order"] = next(iter(by_date_order))
    return next(iter(by_date_order.values()))


def order_past_midnight(table: Table, owner: np.ndarray, column: str, order: np.ndarray) -> np.ndarray:
    """Correct a `row_order` by the time of day alone, for each path whose rows continue from one day into the next."""
    clock = pd.Series(times.readings(table, column, None)[""])
    steps = clock.groupby(owner).diff().fillna(0)
    wraps = (steps < -times.DAY / 2) & (steps > -times.DAY)
    path_is_in_order = (wraps | steps.between(0, times.DAY / 2)).groupby(owner).transform("all")
    starts_new_day = wraps & path_is_in_order
    if starts_new_day.any():
        table.notes.append(f"{table.name}: where {column!r} falls by over 12 hours, a path goes on into the next day.")
        order = np.lexsort((clock + times.DAY * starts_new_day.groupby(owner).cumsum(), owner))
    is_long_step = clock[order].groupby(owner[order]).diff() > times.DAY / 2
    if (is_long_step & ~path_is_in_order[order]).any():
        table.notes.append(
            f"{table.name}: {column!r} jumps by over 12 hours. If a path passes midnight, add its dates."
        )
    return order


def elapsed_times(
    table: Table, owner: np.ndarray, columns: list[str], date_order: str | None, order_is_given: bool
) -> np.ndarray:
    """Each point's time since its path began, from a table that is sorted by path and time.

    `date_order` is the user's if `order_is_given`, and otherwise that of training, which is only a preference.
    """
    continues_path = np.r_[False, owner[1:] == owner[:-1]]
    column_steps = [_time_steps(table, column, continues_path, date_order, order_is_given) for column in columns]
    if times.is_clock(table[columns[-1]]):
        steps = np.asarray(sum(column_steps))
        if len(columns) == 1 and (steps < 0).any():
            # The path passes midnight. `times.DAY` is in nanoseconds, and the steps are in seconds.
            steps = steps % (times.DAY / 1e9)
    elif len(columns) > 1:
        # Numbers beside a date have no known unit, so the step into a new day is unknown, and counts as a tie.
        steps = np.where(column_steps[0], 0, column_steps[1])
    else:
        steps = column_steps[0]
    _check_steps(table, columns[-1], steps, owner)
    steps = _spread_ties(steps.clip(0), continues_path, owner)
    return pd.Series(steps).groupby(owner).cumsum().to_numpy()


def _time_steps(
    table: Table, column: str, continues_path: np.ndarray, date_order: str | None, order_is_given: bool
) -> np.ndarray:
    """For each row, the time in one column since the previous point of its path, or 0 for a path's first point.

    Ambiguous dates are read by `date_order` if that is possible, and otherwise so that the paths are shortest.
    """
    by_date_order = times.seconds(table, column, date_order if order_is_given else None)
    steps = {order: np.diff(values, prepend=0) * continues_path for order, values in by_date_order.items()}
    if date_order in steps:
        return steps[date_order]
    shortest = min(steps, key=lambda order: np.abs(steps[order]).sum())
    if any(not np.array_equal(other, steps[shortest]) for other in steps.values()):
        table.notes.append(f"{table.name}: {column!r} is read as --date-order {shortest}, which makes paths shortest.")
    return steps[shortest]


def _check_steps(table: Table, column: str, steps: np.ndarray, owner: np.ndarray) -> None:
    """Refuse a time that is so far from the rest of its path that the other steps would be lost to rounding."""
    median_step = pd.Series(steps).where(steps > 0).groupby(owner).transform("median").to_numpy()
    rows = np.flatnonzero(steps > _MAX_STEP_RATIO * median_step)
    if not len(rows):
        return
    row = int(rows[0])
    if row == 1 or owner[row - 2] != owner[row]:
        # The first step of the path is too long, so the outlier is its first point.
        row -= 1
    cause = f"the time {table[column][row]!r} is too far from the other times of its path"
    raise table.mistake(row, column, f"{cause}. If it is a fill value, correct it or remove the row.")


def _spread_ties(steps: np.ndarray, continues_path: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Spread points that share a time, as under a coarse clock, evenly over the step to the next time.

    A path whose points all share one time keeps steps of 0.
    """
    if steps[continues_path].all():
        return steps
    # A run of ties ends with the step that leaves it, or with its path.
    ends_run = (steps > 0) | ~continues_path | ~np.roll(continues_path, -1)
    runs = pd.Series(steps).groupby(np.roll(ends_run, 1).cumsum())
    even_steps = runs.transform("mean").where(lambda means: means > 0)
    return even_steps.groupby(owner).ffill().fillna(0.0).to_numpy() * continues_path
