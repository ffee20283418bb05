"""What a table of a hierarchy holds: a child and its parent in each row, or a lineage from the top down.

Also the columns that hold the terms' names, synonyms and definitions.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from hyperform.data.columns.rule import (
    MAX_ROWS,
    MIN_ROWS,
    gives_names,
    is_row_number_column,
    numbered_columns,
    requested_columns,
    stop,
    words,
)
from hyperform.data.inputs import Inputs
from hyperform.data.term_cells import MISSING, column_ids, is_arrow_path, listed_ids, split_path
from hyperform.errors import InputError, listing
from hyperform.io import numerals, times
from hyperform.io.table import Table

# The names of the columns that hold each kind of text, in order of preference.
NAME_COLUMNS = ("name", "label", "title", "term", "preflabel", "lemmas", "lemma")
SYNONYM_COLUMNS = ("synonyms", "synonym", "aliases", "altlabel")
DEFINITION_COLUMNS = ("definition", "definitions", "def", "description", "gloss", "text")
PARENT_COLUMN = re.compile(r"parent|hypernym|broader|super-?class|^is[ _]?a$|^pid$", re.IGNORECASE)
PATH_COLUMN = re.compile(r"(\w+[ _])?(path|categor(y|ies)|breadcrumbs?|lineage|taxon(omy)?|type)", re.IGNORECASE)
SEPARATORS = (">", ";", "|", "/")
_CHILD_COLUMN = re.compile(r"child|hyponym|narrower|sub-?class", re.IGNORECASE)
_LEVEL_WORDS = {"level", "lvl", "l", "tier", "category", "cat"}
# Names of levels, from the top down.
_RANKS = ("domain", "superkingdom", "kingdom", "phylum", "class", "order", "family", "genus", "species")
_CATEGORY_RANK = re.compile(r"((sub[ _-]?)*)category", re.IGNORECASE)
_FIRST_TERM = re.compile(r"^.*?(?=\s*[>;|/]|$)", re.DOTALL)
_MAX_COLUMNS = 20
_ADVICE = "Name the child and parent columns with --ends, or the columns of levels or of paths with --levels."


class ChildAndParent(NamedTuple):
    """Each row has a term and its parents, or if `lists_children`, a term and its children."""

    term: str
    relatives: str
    lists_children: bool = False


class Lineage(NamedTuple):
    """Each row has a lineage: a column for each level, or one column of paths whose terms have a `separator`."""

    columns: list[str]
    separator: str | None = None


def find_reading(table: Table, inputs: Inputs) -> tuple[Table, ChildAndParent | Lineage]:
    """Decide what a table holds. If its first row is no header, the table that is returned has a new one."""
    _refuse_header_in_a_later_row(table)
    is_named = gives_names(inputs.ends) or gives_names(inputs.levels)
    if table.header_line and not is_named and (inputs.no_header or _first_row_is_data(table)):
        table = table.with_header_as_row()
    if inputs.ends:
        ends = [table.header[index] for index in requested_columns(table, inputs.ends, "--ends")]
        if len(set(ends)) != 2 or len(ends) != 2 or inputs.levels:
            raise InputError(f"--ends takes the child and the parent column, without --levels, not {listing(ends)}.")
        return table, _checked(table, ChildAndParent(ends[0], ends[1]))
    if inputs.levels:
        columns = [table.header[index] for index in requested_columns(table, inputs.levels, "--levels")]
        if len(columns) > 1:
            return table, Lineage(columns)
        if separator := inputs.separator or find_separator(table[columns[0]][:MAX_ROWS]):
            return table, Lineage(columns, separator)
        raise stop(table, f"the column {columns[0]!r} does not seem to hold paths", "Name their --separator.")
    free = [name for name in dict.fromkeys(table.header[:_MAX_COLUMNS]) if not _is_only_row_numbers(table, name)]
    if not inputs.separator and (named := _links_by_name(table, free) or _levels_by_name(table, free)):
        return table, named
    return table, _reading_by_structure(table, free, inputs.separator)


def find_separator(cells: Collection[str], candidates: Iterable[str] = SEPARATORS) -> str | None:
    """What separates the terms of the paths in these cells, or None if they are not paths."""
    cells = [cell for cell in cells if cell]
    for separator in candidates:
        if separator == ">":
            if sum(map(is_arrow_path, cells)) >= 0.4 * len(cells) > 0:
                return separator
        elif not any("://" in cell for cell in cells) and _are_nested(split_path(cell, separator) for cell in cells):
            return separator
    return None


def name_column(table: Table, excluded: Collection[str] = ()) -> str | None:
    """The column of the terms' names: one of the `NAME_COLUMNS`, or else one that ends in such a word."""
    columns = [name for name in table.header if name not in excluded and not PARENT_COLUMN.search(name)]
    exact = [name for wanted in NAME_COLUMNS for name in columns if name.lower() == wanted]
    compound = [name for name in columns if set(words(name)[-1:]) & set(NAME_COLUMNS[:3])]
    compound = [name for name in compound if words(name)[0] not in ("alt", "alternative", "hidden")]
    return next(iter(exact + compound), None)


