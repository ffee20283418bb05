"""What a table of a hierarchy holds: a child and its parent in each row, or a lineage from the top down.

Also the columns that hold the terms' names, synonyms and definitions.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise, permutations, product
from typing import NamedTuple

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
_RANK = re.compile(
    r"(super|sub)*[ _-]?(domain|kingdom|phylum|class|order|family|genus|species|category)", re.IGNORECASE
)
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
    if not inputs.separator and (levels := _numbered_levels(table, free)) and not any(map(PARENT_COLUMN.search, free)):
        return table, levels
    named = None if inputs.separator else _links_by_name(table, free)
    if named and _shared_count(table, named.relatives, named.term):
        return table, named
    readings = _readings_by_structure(table, free, inputs.separator)
    if named and not readings:
        return table, _checked(table, named)
    return table, _the_only_reading(table, readings)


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
    """The column of the terms' names: one of the `NAME_COLUMNS`, or else the only one that ends in such a word."""
    columns = [name for name in table.header if name not in excluded and not PARENT_COLUMN.search(name)]
    exact = [name for wanted in NAME_COLUMNS for name in columns if name.lower() == wanted]
    compound = [name for name in columns if set(words(name)[-1:]) & set(NAME_COLUMNS[:3])]
    compound = [name for name in compound if words(name)[0] not in ("alt", "alternative", "hidden")]
    return next(iter(exact or (compound if len(compound) == 1 else [])), None)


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


def _listed_and_shared(table: Table, relatives: str, term: str) -> tuple[set[str], set[str]]:
    """The terms that the column `relatives` names, and those of them that have a row in the column `term`."""
    terms = set(column_ids(table[term][:MAX_ROWS]))
    cells = set(column_ids(table[relatives][:MAX_ROWS])) - MISSING
    listed = {part for cell in cells for part in listed_ids(cell, terms, cells)}
    return listed, listed & terms


def _shared_count(table: Table, relatives: str, term: str) -> int:
    return len(_listed_and_shared(table, relatives, term)[1])


def _share_among(table: Table, relatives: str, term: str) -> float:
    listed, shared = _listed_and_shared(table, relatives, term)
    return len(shared) / max(1, len(listed))


def _links_by_name(table: Table, columns: list[str]) -> ChildAndParent | None:
    """The reading of a table that has a column named like parents, or like children."""
    parents = list(filter(PARENT_COLUMN.search, columns))
    children = [name for name in columns if _CHILD_COLUMN.search(name) and name not in parents]
    terms = [name for name in columns if name not in (parents or children)]
    terms.sort(key=lambda name: name not in children)

    def evidence(pair: tuple[str, str]) -> tuple[bool, bool, int]:
        term, relative = pair
        count = _shared_count(table, relative, term)
        is_named = term in children or words(term)[-1:] == ["id"] or set(words(term)) < set(words(relative))
        return count > 0 and "" not in table[term], is_named, count

    pairs = list(product(terms, parents or children))
    return ChildAndParent(*max(pairs, key=evidence), lists_children=not parents) if pairs else None


def _numbered_levels(table: Table, columns: list[str]) -> Lineage | None:
    """Columns such as Level 1 and Level 2. Of several such groups, that of the names instead of the codes."""
    groups = [group for stem, group in numbered_columns(columns).items() if _LEVEL_WORDS & set(words(stem))]
    groups.sort(key=lambda group: _holds_codes(table, group[0]))
    return Lineage(sorted(groups[0], key=lambda name: int(re.findall(r"\d+", name)[0]))) if groups else None


def _holds_codes(table: Table, name: str) -> bool:
    return bool({"id", "code"} & set(words(name))) or numerals.share_of_numbers(table[name]) > 0.5


def _readings_by_structure(table: Table, columns: list[str], separator: str | None) -> list[ChildAndParent | Lineage]:
    """The readings in which some parents are also children, or in which lineages share their beginnings."""
    lineages = [
        Lineage([name], found)
        for name in columns
        if not times.is_date(table[name]) and (found := _separator_of_column(table, name, separator))
    ]
    lineages.sort(key=lambda lineage: (lineage.separator != ">", not PATH_COLUMN.fullmatch(lineage.columns[0])))
    if lineages and (separator or lineages[0].separator == ">"):
        return [lineages[0]]
    links = _possible_links(table, columns)
    linked = {name for link in links for name in (link.term, link.relatives)}
    readings: list[ChildAndParent | Lineage] = [*links]
    readings += [lineage for lineage in lineages if lineage.columns[0] not in linked]
    return readings or _possible_levels(table, columns)


def _the_only_reading(table: Table, readings: list[ChildAndParent | Lineage]) -> ChildAndParent | Lineage:
    """The one reading that the structure proves, with a note that says what it is."""
    if not readings and len(table.header) == 2 and len(table) < MIN_ROWS:
        readings = [ChildAndParent(table.header[0], table.header[1])]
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
    """The longest chain of columns in which each subdivides the one before: three, or two that are named like ranks."""
    with_role = (*NAME_COLUMNS, *DEFINITION_COLUMNS, *SYNONYM_COLUMNS)
    texts = [name for name in columns if name.lower() not in with_role and not _holds_codes(table, name)]

    def subdivides(lower: str, upper: str) -> bool:
        pairs = {pair for pair in zip(table[upper][:MAX_ROWS], table[lower], strict=False) if MISSING.isdisjoint(pair)}
        return len(dict(pairs)) < len({child for _, child in pairs}) and _have_one_parent(pairs)

    below = {upper: [lower for lower in texts if subdivides(lower, upper)] for upper in texts}
    chains: dict[str, list[str]] = {}
    for upper in sorted(texts, key=lambda name: len(below[name])):
        chains[upper] = [upper, *max((chains.get(lower, []) for lower in below[upper]), key=len, default=[])]
    longest = max(chains.values(), key=len, default=[])
    ranks = list(filter(_RANK.fullmatch, texts))
    if len(longest) > 2 or (len(longest) == 2 and set(longest) <= set(ranks)):
        # A rank with one name for each of its parents does not subdivide them, but is a level too.
        in_file_order = [name for name in texts if name in longest or name in ranks]
        is_top_down = [name for name in texts if name in longest] == longest
        return [Lineage(in_file_order if is_top_down else longest)]
    return [Lineage(ranks)] if len(ranks) > 1 else []


def _have_one_parent(steps: set[tuple[str, str]]) -> bool:
    """Whether most children in these pairs of parent and child have one parent. A name such as Other has several."""
    parent_counts = Counter(child for _, child in steps)
    return sum(count == 1 for count in parent_counts.values()) >= 0.8 * len(parent_counts)


def _are_nested(paths: Iterable[tuple[str, ...]]) -> bool:
    """Whether these are lineages: they share their first terms, and a term mostly follows one and the same term."""
    distinct = set(filter(None, paths))
    steps = {step for path in distinct for step in pairwise(path)}
    return bool(steps) and 2 * len({path[0] for path in distinct}) <= len(distinct) and _have_one_parent(steps)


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
