"""The names, synonyms and definitions of terms, and the tables that hold them."""

import re
from collections.abc import Collection, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from hyperform.data.columns.hierarchies import (
    DEFINITION_COLUMNS,
    PARENT_COLUMN,
    SYNONYM_COLUMNS,
    find_separator,
    name_column,
)
from hyperform.data.term_cells import is_arrow_path
from hyperform.errors import listing
from hyperform.io.access import text_lines
from hyperform.io.table import Table
from hyperform.options import Source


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
    lengths: Mapping[tuple[str, str], float] = {}  # of every link, if the links have lengths
    alternative_ids: Mapping[str, str] = {}  # for each, the term's main id

    def without_obsolete(self, obsolete: set[str], source: object) -> "RawHierarchy":
        """The same hierarchy without these terms and their links, and with a note that counts them."""
        notes = [f"{source}: {len(obsolete):,} obsolete terms are left out."] if obsolete else []
        current = {term_id: term for term_id, term in self.terms.items() if term_id not in obsolete}
        links = [link for link in self.links if obsolete.isdisjoint(link)]
        return self._replace(links=links, terms=current, notes=self.notes + notes)


def name_from_id(term_id: str) -> str:
    """The words of an id such as hunting_dog, or of the last part of a URL."""
    last_part = re.split("[/#]", term_id.rstrip("/"))[-1] if "://" in term_id else term_id
    return last_part.replace("_", " ")


def ids_are_names(ids: Collection[str]) -> bool:
    """Whether most ids are names, as opposed to codes with digits such as SO:0000704 or dog.n.01."""
    return 2 * sum(not re.search(r"\d", name_from_id(term_id)) for term_id in ids) > len(ids)


def words_in(cell: str) -> str:
    """The runs of two or more letters in a cell, separated by spaces."""
    return " ".join(re.findall(r"[^\W\d_]{2,}", cell))


def terms_of(table: Table, with_role: Collection[str]) -> list[Term]:
    """Read each row's text from the columns that have the documented names, except those `with_role`."""
    names, synonyms, definitions = text_columns(table, with_role)
    empty = np.full(len(table), "", object)
    columns = [table[column] if column else empty for column in (names, synonyms, definitions)]
    # A cell of lemmas lists a name and then its synonyms.
    holds_lemmas = (names or "").lower() == "lemmas"
    terms = []
    for name_cell, synonym_cell, definition in zip(*columns, strict=True):
        lemmas = re.split("[|;,]", name_cell.replace("_", " ")) if holds_lemmas else [name_cell]
        name, *others = map(str.strip, (*lemmas, *re.split("[|;]", synonym_cell)))
        terms.append(Term(name, tuple(filter(None, others)), definition))
    return terms


def text_columns(table: Table, with_role: Collection[str]) -> tuple[str | None, str | None, str | None]:
    """The columns of names, of synonyms and of definitions."""

    def find(names: tuple[str, ...]) -> str | None:
        return table.find(*(name for name in names if table.find(name) not in with_role))

    return name_column(table, with_role), find(SYNONYM_COLUMNS), find(DEFINITION_COLUMNS)


def undocumented_columns(table: Table, with_role: Collection[str]) -> list[str]:
    """The columns that may serve as the definition, which are none if a column is named like one.

    A column that names parents never does, because it would leak where a held-out term belongs.
    """
    names, synonyms, definitions = text_columns(table, with_role)
    others = [name for name in table.header if name and name not in (names, synonyms, *with_role)]
    return [] if definitions else [name for name in others if not PARENT_COLUMN.search(name)]


def described_terms(table: Table, id_column: str) -> list[Term]:
    """Read each row's text from a table of terms, in which other columns of prose stand in for a definition."""
    terms = terms_of(table, [id_column])
    prose = [name for name in undocumented_columns(table, [id_column]) if _is_prose(table[name])]
    if not prose:
        return terms
    table.notes.append(f"{table.name}: took {listing(map(repr, prose))} as the terms' definitions.")
    rows = zip(terms, *(table[name] for name in prose), strict=True)
    return [term._replace(definition=" ".join(filter(None, cells))) for term, *cells in rows]


def _is_prose(cells: np.ndarray) -> bool:
    """Whether most cells differ in their words, unlike numbers, codes and a few categories, and none is a path."""
    cells = cells[cells != ""][:1000]
    are_paths = any(map(is_arrow_path, cells)) or find_separator(cells) is not None
    return 2 * len(set(map(words_in, cells)) - {""}) > len(cells) and not are_paths


def content_lines(source: Source, skip_rows: int | None) -> list[str]:
    """The lines of a file with their indentation, except the first `skip_rows`, blank lines and comments."""
    with text_lines(source) as lines:
        kept = [line.rstrip() for line in islice(lines, skip_rows or 0, None)]
    return [line for line in kept if line and not re.match(r"\s*#(\s|$)", line)]
