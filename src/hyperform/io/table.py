"""A user's table, in which every cell stays text until the role of its column is known."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hyperform.errors import InputError, listing, suggestion
from hyperform.io import numerals
from hyperform.options import OptionValues


def canonical(text: str) -> str:
    """Normalise text that programs write in two ways: "1.0" becomes "1", and accents are composed (Unicode NFC)."""
    integer = text.removesuffix(".0")
    return integer if integer.lstrip("-").isdigit() else unicodedata.normalize("NFC", text)


def respelled(cells: np.ndarray) -> np.ndarray:
    """Return a column with every cell in its `canonical` spelling."""
    codes, texts = pd.factorize(cells)
    return np.array(list(map(canonical, texts)), dtype=object)[codes]


def unified(cells: np.ndarray) -> np.ndarray:
    """Return a column of ids in which an id that occurs in several spellings always has the shortest of them.

    Unlike `respelled`, this leaves an id that has only one spelling unchanged.
    """
    codes, texts = pd.factorize(cells)
    keys = list(map(canonical, texts))
    if len(set(keys)) == len(keys):
        return cells
    # Later entries overwrite earlier ones, so the dictionary keeps the shortest spelling of each key.
    longest_first = sorted(zip(keys, texts, strict=True), key=lambda pair: -len(pair[1]))
    shortest = dict(longest_first)
    return np.array([shortest[key] for key in keys], dtype=object)[codes]


@dataclass
class Table:
    """Cells as stripped text, with the file name and line numbers that a message needs to locate a cell.

    Attributes:
        name: What messages call the table.
        header: The names of the columns.
        cells: `[rows, columns]` of str.
        lines: The line of each row in the file, counted from 1.
        decimal: The decimal mark, if it is known.
        header_line: The line of the header, or 0 if the header is not a line of a file.
        notes: Remarks for the user about how the table was read.
        settings: The options that were used to read it, which a run stores.
        spaced: Whether its cells were separated by spaces.
    """

    name: str
    header: list[str]
    cells: np.ndarray
    lines: np.ndarray
    decimal: str | None = None
    header_line: int = 1
    notes: list[str] = field(default_factory=list)
    settings: OptionValues = field(default_factory=dict)
    spaced: bool = False

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, column: str) -> np.ndarray:
        """Return a view of the column that has exactly this name."""
        indices = [index for index in self._column_indices[column.casefold()] if self.header[index] == column]
        if len(indices) > 1:
            raise InputError(
                f"{self.name}: two columns are named {column!r}. Rename one of them, or if row {self.header_line} "
                "is not the header, say how many lines come before it with --skip-rows."
            )
        return self.cells[:, indices[0]]

    @cached_property
    def _column_indices(self) -> dict[str, list[int]]:
        """The indices of the columns, by their case-folded name."""
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            indices.setdefault(name.casefold(), []).append(index)
        return indices

    def find(self, *names: str | None) -> str | None:
        """Find the first of these names in the header, ignoring case, and return it as the header spells it."""
        for name in filter(None, names):
            matches = [self.header[index] for index in self._column_indices.get(name.strip().casefold(), [])]
            if matches:
                return name if name in matches else matches[0]
        return None

    def column(self, name: str, wanted_by: str) -> str:
        """Like `find`, for a required column. `wanted_by` is the option or purpose that the error message names."""
        spelling = self.find(name)
        if spelling is not None:
            return spelling
        # If the name occurs in one of the first rows, that row is probably the real header.
        first_rows = zip(self.lines[:20], self.cells, strict=False)
        likely_headers = [line for line, row in first_rows if name.strip().casefold() in map(str.casefold, row)]
        advice = ""
        if likely_headers and self.header_line:
            advice = f" If the header is row {likely_headers[0]}, pass --skip-rows {likely_headers[0] - 1}."
        raise InputError(
            f"{self.name} has no column {name!r} ({wanted_by}).{suggestion(name, self.header)} "
            f"Its header, in row {self.header_line}, has: {listing(self.header)}.{advice}"
        )

    def columns(self, names: Iterable[str] | None, wanted_by: str) -> list[str]:
        """Find the required columns that an option lists, without duplicates.

        Each value may hold several names separated by commas, unless the whole value is the name of a column.
        """
        columns = []
        for value in names or ():
            parts = [value] if self.find(value) else value.split(",")
            columns += [self.column(part, wanted_by) for part in parts if part.strip()]
        return list(dict.fromkeys(columns))

    def cell_error(self, row: int, column: str, cause: str) -> InputError:
        """Build the error for one cell, which names the file, the line and the column."""
        return InputError(f"{self.name}, row {self.lines[row]}, column {column!r}: {cause}")

    def filled(self, column: str, what: str) -> np.ndarray:
        """Return a column that must have no empty cell.

        `what` is what messages call a cell. Unless it is "time", the cells are ids, and are also checked by `ids`.
        """
        empty_rows = np.flatnonzero(self[column] == "")
        if len(empty_rows):
            raise self.cell_error(empty_rows[0], column, f"the {what} is empty.")
        return self[column] if what == "time" else self.ids(column)

    def ids(self, column: str) -> np.ndarray:
        """Return a column of ids, after checking that none was rounded, which would merge different items."""
        rounded = numerals.rounded_rows(self[column])
        if len(rounded):
            cause = f"the id {self[column][rounded[0]]!r} is a floating-point number that may have lost digits."
            advice = "Export the ids from their source again, as text or as integers."
            raise self.cell_error(rounded[0], column, f"{cause} {advice}")
        return self[column]

    def numbers(self, column: str, cure: str = "Fix or empty the cell.") -> np.ndarray:
        """Parse a column as float64, with NaN for missing values. `cure` is the advice for a cell that is no number."""
        try:
            return numerals.parse(self[column], self.decimal, lambda: self._inferred_mark)
        except numerals.NotANumber as error:
            raise self.cell_error(error.row, column, f"{error} {error.advice or cure}") from None

    def mark(self) -> str | None:
        """Return the decimal mark that was given or inferred, which a table made from this one should inherit."""
        return self.decimal or self._inferred_mark

    @cached_property
    def _inferred_mark(self) -> str | None:
        """The decimal mark, if the first 10,000 rows of all columns together leave no doubt about it."""
        return numerals.shown_mark(pd.unique(self.cells[:10_000].ravel()))

    def take(self, rows: np.ndarray) -> "Table":
        """Return a table of only these rows."""
        return replace(self, cells=self.cells[rows], lines=self.lines[rows], decimal=self.mark())

    def per_item(self, key: str, columns: list[str]) -> "Table":
        """Collapse the table to one row for each distinct value of the column `key`.

        In each of `columns`, an item gets its first non-empty cell, and its other non-empty cells must agree with
        that. In the other columns, it gets the cells of its first row.
        """
        item_of_row, _ = pd.factorize(self[key])
        _, first_rows = np.unique(item_of_row, return_index=True)
        items = self.take(first_rows)
        for column in columns:
            cells = self[column]
            rows = np.flatnonzero(cells != "")
            # R writes NA on the rows that do not repeat a label, so NA is a value only if the item has no other.
            is_na = pd.Series(cells[rows]).isin(("NA", "NaN", "#N/A"))
            rows = rows[~is_na | is_na.groupby(item_of_row[rows]).transform("all")]
            items_with_value, first = np.unique(item_of_row[rows], return_index=True)
            item_values = items[column]
            item_values[items_with_value] = cells[rows[first]]
            for row in rows[cells[rows] != item_values[item_of_row[rows]]]:
                value = cells[row]
                first_value = item_values[item_of_row[row]]
                if canonical(value).casefold() != canonical(first_value).casefold():
                    raise self.cell_error(
                        row, column, f"{self[key][row]!r} has {value!r} here, but {first_value!r} above."
                    )
        return items

    def has_numbered_header(self) -> bool:
        """Whether the columns are named 0, 1, 2 and so on, as pandas names columns that have no names."""
        return self.header == list(map(str, range(len(self.header))))

    def with_header_as_row(self, header: list[str] | None = None) -> "Table":
        """For a file without a header: return a table in which the first line is data, under these column names.

        By default, the columns are named 1, 2 and so on.
        """
        header = header or [str(position) for position in range(1, len(self.header) + 1)]
        cells = np.vstack([np.array(self.header, dtype=object), self.cells])
        return replace(self, header=header, cells=cells, lines=np.append(self.header_line, self.lines), header_line=0)

    def with_column(self, column: str, cells: np.ndarray) -> "Table":
        """Return a table in which the cells of one column are replaced."""
        if (cells == self[column]).all():
            return self
        changed = replace(self, cells=self.cells.copy())
        changed[column][:] = cells
        return changed
