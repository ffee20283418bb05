"""Parsing a column of numbers, clock times or dates into numbers that have the same order.

A date such as 01/02/2024 is ambiguous. So `readings` and `seconds` return every interpretation that fits the whole
column, keyed by its date order: "dmy", "mdy" or "ymd", or "" for a column that needs no order.
"""

import re
import warnings
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pandas as pd

from hyperform.io import numerals
from hyperform.io.table import Table

DAY = 86_400 * 10**9  # in nanoseconds
# The groups are the hours, the minutes, the seconds, their fraction, and the "a" or "p" of a.m. or p.m.
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d|60)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)
# The groups are the first number, the separator, the second and third numbers, and the time of day.
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d?)(?:[T, ]+(\d+:.*))?")
_DATE_WITH_MONTH_NAME = re.compile(
    r"(?=.*\d{4}|\d\d?-\w+-\d\d).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*", re.IGNORECASE
)
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d.*)?)?|\d{8}T\d.*")
_DATE_COLUMN_NAME = re.compile("date|day", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
# A float64 distinguishes any two numbers that have at most this many digits.
_FLOAT64_DIGITS = 15


def is_clock(cells: np.ndarray) -> bool:
    """Whether a column holds times of day, such as 13:45."""
    return _mostly_match(cells, _CLOCK)


def is_date(cells: np.ndarray) -> bool:
    """Whether a column holds dates, with or without a time of day."""
    return _mostly_match(cells, _NUMERIC_DATE, _ISO_DATE, _DATE_WITH_MONTH_NAME)


def _mostly_match(cells: np.ndarray, *patterns: re.Pattern[str]) -> bool:
    """Whether over 80% of the first 100 cells match one of the patterns.

    One bad cell must not hide a column of times. Parsing the column will report that cell.
    """
    sample = cells[:100]
    match_count = sum(any(pattern.fullmatch(text) for pattern in patterns) for text in sample)
    return match_count > 0.8 * len(sample)


def readings(table: Table, column: str, order: str | None) -> dict[str, np.ndarray]:
    """Return each interpretation of a column as numbers that sort as the times do.

    Clock times become nanoseconds since midnight, and dates become ranks. If `order` is given, no other date order
    is tried.

    Raises:
        InputError: No interpretation fits every cell.
    """
    codes, texts = pd.factorize(table.filled(column, "time"))
    if numerals.share_of_numbers(table[column]) > 0.5:
        candidates = {"": _parse_numbers(table, column, texts, _ranks)[codes]}
    elif all(map(_CLOCK.fullmatch, texts)):
        candidates = {"": _parse_clocks(texts)[codes]}
    else:
        candidates = {name: _ranks(dates)[codes] for name, dates in _parse_dates(texts, order).items()}
    bad_rows = {name: np.flatnonzero(np.isnan(values)) for name, values in candidates.items()}
    fewest_bad_rows = min(bad_rows.values(), key=len)
    if len(fewest_bad_rows):
        row = fewest_bad_rows[0]
        cause = f"{table[column][row]!r} is not a time. Write a number, or a date as in 2024-01-31 13:45:00."
        raise table.cell_error(row, column, cause)
    return {name: values for name, values in candidates.items() if not len(bad_rows[name])}


def seconds(table: Table, column: str, order: str | None) -> dict[str, np.ndarray]:
    """Like `readings`, but return seconds since an arbitrary start. Plain numbers stay in their own unit."""
    codes, texts = pd.factorize(table[column])
    if numerals.share_of_numbers(table[column]) > 0.5:
        # In a column that is named like a date, numbers such as 20240131 are dates.
        days = pd.to_datetime(pd.Series(texts), format="%Y%m%d", errors="coerce")
        have_eight_digits = set(map(len, texts)) == {8}
        if have_eight_digits and days.dt.year.between(1800, 2200).all() and _DATE_COLUMN_NAME.search(column):
            return {"": (days - days[0]).dt.total_seconds().to_numpy()[codes]}
        return {"": _parse_numbers(table, column, texts, _offsets_from_first)[codes]}
    if all(map(_CLOCK.fullmatch, texts)):
        return {"": _parse_clocks(texts)[codes] / 1e9}
    return {
        name: ((dates - dates[0]) / pd.Timedelta(1, "s")).to_numpy()[codes]
        for name, dates in _parse_dates(texts, order).items()
        if dates.notna().all()
    }


def _ranks(values: pd.Series | list[Decimal]) -> np.ndarray:
    """Return the dense rank of each value, or NaN for a missing value."""
    ranks, _ = pd.factorize(pd.Series(values), sort=True)
    return np.where(ranks < 0, np.nan, ranks)


def _offsets_from_first(numbers: list[Decimal]) -> np.ndarray:
    return np.array([float(number - numbers[0]) for number in numbers])


def _parse_numbers(
    table: Table, column: str, texts: np.ndarray, convert_exact: Callable[[list[Decimal]], np.ndarray]
) -> np.ndarray:
    """Return a float for each of the distinct `texts` of a numeric column.

    If some have too many digits for a float64, as timestamps in nanoseconds do, all are parsed exactly, and
    `convert_exact` turns them into floats that stay distinct.
    """
    is_first_occurrence = ~pd.Index(table[column], dtype=object).duplicated()
    values = table.numbers(column)[is_first_occurrence]
    if max(map(len, texts)) > _FLOAT64_DIGITS:
        with_points = [text.replace(table.mark() or ".", ".") for text in texts]
        if all(map(_PLAIN_NUMBER.fullmatch, with_points)):
            return convert_exact(list(map(Decimal, with_points)))
    return values


def _parse_clocks(texts: np.ndarray) -> np.ndarray:
    return np.array(list(map(_nanoseconds_since_midnight, texts)))


def _nanoseconds_since_midnight(clock: str) -> int:
    match = _CLOCK.fullmatch(clock)
    assert match is not None
    hours, minutes, whole_seconds, fraction, am_or_pm = match.groups("")
    hour = int(hours)
    if am_or_pm:
        hour = hour % 12 + (12 if am_or_pm.lower() == "p" else 0)
    total_seconds = hour * 3600 + int(minutes) * 60 + int(whole_seconds or 0)
    return total_seconds * 10**9 + int(fraction.ljust(9, "0")[:9])


def _parse_dates(distinct_texts: np.ndarray, order: str | None) -> dict[str, pd.Series]:
    """Parse dates in each date order that may apply. A text that does not fit an order becomes NaT."""
    texts = pd.Series(distinct_texts, dtype=object)
    iso_dates = _to_datetime(texts, "ISO8601")
    if iso_dates.notna().all():
        return {"": iso_dates}
    if _DATE_WITH_MONTH_NAME.fullmatch(texts[0]):
        has_month_name = [bool(_DATE_WITH_MONTH_NAME.fullmatch(text)) for text in texts]
        return {"": _to_datetime(texts.where(has_month_name), "mixed")}

    groups = texts.str.extract(f"^{_NUMERIC_DATE.pattern}$")
    days = groups[0] + " " + groups[2] + " " + groups[3]
    clock_codes, clocks = pd.factorize(groups[4].fillna("0:00"))
    clocks_on_one_day = _to_datetime("2000-01-01 " + pd.Series(clocks), "mixed")
    time_of_day = (clocks_on_one_day - pd.Timestamp("2000-01-01", tz="UTC")).to_numpy()[clock_codes]

    candidates = {"": iso_dates}
    for name in [order] if order else ["dmy", "mdy", "ymd"]:
        short_year_format = " ".join(f"%{letter}" for letter in name)
        long_year_format = short_year_format.replace("y", "Y")
        dates = _to_datetime(days, long_year_format).fillna(_to_datetime(days, short_year_format))
        candidates[name] = dates + time_of_day
    # Few people write a two-digit year first, so that order counts only if no other order fits.
    if not order and any(candidates[name].notna().all() for name in ("dmy", "mdy")):
        candidates["ymd"] = iso_dates
    return candidates


def _to_datetime(texts: pd.Series, date_format: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
