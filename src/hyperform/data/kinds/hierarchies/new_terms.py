"""Reading the terms that `place` is to put into a hierarchy."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hyperform.data.columns.hierarchies import (
    DEFINITION_COLUMNS,
    NAME_COLUMNS,
    PARENT_COLUMN,
    SYNONYM_COLUMNS,
    name_column,
)
from hyperform.data.columns.rule import is_row_number_column, stop, words
from hyperform.data.kinds.hierarchies.terms import (
    Term,
    content_lines,
    ids_are_names,
    name_from_id,
    terms_of,
    text_columns,
    undocumented_columns,
    words_in,
)
from hyperform.data.term_cells import is_arrow_path
from hyperform.errors import InputError, listing
from hyperform.io import is_text_file, read_table
from hyperform.io.delimited import find_delimiter
from hyperform.io.foreign import refuse_foreign_format
from hyperform.io.table import Table
from hyperform.options import Source

_DOCUMENTED = {"id", *NAME_COLUMNS, *SYNONYM_COLUMNS, *DEFINITION_COLUMNS}


def read_new_terms(
    source: Source, skip_rows: int | None = None, delimiter: str | None = None
) -> tuple[list[str], list[Term]]:
    """Read the ids and text of terms to place: from a table with a header, a list of names, or a file of names."""
    if is_text_file(source):
        refuse_foreign_format(source)
        lines = [line.strip() for line in content_lines(source, skip_rows)]
        if _is_list_of_names(str(source), lines, delimiter):
            source = [_unquoted(line) for line in lines]
    elif isinstance(source, Mapping) or (isinstance(source, list) and source and isinstance(source[0], Mapping)):
        source = pd.DataFrame(source)
    if not isinstance(source, str | Path | pd.DataFrame):
        names = list(source) if isinstance(source, Iterable) else []
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError("The terms to place must be a table of them, or their names, and at least one.")
        return names, [Term(name_from_id(name)) for name in names]

    table = read_table(source, "terms", skip_rows, delimiter=delimiter)
    if table.header == ["0"]:
        # That is how pandas names a single column.
        table = replace(table, header=["name"])
    if not len(table):
        raise InputError(f"{table.name} has a header, but no term.")
    if table.header_line and not any(map(_is_column_name, table.header)):
        advice = "Add a header with those names, or pass --skip-rows or --delimiter."
        raise stop(table, "it has none of the columns id, name and definition", advice)
    id_column = _find_id_column(table)
    ids = list(table.filled(id_column, "id"))
    terms = _independent_terms(table, id_column)
    if without_text := [repr(term_id) for term_id, term in zip(ids, terms, strict=True) if not any(term)]:
        raise InputError(f"{table.name}: {listing(without_text, 5)} has no name or definition to place it by.")
    return ids, terms


def _is_column_name(cell: str) -> bool:
    """Whether a cell is a documented name, or one such as product_name or Class ID that no term would have."""
    *first_words, last_word = words(cell) or [""]
    is_compound = bool(first_words) and (last_word == "id" or (last_word in NAME_COLUMNS and " " not in cell))
    return cell.lower() in _DOCUMENTED or is_compound


def _find_id_column(table: Table) -> str:
    """The column `id`, else one such as term_id, else `name`, else the first that has a value for each row."""
    distinct = [name for name in table.header if len(set(table[name])) == len(table)]
    distinct = [name for name in distinct if not is_row_number_column(table, name)]
    named_like_ids = [name for name in distinct if words(name)[-1:] == ["id"] and not PARENT_COLUMN.search(name)]
    return table.find("id", *named_like_ids, *NAME_COLUMNS, *distinct, name_column(table)) or table.header[0]


def _is_list_of_names(name: str, lines: list[str], requested_delimiter: str | None) -> bool:
    """Whether a file has a name on each line, and no header.

    A name may contain commas. They separate columns only if every line has as many, and if not all precede a space.
    """
    first_cells = [cell.strip(' "') for cell in re.split("[\t,;|]", lines[0])] if lines else [""]
    if all(map(_is_column_name, first_cells)) or first_cells == ["0"]:
        return False
    delimiter = find_delimiter(name, [f"{line}\n" for line in lines], requested_delimiter)
    if delimiter != "," or requested_delimiter:
        return delimiter is None
    if not any(re.search(r",(?! )", line) for line in lines):
        return True
    has_header = any(_is_column_name(cell.strip(' "')) for line in lines[:3] for cell in line.split(","))
    return not has_header and len({line.count(",") for line in lines}) > 1


def _unquoted(line: str) -> str:
    """A name without the quotation marks in which a CSV file puts it."""
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', line) else line


def _independent_terms(table: Table, id_column: str) -> list[Term]:
    """Each row's text, decided by the header and that row alone, so that no term depends on the others in a table."""
    has_names = text_columns(table, [])[0] is not None
    others = undocumented_columns(table, [] if table.find(*DEFINITION_COLUMNS) else [id_column])
    terms = []
    for term, term_id, *cells in zip(terms_of(table, []), *map(table.__getitem__, [id_column, *others]), strict=True):
        prose = " ".join(cell for cell in cells if words_in(cell) and not is_arrow_path(cell))
        name = name_from_id(term_id) if not has_names and _id_is_name(term_id) else ""
        terms.append(term.completed_by(Term(name, (), prose)))
    return terms


def _id_is_name(term_id: str) -> bool:
    """Whether one id is a name, such as dog or vitamin B12, as opposed to a code."""
    return ids_are_names([term_id]) or any(word.isalpha() for word in term_id.split())
