"""From a file's rows to a table: its title, header and empty rows."""

from array import array
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.table import Table

_TITLE_ROWS = 20


def tabulate(name: str, rows: Iterable[tuple[int, list[str]]], titled: bool, decimal: str | None) -> Table:
    """From each row's line and cells. If `titled`, rows with one cell filled are a title above a header of several."""
    flat: list[str] = []
    widths, lines = array("q"), array("q")
    for line, row in rows:
        if "".join(row).strip():
            flat += map(str.strip, row)
            widths.append(len(row))
            lines.append(line)
    if not widths:
        raise InputError(f"{name} is empty.")
    starts = np.cumsum([0, *widths[:_TITLE_ROWS]])
    filled = [sum(map(bool, flat[start:end])) for start, end in pairwise(starts)]
    first = next((row for row, count in enumerate(filled) if count > 1), 0) if titled else 0
    width = widths[first]
    limits.check(name, width, "columns", limits.COLUMNS)
    for row in np.flatnonzero(np.array(widths[first:]) != width)[:1] + first:
        raise InputError(
            f"{name}, row {lines[row]}: {widths[row]} cells, but the header in row {lines[first]} has {width}. "
            "Mend the row, or if that is not the header, say how many lines come before it with --skip-rows."
        )
    grid = np.fromiter(flat, object, len(flat))[starts[first] :].reshape(-1, width)
    if "" in grid[0]:
        grid = grid[:, (grid != "").any(0)]
    notes = [f"{name}: took row {lines[first]} as the header, and what is above it as a title."] if first else []
    return Table(name, list(grid[0]), grid[1:], np.array(lines[first + 1 :]), decimal, lines[first], notes)
