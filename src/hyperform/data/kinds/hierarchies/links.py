"""Hierarchies as tables with a term and its parents, or its children, in each row."""

import numpy as np

from hyperform.data.columns.hierarchies import ChildAndParent
from hyperform.data.kinds.graphs.maps import read_lengths
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term, terms_of
from hyperform.data.term_cells import MISSING, listed_ids, matching_ids, normalised
from hyperform.io.table import Table

# What a database has in place of the parent of a root, where it allows no empty cell.
_ROOT_MARKS = {"0", "-1"}


def read_link_table(table: Table, reading: ChildAndParent, length_column: str | None) -> RawHierarchy:
    """Read the links with any lengths, and any text of each row's term."""
    ids, cells = _read_ids(table, reading)
    terms: dict[str, Term] = {}
    ids_are_the_names = reading.term.lower() == "name"
    texts = terms_of(table, [reading.relatives] if ids_are_the_names else [reading.term, reading.relatives])
    for term_id, text in zip(ids, texts, strict=True):
        terms[term_id] = terms.get(term_id, text).completed_by(text)

    distinct_cells = set(cells)
    listed = {cell: listed_ids(cell, terms, distinct_cells) for cell in distinct_cells}
    without_row = {term_id for term_ids in listed.values() for term_id in term_ids} - terms.keys()
    no_terms = without_row & MISSING
    # In a plain list of links, 0 is simply a root. In a table of the terms themselves, it would have a row.
    describes_terms = reading.term.lower() == "id" or any(map(any, terms.values()))
    if describes_terms and (marks := without_row - MISSING) and marks <= _ROOT_MARKS:
        no_terms |= marks
        table.notes.append(f"{table.name}: the parent {min(marks)} has no row, and is taken to mark the roots.")

    rows = [(row, relative) for row, cell in enumerate(cells) for relative in listed[cell] if relative not in no_terms]
    links = [(relative, ids[row]) if reading.lists_children else (ids[row], relative) for row, relative in rows]
    raw = RawHierarchy(links, terms, table.notes)
    if length_column:
        lengths = read_lengths(table.take(np.array([row for row, _ in rows], int)), length_column)
        raw = raw._replace(lengths=dict(zip(links, lengths.tolist(), strict=True)))
    flag_column = table.find("obsolete", "is_obsolete", "deprecated")
    flags: list[str] = table[flag_column].tolist() if flag_column else []
    obsolete = {term_id for term_id, flag in zip(ids, flags, strict=False) if flag.lower() in ("true", "1", "yes")}
    return raw.without_obsolete(obsolete, table.name)


def _read_ids(table: Table, reading: ChildAndParent) -> tuple[list[str], list[str]]:
    """Each row's term and its cell of relatives, spelled so that the two columns match."""
    terms = table.filled(reading.term, "term" if reading.lists_children else "child")
    relatives = table.ids(reading.relatives)
    # A row with 250.0 under 250 shows that these are two terms, even if every child is spelled with a point.
    if any(term == f"{relative}.0" for term, relative in zip(terms, relatives, strict=True)):
        return list(map(normalised, terms)), list(map(normalised, relatives))
    return matching_ids(terms, relatives)
