"""Reading delimited text, such as CSV, with Python's `csv` module."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import text_lines
from hyperform.io.comments import is_comment, without_comments
from hyperform.io.grid import tabulate
from hyperform.io.table import Table
from hyperform.options import Source

# In the order that decides if several fit, as a semicolon and a decimal comma do.
DELIMITERS = "\t;,|"
SPACES = " "  # as a delimiter, it stands for any run of spaces and tabs
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": SPACES}
# The `csv` module takes only one character as its delimiter, so a longer one is replaced by this.
_UNIT_SEPARATOR = "\x1f"
_SAMPLE_LINES = 200
# The content of a quoted cell, and a quotation mark in other text, would mislead the sniffer.
_QUOTED = re.compile(r"""(?<![^\s,;|])(?:"[^"]*(?:"|\Z))+|["']""")
# Many programs write tab-separated text without quoting, so a cell may be: "Weird Al" Yankovic.
_STRAY_QUOTES = re.compile(r'(?<![^\t])"[^"\t]*"[^"\t\r\n][^\t\r\n]*')
# How each line starts in the two formats that the sniffer does not know: MovieLens's, and numbers aligned by spaces.
_LINE_STARTS = {"::": re.compile(r"\d+::"), SPACES: re.compile(r"\s*\d+( +\d+(\s|$)|\t\d+ +\d)")}


def read_delimited(
    source: Source, is_edge_list: bool, skip_rows: int | None, decimal: str | None, delimiter: str | None
) -> Table:
    """Read a table from delimited text. An edge list may have comments. See also `read_table`."""
    name = str(source)
    skipped = skip_rows or 0
    comment_lines: list[int] = []
    with text_lines(source, newline="") as all_lines:
        sample = list(islice(all_lines, skipped, skipped + _SAMPLE_LINES))
        lines: Iterable[str] = chain(sample, all_lines)
        content = [line for line in sample if not (is_edge_list and is_comment(line))]
        delimiter = find_delimiter(name, content, delimiter)
        if delimiter is None:
            if not is_edge_list and sample and sample[0].startswith("# "):
                # NumPy writes its header as a comment.
                sample[0] = content[0] = sample[0][2:]
            has_word_columns = len({len(line.split()) for line in content if line.strip()}) == 1
            delimiter = SPACES if is_edge_list or has_word_columns else _UNIT_SEPARATOR
        if is_edge_list:
            lines = without_comments(lines, sample, delimiter == SPACES, comment_lines)
        rows = _split_rows(name, lines, delimiter, skipped)
        table = tabulate(name, rows, detect_title=skip_rows is None, decimal=decimal)
    table.spaced = delimiter == SPACES
    if comment_lines:
        first_row = skipped + comment_lines[0]
        table.notes.append(f"{name}: skipped {len(comment_lines):,} comments, the first in row {first_row}.")
    return table


def find_delimiter(name: str, lines: list[str], requested: str | None = None) -> str | None:
    """The delimiter of a file that starts with these lines, or None if no delimiter occurs in most of them.

    That is the `requested` one if it occurs in most lines, since one flag serves all the tables of a command.
    """
    unquoted = _QUOTED.sub("_", "".join(lines[:_SAMPLE_LINES]))
    rows = [row for row in re.split("[\r\n]", unquoted) if row.strip()]

    def is_in_most_rows(delimiter: str) -> bool:
        return 2 * sum(delimiter in row for row in rows) > len(rows)

    if requested and is_in_most_rows(requested := _SPELLED_OUT.get(requested, requested)):
        return requested
    for delimiter, start in _LINE_STARTS.items():
        if rows and all(map(start.match, rows)):
            return delimiter
    candidates = "".join(filter(is_in_most_rows, DELIMITERS))
    if len(candidates) < 2:
        return candidates or None

    rows = [row for row in rows if set(row) & set(candidates)]
    limits.check(name, max(map(rows[0].count, candidates)) + 1, "columns", limits.COLUMNS)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(candidates)
    try:
        # The sniffer counts every character of each row, so it is given only those that matter.
        return sniffer.sniff(re.sub(f"[^\\n{candidates}]", "", "\n".join(rows)), candidates).delimiter
    except csv.Error:
        cause = (
            f"its cells may be separated by {' or '.join(map(repr, candidates))}, but the rows differ in their number"
        )
        raise InputError(f"{name}: {cause}. Pass --delimiter, and --skip-rows if there is a title.") from None


def _quoted(match: re.Match[str]) -> str:
    return '"' + match[0].replace('"', '""') + '"'


def _split_rows(name: str, lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the line on which each row starts, and the row's cells. `skipped` lines precede `lines`."""
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif delimiter == "\t":
        lines = (_STRAY_QUOTES.sub(_quoted, line) if '"' in line else line for line in lines)
    elif len(delimiter) > 1:
        lines = (line.replace(delimiter, _UNIT_SEPARATOR) for line in lines)
    csv.field_size_limit(2**31 - 1)
    character = delimiter if len(delimiter) == 1 else _UNIT_SEPARATOR
    reader = csv.reader(lines, delimiter=character, skipinitialspace=True, strict=True)
    line_number = skipped + 1
    try:
        for row in reader:
            yield line_number, row
            line_number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, row {line_number}: {error}. Is a quotation mark left open?") from error
