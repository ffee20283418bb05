"""A user's table. Every cell is text until its column's role is known."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hyperform.errors import InputError, listing, suggestion
from hyperform.io import numerals


def canonical(text: str) -> str:
    """One spelling for what programs write in two: accents may be stored either way, and 1.0 is 1."""
    return whole if (whole := text.removesuffix(".0")).lstrip("-").isdigit() else unicodedata.normalize("NFC", text)


def respelled(cells: np.ndarray) -> np.ndarray:
    """A column with each cell in its `canonical` spelling."""
    codes, texts = pd.factorize(cells)
    return np.array(list(map(canonical, texts)), dtype=object)[codes]


def unified(cells: np.ndarray) -> np.ndarray:
    """Ids, of which any that occurs in two spellings is now always in the shorter. The others stay as they are."""
    codes, texts = pd.factorize(cells)
    keys = list(map(canonical, texts))
    if len(set(keys)) == len(keys):
        return cells
    shortest = dict(sorted(zip(keys, texts, strict=True), key=lambda pair: -len(pair[1])))
    return np.array([shortest[key] for key in keys], dtype=object)[codes]


@dataclass
class Table:
    """Cells as stripped text, with what a message needs to say where each one is."""

    name: str
    header: list[str]
    cells: np.ndarray  # [rows, columns] of str
    lines: np.ndarray  # each row's line in the file, from 1
    decimal: str | None = None  # the decimal mark, if the user has named it
    header_line: int = 1
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # how it was read, which a run remembers
    spaced: bool = False  # blanks parted its cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, column: str) -> np.ndarray:
        places = [place for place in self._places[column.casefold()] if self.header[place] == column]
        if len(places) > 1:
            raise InputError(
                f"{self.name}: two columns are named {column!r}. Rename one of them, or if row {self.header_line} "
                "is not the header, say how many lines come before it with --skip-rows."
            )
        return self.cells[:, places[0]]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.header):
            places.setdefault(name.casefold(), []).append(place)
        return places

    def find(self, *names: str | None) -> str | None:
        """The header's spelling of the first of these names that it has, in any letter case."""
        for name in filter(None, names):
            alike = [self.header[place] for place in self._places.get(name.strip().casefold(), [])]
            if alike:
                return name if name in alike else alike[0]
        return None

    def column(self, name: str, wanted_by: str) -> str:
        """Find a column that must be there. If it is not, the message says what it is `wanted_by`."""
        if (found := self.find(name)) is None:
            rows = zip(self.lines[:20], self.cells, strict=False)
            below = [line for line, row in rows if name.strip().casefold() in map(str.casefold, row)]
            cure = f" If the header is row {below[0]}, pass --skip-rows {below[0] - 1}." if below else ""
            raise InputError(
                f"{self.name} has no column {name!r} ({wanted_by}).{suggestion(name, self.header)} "
                f"Its header, in row {self.header_line}, has: {listing(self.header)}.{cure if self.header_line else ''}"
            )
        return found

    def columns(self, names: Iterable[str] | None, wanted_by: str) -> list[str]:
        """The columns that a flag names. Commas part names, unless the whole is a column's name."""
        parts = (part for name in names or () for part in ([name] if self.find(name) else name.split(",")))
        return list(dict.fromkeys(self.column(part, wanted_by) for part in parts if part.strip()))

    def mistake(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.name}, row {self.lines[row]}, column {column!r}: {cause}")

    def filled(self, column: str, what: str) -> np.ndarray:
        """A column of times, or of ids of any kind, that must have no empty cell."""
        for row in np.flatnonzero(self[column] == "")[:1]:
            raise self.mistake(row, column, f"the {what} is empty.")
        return self[column] if what == "time" else self.ids(column)

    def ids(self, column: str) -> np.ndarray:
        """A column of ids, none of which may have been rounded: that would merge different items."""
        if len(rows := numerals.rounded_rows(self[column])):
            cause = f"the id {self[column][rows[0]]!r} is a floating-point number that may have lost digits."
            cure = "Export the ids from their source again, as text or as integers."
            raise self.mistake(rows[0], column, f"{cause} {cure}")
        return self[column]

    def numbers(self, column: str, cure: str = "Mend or empty the cell.") -> np.ndarray:
        """A column as float64, with NaN where a value is missing."""
        try:
            return numerals.parse(self[column], self.decimal, lambda: self._shown_mark)
        except numerals.NotANumber as error:
            raise self.mistake(error.row, column, f"{error} {error.cure or cure}") from None

    def mark(self) -> str | None:
        """The decimal mark for a table that is cut from this one."""
        return self.decimal or self._shown_mark

    @cached_property
    def _shown_mark(self) -> str | None:
        """The decimal mark, if the table as a whole leaves no doubt of it."""
        return numerals.shown_mark(pd.unique(self.cells[:10_000].ravel()))

    def take(self, rows: np.ndarray) -> "Table":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows], decimal=self.mark())

    def per_item(self, key: str, columns: list[str]) -> "Table":
        """A row for each value of `key`. In each of `columns`, its rows must be empty or agree."""
        owner = pd.factorize(self[key])[0]
        items = self.take(np.unique(owner, return_index=True)[1])
        for name in columns:
            filled = np.flatnonzero(self[name] != "")
            # R writes NA on the rows that do not repeat a label.
            marked = pd.Series(self[name][filled]).isin(("NA", "NaN", "#N/A"))
            filled = filled[~marked | marked.groupby(owner[filled]).transform("all")]
            present, first = np.unique(owner[filled], return_index=True)
            items[name][present] = self[name][filled[first]]
            for row in filled[self[name][filled] != items[name][owner[filled]]]:
                own, other = self[name][row], items[name][owner[row]]
                if canonical(own).casefold() != canonical(other).casefold():
                    raise self.mistake(row, name, f"{self[key][row]!r} has {own!r} here, but {other!r} above.")
        return items

    def with_header_as_row(self, header: list[str]) -> "Table":
        """The table of a file that has no header."""
        cells = np.vstack([np.array(self.header, dtype=object), self.cells])
        return replace(self, header=header, cells=cells, lines=np.append(self.header_line, self.lines), header_line=0)

    def with_column(self, column: str, cells: np.ndarray) -> "Table":
        """The table with other cells in one column."""
        if (cells == self[column]).all():
            return self
        changed = replace(self, cells=self.cells.copy())
        changed[column][:] = cells
        return changed
