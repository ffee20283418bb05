"""The one reader of users' tables. Every cell is text until its column's role is known."""

import csv
import gzip
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO

import duckdb
import numpy as np
import pandas as pd

from hyperform.data import numerals
from hyperform.errors import InputError, listing, suggestion
from hyperform.options import Source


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

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, column: str) -> np.ndarray:
        if self.header.count(column) > 1:
            raise InputError(f"{self.name}: two columns are named {column!r}. Rename one of them.")
        return self.cells[:, self.header.index(column)]

    def find(self, *names: str | None) -> str | None:
        """The header's spelling of the first of these names that it has, in any letter case."""
        for name in filter(None, names):
            alike = [column for column in self.header if column.casefold() == name.strip().casefold()]
            if alike:
                return name if name in alike else alike[0]
        return None

    def column(self, name: str, wanted_by: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.name} has no column {name!r} ({wanted_by}).{suggestion(name, self.header)} "
                f"Its header, in row {self.header_line}, has: {listing(self.header)}."
            )
        return found

    def columns(self, names: Iterable[str] | None, wanted_by: str) -> list[str]:
        """The columns that a flag names. Commas part names, unless the whole is a column's name."""
        parts = (part for name in names or () for part in ([name] if self.find(name) else name.split(",")))
        return list(dict.fromkeys(self.column(part, wanted_by) for part in parts if part.strip()))

    def mistake(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.name}, row {self.lines[row]}, column {column!r}: {cause}")

    def filled(self, column: str, what: str) -> np.ndarray:
        """A column that must have no empty cell."""
        for row in np.flatnonzero(self[column] == "")[:1]:
            raise self.mistake(row, column, f"the {what} is empty.")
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
            present, first = np.unique(owner[filled], return_index=True)
            items[name][present] = self[name][filled[first]]
            for row in filled[self[name][filled] != items[name][owner[filled]]][:1]:
                other = items[name][owner[row]]
                raise self.mistake(row, name, f"{self[key][row]!r} has {self[name][row]!r} here, but {other!r} above.")
        return items

    def with_header_as_row(self, header: list[str]) -> "Table":
        """The table of a file that has no header."""
        cells = np.vstack([np.array(self.header, dtype=object), self.cells])
        return Table(self.name, header, cells, np.append(self.header_line, self.lines), self.decimal, 0, self.notes)


def read_table(source: Source, role: str, skip_rows: int | None = None, decimal: str | None = None) -> Table:
    """A delimited UTF-8 file, gzipped or not, or a DataFrame. `role` names a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"the {role} table", decimal)
    if not isinstance(source, str | Path):
        raise InputError(f"{role} must be a file's name or a DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        with _open(path) as text:
            return _parse(text, str(source), _delimiter(path, skip_rows), skip_rows, decimal)
    except UnicodeDecodeError as error:
        raise InputError(f'{source} is not UTF-8 text. Save it again as "CSV UTF-8".') from error
    except (OSError, EOFError) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from error


def _open(path: Path) -> IO[str]:
    return (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="")


def _delimiter(path: Path, skip_rows: int | None) -> str:
    # Only the delimiter is taken from the sniffer: left to find the header, it skips all above a long row.
    query = f"""SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar=true, quote='"', escape='"', comment='',
               null_padding=true, strict_mode=false, sample_size=2048{f", skip={skip_rows}" if skip_rows else ""})"""
    # DuckDB reads a name as a pattern.
    literal = re.sub(r"([*?\[])", r"[\1]", str(path.resolve()))
    try:
        with duckdb.connect() as database:
            delimiter, columns = database.execute(query, [literal]).fetchall()[0]
    except duckdb.Error:
        # The parser will meet the same fault, and can name its row.
        return ","
    return delimiter if columns > 1 else ","


def _parse(text: IO[str], name: str, delimiter: str, skip_rows: int | None, decimal: str | None) -> Table:
    for _ in range(skip_rows or 0):
        text.readline()
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    flat: list[str] = []
    widths, lines, line = [], [], skip_rows or 0
    try:
        for row in reader:
            if "".join(row).strip():
                flat += map(str.strip, row)
                widths.append(len(row))
                lines.append(line + 1)
            line = reader.line_num + (skip_rows or 0)
    except csv.Error as error:
        raise InputError(f"{name}, row {line + 1}: {error}. Is a quotation mark left open?") from error
    if not widths:
        raise InputError(f"{name} is empty.")
    if "\0" in flat[0]:
        raise InputError(f'{name} is not UTF-8 text. Save it again as "CSV UTF-8".')

    starts = np.cumsum([0, *widths])
    # A title is a line with a single cell filled, above a header with several.
    filled = [sum(map(bool, flat[starts[row] : starts[row + 1]])) for row in range(min(len(widths), 20))]
    first = 0 if skip_rows is not None else next((row for row, count in enumerate(filled) if count > 1), 0)
    width = widths[first]
    for row in np.flatnonzero(np.array(widths[first:]) != width)[:1] + first:
        raise InputError(
            f"{name}, row {lines[row]}: {widths[row]} cells, but the header in row {lines[first]} has {width}. "
            "Mend the row, or if that is not the header, say how many lines come before it with --skip-rows."
        )
    grid = np.array(flat[starts[first] :], dtype=object).reshape(-1, width)
    if "" in grid[0]:
        grid = grid[:, (grid != "").any(0)]
    notes = [f"{name}: took row {lines[first]} as the header, and what is above it as a title."] if first else []
    return Table(name, list(grid[0]), grid[1:], np.array(lines[first + 1 :]), decimal, lines[first], notes)


def _from_frame(frame: pd.DataFrame, name: str, decimal: str | None) -> Table:
    frame = frame.reset_index() if frame.index.name is not None else frame
    cells = frame.astype(object).where(frame.notna(), "").map(lambda value: str(value).strip())
    header = [str(column).strip() for column in frame.columns]
    return Table(name, header, cells.to_numpy(dtype=object), np.arange(len(frame)), decimal or ".", 0)
