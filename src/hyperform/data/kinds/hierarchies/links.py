"""Hierarchies as tables with a child and its parent in each row."""

import re
from itertools import permutations

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.ids import MISSING, column_ids, matching_ids, normalised
from hyperform.data.kinds.hierarchies.terms import PARENT_COLUMN, RawHierarchy, Term, terms_of
from hyperform.errors import InputError, listing
from hyperform.io.table import Table

_CHILD_COLUMN = re.compile(r"child|hyponym|narrower|sub-?class", re.IGNORECASE)
_COLUMNS_TRIED = 12


def read_link_table(table: Table, inputs: Inputs) -> RawHierarchy:
    """Read the links, and any text of the children. A cell may list several parents, separated by | or ; or commas."""
    if len(table.header) < 2:
        raise InputError(f"{table.name} needs the columns child and parent, or paths such as a > b > c.")
    requested = [part.strip() for end in inputs.ends or () for part in ([end] if table.find(end) else end.split(","))]
    if table.header_line and (inputs.no_header or _first_row_is_data(table, requested)):
        table = table.with_header_as_row([str(index + 1) for index in range(len(table.header))])
    child_column, parent_column = _requested_columns(table, requested) if requested else _guess_columns(table)
    children, parent_cells = _read_ids(table, child_column, parent_column)

    terms: dict[str, Term] = {}
    texts = terms_of(table, child_column, [parent_column], only_named=True)
    for child, text in zip(children, texts, strict=True):
        terms[child] = terms.get(child, text).completed_by(text)
    links = []
    for child, cell in zip(children, parent_cells, strict=True):
        parts = [part.strip() for part in re.split("[|;,]", cell)]
        is_list = cell not in terms and all(part in terms for part in parts)
        parents = parts if is_list else [cell]
        links += [(child, parent) for parent in parents if parent in terms or parent not in MISSING]
    return RawHierarchy(links, terms, table.notes)


def _read_ids(table: Table, child_column: str, parent_column: str) -> tuple[list[str], list[str]]:
    """Each row's child and parent, spelled so that the two columns match."""
    children = table.filled(child_column, "child")
    parents = table.ids(parent_column)
    # A row with 250.0 under 250 shows that these are two terms, even if every child is spelled with a point.
    if any(child == f"{parent}.0" for child, parent in zip(children, parents, strict=True)):
        return list(map(normalised, children)), list(map(normalised, parents))
    return matching_ids(children, parents)


def _first_row_is_data(table: Table, requested: list[str]) -> bool:
    """Whether a cell of the first row occurs again below it, as the name of a column would not."""
    if any(table.find(end) and not end.isdecimal() for end in requested):
        return False
    recurring = set(table.header) & set(table.cells.ravel())
    column_names = {name for name in table.header if PARENT_COLUMN.search(name) or _CHILD_COLUMN.search(name)}
    return bool(recurring) and column_names <= recurring


def _requested_columns(table: Table, requested: list[str]) -> tuple[str, str]:
    """The child and parent columns that --ends gives, by name or by number."""
    by_number = {str(index + 1): name for index, name in enumerate(table.header)}
    columns = [table.find(end) or by_number.get(end) or table.column(end, "--ends") for end in requested]
    if len(columns) != 2 or columns[0] == columns[1]:
        raise InputError(f"--ends takes two columns, the child and the parent, not {listing(requested)}.")
    return columns[0], columns[1]


def _guess_columns(table: Table) -> tuple[str, str]:
    """Guess the child and parent columns: of the pairs that the names allow, one whose parents are mostly children."""
    header = list(dict.fromkeys(table.header))
    parent_names = list(filter(PARENT_COLUMN.search, header))
    child_names = list(filter(_CHILD_COLUMN.search, header))
    candidates = dict.fromkeys([*child_names, *parent_names, *header[:_COLUMNS_TRIED]])
    values = {name: set(column_ids(table[name])) - MISSING for name in candidates}

    def stem(name: str) -> str:
        return re.sub(r"[\W_]", "", _CHILD_COLUMN.sub("", PARENT_COLUMN.sub("", name))).lower()

    def rank(pair: tuple[str, str]) -> tuple[bool, bool, int, int]:
        child, parent = pair
        children, parents = values[child], values[parent]
        values_fit = 2 * len(children & parents) >= len(parents) > 0 and len(children) >= len(parents)
        # parent_id goes with id, even if a column of levels or of row numbers holds the same numbers.
        names_fit = bool(parent_names) and (stem(child) == stem(parent) or stem(child).endswith("id"))
        return (True, names_fit, len(children), len(parents)) if values_fit else (False, names_fit, 0, 0)

    def is_allowed(child: str, parent: str) -> bool:
        if child in parent_names or parent in child_names:
            return False
        return (not child_names or child in child_names) and (not parent_names or parent in parent_names)

    pairs = [(child, parent) for child, parent in permutations(candidates, 2) if is_allowed(child, parent)]
    pairs = pairs or [(header[0], header[-1])]
    if len(header) > 2:
        if not parent_names:
            pairs = [(child, parent) for child, parent in pairs if len(values[parent]) > 1] or pairs
        child, parent = max(pairs, key=rank)
    else:
        child, parent = pairs[0]

    is_certain = (parent_names and (len(header) == 2 or len(pairs) == 1)) or header == ["1", "2"]
    if not is_certain:
        advice = "See --ends"
        if table.header_line and not parent_names:
            advice += ", and if the first row is a link, --no-header"
        table.notes.append(f"{table.name}: took {child!r} as the child and {parent!r} as its parent. {advice}.")
    return child, parent
