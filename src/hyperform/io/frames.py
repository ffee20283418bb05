"""Tables whose cells have types: DataFrames and Parquet."""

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

_PANDAS_INDEX = "__index_level_0__"
# A Decimal with a larger exponent is not written out in full.
_DECIMAL_DIGITS = 100


def as_text(value: object, decimal: str, largest_exact: int = 2**53) -> str:
    """A typed cell as a CSV file would have it. A whole number has no fraction, so that the id 7.0 is the id 7."""
    if isinstance(value, float | np.floating):
        text = str(value).removesuffix(".0")
        # From here on a float cannot hold every whole number. The exponent lets `Table.ids` see that.
        if abs(float(value)) >= largest_exact and "e" not in text:
            text = f"{value:.16e}"
        return text.replace(".", decimal)
    if isinstance(value, Decimal):
        return (f"{value:f}" if abs(value.adjusted()) <= _DECIMAL_DIGITS else str(value)).replace(".", decimal)
    return "" if value is None else str(value).strip()


def from_frame(frame: pd.DataFrame, name: str, decimal: str | None) -> Table:
    """Rows are counted from 0. An index is a column if it has a name, or holds text."""
    limits.check(name, frame.shape[1], "columns", limits.COLUMNS)
    if frame.index.name is not None and frame.index.name not in frame.columns:
        # reset_index would turn an index of both whole numbers and floats into floats.
        index = pd.Series(frame.index, dtype=frame.index.dtype)
        frame = pd.concat([index, frame.reset_index(drop=True)], axis=1)
    elif frame.index.name is None and frame.index.inferred_type == "string" and "" not in frame.columns:
        frame = frame.reset_index(names="")
    header, mark = [str(column).strip() for column in frame.columns], decimal or "."
    cells = np.empty(frame.shape, object, order="F")
    for place, (_, column) in enumerate(frame.items()):
        try:
            codes, values = pd.factorize(column)
        except TypeError:
            raise InputError(f"{name}, column {header[place]!r}: a cell holds several values, not one.") from None
        largest_exact = 2**24 if str(column.dtype).lower().startswith("float32") else 2**53
        cells[:, place] = np.array([*(as_text(value, mark, largest_exact) for value in values), ""], object)[codes]
    return Table(name, header, cells, np.arange(len(frame)), mark, 0)


def literal(path: Path) -> str:
    """A file's name for DuckDB, which would read it as a pattern."""
    return re.sub(r"([*?\[])", r"[\1]", str(path.resolve()))


def _with_exact_decimals(rows: duckdb.DuckDBPyRelation, mark: str) -> duckdb.DuckDBPyRelation:
    """Cast DECIMAL columns to text without trailing zeros. DuckDB would hand them to pandas as float64."""
    columns = []
    for place, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1):
        column = f"#{place}"
        if kind.id == "decimal":
            column = rf"replace(regexp_replace({column}::VARCHAR, '\.0*$|(\.\d*[1-9])0+$', '\1'), '.', '{mark}')"
        columns.append('{} AS "{}"'.format(column, name.replace('"', '""')))
    return rows.select(", ".join(columns))


def read_parquet(path: Path, name: str, decimal: str | None, most_nodes: int | None) -> Table:
    """Rows are counted from 1."""
    try:
        with duckdb.connect() as database:
            rows = database.read_parquet(literal(path), hive_partitioning=False)
            limits.check(name, len(rows.columns), "columns", limits.COLUMNS)
            limits.check(name, len(rows) * len(rows.columns), "cells", limits.CELLS)
            if most_nodes:
                limits.check(name, len(rows), "nodes", most_nodes)
            frame = _with_exact_decimals(rows, decimal or ".").df()
    except duckdb.Error as error:
        raise InputError(f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}") from error
    frame = frame.set_index(_PANDAS_INDEX).rename_axis(None) if _PANDAS_INDEX in frame else frame
    table = from_frame(frame, name, decimal)
    return replace(table, lines=table.lines + 1)
