"""Writing files, whole or not at all, and reading back those of a run."""

import gzip
import io
import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pandas as pd
import safetensors

from hyperform.errors import InputError
from hyperform.io.destinations import replacing
from hyperform.io.frames import literal
from hyperform.io.output_formats import TABLE, Format, format_of, is_gzipped
from hyperform.io.sheets import as_workbook

_log = logging.getLogger("hyperform")

# In a table of predictions with more rows, the columns of text are categorical.
PLAIN_ROWS = 2**22
_ROWS_AT_ONCE = 2**19

# Text that a spreadsheet would run. A number is not such text. One more apostrophe is put before text that
# already has some, so that the change can always be undone.
_FORMULA = re.compile(r"(?![-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\Z)'*[-+=@\t\r]")


def write_bytes(content: bytes, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(content: Any, path: Path, indent: int | None = 1) -> None:
    # A file's name may hold bytes that are no text. As escapes, they are still JSON.
    text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
    write_bytes(text.encode(errors="backslashreplace"), path)


def write_table(rows: pd.DataFrame, path: Path) -> None:
    """Write Parquet or xlsx, which keep all text as it is; or CSV or TSV, with formulas neutralised."""
    match table_format := format_of(path, TABLE):
        case Format.PARQUET:
            with replacing(path) as partial, duckdb.connect() as database:
                try:
                    database.from_df(rows).write_parquet(str(partial.absolute()), use_tmp_file=False)
                except duckdb.Error as error:
                    raise InputError(f"Cannot write {path}: {str(error).splitlines()[0]}") from error
        case Format.XLSX:
            with replacing(path) as partial:
                partial.write_bytes(as_workbook(rows, path))
        case _:
            safe = _safe(rows, path.name)
            # Python quotes a cell for a carriage return only if the ends of lines have one too.
            ends = "\r\n" if _has_carriage_return(safe) else None
            with _text_file(path) as file:
                safe.to_csv(file, index=False, sep=_separator(table_format), lineterminator=ends)


def write_vectors(rows: pd.DataFrame, path: Path) -> None:
    """Write the ids and coordinates of a table of points as word2vec's text, in which no id can have a blank."""
    rows = rows[rows.x1.notna()]
    ids = rows.id if "side" not in rows else rows.side.fillna("") + ":" + rows.id
    keys, points = pd.Index([re.sub(r"\s", "_", key) for key in ids]), rows.filter(regex=r"^x\d+$").to_numpy()
    if keys.has_duplicates:
        raise InputError(f"Cannot write {path}: two ids would both be {keys[keys.duplicated()][0]!r}. Write a .csv.")
    if changed := int((keys != ids).sum()):
        _log.warning("%s: the blanks in %d ids are now underscores.", path.name, changed)
    with _text_file(path) as file:
        print(*points.shape, file=file)
        for key, point in zip(keys, points, strict=True):
            print(key, *point.tolist(), file=file)


def write_lines(lines: Iterable[str], path: Path) -> None:
    with _text_file(path) as file:
        file.writelines(f"{line}\n" for line in lines)


@contextmanager
def _text_file(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text for writing, gzipped if the name ends in .gz."""
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        gzip.GzipFile(path.name, "wb", fileobj=file) if is_gzipped(path) else nullcontext(file) as binary,
        io.TextIOWrapper(binary, encoding="utf-8", errors="backslashreplace", newline="") as text,
    ):
        yield text


def read_header(path: Path) -> list[str]:
    """The column names of a table that `write_table` wrote. A file that is not such a table has none."""
    try:
        match table_format := format_of(path, TABLE):
            case Format.PARQUET:
                with duckdb.connect() as database:
                    return database.read_parquet(literal(path), hive_partitioning=False).columns
            case Format.XLSX:
                columns = pd.read_excel(path, nrows=0, engine="openpyxl").columns
            case _:
                columns = pd.read_csv(path, sep=_separator(table_format), nrows=0).columns
    except Exception:  # The file may hold anything, and each parser fails in its own ways.
        return []
    return list(map(str, columns))


def _separator(table_format: Format) -> str:
    return "\t" if table_format is Format.TSV else ","


def _has_carriage_return(rows: pd.DataFrame) -> bool:
    columns = rows.columns, *(cells.unique() for _, cells in rows.select_dtypes(exclude="number").items())
    return any(isinstance(text, str) and "\r" in text for cells in columns for text in cells)


def neutralised(text: object) -> object:
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def restored(text: object) -> object:
    """The inverse of `neutralised`."""
    return text[1:] if isinstance(text, str) and text[:1] == "'" and _FORMULA.match(text[1:]) else text


def _safe(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    safe, changed = rows.copy(deep=False), 0
    for column, cells in rows.select_dtypes(exclude="number").items():
        if formulas := [text for text in cells.dropna().unique() if neutralised(text) is not text]:
            safe[column], changed = cells.map(neutralised, "ignore"), changed + int(cells.isin(formulas).sum())
    if changed:
        _log.warning("%s: %d cells that a spreadsheet would run as formulas now begin with '.", name, changed)
    return safe


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Turn whatever a damaged file raises inside the block into a message for the user."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise InputError(f"{folder} is damaged: {cause}") from error
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder} is damaged: its weights cannot be read ({error}).") from error


def write_file(content: Any, path: Path) -> None:
    """Write a table as .csv, plain values as .json, and bytes under any other suffix."""
    if path.suffix == ".json":
        write_json(content, path, indent=None)
    else:
        (write_table if path.suffix == ".csv" else write_bytes)(content, path)


def read_file(path: Path) -> Any:
    """Read what `write_file` wrote. Every cell of a table comes back as text."""
    if path.suffix == ".csv":
        return pd.read_csv(path, dtype=str, na_filter=False)
    return json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_bytes()


def read_csv(path: Path, texts: Collection[str] = ()) -> pd.DataFrame:
    """Read a table of numbers, but for the columns `texts`. Some versions of pandas would lose a last digit."""
    kinds, parts = dict.fromkeys(("run", "network", "epoch"), int), defaultdict[Any, list[pd.Series]](list)
    with pd.read_csv(path, dtype=object, keep_default_na=False, na_values=[""], chunksize=_ROWS_AT_ONCE) as chunks:
        for name, cells in (column for chunk in chunks for column in chunk.items()):
            parts[name].append(cells.astype("category" if name in texts else kinds.get(str(name), float)))

    def joined(name: str) -> pd.Series:
        if name not in texts:
            return pd.concat(parts.pop(name), ignore_index=True)
        alike = [own.cat.set_categories(own.cat.categories.astype(object)) for own in parts.pop(name)]
        cells = pd.Series(pd.api.types.union_categoricals(alike).map(restored, "ignore"))
        return cells if len(cells) > PLAIN_ROWS else cells.astype(object).infer_objects()

    return pd.DataFrame({name: joined(name) for name in list(parts)}, copy=False)
