"""The one reader of users' tables, whatever holds them."""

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
    """Delimited UTF-8 text, gzipped or not; Parquet; xlsx; one of those in a zip; or a DataFrame.

    `role` names a DataFrame in messages, and picks a workbook's sheet. Lists of "edges" and "pairs" may have comments.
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
                return read_parquet(path, str(source), decimal, limits.NODES if role == "nodes" else None)
            case ".xlsx" | ".xlsm":
                return read_sheet(path, str(source), role, skip_rows, decimal)
            case ".xls" | ".xlsb" | ".ods" | ".numbers":
                raise InputError(f'{source}: this format is not read. Save it again as xlsx, or as "CSV UTF-8".')
        if role == "nodes":
            limits.check(source, count_lines(path, limits.NODES) - 1, "rows of nodes", limits.NODES)
        return read_delimited(path, str(source), role in ("edges", "pairs"), skip_rows, decimal)
