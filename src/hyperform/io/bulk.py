"""Large, plain lists of edges, which DuckDB reads without a Python string for each cell.

This is a short cut alone. Whatever is not plain goes to `read_table`, which reads it or says what is wrong.
"""

import re
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.io.access import opened, reading, suffix
from hyperform.io.frames import literal
from hyperform.options import Source

# A smaller file is read sooner than DuckDB has numbered the ids.
LEAST_BYTES = 2**20
_HEADER = re.compile(r'"?(\w+)"?([,;\t ])"?(\w+)"?\s*')
_WRITTEN_ALIKE = re.compile(r"VARCHAR|U?(TINY|SMALL|BIG)?INT(EGER)?")


def _rows(database: duckdb.DuckDBPyConnection, source: Source) -> duckdb.DuckDBPyRelation | None:
    """The rows of a large file of just two named columns, of text or whole numbers."""
    if suffix(source) not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        return None
    with reading(source) as path:
        if path.stat().st_size < LEAST_BYTES:
            return None
        if suffix(source) in (".parquet", ".pq"):
            rows = database.read_parquet(literal(path), hive_partitioning=False)
            limits.check(source, len(rows) * len(rows.columns), "cells", limits.CELLS)
            plain = len(rows.columns) == 2 and all(_WRITTEN_ALIKE.fullmatch(str(kind)) for kind in rows.types)
            return rows if plain else None
        return _text_rows(database, path)


def _text_rows(database: duckdb.DuckDBPyConnection, path: Path) -> duckdb.DuckDBPyRelation | None:
    with opened(path, errors="replace") as text:
        if not (header := _HEADER.fullmatch(text.readline(200))):
            return None
    columns = {header[1]: "VARCHAR", header[3]: "VARCHAR"}
    return database.read_csv(literal(path), header=True, sep=header[2], columns=columns, auto_detect=False)


def header(source: Source) -> list[str]:
    """The two columns of a file that `positions` may be able to read, or else none."""
    with duckdb.connect() as database, suppress(duckdb.Error):
        if (rows := _rows(database, source)) is not None:
            return rows.columns
    return []


def positions(source: Source, ends: list[str], ids: np.ndarray) -> np.ndarray | None:
    """`[2, E]`: the places of the two columns' cells among distinct `ids`, or None unless each is one to the letter."""
    with duckdb.connect() as database, suppress(duckdb.Error):
        database.execute("SET enable_progress_bar = false")
        database.register("nodes", pd.DataFrame({"id": pd.Series(ids, dtype=object)}))
        # An enum is a hash table. Unlike a join, a cast to it keeps the rows in their order.
        database.execute("CREATE TYPE node AS ENUM (SELECT id FROM nodes)")
        places = database.sql("SELECT enum_code(id::node) AS code FROM nodes").fetchnumpy()["code"].argsort()
        rows = _rows(database, source)
        assert rows is not None
        found = rows.select(", ".join(f'enum_code("{end}"::VARCHAR::node)' for end in ends)).fetchnumpy()
        if not any(np.ma.is_masked(codes) for codes in found.values()):
            index = np.empty((2, len(next(iter(found.values())))), np.int64)
            for row, codes in zip(index, found.values(), strict=True):
                places.take(codes, out=row, mode="clip")
            return index
    return None
