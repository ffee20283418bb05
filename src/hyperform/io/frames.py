"""Reading tables whose cells have types, which are DataFrames and Parquet files, into a `Table` of text."""

import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.table import Table

# The name under which pandas stores an unnamed index in a Parquet file.
_PANDAS_INDEX = "__index_level_0__"
# A Decimal with a larger exponent stays in scientific notation.
_MAX_DECIMAL_EXPONENT = 100


def as_text(value: object, decimal: str, largest_exact: int = 2**53) -> str:
    """Convert a typed cell to the text that a CSV file would have.

    A whole number is written without a fraction, so that the id 7.0 is the id 7.

    Args:
        value: The cell.
        decimal: The decimal mark to write.
        largest_exact: From this magnitude on, the cell's floating-point type cannot represent every integer. Such a
            number is written with an exponent, by which `Table.ids` detects that it may have lost digits.
    """
    if isinstance(value, float | np.floating):
        text = str(value).removesuffix(".0")
        if abs(float(value)) >= largest_exact and "e" not in text:
            text = f"{value:.16e}"
        return text.replace(".", decimal)
    if isinstance(value, Decimal):
        text = f"{value:f}" if abs(value.adjusted()) <= _MAX_DECIMAL_EXPONENT else str(value)
        return text.replace(".", decimal)
    return "" if value is None else str(value).strip()


def from_frame(frame: pd.DataFrame, name: str, decimal: str | None, allow_lists: bool = False) -> Table:
    """Convert a DataFrame to a table, whose rows are counted from 0 in messages.

    With `allow_lists`, a cell that is a list becomes the text that pandas would write for it.
    """
    limits.check(name, frame.shape[1], "columns", limits.COLUMNS)
    frame = _with_index_as_column(frame)
    header = [str(column).strip() for column in frame.columns]
    decimal = decimal or "."
    cells = np.empty(frame.shape, object, order="F")
    for position, (_, column) in enumerate(frame.items()):
        has_lists = allow_lists and column.dtype == object
        try:
            codes, values = pd.factorize(np.frompyfunc(_list_as_text, 1, 1)(column) if has_lists else column)
        except TypeError:
            raise InputError(f"{name}, column {header[position]!r}: a cell holds several values, not one.") from None
        largest_exact = 2**24 if str(column.dtype).lower().startswith("float32") else 2**53
        texts = [as_text(value, decimal, largest_exact) for value in values]
        # A missing value has the code -1, which selects the empty text at the end.
        cells[:, position] = np.array([*texts, ""], object)[codes]
    return Table(name, header, cells, np.arange(len(frame)), decimal, header_line=0)


def _list_as_text(value: object) -> object:
    if isinstance(value, list | tuple | set | np.ndarray):
        return str([as_text(entry, ".") for entry in value])
    return value


def _with_index_as_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the index the first column if it has a name or holds text, unless a column already has its name.

    Each level of a MultiIndex becomes a column.
    """
    if isinstance(frame.index, pd.MultiIndex):
        return frame.reset_index([level for level, name in enumerate(frame.index.names) if name not in frame.columns])
    if frame.index.name is not None and frame.index.name not in frame.columns:
        # reset_index would turn an index of both integers and floats into floats.
        index = pd.Series(frame.index, dtype=frame.index.dtype)
        return pd.concat([index, frame.reset_index(drop=True)], axis=1)
    if frame.index.name is None and frame.index.inferred_type == "string" and "" not in frame.columns:
        return frame.reset_index(names="")
    return frame


def escape_glob(path: Path) -> str:
    """Escape the wildcards in a file's name, because DuckDB reads every name as a glob pattern."""
    return re.sub(r"([*?\[])", r"[\1]", str(path.resolve()))


def read_parquet(path: Path, name: str, decimal: str | None, max_nodes: int | None, allow_lists: bool) -> Table:
    """Read a Parquet file, whose rows are counted from 1 in messages. `max_nodes` limits the rows of a node table."""
    try:
        with duckdb.connect() as database:
            rows = database.read_parquet(escape_glob(path), hive_partitioning=False)
            limits.check(name, len(rows.columns), "columns", limits.COLUMNS)
            limits.check(name, len(rows) * len(rows.columns), "cells", limits.CELLS)
            if max_nodes:
                limits.check(name, len(rows), "nodes", max_nodes)
            frame = _with_exact_decimals(rows, decimal or ".").df()
    except duckdb.Error as error:
        raise InputError(f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}") from error
    if _PANDAS_INDEX in frame:
        frame = frame.set_index(_PANDAS_INDEX).rename_axis(None)
    table = from_frame(frame, name, decimal, allow_lists)
    return replace(table, lines=table.lines + 1)


def _with_exact_decimals(rows: duckdb.DuckDBPyRelation, decimal: str) -> duckdb.DuckDBPyRelation:
    """Cast DECIMAL columns to text without trailing zeros. DuckDB would hand them to pandas as float64."""
    selections = []
    for number, (name, column_type) in enumerate(zip(rows.columns, rows.types, strict=True), 1):
        expression = f"#{number}"
        if column_type.id == "decimal":
            trimmed = rf"regexp_replace({expression}::VARCHAR, '\.0*$|(\.\d*[1-9])0+$', '\1')"
            expression = f"replace({trimmed}, '.', '{decimal}')"
        escaped_name = name.replace('"', '""')
        selections.append(f'{expression} AS "{escaped_name}"')
    return rows.select(", ".join(selections))
