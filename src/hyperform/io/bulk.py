"""A fast path for large, regular edge lists, which DuckDB reads without creating a Python string for each cell.

It never reports an irregular file itself. The caller falls back to `read_table`, which reads the file or says what is
wrong with it.
"""

import re
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.io.access import decoded_lines, opened, reading, suffix
from hyperform.io.frames import escape_glob
from hyperform.options import Source

# `read_table` reads a smaller file in less time than DuckDB needs to number the ids.
LEAST_BYTES = 2**20
# A header of exactly two names. The groups are the first name, the delimiter and the second name.
_HEADER = re.compile(r'"?(\w+)"?([,;\t ])"?(\w+)"?\s*')
# The column types whose values DuckDB converts to the same text as `read_table` does.
_TEXT_OR_INTEGER = re.compile(r"VARCHAR|U?(TINY|SMALL|BIG)?INT(EGER)?")


def header(source: Source) -> list[str]:
    """Return the two column names of a file that `positions` may be able to read, or else an empty list."""
    with duckdb.connect() as database, suppress(duckdb.Error):
        rows = _open_edge_list(database, source)
        if rows is not None:
            return rows.columns
    return []


def positions(source: Source, ends: list[str], ids: np.ndarray) -> np.ndarray | None:
    """Read an edge list as a `[2, E]` array of indices into `ids`.

    Args:
        source: A file for which `header` returned two names.
        ends: The names of the source column and the target column.
        ids: The distinct ids of the nodes.

    Returns:
        None if DuckDB cannot parse the file, or if any cell is not exactly one of the ids.
    """
    with duckdb.connect() as database, suppress(duckdb.Error):
        database.execute("SET enable_progress_bar = false")
        database.register("nodes", pd.DataFrame({"id": pd.Series(ids, dtype=object)}))
        # An enum is a hash table. Unlike a join, a cast to it keeps the rows in their order.
        database.execute("CREATE TYPE node AS ENUM (SELECT id FROM nodes)")
        node_codes = database.sql("SELECT enum_code(id::node) AS code FROM nodes").fetchnumpy()["code"]
        node_of_code = node_codes.argsort()
        rows = _open_edge_list(database, source)
        assert rows is not None
        selection = ", ".join(f'enum_code("{end}"::VARCHAR::node)' for end in ends)
        code_columns = list(rows.select(selection).fetchnumpy().values())
        has_empty_cells = any(np.ma.is_masked(codes) for codes in code_columns)
        if not has_empty_cells:
            edge_index = np.empty((2, len(code_columns[0])), np.int64)
            for row, codes in zip(edge_index, code_columns, strict=True):
                node_of_code.take(codes, out=row, mode="clip")
            return edge_index
    return None


def _open_edge_list(database: duckdb.DuckDBPyConnection, source: Source) -> duckdb.DuckDBPyRelation | None:
    """Open a large file that has exactly two named columns of text or integers. Return None for any other source."""
    if suffix(source) not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        return None
    with reading(source) as path:
        if path.stat().st_size < LEAST_BYTES:
            return None
        if suffix(source) not in (".parquet", ".pq"):
            return _open_text(database, source, path)
        rows = database.read_parquet(escape_glob(path), hive_partitioning=False)
        limits.check(source, len(rows) * len(rows.columns), "cells", limits.CELLS)
        has_id_types = all(_TEXT_OR_INTEGER.fullmatch(str(column_type)) for column_type in rows.types)
        return rows if len(rows.columns) == 2 and has_id_types else None


def _open_text(database: duckdb.DuckDBPyConnection, source: Source, path: Path) -> duckdb.DuckDBPyRelation | None:
    """Open delimited text whose first line is a header of two names. Return None if it has another first line."""
    with opened(path) as file:
        match = _HEADER.fullmatch(next(decoded_lines(file, source), ""))
    if not match:
        return None
    first_name, delimiter, second_name = match.groups()
    columns = {first_name: "VARCHAR", second_name: "VARCHAR"}
    return database.read_csv(escape_glob(path), header=True, sep=delimiter, columns=columns, auto_detect=False)
