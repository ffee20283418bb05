"""Excel's workbooks."""

import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from hyperform import limits
from hyperform.errors import InputError, listing, require
from hyperform.io.frames import as_text
from hyperform.io.grid import tabulate
from hyperform.io.table import Table

# Excel's own limits.
_ROWS, _COLUMNS, _LETTERS = 1_048_576, 16_384, 32_767
# The format spells what XML cannot hold as _xHHHH_, and so also the underscore that would start such a spelling.
_SPELLED = re.compile("_x([0-9A-Fa-f]{4})_")
_UNSPELLED = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def read_sheet(path: Path, name: str, role: str, skip_rows: int | None, decimal: str | None) -> Table:
    """The sheet that is named as its `role`, or else the first with any cell. A formula gives its last result."""
    openpyxl, mark = require("openpyxl", "excel"), decimal or "."
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            limits.check(name, unpacked, "bytes when unpacked", limits.BYTES)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in book.worksheets:
                # Some programs state a sheet's size wrongly.
                sheet.reset_dimensions()
            filled = [s for s in book.worksheets if s.sheet_state == "visible" and any(map(any, s.values))]
            named = [sheet for sheet in book.worksheets if sheet.title.strip().casefold() == role]
            sheet = (named or filled or book.worksheets)[0]
            rows = [[_cell(value, mark) for value in row] for row in sheet.values]
    except (InputError, OSError):
        raise
    except Exception as error:  # openpyxl's parsers raise whatever their last step does
        raise InputError(f"{name} cannot be read as xlsx ({type(error).__name__}: {error}).") from error
    width = max(map(len, rows), default=0)
    padded = ((line, row + [""] * (width - len(row))) for line, row in enumerate(rows, 1) if line > (skip_rows or 0))
    table = tabulate(f"{name}, sheet {sheet.title!r}" if named else name, padded, skip_rows is None, mark)
    if len(filled) > 1 and not named:
        others = listing(repr(other.title) for other in filled[1:])
        table.notes.append(f"{name}: read the sheet {sheet.title!r}, not {others}. To pick one, name it {role!r}.")
    return table


def _cell(value: object, decimal: str) -> str:
    return _SPELLED.sub(lambda found: chr(int(found[1], 16)), as_text(value, decimal))


def as_workbook(rows: pd.DataFrame, name: object) -> bytes:
    """The rows as the content of an xlsx file, in which all text is in cells of the type string."""
    openpyxl, cure = require("openpyxl", "excel"), "Write Parquet or CSV."
    limits.check(name, len(rows), "rows for a sheet", _ROWS - 1, cure)
    limits.check(name, rows.shape[1], "columns for a sheet", _COLUMNS, cure)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        value = _UNSPELLED.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        limits.check(name, len(value), "letters in a cell", _LETTERS, cure)
        made = openpyxl.cell.WriteOnlyCell(sheet, value=value)
        made.data_type = "s"
        return made

    try:
        for row in (rows.columns, *rows.itertuples(index=False)):
            sheet.append([cell(value) for value in row])
        sheet.close()
    except Exception as error:  # openpyxl writes a temporary file, and each of its XML backends has its own errors.
        # A sheet that is left open prints a traceback when it is collected.
        with suppress(Exception):
            sheet.close()
        raise error if isinstance(error, InputError) else InputError(f"Cannot write {name}: {error}.") from None
    book.save(content := io.BytesIO())
    return content.getvalue()
