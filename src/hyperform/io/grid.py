"""Turning the rows of a text file or a sheet into a `Table`: finding the header, and skipping titles and empty rows."""

import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

import numpy as np

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io import numerals
from hyperform.io.table import Table

# The header is looked for among this many rows.
_MAX_TITLE_ROWS = 20
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def tabulate(name: str, rows: Iterable[tuple[int, list[str]]], detect_title: bool, decimal: str | None) -> Table:
    """Build a table from rows of cells. Empty rows are skipped, and so are empty columns without a name.

    Args:
        name: What messages call the table.
        rows: The line number and the cells of each row.
        detect_title: Take the first row with several filled cells as the header, and the rows above it as a title.
            Otherwise the first row is the header.
        decimal: The decimal mark, if it is known.
    """
    # The cells of all rows go into one flat list, which takes much less memory than a list for each row.
    cells: list[str] = []
    widths = array("q")
    lines = array("q")
    for line, row in rows:
        if "".join(row).strip():
            cells += map(str.strip, row)
            widths.append(len(row))
            lines.append(line)
    if not widths:
        raise InputError(f"{name} is empty.")

    row_starts = np.cumsum([0, *widths[:_MAX_TITLE_ROWS]])
    header_row = 0
    if detect_title:
        first_rows = (cells[start:end] for start, end in pairwise(row_starts))
        header_row = next((number for number, row in enumerate(first_rows) if not _is_title(row)), 0)
    header_line = lines[header_row]
    width = widths[header_row]
    limits.check(name, width, "columns", limits.COLUMNS)

    ragged_rows = header_row + np.flatnonzero(np.array(widths[header_row:]) != width)
    if len(ragged_rows):
        ragged = ragged_rows[0]
        raise InputError(
            f"{name}, row {lines[ragged]}: {widths[ragged]} cells, but the header in row {header_line} has {width}. "
            "Fix the row, or pass --delimiter, or if that is not the header, pass --skip-rows."
        )

    grid = np.fromiter(cells, object, len(cells))[row_starts[header_row] :].reshape(-1, width)
    if "" in grid[0]:
        grid = grid[:, (grid != "").any(0)]
    notes = [f"{name}: took row {header_line} as the header, and what is above it as a title."] if header_row else []
    table = Table(name, list(grid[0]), grid[1:], np.array(lines[header_row + 1 :]), decimal, header_line, notes)
    if not _ends_in_total(table):
        return table
    table.notes.append(f"{name}: skipped row {lines[-1]}, which holds the total of the rows above it.")
    return table.take(np.arange(len(table) - 1))


def _ends_in_total(table: Table) -> bool:
    """Whether the last row is called a total, and has a number that is the sum of its column."""
    if len(table) < 3 or not any(map(_TOTAL.fullmatch, table.cells[-1])):
        return False
    for column in table.cells.T:
        with suppress(numerals.NotANumber):
            *values, last = numerals.parse(column, table.mark(), lambda: None)
            if np.isclose(np.nansum(values), last, rtol=1e-3):
                return True
    return False


def _is_title(row: list[str]) -> bool:
    """Whether a row has only one filled cell, and is not the header that pandas writes for an index and one column."""
    return sum(map(bool, row)) == 1 and not (len(row) == 2 and row[1])
