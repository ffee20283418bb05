"""Reading delimited text, such as CSV: detecting the delimiter, skipping comments and splitting the rows."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import duckdb

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import first_undecodable_line, opened
from hyperform.io.grid import tabulate
from hyperform.io.table import Table

_NOT_UTF8 = 'is not UTF-8 text. Save the file again as "CSV UTF-8".'
# The delimiter is detected from a sample of at most this size, taken from the start of the file.
_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 2048

# A comment line in a file with a delimiter. There, #1 or #tag may well be an id, so the marker must stand alone.
_COMMENT_LINE = re.compile(r"[#%]+(\s|$)")
# A comment in a space-separated file: a line that starts with a marker, or the end of a line from " # " on.
_SPACED_COMMENT = re.compile(r"^\s*[#%].*|\s#\s.*")
# The same for a space-separated file that has ids such as #tag, in which the marker must stand alone.
_SPACED_COMMENT_AMONG_TAGS = re.compile(r"^\s*[#%]+(\s.*|$)|\s#\s.*")
# A quoted cell, which the end of the sample may cut short. Its content would only mislead the sniffer.
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])(?:"[^"]*(?:"|\Z))+')
_LONG_WORD = re.compile(r"[^\s,;|]{200,}")


def read_delimited(path: Path, name: str, allow_comments: bool, skip_rows: int | None, decimal: str | None) -> Table:
    """Read a table from delimited UTF-8 text. `name` is what messages call the file. See also `read_table`."""
    skipped = skip_rows or 0
    comment_lines: list[int] = []
    try:
        with opened(path, newline="") as text:
            first_line = list(islice(text, skipped, skipped + 1))
            sample = first_line + text.readlines(_SAMPLE_BYTES)[:_SAMPLE_LINES]
            if any("\0" in line for line in sample):
                raise InputError(f"{name} {_NOT_UTF8}")
            delimiter = _detect_delimiter(name, sample, allow_comments)

            text.seek(0)
            lines: Iterable[str] = islice(text, skipped, None)
            if allow_comments:
                find_comment = _spaced_comment_pattern(sample).search if delimiter == " " else _COMMENT_LINE.match
                lines = _strip_comments(lines, find_comment, comment_lines)
            if delimiter == " ":
                lines = (line.replace("\t", " ").strip() for line in lines)
            rows = _split_rows(name, lines, delimiter, skipped)
            table = tabulate(name, rows, detect_title=skip_rows is None, decimal=decimal)
    except UnicodeDecodeError as error:
        raise InputError(f"{name}, row {first_undecodable_line(path)}: this {_NOT_UTF8}") from error
    table.spaced = delimiter == " "
    if comment_lines:
        first_row = skipped + comment_lines[0]
        table.notes.append(f"{name}: skipped {len(comment_lines):,} comments, the first in row {first_row}.")
    return table


def count_lines(path: Path, threshold: int) -> int:
    """Count the lines of a file. If the file is too small to have `threshold` lines, return 0 without reading it."""
    max_compression_ratio = 1000 if path.suffix.lower() == ".gz" else 1
    if path.stat().st_size * max_compression_ratio < threshold:
        return 0
    with opened(path, "rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(2**24), b""))


def _detect_delimiter(name: str, sample: list[str], allow_comments: bool) -> str:
    """Detect the delimiter from the first lines of a file. A space stands for any run of spaces and tabs."""
    lines = [line for line in sample if line.strip() and not (allow_comments and _COMMENT_LINE.match(line))]
    text = _QUOTED_CELL.sub("cell", "".join(lines))
    text = _LONG_WORD.sub("cell", text)
    lines = text.splitlines(keepends=True)

    uncommented = lines
    if allow_comments:
        comment = _spaced_comment_pattern(lines)
        uncommented = [comment.sub("", line) for line in lines]
    if _is_space_separated(uncommented, allow_ragged=allow_comments):
        return " "

    # The sniffer would take a long time over a header that exceeds the limit.
    header_width = max(map(lines[0].count, ",;|\t")) + 1 if lines else 0
    limits.check(name, header_width, "columns", limits.COLUMNS)
    return _sniff_delimiter(text)


def _sniff_delimiter(text: str) -> str:
    """Ask DuckDB's CSV sniffer for the delimiter. Return a comma if it fails, or finds only one column."""
    # Only the delimiter is taken from the sniffer. If it is left to find the header, it skips all above a long row.
    query = """SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar=true, quote='"', escape='"', comment='',
               null_padding=true, strict_mode=false)"""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        sample_file = Path(folder, "sample.csv")
        sample_file.write_bytes(text.encode())
        try:
            delimiter, column_count = database.execute(query, [str(sample_file)]).fetchall()[0]
        except duckdb.Error:
            # The parser will meet the same error, and can name its row.
            return ","
    return delimiter if column_count > 1 else ","


