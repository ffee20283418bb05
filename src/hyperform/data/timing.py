"""The order of each path's points: how their times are read.

Throughout, `owner` has the index of the path that each row of the table belongs to.
"""

import numpy as np
import pandas as pd

from hyperform.errors import InputError
from hyperform.io import times
from hyperform.io.table import Table

# A time step may be at most this many times the median step of its path.
_MAX_STEP_RATIO = 1e12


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
    raise table.cell_error(row, column, f"{cause}. If it is a fill value, correct it or remove the row.")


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
