"""Writing files: whole or not at all."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from hyperform.data.files.sheets import sheet_writer
from hyperform.errors import InputError

_log = logging.getLogger("hyperform")

# Text that a spreadsheet would run. A number is not such text. One more apostrophe is put before text that
# already has some, so that the change can always be undone.
_FORMULA = re.compile(r"(?![-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\Z)'*[-+=@\t\r]")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.stem}-{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, duckdb.IOException) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from error


def whole_name(path: Path) -> str:
    """The name that a file left half written by `replacing` was to take. Any other file gives ""."""
    found = re.fullmatch(r"\.(.+)-\d+(\.\w+)", path.name)
    return found[1] + found[2] if found else ""


def write_bytes(content: bytes, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(content: Any, path: Path, indent: int | None = 1) -> None:
    # A file's name may hold bytes that are no text. As escapes, they are still JSON.
    text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
    write_bytes(text.encode(errors="backslashreplace"), path)


def write_table(rows: pd.DataFrame, path: Path) -> None:
    """As Parquet or xlsx, which keep all text as it is; or as CSV or TSV, with formulas neutralised."""
    with replacing(path) as partial:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                with duckdb.connect() as database:
                    database.from_df(rows).write_parquet(str(partial), use_tmp_file=False)
            case ".xlsx":
                sheet_writer(rows, path)(partial)
            case _:
                separator = "\t" if ".tsv" in path.suffixes else ","
                _safe(rows, path.name).to_csv(partial, index=False, sep=separator, errors="backslashreplace")


def neutralised(text: object) -> object:
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def restored(text: object) -> object:
    """The inverse of `neutralised`."""
    return text[1:] if isinstance(text, str) and text[:1] == "'" and _FORMULA.match(text[1:]) else text


def _safe(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    safe, changed = rows.copy(), 0
    for column in rows.select_dtypes(exclude="number"):
        safe[column] = rows[column].map(neutralised)
        changed += int(((safe[column] != rows[column]) & rows[column].notna()).sum())
    if changed:
        _log.warning("%s: %d cells that a spreadsheet would run as formulas now begin with '.", name, changed)
    return safe
