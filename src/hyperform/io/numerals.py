"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

# What stands for a missing value in a column of numbers, in any letter case. In other columns these are text.
MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."])

_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _pattern(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)"
    return re.compile(rf"[-+{_MINUS}]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_WITH_MARK = {".": _pattern(".", "," + _SPACES), ",": _pattern(",", "." + _SPACES)}
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_WHOLE = re.compile(rf"[-+{_MINUS}]?\d+([.,]0*)?")
# A large number with five decimals or more, or with over 15 digits. R also writes the exact id 100000 as 1e+05.
_ROUNDED = re.compile(r"-?\d([.,]\d{5,}e\+(0[7-9]|1[0-4])|([.,]\d+)?e\+(1[5-9]|[2-9]\d))", re.IGNORECASE)
_LARGEST = float(np.finfo(np.float32).max)


class NotANumber(ValueError):
    def __init__(self, row: int, cause: str, cure: str = "") -> None:
        super().__init__(cause)
        self.row, self.cure = row, cure


def _marks(text: str) -> set[str]:
    return {mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text)}


def is_number(text: str) -> bool:
    return bool(_marks(text) or _INFINITE.fullmatch(text))


def is_whole(text: str) -> bool:
    return bool(_WHOLE.fullmatch(text))


def rounded_rows(cells: np.ndarray) -> np.ndarray:
    """The rows whose cell is a whole number that has lost digits in a float, as 1.23457E+18 has."""
    if "+" not in "".join(cells):
        return np.arange(0)
    codes, texts = pd.factorize(cells)
    return np.flatnonzero(np.array([bool(_ROUNDED.fullmatch(text)) for text in texts])[codes])


def share_of_numbers(cells: np.ndarray) -> float:
    """The share of numbers among the cells that are not missing. With no such cell it is 1."""
    codes, texts = pd.factorize(cells[:: max(1, len(cells) // 5000)])
    kinds = [np.nan if text.lower() in MISSING else is_number(text) for text in texts]
    present = np.array(kinds, dtype=float)[codes]
    return float(np.nanmean(present)) if not np.isnan(present).all() else 1.0


def shown_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some of the texts can only be read with it, and none only with the other."""
    shown = {mark for marks in map(_marks, texts) if len(marks) == 1 for mark in marks}
    return shown.pop() if len(shown) == 1 else None


def parse(cells: np.ndarray, mark: str | None, elsewhere: Callable[[], str | None]) -> np.ndarray:
    """A column as float64, with NaN for what is missing.

    The decimal mark is `mark`, else the one that the column shows, else the one shown `elsewhere`. With none
    of them, 1.234 is near one, and 1,234 is refused.
    """
    codes, texts = pd.factorize(cells)

    def mistake(index: int, cause: str, cure: str = "") -> NotANumber:
        return NotANumber(int(np.argmax(codes == index)), f"{texts[index]!r} {cause}", cure)

    if mark is None and any("," in text or "." in text for text in texts):
        mark = shown_mark(texts) or elsewhere()
        for index in (index for index, text in enumerate(texts) if not mark and "," in text and _marks(text)):
            cure = "Name the decimal mark with --decimal . or --decimal ,"
            raise mistake(index, "has a comma that may be a decimal mark or part thousands.", cure)
    mark = mark or "."
    plain = str.maketrans({**dict.fromkeys(".," + _SPACES), mark: ".", _MINUS: "-"})
    values = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        if _WITH_MARK[mark].fullmatch(text) or _INFINITE.fullmatch(text):
            values[index] = float(text.translate(plain))
            if abs(values[index]) > _LARGEST:
                raise mistake(index, "is infinite, or too large to compute with.", "Mend or empty the cell.")
        elif text.lower() not in MISSING:
            raise mistake(
                index, f"is not a number with the decimal mark {mark!r}." if _marks(text) else "is not a number."
            )
    return values[codes]
