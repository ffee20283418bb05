"""Writing output files atomically, and reading back the files of a run."""

import gzip
import io
import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

import duckdb
import pandas as pd
import safetensors

from hyperform.errors import InputError
from hyperform.io.destinations import replacing
from hyperform.io.frames import escape_glob
from hyperform.io.output_formats import TABLE, Format, format_of, is_gzipped
from hyperform.io.sheets import as_workbook

_log = logging.getLogger("hyperform")

# In a table of predictions that has more rows than this, the text columns are categorical to save memory.
PLAIN_ROWS = 2**22
_ROWS_AT_ONCE = 2**19
_INTEGER_COLUMNS = ("run", "network", "epoch")

# Text that a spreadsheet would evaluate as a formula. A signed number does not match. A formula that already starts
# with apostrophes does match and gets one more, so that the escaping can always be undone.
_FORMULA = re.compile(r"(?![-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\Z)'*[-+=@\t\r]")


def write_bytes(content: bytes, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(content: object, path: Path, indent: int | None = 1) -> None:
    text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
    # A file name in the content may hold bytes that are not text. As backslash escapes, they are still valid JSON.
    write_bytes(text.encode(errors="backslashreplace"), path)


def write_table(rows: pd.DataFrame, path: Path) -> None:
    """Write a table in the format that the file's name asks for.

    Parquet and xlsx keep all text as it is. In CSV and TSV, text that a spreadsheet would evaluate is escaped.
    """
    table_format = format_of(path, TABLE)
    match table_format:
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
            escaped = _with_formulas_escaped(rows, path.name)
            # Python quotes a cell that has a carriage return only if the line terminator has one too.
            terminator = "\r\n" if _has_carriage_return(escaped) else None
            with _text_file(path) as file:
                escaped.to_csv(file, index=False, sep=_separator(table_format), lineterminator=terminator)


def write_vectors(rows: pd.DataFrame, path: Path) -> None:
    """Write the ids and coordinates of an embedding in word2vec's text format, in which ids cannot contain spaces."""
    rows = rows[rows.x1.notna()]
    ids = rows.id if "side" not in rows else rows.side.fillna("") + ":" + rows.id
    keys = pd.Index([re.sub(r"\s", "_", name) for name in ids])
    points = rows.filter(regex=r"^x\d+$").to_numpy()
    if keys.has_duplicates:
        raise InputError(f"Cannot write {path}: two ids would both be {keys[keys.duplicated()][0]!r}. Write a .csv.")
    changed_count = int((keys != ids).sum())
    if changed_count:
        _log.warning("%s: the spaces in %d ids are now underscores.", path.name, changed_count)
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
    """Return the column names of a table that `write_table` wrote, or an empty list for any other file."""
    try:
        table_format = format_of(path, TABLE)
        match table_format:
            case Format.PARQUET:
                with duckdb.connect() as database:
                    return database.read_parquet(escape_glob(path), hive_partitioning=False).columns
            case Format.XLSX:
                columns = pd.read_excel(path, nrows=0, engine="openpyxl").columns
            case _:
                columns = pd.read_csv(path, sep=_separator(table_format), nrows=0).columns
    except Exception:  # The file may hold anything, and each parser fails with different exceptions.
        return []
    return list(map(str, columns))


def _separator(table_format: Format) -> str:
    return "\t" if table_format is Format.TSV else ","


def _has_carriage_return(rows: pd.DataFrame) -> bool:
    """Whether a column name or a text cell contains a carriage return."""
    distinct_cells = [cells.unique() for _, cells in rows.select_dtypes(exclude="number").items()]
    return any(isinstance(text, str) and "\r" in text for cells in [rows.columns, *distinct_cells] for text in cells)


def escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would evaluate. Return any other cell unchanged."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape_formula(cell: object) -> object:
    """The inverse of `escape_formula`."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _with_formulas_escaped(rows: pd.DataFrame, file_name: str) -> pd.DataFrame:
    """Apply `escape_formula` to the text cells of a table, and log how many of them changed."""
    escaped = rows.copy(deep=False)
    changed_count = 0
    for column, cells in rows.select_dtypes(exclude="number").items():
        formulas = [cell for cell in cells.dropna().unique() if escape_formula(cell) is not cell]
        if formulas:
            escaped[column] = cells.map(escape_formula, na_action="ignore")
            changed_count += int(cells.isin(formulas).sum())
    if changed_count:
        _log.warning(
            "%s: %d cells that a spreadsheet would run as formulas now begin with '.", file_name, changed_count
        )
    return escaped


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Turn any exception that a damaged file of this folder causes inside the block into an InputError."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{folder} is damaged: {error} is missing") from error
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{folder} is damaged: {cause}") from error
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder} is damaged: its weights cannot be read ({error}).") from error


def write_file(content: object, path: Path) -> None:
    """Write a file of a run by its suffix: plain values as .json, a DataFrame as .csv, and bytes as anything else."""
    if path.suffix == ".json":
        write_json(content, path, indent=None)
    elif path.suffix == ".csv":
        write_table(content, path)
    else:
        assert isinstance(content, bytes)
        write_bytes(content, path)


def read_file(path: Path) -> object:
    """Read what `write_file` wrote. Every cell of a table is returned as text."""
    if path.suffix == ".csv":
        return pd.read_csv(path, dtype=str, na_filter=False)
    return json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_bytes()


def read_csv(path: Path, texts: Collection[str] = ()) -> pd.DataFrame:
    """Read a CSV file of a run, in which all columns are numeric except those named in `texts`.

    The numbers are read as text and then converted, because the parser of some pandas versions loses the last digit.
    """
    chunks_by_column: dict[str, list[pd.Series]] = defaultdict(list)
    with pd.read_csv(path, dtype=object, keep_default_na=False, na_values=[""], chunksize=_ROWS_AT_ONCE) as chunks:
        for chunk in chunks:
            for name, cells in chunk.items():
                numeric_type = int if name in _INTEGER_COLUMNS else float
                chunks_by_column[name].append(cells.astype("category" if name in texts else numeric_type))
    columns = {}
    for name in list(chunks_by_column):
        # Popping frees the chunks of each column once they are joined.
        parts = chunks_by_column.pop(name)
        columns[name] = _join_text_chunks(parts) if name in texts else pd.concat(parts, ignore_index=True)
    return pd.DataFrame(columns, copy=False)


def _join_text_chunks(chunks: list[pd.Series]) -> pd.Series:
    """Concatenate the categorical chunks of a text column and unescape it. Only a long column stays categorical."""
    # The categories of all chunks must have one dtype to be joined.
    chunks = [chunk.cat.set_categories(chunk.cat.categories.astype(object)) for chunk in chunks]
    cells = pd.Series(pd.api.types.union_categoricals(chunks).map(unescape_formula, na_action="ignore"))
    return cells if len(cells) > PLAIN_ROWS else cells.astype(object).infer_objects()
