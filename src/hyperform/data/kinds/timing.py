"""The order of each path's points: which columns hold their times, and how those are read."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.errors import InputError, listing
from hyperform.io import numerals, times
from hyperform.io.table import Table

# A time step may be at most this many times the median step of its path.
_LONGEST_STEP = 1e12
_USUAL = ("time", "t", "timestamp", "step")
_UNIT = r"(s|secs?|seconds?|[mun]s|millis|(milli|micro|nano)seconds?|utc|unix|epoch)"
_NAME = r"(time[ _]?(stamp|step)?|date[ _]?time|date|epoch|frame|step|t|(?-i:ts|TS))"
_TIME = rf"{_NAME}([\W_]*({_UNIT}|id|no|num(ber)?|index))?"
# Numbers under the first of these names are times. Under the second they may also be measurements.
_CERTAIN = re.compile(rf"((unix|gps|utc|epoch|elapsed)[\W_]?)?{_TIME}\W*|.*(date.?time|time.?stamp)", re.IGNORECASE)
_LIKELY = re.compile(
    rf".*(time|date|epoch|frame|elapsed).*|.*_at|ticks?|{_UNIT}(?<!^s)|(point[ _]?)?(seq(uence)?|order|index|idx)|"
    "(year|month|week|day|hour|minute|sample|point)s?|clock",
    re.IGNORECASE,
)


def holds_times(table: Table, column: str) -> bool:
    return bool(_CERTAIN.fullmatch(column)) or times.is_date(table[column]) or times.is_clock(table[column])


def may_hold_times(table: Table, column: str) -> bool:
    return holds_times(table, column) or bool(_LIKELY.fullmatch(column))


def time_columns(
    table: Table, owner: np.ndarray, inputs: Inputs, layout: Layout | None, edition: int, taken: Collection[str]
) -> list[str]:
    """The columns that order the points, a date before a clock. Those that are `taken` have another role."""
    if inputs.time_column:
        return table.columns([inputs.time_column], "--time-column")
    if layout and layout.key_column:
        wanted = layout.tables.get("paths", {}).get("times", [layout.key_column])
        usual = len(wanted) == 1 and table.find(*wanted, *(name for name in _USUAL if table.find(name) not in taken))
        cure = "the times in training; --time-column names another"
        return [usual] if usual else [table.column(name, cure) for name in wanted]
    usual = table.find(*_USUAL)
    if layout or edition == 1:
        return [usual] if usual and (edition == 1 or usual not in taken) else []
    first = np.unique(owner, return_index=True)[1][owner]
    free = [name for name in dict.fromkeys(table.header) if name not in taken]
    free = [name for name in free if (table[name] != table[name][first]).any()]
    found = _beside(table, owner, usual, free) if usual else _found(table, owner, free, inputs.date_order)
    if found and found != [usual]:
        cure = "See --time-column, or for the order of the file --ignore."
        table.notes.append(f"{table.name}: took {' and '.join(map(repr, found))} as the time. {cure}")
    return found


def _days(table: Table, columns: list[str]) -> list[str]:
    """The columns of dates, also of such as 20240131."""
    return [name for name in columns if times.is_date(table[name]) or name.lower() == "date"]


def _beside(table: Table, owner: np.ndarray, usual: str, free: list[str]) -> list[str]:
    """A column with one of the usual names may count within a day, or be a measurement such as a temperature T."""
    days = [name for name in _days(table, free) if name != usual and _CERTAIN.fullmatch(name)]
    if len(days) != 1 or times.is_date(table[usual]) or (table[days[0]] == "").any():
        return [usual]
    if pd.DataFrame({"path": owner, "day": table[days[0]]}).duplicated().any() or usual.lower().startswith("time"):
        return [days[0], usual]
    return _one_of(table, owner, [usual, days[0]], None)


def _found(table: Table, owner: np.ndarray, free: list[str], date_order: str | None) -> list[str]:
    dates = _days(table, free)
    clocks = [name for name in free if times.is_clock(table[name])]
    if len(dates) == len(clocks) == 1 and ":" not in table[dates[0]][0]:
        return dates + clocks
    numbers = [name for name in free if numerals.share_of_numbers(table[name]) == 1]
    named = [name for name in free if _CERTAIN.fullmatch(name) and name in (*clocks, *numbers) and name not in dates]
    named += [name for name in clocks if name not in named and _LIKELY.fullmatch(name)]
    named = [name for name in named if name in clocks or not np.isnan(table.numbers(name)).any()]
    likely = [name for name in free if name in clocks or _LIKELY.fullmatch(name) or ":" in table[name][0]]
    return _one_of(table, owner, dates + named, date_order) or _rising(table, owner, likely)


def _one_of(table: Table, owner: np.ndarray, columns: list[str], date_order: str | None) -> list[str]:
    """The first of some columns of times, if it makes no difference which."""
    orders = (ordered(replace(table, settings={}), owner, [name], date_order) for name in columns[1:] and columns)
    if len({order.tobytes() for order in orders}) > 1:
        raise InputError(
            f"{table.name}: {listing(map(repr, columns))} may each be the time. Name it with --time-column."
        )
    return columns[:1]


def _rising(table: Table, owner: np.ndarray, columns: list[str]) -> list[str]:
    """A column that is named like a time and rises along every path. One that does not rise gets a note."""
    for name in columns:
        steps = pd.Series([-1])
        with suppress(InputError):
            steps = pd.Series(next(iter(times.readings(table, name, None).values()))).groupby(owner).diff().dropna()
        if (steps > 0).all():
            return [name]
        if (steps < 0).any():
            cure = f"If it is the time, pass --time-column {name}."
            table.notes.append(f"{table.name}: {name!r} is a feature, and points are in the order of the file. {cure}")
    return []


def ordered(
    table: Table, owner: np.ndarray, columns: list[str], date_order: str | None, trained: str | None = None
) -> np.ndarray:
    """The rows, path by path and in the order of time. Where dates have two readings, that of training holds."""
    return np.lexsort([*(read_times(table, owner, name, date_order, trained) for name in columns[::-1]), owner])


def read_times(table: Table, owner: np.ndarray, column: str, date_order: str | None, trained: str | None) -> np.ndarray:
    """A column's one reading, or any of several that put each owner's rows in the same order."""
    found = times.readings(table, column, date_order)
    found = {trained: found[trained]} if trained in found else found
    if len({np.lexsort((values, owner)).tobytes() for values in found.values()}) > 1:
        flags = " or ".join(f"--date-order {order}" for order in found)
        cause = "the order of these dates depends on which part is the day"
        raise InputError(f"{table.name}, column {column!r}: {cause}. Pass {flags}.")
    if len(found) == 1 and "" not in found:
        table.settings["date_order"] = next(iter(found))
    return next(iter(found.values()))


def past_midnight(table: Table, owner: np.ndarray, column: str, order: np.ndarray) -> np.ndarray:
    """Mend an order by the clock alone, for each path whose rows run on from one day into the next."""
    clock = pd.Series(times.readings(table, column, None)[""])
    steps = clock.groupby(owner).diff().fillna(0)
    wraps = (steps < -times.DAY / 2) & (steps > -times.DAY)
    steady = (wraps | steps.between(0, times.DAY / 2)).groupby(owner).transform("all")
    if (wraps & steady).any():
        table.notes.append(f"{table.name}: where {column!r} falls by over 12 hours, a path goes on into the next day.")
        order = np.lexsort((clock + times.DAY * (wraps & steady).groupby(owner).cumsum(), owner))
    if ((clock[order].groupby(owner[order]).diff() > times.DAY / 2) & ~steady[order]).any():
        table.notes.append(
            f"{table.name}: {column!r} leaps by over 12 hours. If a path passes midnight, add its dates."
        )
    return order


def elapsed(table: Table, owner: np.ndarray, columns: list[str], date_order: str | None, named: bool) -> np.ndarray:
    """Each point's time since its path began, from a table that is in order. `date_order` is training's, or `named`."""
    within, parts = np.r_[False, owner[1:] == owner[:-1]], []
    for column in columns:
        found = times.seconds(table, column, date_order if named else None)
        steps = {name: np.diff(values, prepend=0) * within for name, values in found.items()}
        order = date_order if date_order in steps else min(steps, key=lambda name: np.abs(steps[name]).sum())
        if order != date_order and any(not np.array_equal(other, steps[order]) for other in steps.values()):
            table.notes.append(f"{table.name}: {column!r} is read as --date-order {order}, which makes paths shortest.")
        parts.append(steps[order])
    if times.is_clock(table[columns[-1]]):
        gaps = sum(parts) % (times.DAY / 1e9) if len(parts) == 1 and (parts[0] < 0).any() else sum(parts)
    else:
        # Numbers beside a date have no known unit, so the step into a new day is left open.
        gaps = np.where(parts[0], 0, parts[1]) if len(parts) > 1 else parts[0]
    _check_steps(table, columns[-1], np.asarray(gaps), owner)
    return pd.Series(_without_ties(np.asarray(gaps).clip(0), within, owner)).groupby(owner).cumsum().to_numpy()


def _check_steps(table: Table, column: str, gaps: np.ndarray, owner: np.ndarray) -> None:
    """Refuse a time that is so far from the rest of its path that the other steps would be lost to rounding."""
    usual = pd.Series(gaps).where(gaps > 0).groupby(owner).transform("median").to_numpy()
    if len(rows := np.flatnonzero(gaps > _LONGEST_STEP * usual)):
        row = int(rows[0])
        # If the first step of a path is too long, its first point is the one that lies apart.
        row -= row == 1 or owner[row - 2] != owner[row]
        cause = f"the time {table[column][row]!r} is too far from the other times of its path"
        raise table.mistake(row, column, f"{cause}. If it is a fill value, correct it or remove the row.")


def _without_ties(gaps: np.ndarray, within: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Points that share a time, as under a coarse clock, divide the step to the next time evenly.

    A path whose points all share one time keeps steps of 0.
    """
    if gaps[within].all():
        return gaps
    # A run of ties ends with the step that leaves it, or with its path.
    runs = pd.Series(gaps).groupby(np.roll((gaps > 0) | ~within | ~np.roll(within, -1), 1).cumsum())
    even = runs.transform("mean").where(lambda steps: steps > 0)
    return even.groupby(owner).ffill().fillna(0.0).to_numpy() * within
