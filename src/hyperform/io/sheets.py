"""Reading and writing Excel workbooks (xlsx)."""

import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import pandas as pd

from hyperform import limits
from hyperform.errors import InputError, listing, require
from hyperform.io.frames import as_text
from hyperform.io.grid import tabulate
from hyperform.io.table import Table

# The limits of Excel itself.
_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
# xlsx escapes a character that XML cannot hold as _xHHHH_, and also an underscore that would start such an escape.
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NEEDS_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def read_sheet(path: Path, name: str, role: str, skip_rows: int | None, decimal: str | None) -> Table:
    """Read the sheet whose title is `role`, or else the first visible sheet that is not empty.

    A formula is read as its last computed result.
    """
    openpyxl = require("openpyxl", "excel")
    decimal = decimal or "."
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            unpacked_size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            limits.check(name, unpacked_size, "bytes when unpacked", limits.BYTES)
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                # Some programs record the size of a sheet wrongly.
                sheet.reset_dimensions()
            nonempty = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(any, sheet.values))]
            matching = [sheet for sheet in sheets if sheet.title.strip().casefold() == role]
            chosen = (matching or nonempty or sheets)[0]
            rows = [[_unescape(as_text(value, decimal)) for value in row] for row in chosen.values]
    except (InputError, OSError):
        raise
    except Exception as error:  # openpyxl's parsers can raise an exception of any type.
        raise InputError(f"{name} cannot be read as xlsx ({type(error).__name__}: {error}).") from error

    width = max(map(len, rows), default=0)
    skipped = skip_rows or 0
    padded_rows = ((line, row + [""] * (width - len(row))) for line, row in enumerate(rows, 1) if line > skipped)
    table_name = f"{name}, sheet {chosen.title!r}" if matching else name
    table = tabulate(table_name, padded_rows, detect_title=skip_rows is None, decimal=decimal)
    if len(nonempty) > 1 and not matching:
        others = listing(repr(sheet.title) for sheet in nonempty[1:])
        table.notes.append(f"{name}: read the sheet {chosen.title!r}, not {others}. To pick one, name it {role!r}.")
    return table


def as_workbook(rows: pd.DataFrame, path: Path) -> bytes:
    """Return the content of an xlsx file that holds the rows. `path` is only used in messages.

    All text goes into cells of the type string, so none of it is evaluated as a formula.
    """
    openpyxl = require("openpyxl", "excel")
    advice = "Write Parquet or CSV."
    limits.check(path, len(rows), "rows for a sheet", _MAX_ROWS - 1, advice)
    limits.check(path, rows.shape[1], "columns for a sheet", _MAX_COLUMNS, advice)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = _escape(value)
        limits.check(path, len(text), "characters in a cell", _MAX_CELL_LENGTH, advice)
        cell = openpyxl.cell.WriteOnlyCell(sheet, value=text)
        cell.data_type = "s"
        return cell

    try:
        for row in (rows.columns, *rows.itertuples(index=False)):
            sheet.append([as_cell(value) for value in row])
        sheet.close()
    except Exception as error:  # openpyxl writes a temporary file, and each of its XML backends has different errors.
        # A sheet that is left open prints a traceback when it is garbage-collected.
        with suppress(Exception):
            sheet.close()
        if isinstance(error, InputError):
            raise
        raise InputError(f"Cannot write {path}: {error}.") from None
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
