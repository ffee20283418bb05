"""Parsing numbers as people and spreadsheets write them, with a decimal point or comma and thousands separators."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

# What stands for a missing value in a numeric column, in any letter case. In other columns these are ordinary text.
MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."])

_MINUS = "\N{MINUS SIGN}"
# The thousands separators that can never be a decimal mark.
_SEPARATORS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _number_pattern(decimal_mark: str, separators: str) -> re.Pattern[str]:
    """Compile the pattern of a number with this decimal mark and any of these thousands separators."""
    integer_part = rf"(\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)"
    mantissa = rf"({integer_part}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return re.compile(rf"[-+{_MINUS}]?{mantissa}([eE][-+]?\d+)?", re.ASCII)


_NUMBER_BY_MARK = {".": _number_pattern(".", "," + _SEPARATORS), ",": _number_pattern(",", "." + _SEPARATORS)}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(rf"[-+{_MINUS}]?\d+([.,]0*)?")
# A large number in scientific notation, with five decimals or more, or with over 15 digits. A shorter one does not
# count, because R writes the exact id 100000 as 1e+05.
_ROUNDED_INTEGER = re.compile(r"-?\d([.,]\d{5,}e\+(0[7-9]|1[0-4])|([.,]\d+)?e\+(1[5-9]|[2-9]\d))", re.IGNORECASE)
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class NotANumber(ValueError):
    """A cell cannot be parsed as a number. `row` is its index, and `advice` says how to fix it, if that is known."""

    def __init__(self, row: int, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.row = row
        self.advice = advice


def _possible_marks(text: str) -> set[str]:
    """Return the decimal marks with which the text is a valid number: none, one or both."""
    return {mark for mark, pattern in _NUMBER_BY_MARK.items() if pattern.fullmatch(text)}


def is_number(text: str) -> bool:
    return bool(_possible_marks(text) or _INFINITY.fullmatch(text))


def is_whole(text: str) -> bool:
    return bool(_WHOLE_NUMBER.fullmatch(text))


def rounded_rows(cells: np.ndarray) -> np.ndarray:
    """Return the rows whose cell is an integer that lost digits when it was stored as a float, such as 1.23457E+18."""
    if "+" not in "".join(cells):
        return np.arange(0)
    codes, texts = pd.factorize(cells)
    is_rounded = np.array([bool(_ROUNDED_INTEGER.fullmatch(text)) for text in texts])
    return np.flatnonzero(is_rounded[codes])


def share_of_numbers(cells: np.ndarray) -> float:
    """Estimate the fraction of the non-missing cells that are numbers, from a sample. It is 1 if all are missing."""
    stride = max(1, len(cells) // 5000)
    codes, texts = pd.factorize(cells[::stride])
    verdicts = [np.nan if text.lower() in MISSING else is_number(text) for text in texts]
    is_numeric = np.array(verdicts, dtype=float)[codes]
    return 1.0 if np.isnan(is_numeric).all() else float(np.nanmean(is_numeric))


def shown_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that some of the texts require, or None if none requires one or if they disagree."""
    required: set[str] = set()
    for marks in map(_possible_marks, texts):
        if len(marks) == 1:
            required |= marks
    return required.pop() if len(required) == 1 else None


def parse(cells: np.ndarray, mark: str | None, fallback_mark: Callable[[], str | None]) -> np.ndarray:
    """Parse a column of text as float64, with NaN for missing values.

    The decimal mark is `mark` if that is given, else the one that the column requires, else the result of
    `fallback_mark`. If none of these decides it, the point in 1.234 is a decimal mark, and 1,234 is refused.

    Raises:
        NotANumber: A cell is not a number, is ambiguous, or is too large for float32.
    """
    codes, texts = pd.factorize(cells)

    def error_at(index: int, cause: str, advice: str = "") -> NotANumber:
        first_row = int(np.argmax(codes == index))
        return NotANumber(first_row, f"{texts[index]!r} {cause}", advice)

    if mark is None and any("," in text or "." in text for text in texts):
        mark = shown_mark(texts) or fallback_mark()
        if not mark:
            for index, text in enumerate(texts):
                if "," in text and _possible_marks(text):
                    advice = "Name the decimal mark with --decimal . or --decimal ,"
                    raise error_at(index, "has a comma that may be a decimal mark or a thousands separator.", advice)
    mark = mark or "."

    # Delete the thousands separators, and use Python's decimal point and minus sign.
    to_python_syntax = str.maketrans({**dict.fromkeys(".," + _SEPARATORS), mark: ".", _MINUS: "-"})
    values = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        if _NUMBER_BY_MARK[mark].fullmatch(text) or _INFINITY.fullmatch(text):
            values[index] = float(text.translate(to_python_syntax))
            if abs(values[index]) > _FLOAT32_MAX:
                raise error_at(index, "is infinite, or too large to compute with.", "Fix or empty the cell.")
        elif text.lower() not in MISSING:
            cause = f"is not a number with the decimal mark {mark!r}." if _possible_marks(text) else "is not a number."
            raise error_at(index, cause)
    return values[codes]