def id_column(table: Table, excluded: Collection[str]) -> str | None:
    """In a table of lineages, the column with the id of each row's last term."""
    others = [name for name in table.header if name not in excluded]
    if table.header[0] == "1" and not table.header_line:
        named = others[:1] if "1" in others or len(others) == 1 else []
    else:
        named = [name for name in others if words(name)[-1:] in (["id"], ["code"])]
        named.sort(key=lambda name: len(words(name)))
    return next(iter(named), None)


def _refuse_header_in_a_later_row(table: Table) -> None:
    """Stop if the first row has gaps, as a title has, and a row soon after it names the parents or the levels."""
    if "" not in table.header[1:] or not table.header_line or any(map(PARENT_COLUMN.search, table.header)):
        return
    for line, row in zip(table.lines[:MIN_ROWS], table.cells, strict=False):
        if "" not in row and any(name in ("parent", "level", "tier") for cell in row for name in words(cell)[:1]):
            raise stop(table, f"row {line} seems to be its header", f"If so, pass --skip-rows {line - 1}.")


def _is_only_row_numbers(table: Table, name: str) -> bool:
    return len(table.header) > 2 and is_row_number_column(table, name)


def _first_row_is_data(table: Table) -> bool:
    """Whether the first row lacks documented names, and has a number, a path, or a term that occurs again below it."""
    cells = set(table.cells[:MAX_ROWS].ravel()) - {""}
    documented = [name for name in table.header if PARENT_COLUMN.search(name) or _CHILD_COLUMN.search(name)]
    documented += [name for name in table.header if name.lower() in ("id", *NAME_COLUMNS, *DEFINITION_COLUMNS)]
    # A large hierarchy may well have a term such as "parent" or "name", but hardly two of them in its first row.
    if len(documented) > 1 or set(documented) - cells or table.has_numbered_header():
        return False
    first_terms = {_FIRST_TERM.findall(cell)[0] for cell in cells} - {""}
    return any(
        numerals.is_number(name) or is_arrow_path(name) or _FIRST_TERM.findall(name)[0] in first_terms
        for name in table.header
    )


def _share_among(table: Table, relatives: str, term: str) -> float:
    """The share of the terms that the column `relatives` names which have a row of their own in the column `term`."""
    terms = set(column_ids(table[term][:MAX_ROWS]))
    cells = set(column_ids(table[relatives][:MAX_ROWS])) - MISSING
    listed = {part for cell in cells for part in listed_ids(cell, terms, cells)}
    return len(listed & terms) / max(1, len(listed))


def _links_by_name(table: Table, columns: list[str]) -> ChildAndParent | None:
    """The reading of a table that has a column named like parents, or like children."""
    parents = list(filter(PARENT_COLUMN.search, columns))
    children = [name for name in columns if _CHILD_COLUMN.search(name) and name not in parents]
    others = [name for name in columns if name not in (*parents, *children)]
    if parents and children and not others:
        others = children
    relatives = parents or children
    if not relatives or not others:
        return None

    def evidence(pair: tuple[str, str]) -> tuple[bool, bool, float]:
        term, relative = pair
        share = _share_among(table, relative, term)
        is_named = term in children or words(term)[-1:] == ["id"] or set(words(term)) < set(words(relative))
        return share > 0, is_named, share

    filled_children = [name for name in children if parents and "" not in table[name]]
    term, relative = max(((term, name) for name in relatives for term in filled_children + others), key=evidence)
    if len(columns) > 2 and not evidence((term, relative))[1]:
        table.notes.append(f"{table.name}: took {relative!r} to refer to the column {term!r}. See --ends.")
    return _checked(table, ChildAndParent(term, relative, lists_children=not parents))


def _levels_by_name(table: Table, columns: list[str]) -> Lineage | None:
    """Columns such as Level 1 and Level 2, genus and species, or category and subcategory."""
    groups = [group for stem, group in numbered_columns(columns).items() if _LEVEL_WORDS & set(words(stem))]
    groups.sort(key=lambda group: numerals.share_of_numbers(table[group[0]]))
    groups.append([name for rank in _RANKS if (name := table.find(rank))])
    groups.append(sorted(filter(_CATEGORY_RANK.fullmatch, columns), key=lambda name: name.lower().count("sub")))
    return next((Lineage(group) for group in groups if len(group) > 1), None)


