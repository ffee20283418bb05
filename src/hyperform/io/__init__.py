"""Reading and writing files. `read_table` is the single entry point for users' tables, in every format."""

from pathlib import Path
from typing import TypeGuard

import pandas as pd

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import opened, reading, suffix
from hyperform.io.delimited import read_delimited
from hyperform.io.foreign import refuse_foreign_format
from hyperform.io.frames import from_frame, read_parquet
from hyperform.io.sheets import read_sheet
from hyperform.io.table import Table
from hyperform.options import Source

_PARQUET_SUFFIXES, _SHEET_SUFFIXES = (".parquet", ".pq"), (".xlsx", ".xlsm")
# The roles of the tables that list links. Their text may have comments, and their cells may be lists.
_LINK_ROLES = ("edges", "pairs")


def read_table(
    source: Source, role: str, skip_rows: int | None = None, decimal: str | None = None, delimiter: str | None = None
) -> Table:
    """Read a table from a file or a DataFrame.

    Args:
        source: A DataFrame, or the name of a file: delimited UTF-8 text (which may be gzipped), Parquet, xlsx, or a
            zip archive that contains one of those.
        role: What the table is for, such as "nodes". It names a DataFrame in messages and selects the sheet of a
            workbook. Text files with the role "edges" or "pairs" may contain comments.
        skip_rows: The number of lines above the header. If it is None, title rows are detected and skipped.
        decimal: The decimal mark. If it is None, it is inferred from the cells.
        delimiter: What separates the cells of a text file. If it is None, it is detected.
    """
    if isinstance(source, Table):
        return source
    lists_links = role in _LINK_ROLES
    if isinstance(source, pd.DataFrame):
        return from_frame(source, f"the {role} table", decimal, lists_links)
    if not isinstance(source, str | Path):
        raise InputError(f"{role} must be a file's name or a DataFrame, not a {type(source).__name__}.")
    if is_text_file(source):
        refuse_foreign_format(source)
        if role == "nodes":
            limits.check(source, _count_lines(source, limits.NODES) - 1, "rows of nodes", limits.NODES)
        return read_delimited(source, lists_links, skip_rows, decimal, delimiter)
    with reading(source) as path:
        if suffix(source) in _SHEET_SUFFIXES:
            return read_sheet(path, str(source), role, skip_rows, decimal)
        return read_parquet(path, str(source), decimal, limits.NODES if role == "nodes" else None, lists_links)


def is_text_file(source: Source) -> TypeGuard[str | Path]:
    """Whether a source is the name of a file that is neither Parquet nor a workbook."""
    return isinstance(source, str | Path) and suffix(source) not in (*_PARQUET_SUFFIXES, *_SHEET_SUFFIXES)


def _count_lines(source: Source, threshold: int) -> int:
    """Count the lines of a file. If the file is too small to have `threshold` lines, return 0 without reading it."""
    with reading(source) as path, opened(path) as file:
        max_compression_ratio = 1000 if path.suffix.lower() == ".gz" else 1
        if path.stat().st_size * max_compression_ratio < threshold:
            return 0
        return sum(block.count(b"\n") for block in iter(lambda: file.read(2**24), b""))
