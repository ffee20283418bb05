"""Tables as text."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import opened, undecodable
from hyperform.io.grid import tabulate
from hyperform.io.table import Table

_NOT_UTF8 = 'is not UTF-8 text. Save the file again as "CSV UTF-8".'
_SAMPLE_BYTES, _SAMPLE_LINES = 2**20, 2048
# Between delimiters, #1 or #tag may well be an id, so there a comment's mark must stand alone.
_COMMENT = re.compile(r"[#%]+(\s|$)")
# A quoted cell, which the sample's end may cut short. What it holds would only mislead the sniffer.
_QUOTED = re.compile(r'(?<![^\s,;|])(?:"[^"]*(?:"|\Z))+')
_SPACED_COMMENT = re.compile(r"^\s*[#%].*|\s#\s.*")
_LONE_COMMENT = re.compile(r"^\s*[#%]+(\s.*|$)|\s#\s.*")
_LONG_WORD = re.compile(r"[^\s,;|]{200,}")


def read_delimited(path: Path, name: str, commented: bool, skip_rows: int | None, decimal: str | None) -> Table:
    skipped, comments = skip_rows or 0, list[int]()
    try:
        with opened(path, newline="") as text:
            sample = list(islice(text, skipped, skipped + 1)) + text.readlines(_SAMPLE_BYTES)[:_SAMPLE_LINES]
            if any("\0" in line for line in sample):
                raise InputError(f"{name} {_NOT_UTF8}")
            delimiter = _delimiter(name, sample, commented)
            text.seek(0)
            lines: Iterable[str] = islice(text, skipped, None)
            if commented:
                comment = _spaced_comment(sample).search if delimiter == " " else _COMMENT.match
                lines = _uncommented(lines, comment, comments)
            if delimiter == " ":
                lines = (line.replace("\t", " ").strip() for line in lines)
            table = tabulate(name, _rows(name, lines, delimiter, skipped), skip_rows is None, decimal)
    except UnicodeDecodeError as error:
        raise InputError(f"{name}, row {undecodable(path)}: this {_NOT_UTF8}") from error
    table.spaced = delimiter == " "
    if comments:
        table.notes.append(f"{name}: passed over {len(comments):,} comments, the first in row {skipped + comments[0]}.")
    return table


def count_lines(path: Path, least: int) -> int:
    """The lines of a file, or 0 if it is too small to have so many."""
    if path.stat().st_size * (1000 if path.suffix.lower() == ".gz" else 1) < least:
        return 0
    with opened(path, "rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(2**24), b""))


def _delimiter(name: str, sample: list[str], commented: bool) -> str:
    sample = [line for line in sample if line.strip() and not (commented and _COMMENT.match(line))]
    sample = _LONG_WORD.sub("cell", _QUOTED.sub("cell", "".join(sample))).splitlines(keepends=True)
    if _is_spaced(list(map(partial(_spaced_comment(sample).sub, ""), sample)) if commented else sample, commented):
        return " "
    # The sniffer would take long over a header past the limit.
    widest = max(map(sample[0].count, ",;|\t")) + 1 if sample else 0
    limits.check(name, widest, "columns", limits.COLUMNS)
    # Only the delimiter is taken from the sniffer: left to find the header, it skips all above a long row.
    query = """SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar=true, quote='"', escape='"', comment='',
               null_padding=true, strict_mode=false)"""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        (copy := Path(folder, "sample.csv")).write_bytes("".join(sample).encode())
        try:
            delimiter, columns = database.execute(query, [str(copy)]).fetchall()[0]
        except duckdb.Error:
            # The parser will meet the same fault, and can name its row.
            return ","
    return delimiter if columns > 1 else ","


def _is_spaced(lines: list[str], ragged: bool) -> bool:
    """Whether blanks part the cells, which the sniffer never tries. If so, a `ragged` row is the parser's to name."""
    lines = [line.strip() for line in lines if line.strip()]
    words = [line.split() for line in lines]
    if all("\t" in line for line in lines) or any(re.search("[,;|]", "".join(row[:2])) for row in words):
        return False
    return len(set(map(len, words))) == 1 < len(words[0]) or (ragged and not re.search("[,;|\t]", "".join(lines)))


def _spaced_comment(sample: list[str]) -> re.Pattern[str]:
    return _LONE_COMMENT if _has_tags(sample) else _SPACED_COMMENT


def _has_tags(lines: list[str]) -> bool:
    """Whether words such as #tag are ids: one is the second end of an edge, or several lines start with one.

    An edge that was put out of use, such as "#1 2", is a comment still, and so is "#nodes 3" above the first edge.
    """
    rows = [words for line in lines if len(words := _LONE_COMMENT.sub("", line).split()) > 1]
    plain = [row for row in rows if row[0][0] not in "#%"]
    widths, ids = {len(row) for row in plain or rows[-1:]}, {word for row in plain for word in row[:2]}
    tagged = [row for row in rows if row[0][0] in "#%" and len(row) in widths and row[0][1:] not in ids]
    among = not plain or not all(map(str.isdecimal, ids)) or len(rows) - rows.index(plain[0]) > len(plain)
    return any(row[1][0] in "#%" for row in plain) or (among and sum(not ids or row[1] in ids for row in tagged) > 1)


def _uncommented(
    lines: Iterable[str], comment: Callable[[str], re.Match[str] | None], comments: list[int]
) -> Iterator[str]:
    """The lines with their comments blanked. Those lines' numbers are added to `comments`."""
    for number, line in enumerate(lines, 1):
        if ("#" in line or "%" in line) and (found := comment(line)):
            comments.append(number)
            line = line[: found.start()]
        yield line


def _rows(name: str, lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), skipped + 1
    try:
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, row {line}: {error}. Is a quotation mark left open?") from error