def _reading_by_structure(table: Table, columns: list[str], separator: str | None) -> ChildAndParent | Lineage:
    """The one reading in which some parents are also children, or in which lineages share their beginnings."""
    lineages = [
        Lineage([name], found)
        for name in columns
        if not times.is_date(table[name]) and (found := _separator_of_column(table, name, separator))
    ]
    lineages.sort(key=lambda lineage: (lineage.separator != ">", not PATH_COLUMN.fullmatch(lineage.columns[0])))
    if lineages and (separator or lineages[0].separator == ">"):
        return lineages[0]

    links = _possible_links(table, columns)
    linked = {name for link in links for name in link[:2]}
    readings: list[ChildAndParent | Lineage] = [*links]
    readings += [lineage for lineage in lineages if lineage.columns[0] not in linked]
    readings = readings or _possible_levels(table, columns)
    if not readings and len(columns) == 2 and len(table) < MIN_ROWS:
        readings = [ChildAndParent(columns[0], columns[1])]
    if len(readings) != 1:
        cause = "no column holds parents, and none holds paths such as a > b > c"
        raise stop(table, "it can be read as a hierarchy in several ways" if readings else cause, _ADVICE)

    reading = readings[0]
    if isinstance(reading, Lineage):
        table.notes.append(f"{table.name}: took {listing(map(repr, reading.columns))} as the lineage. See --levels.")
    elif table.header != ["1", "2"] or reading.term == "2":
        cause = f"took {reading.term!r} as the child and {reading.relatives!r} as its parent"
        advice = ", and if the first row is a link, --no-header" if table.header_line else ""
        table.notes.append(f"{table.name}: {cause}. See --ends{advice}.")
    return reading


def _separator_of_column(table: Table, name: str, requested: str | None) -> str | None:
    cells = table[name][:MAX_ROWS]
    # A flag or a name needs no proof, but only a cell that has the separator.
    if requested:
        return requested if any(requested in cell for cell in cells) else None
    return ">" if PATH_COLUMN.fullmatch(name) and any(map(is_arrow_path, cells)) else find_separator(cells)


def _possible_links(table: Table, columns: list[str]) -> list[ChildAndParent]:
    """The pairs of columns in which parents are also children. Of a pair's two orders, the one with more leaves."""
    values = {name: set(column_ids(table[name][:MAX_ROWS])) - MISSING for name in columns}
    # Numbers may coincide by chance, so among several columns most parents must be children.
    least_share = 0.5 if len(columns) > 2 else 1e-9
    links: list[ChildAndParent] = []
    for child, parent in permutations(columns, 2):
        is_new = ChildAndParent(parent, child) not in links
        may_be_links = len(values[child]) >= len(values[parent]) and (table[child] != table[parent]).mean() > 0.5
        if is_new and may_be_links and "" not in table[child] and _share_among(table, parent, child) >= least_share:
            links.append(ChildAndParent(child, parent))
    return links


def _possible_levels(table: Table, columns: list[str]) -> list[ChildAndParent | Lineage]:
    """Three or more columns of text that are nested, from left to right or from right to left."""
    with_role = {table.find(*NAME_COLUMNS), table.find(*DEFINITION_COLUMNS), table.find(*SYNONYM_COLUMNS)}
    texts = [name for name in columns if name not in with_role and numerals.share_of_numbers(table[name]) < 0.5]
    texts = [name for name in texts if words(name)[-1:] not in (["id"], ["code"])]
    if len(texts) < 3:
        return []
    for order in (texts, texts[::-1]):
        rows = np.stack([table[name][:MAX_ROWS] for name in order], 1)
        if _are_nested(tuple(filter(None, row)) for row in rows):
            return [Lineage(order)]
    return []


def _are_nested(paths: Iterable[tuple[str, ...]]) -> bool:
    """Whether these are lineages: they share their first terms, and a term mostly follows one and the same term."""
    distinct = set(filter(None, paths))
    steps = {step for path in distinct for step in pairwise(path)}
    parent_counts = Counter(child for _, child in steps)
    if not steps or 2 * len({path[0] for path in distinct}) > len(distinct):
        return False
    return sum(count == 1 for count in parent_counts.values()) >= 0.8 * len(parent_counts)


def _checked(table: Table, reading: ChildAndParent) -> ChildAndParent:
    """Check that some parents are also children. If none is, the table may still be a hierarchy of two levels."""
    term, relatives, _ = reading
    if len(table) < MIN_ROWS or _share_among(table, relatives, term):
        return reading
    cause = f"no term in the column {relatives!r} is also in the column {term!r}"
    for other in dict.fromkeys(table.header[:_MAX_COLUMNS]):
        if other not in (term, relatives) and _share_among(table, relatives, other) >= 0.5:
            raise stop(table, f"{cause}, but most are in {other!r}", f"Pass --ends {other},{relatives}.")
    if len(set(table[term])) == len(set(table[relatives])) == len(table):
        raise stop(table, f"{cause}, and no two rows share a term", _ADVICE)
    table.notes.append(f"{table.name}: {cause}, so the hierarchy has only two levels.")
    return reading
