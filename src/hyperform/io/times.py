"""Columns of times, as numbers that keep their order."""

import re
import warnings
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from hyperform.io import numerals
from hyperform.io.table import Table

DAY = 86_400 * 10**9
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d|60)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)
_DATE = re.compile(r"(\d{4}|\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d?)(?:[T, ]+(\d+:.*))?")
_MONTH = re.compile(r"(?=.*\d{4}|\d\d?-\w+-\d\d).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*", re.I)
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d.*)?)?|\d{8}T\d.*")
_DATE_NAME = re.compile("date|day", re.IGNORECASE)
_PLAIN = re.compile(r"[-+]?\d+(\.\d*)?")
# A float64 tells apart any two numbers of so many digits.
_DIGITS = 15


def is_clock(cells: np.ndarray) -> bool:
    return _mostly(cells, _CLOCK)


def is_date(cells: np.ndarray) -> bool:
    return _mostly(cells, _DATE, _ISO, _MONTH)


def _mostly(cells: np.ndarray, *forms: re.Pattern[str]) -> bool:
    """A stray cell must not hide a column of times. Reading it will name that cell."""
    return sum(any(form.fullmatch(text) for form in forms) for text in cells[:100]) > 0.8 * len(cells[:100])


def readings(table: Table, column: str, order: str | None) -> dict[str, np.ndarray]:
    """Each way to read a column, under its order of day, month and year if it has one. Clocks give nanoseconds."""
    codes, texts = pd.factorize(table.filled(column, "time"))
    if numerals.share_of_numbers(table[column]) > 0.5:
        found = {"": _numbers(table, column, texts, _ranks)[codes]}
    elif all(map(_CLOCK.fullmatch, texts)):
        found = {"": np.array(list(map(_nanoseconds, texts)))[codes]}
    else:
        found = {name: _ranks(dates)[codes] for name, dates in _dates(pd.Series(texts, dtype=object), order).items()}
    faults = {name: np.flatnonzero(np.isnan(values)) for name, values in found.items()}
    for row in min(faults.values(), key=len)[:1]:
        cause = f"{table[column][row]!r} is not a time. Write a number, or a date as in 2024-01-31 13:45:00."
        raise table.mistake(row, column, cause)
    return {name: values for name, values in found.items() if not len(faults[name])}


def seconds(table: Table, column: str, order: str | None) -> dict[str, np.ndarray]:
    """The `readings` of a column from an arbitrary start, in seconds, or for plain numbers in their own unit."""
    codes, texts = pd.factorize(table[column])
    if numerals.share_of_numbers(table[column]) > 0.5:
        days = pd.to_datetime(pd.Series(texts), format="%Y%m%d", errors="coerce")
        if days.dt.year.between(1800, 2200).all() and set(map(len, texts)) == {8} and _DATE_NAME.search(column):
            return {"": (days - days[0]).dt.total_seconds().to_numpy()[codes]}
        return {"": _numbers(table, column, texts, lambda exact: np.array([float(n - exact[0]) for n in exact]))[codes]}
    if all(map(_CLOCK.fullmatch, texts)):
        return {"": np.array(list(map(_nanoseconds, texts)))[codes] / 1e9}
    found = _dates(pd.Series(texts, dtype=object), order)
    found = {name: dates for name, dates in found.items() if dates.notna().all()}
    return {name: ((dates - dates[0]) / pd.Timedelta(1, "s")).to_numpy()[codes] for name, dates in found.items()}


def _ranks(values: object) -> np.ndarray:
    ranks = pd.factorize(pd.Series(values), sort=True)[0]
    return np.where(ranks < 0, np.nan, ranks)


def _numbers(table: Table, column: str, texts: np.ndarray, of_long: Callable[[Any], np.ndarray]) -> np.ndarray:
    """A number for each of a column's distinct `texts`. Those with many digits go to `of_long` as decimals."""
    values = table.numbers(column)[~pd.Index(table[column], dtype=object).duplicated()]
    plain = [text.replace(table.mark() or ".", ".") for text in texts] if max(map(len, texts)) > _DIGITS else [""]
    return of_long(list(map(Decimal, plain))) if all(map(_PLAIN.fullmatch, plain)) else values


def _nanoseconds(clock: str) -> int:
    hours, minutes, seconds, fraction, half = _CLOCK.fullmatch(clock).groups("")  # type: ignore[union-attr]
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    return (hour * 3600 + int(minutes) * 60 + int(seconds or 0)) * 10**9 + int(fraction.ljust(9, "0")[:9])


def _dates(texts: pd.Series, order: str | None) -> dict[str, pd.Series]:
    def parsed(texts: pd.Series, form: str) -> pd.Series:
        with warnings.catch_warnings(action="ignore"):
            return pd.to_datetime(texts, format=form, errors="coerce", utc=True)

    if (dates := parsed(texts, "ISO8601")).notna().all():
        return {"": dates}
    if _MONTH.fullmatch(texts[0]):
        return {"": parsed(texts.where([bool(_MONTH.fullmatch(text)) for text in texts]), "mixed")}
    parts = texts.str.extract(f"^{_DATE.pattern}$")
    codes, clocks = pd.factorize(parts[4].fillna("0:00"))
    after = (parsed("2000-01-01 " + pd.Series(clocks), "mixed") - pd.Timestamp("2000-01-01", tz="UTC")).to_numpy()[
        codes
    ]
    day, found = parts[0] + " " + parts[2] + " " + parts[3], {"": dates}
    for name in [order] if order else ("dmy", "mdy", "ymd"):
        form = " ".join(f"%{letter}" for letter in name)
        found[name] = parsed(day, form.replace("y", "Y")).fillna(parsed(day, form)) + after
    # Few write a year of two digits first, and then only where nothing else fits.
    return found if order or not any(found[name].notna().all() for name in ("dmy", "mdy")) else found | {"ymd": dates}