def _is_space_separated(lines: list[str], allow_ragged: bool) -> bool:
    """Whether the cells are separated by spaces, which the sniffer never tries.

    With `allow_ragged`, lines without any other delimiter count even if they differ in their number of words. The
    parser then reports the row that has the wrong length.
    """
    lines = [line.strip() for line in lines if line.strip()]
    rows = [line.split() for line in lines]
    if all("\t" in line for line in lines):
        return False
    if any(re.search("[,;|]", "".join(row[:2])) for row in rows):
        return False
    widths = {len(row) for row in rows}
    if len(widths) == 1 and len(rows[0]) > 1:
        return True
    return allow_ragged and not re.search("[,;|\t]", "".join(lines))


def _spaced_comment_pattern(sample: list[str]) -> re.Pattern[str]:
    """Choose the pattern that finds the comments of a space-separated edge list."""
    return _SPACED_COMMENT_AMONG_TAGS if _has_hashtag_ids(sample) else _SPACED_COMMENT


def _has_hashtag_ids(lines: list[str]) -> bool:
    """Whether words such as #tag are node ids in a space-separated edge list, rather than the starts of comments.

    They are ids if such a word is the target of an edge, or if several lines that look like edges start with one. An
    edge that was commented out, such as "#1 2", is still a comment, and so is "#nodes 3" above the first edge.
    """
    rows = [_SPACED_COMMENT_AMONG_TAGS.sub("", line).split() for line in lines]
    rows = [row for row in rows if len(row) > 1]
    unmarked = [row for row in rows if not _starts_with_marker(row[0])]
    if any(_starts_with_marker(row[1]) for row in unmarked):
        return True

    ids = {word for row in unmarked for word in row[:2]}
    if unmarked and all(map(str.isdecimal, ids)):
        marked_rows_are_all_on_top = rows.index(unmarked[0]) + len(unmarked) == len(rows)
        if marked_rows_are_all_on_top:
            return False

    edge_widths = {len(row) for row in unmarked or rows[-1:]}

    def is_edge_from_hashtag(row: list[str]) -> bool:
        is_commented_out = row[0][1:] in ids
        has_known_target = not ids or row[1] in ids
        return _starts_with_marker(row[0]) and len(row) in edge_widths and has_known_target and not is_commented_out

    return sum(map(is_edge_from_hashtag, rows)) > 1


def _starts_with_marker(word: str) -> bool:
    return word[0] in "#%"


def _strip_comments(
    lines: Iterable[str], find_comment: Callable[[str], re.Match[str] | None], comment_lines: list[int]
) -> Iterator[str]:
    """Yield each line without its comment, and append the number of each line that had one to `comment_lines`."""
    for number, line in enumerate(lines, 1):
        comment = find_comment(line) if "#" in line or "%" in line else None
        if comment:
            comment_lines.append(number)
            line = line[: comment.start()]
        yield line


def _split_rows(name: str, lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the line on which each row starts, and the row's cells. `skipped` lines precede `lines`."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = skipped + 1
    try:
        for row in reader:
            yield line_number, row
            line_number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, row {line_number}: {error}. Is a quotation mark left open?") from error
