"""The names, synonyms and definitions of terms, and the tables that hold them."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperform.errors import InputError, listing
from hyperform.io import read_table
from hyperform.io.access import opened, reading, suffix
from hyperform.io.table import Table
from hyperform.options import Source

# The names of the columns that hold each kind of text, in order of preference.
_NAME_COLUMNS = ("name", "label", "child_name", "category_name", "title", "term", "preflabel", "lemmas", "lemma")
_SYNONYM_COLUMNS = ("synonyms", "synonym", "aliases", "altlabel")
_DEFINITION_COLUMNS = ("definition", "def", "description", "gloss", "text")
PARENT_COLUMN = re.compile(r"parents?|hypernyms?|broader|super-?class|^is[ _]?a$|^pid$", re.IGNORECASE)
BINARY_TABLE_SUFFIXES = (".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers")


class Term(NamedTuple):
    """The text of one term. Any part may be empty."""

    name: str = ""
    synonyms: tuple[str, ...] = ()
    definition: str = ""

    def completed_by(self, other: "Term") -> "Term":
        """This text, with each empty part taken from the other."""
        return Term(self.name or other.name, self.synonyms or other.synonyms, self.definition or other.definition)


class RawHierarchy(NamedTuple):
    """What a reader finds in a file, before any checks. A term that only a link names need not be in `terms`."""

    links: list[tuple[str, str]]  # the ids of a child and of its parent
    terms: dict[str, Term]  # by id
    notes: list[str]


def name_from_id(term_id: str) -> str:
    """The words of an id such as hunting_dog, or of the last part of a URL."""
    last_part = re.split("[/#]", term_id.rstrip("/"))[-1] if "://" in term_id else term_id
    return last_part.replace("_", " ")


def ids_are_names(ids: Collection[str]) -> bool:
    """Whether most ids are names, as opposed to codes with digits such as SO:0000704 or dog.n.01."""
    return 2 * sum(not re.search(r"\d", name_from_id(term_id)) for term_id in ids) > len(ids)


def _id_is_name(term_id: str) -> bool:
    """Whether one id is a name, such as dog or vitamin B12, as opposed to a code."""
    return ids_are_names([term_id]) or any(word.isalpha() for word in term_id.split())


def is_path(text: str) -> bool:
    """Whether a text looks like a > b, as opposed to HTML or XML."""
    return ">" in text and not re.search(r"</?\w[^<>]*>", text)


def _words_in(cell: str) -> str:
    """The runs of two or more letters in a cell, separated by spaces."""
    return " ".join(re.findall(r"[^\W\d_]{2,}", cell))


def _is_prose(cells: np.ndarray) -> bool:
    """Whether most cells differ in their words, unlike numbers, codes and a few categories."""
    cells = cells[cells != ""][:1000]
    return 2 * len(set(map(_words_in, cells)) - {""}) > len(cells)


def terms_of(table: Table, id_column: str, excluded: Collection[str] = (), only_named: bool = False) -> list[Term]:
    """Read the text of each row of a table.

    Args:
        table: A table with a row for each term.
        id_column: The column of ids.
        excluded: Columns that have another role.
        only_named: Whether a definition must come from a column that is named like one. Otherwise, if there is no such
            column, the other columns of prose are joined to make the definition.
    """

    def find(names: tuple[str, ...]) -> str | None:
        return table.find(*(name for name in names if table.find(name) not in excluded))

    name_column = find(_NAME_COLUMNS)
    synonym_column = find(_SYNONYM_COLUMNS)
    definition_columns = list(filter(None, [find(_DEFINITION_COLUMNS)]))
    # Columns that name parents, or that hold paths, would leak where a held-out term belongs.
    other_columns = [
        column
        for column in table.header
        if column
        and column not in (id_column, name_column, synonym_column, *excluded)
        and not PARENT_COLUMN.search(column)
        and not any(map(is_path, table[column][:1000]))
    ]
    if not definition_columns and not only_named:
        definition_columns = [column for column in other_columns if _is_prose(table[column])]
        if definition_columns:
            table.notes.append(
                f"{table.name}: took {listing(map(repr, definition_columns))} as the terms' definitions."
            )

    empty = np.full(len(table), "", object)
    columns = [table[column] if column else empty for column in (name_column, synonym_column, *definition_columns)]
    # A cell of lemmas lists a name and then its synonyms.
    holds_lemmas = (name_column or "").lower() == "lemmas"
    terms = []
    for name_cell, synonym_cell, *definition_cells in zip(*columns, strict=True):
        names = re.split("[|;,]", name_cell.replace("_", " ")) if holds_lemmas else [name_cell]
        name, *synonyms = map(str.strip, (*names, *re.split("[|;]", synonym_cell)))
        terms.append(Term(name, tuple(filter(None, synonyms)), " ".join(filter(None, definition_cells))))
    return terms


def read_new_terms(source: Source) -> tuple[list[str], list[Term]]:
    """Read the ids and text of terms to place: from a table with a header, a list of names, or a file of names."""
    if isinstance(source, str | Path) and suffix(source) not in BINARY_TABLE_SUFFIXES:
        lines = content_lines(source)
        if not _has_known_header(lines):
            is_csv = suffix(source) == ".csv"
            if len(lines) > 1 and all("\t" in line or (is_csv and "," in line) for line in lines):
                raise InputError(f"{source} is a table, but has none of the columns id, name and definition.")
            source = lines
    elif isinstance(source, Mapping) or (isinstance(source, list) and source and isinstance(source[0], Mapping)):
        source = pd.DataFrame(source)
    if not isinstance(source, str | Path | pd.DataFrame):
        names = list(source) if isinstance(source, Iterable) else []
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError("The terms to place must be a table of them, or their names, and at least one.")
        return names, [Term(name_from_id(name)) for name in names]

    table = read_table(source, "terms")
    if not len(table):
        raise InputError(f"{table.name} has a header, but no term.")
    id_column = table.find("id", *_NAME_COLUMNS) or table.header[0]
    ids = list(table.filled(id_column, "id"))
    terms = _independent_terms(table, id_column)
    if without_text := [repr(term_id) for term_id, term in zip(ids, terms, strict=True) if not any(term)]:
        raise InputError(f"{table.name}: {listing(without_text, 5)} has no name or definition to place it by.")
    return ids, terms


def _has_known_header(lines: list[str]) -> bool:
    """Whether the first line names a known column. A header of several columns may also follow a title."""
    known = {"id", *_NAME_COLUMNS, *_SYNONYM_COLUMNS, *_DEFINITION_COLUMNS}
    rows = [re.split(r'\s*["\t,;|]+\s*', line.lower()) for line in lines[:3]]
    return any(known & set(row) for number, row in enumerate(rows) if number == 0 or len(row) > 1)


def _independent_terms(table: Table, id_column: str) -> list[Term]:
    """Each row's text, decided by the header and that row alone, so that no term depends on the others in a table."""
    terms = terms_of(table, id_column, only_named=True)
    if not table.find(*_NAME_COLUMNS):
        terms = [
            term.completed_by(Term(name_from_id(term_id))) if _id_is_name(term_id) else term
            for term_id, term in zip(table[id_column], terms, strict=True)
        ]
    if not table.find(*_DEFINITION_COLUMNS):
        with_role = (id_column, table.find(*_NAME_COLUMNS), table.find(*_SYNONYM_COLUMNS))
        others = [name for name in table.header if name and name not in with_role and not PARENT_COLUMN.search(name)]
        for row, cells in enumerate(zip(*(table[name] for name in others), strict=True)):
            prose = [cell for cell in cells if _words_in(cell) and not is_path(cell)]
            terms[row] = terms[row]._replace(definition=" ".join(prose))
    return terms


def content_lines(source: str | Path) -> list[str]:
    """The stripped lines of a file, without blank lines and comments."""
    with reading(source) as path, opened(path) as file:
        lines = [line.strip() for line in file]
    return [line for line in lines if line and not re.match(r"#(\s|$)", line)]
