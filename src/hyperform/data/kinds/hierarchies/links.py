"""Hierarchies as tables with a child and its parent in each row."""

import re
from itertools import permutations

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.ids import MISSING, column_ids, matching_ids, normalised
from hyperform.data.kinds.hierarchies.terms import PARENT, Found, Term, terms_of
from hyperform.errors import InputError, listing
from hyperform.io.table import Table

_CHILD = re.compile(r"child|hyponym|narrower|sub-?class", re.IGNORECASE)
_COLUMNS_TRIED = 12


def of_links(table: Table, inputs: Inputs) -> Found:
    if len(table.header) < 2:
        raise InputError(f"{table.name} needs the columns child and parent, or paths such as a > b > c.")
    asked = [part.strip() for end in inputs.ends or () for part in ([end] if table.find(end) else end.split(","))]
    if table.header_line and (inputs.no_header or _starts_with_data(table, asked)):
        table = table.with_header_as_row([str(place + 1) for place in range(len(table.header))])
    child, parent = _named_ends(table, asked) if asked else _found_ends(table)
    children, parents = _ids(table, child, parent)
    terms: dict[str, Term] = {}
    for key, text in zip(children, terms_of(table, child, [parent], only_named=True), strict=True):
        terms[key] = terms.get(key, text).over(text)
    links = []
    for key, cell in zip(children, parents, strict=True):
        parts = [part.strip() for part in re.split("[|;,]", cell)]
        several = cell not in terms and all(part in terms for part in parts)
        links += [(key, own) for own in (parts if several else [cell]) if own in terms or own not in MISSING]
    return Found(links, terms, table.notes)


def _ids(table: Table, child: str, parent: str) -> tuple[list[str], list[str]]:
    """Each row's child and parent."""
    children, parents = table.filled(child, "child"), table.ids(parent)
    # A row with 250.0 under 250 shows that these are two terms, even if every child is spelled with a point.
    if any(cell == f"{above}.0" for cell, above in zip(children, parents, strict=True)):
        return list(map(normalised, children)), list(map(normalised, parents))
    return matching_ids(children, parents)


def _starts_with_data(table: Table, asked: list[str]) -> bool:
    """Whether a cell of the first row comes again below, as no column's name would."""
    if any(table.find(end) and not end.isdecimal() for end in asked):
        return False
    again = set(table.header) & set(table.cells.ravel())
    named = {name for name in table.header if PARENT.search(name) or _CHILD.search(name)}
    return bool(again) and named <= again


def _named_ends(table: Table, asked: list[str]) -> tuple[str, str]:
    places = {str(place + 1): name for place, name in enumerate(table.header)}
    ends = [table.find(end) or places.get(end) or table.column(end, "--ends") for end in asked]
    if len(ends) != 2 or ends[0] == ends[1]:
        raise InputError(f"--ends takes two columns, the child and the parent, not {listing(asked)}.")
    return ends[0], ends[1]


def _found_ends(table: Table) -> tuple[str, str]:
    """Of the pairs of columns that their names allow, the one in which most parents are children too."""
    header = list(dict.fromkeys(table.header))
    parents, children = (list(filter(form.search, header)) for form in (PARENT, _CHILD))
    tried = dict.fromkeys([*children, *parents, *header[:_COLUMNS_TRIED]])
    values = {name: set(column_ids(table[name])) - MISSING for name in tried}

    def merit(pair: tuple[str, ...]) -> tuple[bool | int, ...]:
        below, above = (values[name] for name in pair)
        own, other = (re.sub(r"[\W_]", "", _CHILD.sub("", PARENT.sub("", name))).lower() for name in pair)
        fitting = 2 * len(below & above) >= len(above) > 0 and len(below) >= len(above)
        # parent_id goes with id, also where a column of levels or of row numbers holds the same numbers.
        return (
            fitting,
            bool(parents) and (own == other or own.endswith("id")),
            len(below) * fitting,
            len(above) * fitting,
        )

    pairs = [
        (child, parent) for child, parent in permutations(tried, 2) if child not in parents and parent not in children
    ]
    pairs = [pair for pair in pairs if pair[0] in (children or pair) and pair[1] in (parents or pair)] or [
        (header[0], header[-1])
    ]
    if len(header) > 2:
        pairs = [pair for pair in pairs if len(values[pair[1]]) > 1 or parents] or pairs
    child, parent = max(pairs, key=merit) if len(header) > 2 else pairs[0]
    if not (parents and (len(header) == 2 or len(pairs) == 1)) and (len(header) > 2 or header != ["1", "2"]):
        cure = "See --ends" + ", and if the first row is a link, --no-header" * bool(table.header_line and not parents)
        table.notes.append(f"{table.name}: took {child!r} as the child and {parent!r} as its parent. {cure}.")
    return child, parent
