"""What the readers of edges, hierarchies and paths share: reading the names of columns, and stopping."""

import re
from collections.abc import Iterable

from hyperform.errors import InputError, printable
from hyperform.io import numerals
from hyperform.io.table import Table

# The structure is judged from at most this many rows, and not at all from fewer than the minimum.
MAX_ROWS = 100_000
MIN_ROWS = 5

# An empty column name, or what pandas or R put in its place.
_UNNAMED = re.compile(r"(Unnamed: 0(\.\d+)?|\.\.\.1)?")
# The text before, the digits of, and the text after the last number in a name, and the same for the first number.
_NUMBER_IN_NAME = re.compile(r"(.*?)(\d+(?:\.\d+)?)(\D*)"), re.compile(r"(\D*)(\d+)(.*)")
_ROWS_SHOWN, _COLUMNS_SHOWN, _CHARACTERS_SHOWN = 3, 8, 24


def stop(table: Table, cause: str, advice: str) -> InputError:
    """The error for a table that has no reading, or several. It shows how the first rows were split into cells."""
    rows = [table.header, *table.cells[:_ROWS_SHOWN]]
    shown = [[printable(cell[:_CHARACTERS_SHOWN]) for cell in row[:_COLUMNS_SHOWN]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    ending = " | ..." if len(table.header) > _COLUMNS_SHOWN else ""
    lines = ["  " + (" | ".join(map(str.ljust, row, widths)) + ending).rstrip() for row in shown]
    return InputError(f"{table.name}: {cause}. {advice} Its first rows were read as:", *lines)


def words(name: str) -> list[str]:
    """Split a column's name, in snake case or camel case or with spaces, into lower-case words and numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", name)]


def is_row_number_column(table: Table, column: str) -> bool:
    """Whether this is the unnamed column in which R and pandas write row numbers."""
    if not _UNNAMED.fullmatch(column):
        return False
    return all(map(numerals.is_whole, table.cells[:1000, table.header.index(column)]))


def numbered_columns(names: Iterable[str]) -> dict[str, list[str]]:
    """Group the columns whose names differ only in a number, such as t1, t2 and t3.

    Returns:
        The columns of each group, by the name without the number. They are in the order given, unless that is the
        alphabet's, as in t1, t10, t2. If the names have two numbers, the one that gives the longest group counts, but
        names that start with a digit, such as 09:30 and 2010Q1, are one group.
    """
    names = list(names)

    def groups_by(pattern: re.Pattern[str]) -> dict[str, list[str]]:
        groups: dict[str, list[re.Match[str]]] = {}
        for match in filter(None, map(pattern.fullmatch, names)):
            stem = re.sub(r"\d", "", match[0]) if match[0][0].isdigit() else match[1] + match[3]
            groups.setdefault(stem.strip("_ .-"), []).append(match)
        return {stem: _in_order(matches) for stem, matches in groups.items() if len(matches) > 1}

    return max(map(groups_by, _NUMBER_IN_NAME), key=lambda groups: max(map(len, groups.values()), default=0))


def _in_order(matches: list[re.Match[str]]) -> list[str]:
    names = [match[0] for match in matches]
    if names == sorted(names) and len({match[1] for match in matches}) == 1:
        return [match[0] for match in sorted(matches, key=lambda match: float(match[2]))]
    return names


def named_by_flags(table: Table, *values: str | list[str] | None) -> set[str]:
    """The columns that these values of flags name. A value may list several, separated by commas.

    A number that is no column's name is a column's position, counted from 1.
    """
    texts = [text for value in values if value for text in ([value] if isinstance(value, str) else value)]
    by_position = {str(position): name for position, name in enumerate(table.header, 1)}
    parts = (part.strip() for text in texts for part in ([text] if table.find(text) else text.split(",")))
    return set(filter(None, (table.find(part) or by_position.get(part.removeprefix("column ")) for part in parts)))


def requested_columns(table: Table, values: list[str], flag: str) -> list[int]:
    """The indices of the columns that a flag lists: by position if all its values are numbers, and else by name."""
    parts = [part.strip() for value in values for part in ([value] if table.find(value) else value.split(","))]
    if all(part.isdecimal() and 1 <= int(part) <= len(table.header) for part in parts):
        return [int(part) - 1 for part in parts]
    return [table.header.index(table.column(part, flag)) for part in parts]


def gives_names(values: list[str] | None) -> bool:
    """Whether a flag gives columns by name instead of by position, which shows that the table has a header."""
    return any(not part.strip().isdecimal() for value in values or () for part in value.split(","))
