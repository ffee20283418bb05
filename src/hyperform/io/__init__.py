"""Reading and writing files. `read_table` is the single entry point for users' tables, in every format."""

from pathlib import Path

import pandas as pd

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import reading
from hyperform.io.delimited import count_lines, read_delimited
from hyperform.io.frames import from_frame, read_parquet
from hyperform.io.sheets import read_sheet
from hyperform.io.table import Table
from hyperform.options import Source


def read_table(source: Source, role: str, skip_rows: int | None = None, decimal: str | None = None) -> Table:
    """Read a table from a file or a DataFrame.

    Args:
        source: A DataFrame, or the name of a file: delimited UTF-8 text (which may be gzipped), Parquet, xlsx, or a
            zip archive that contains one of those.
        role: What the table is for, such as "nodes". It names a DataFrame in messages and selects the sheet of a
            workbook. Text files with the role "edges" or "pairs" may contain comments.
        skip_rows: The number of lines above the header. If it is None, title rows are detected and skipped.
        decimal: The decimal mark. If it is None, it is inferred from the cells.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return from_frame(source, f"the {role} table", decimal)
    if not isinstance(source, str | Path):
        raise InputError(f"{role} must be a file's name or a DataFrame, not a {type(source).__name__}.")
    with reading(source) as path:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                max_nodes = limits.NODES if role == "nodes" else None
                return read_parquet(path, str(source), decimal, max_nodes)
            case ".xlsx" | ".xlsm":
                return read_sheet(path, str(source), role, skip_rows, decimal)
            case ".xls" | ".xlsb" | ".ods" | ".numbers":
                raise InputError(f'{source}: this format is not supported. Save it again as xlsx, or as "CSV UTF-8".')
        if role == "nodes":
            limits.check(source, count_lines(path, limits.NODES) - 1, "rows of nodes", limits.NODES)
        allow_comments = role in ("edges", "pairs")
        return read_delimited(path, str(source), allow_comments, skip_rows, decimal)
