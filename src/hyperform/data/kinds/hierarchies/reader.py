"""Reading a hierarchy from any of its forms, and adding the text of --nodes to its terms."""

from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data.columns.hierarchies import Lineage, find_reading
from hyperform.data.columns.nodes import find_id_column
from hyperform.data.dataset import Colours
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.graphs.links import edge_column
from hyperform.data.kinds.hierarchies import lineages, links
from hyperform.data.kinds.hierarchies.dataset import Hierarchy, make_hierarchy
from hyperform.data.kinds.hierarchies.formats import find_format
from hyperform.data.kinds.hierarchies.terms import (
    RawHierarchy,
    Term,
    content_lines,
    described_terms,
    ids_are_names,
    name_from_id,
)
from hyperform.data.kinds.roles import unique_ids
from hyperform.data.term_cells import matching_ids
from hyperform.errors import InputError, listing
from hyperform.io import is_text_file, read_table
from hyperform.io.access import suffix
from hyperform.options import flag

_TABLE_FLAGS = {"ends", "no_header", "levels", "separator", "edge_length"}
_FORMAT_FLAGS = {"relations", "language"}


class HierarchyInput(InputKind[Hierarchy]):
    name = "hierarchies"
    tasks = ("hierarchy",)
    flags = ("nodes", "ends", "no_header", "id_column", "skip_rows", "delimiter", "edge_length", "colour")
    objects = False
    featured = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Hierarchy:
        if purpose.layout is not None:
            raise InputError(f"The model was trained on {purpose.layout.kind}, but this input holds a hierarchy.")
        source = inputs.hierarchy
        name = str(source) if isinstance(source, str | Path) else "the hierarchy"
        file_format = find_format(source)
        applicable = set(file_format.flags) if file_format else _TABLE_FLAGS
        if inapplicable := sorted(inputs.given() & (_TABLE_FLAGS | _FORMAT_FLAGS) - applicable):
            form = file_format.name if file_format else "a table"
            raise InputError(f"{flag(inapplicable[0])} does not apply to {name}, which is {form}.")
        raw = file_format.read(inputs) if file_format else _read_text_or_table(inputs)

        edges = [(child, parent) for child, parent in raw.links if child != parent]
        if not edges:
            raise InputError(f"{name} has no link from a child to a parent.")
        if self_loops := len(raw.links) - len(edges):
            raw.notes.append(f"{name}: {self_loops:,} links from a term to itself are left out.")

        terms = dict.fromkeys(chain(raw.terms, *edges), Term()) | raw.terms
        nameless = [term_id for term_id, term in terms.items() if not term.name]
        if ids_are_names(nameless):
            terms |= {term_id: terms[term_id].completed_by(Term(name_from_id(term_id))) for term_id in nameless}
        colours = None
        if inputs.nodes is not None and not (file_format and file_format.reads_nodes):
            described, colours = _read_node_table(terms, inputs, raw.notes)
            terms |= described
        elif inputs.colour:
            raise InputError("--colour names a column of --nodes, a table with each term's id.")
        elif inputs.id_column:
            raise InputError("--id-column is for the table of --nodes. Name the hierarchy's own columns with --ends.")

        edge_index = pd.Index(list(terms), dtype=object).get_indexer(list(chain(*edges))).reshape(-1, 2).T
        dataset = make_hierarchy(name, list(terms), list(terms.values()), edge_index)
        dataset.colours = colours
        dataset.alternative_ids = dict(raw.alternative_ids)
        if raw.lengths:
            dataset.edge_length = np.array([raw.lengths[tuple(link)] for link in dataset.ids[dataset.edge_index.T]])
        dataset.notes = raw.notes + _reversed_links_notes(dataset, is_table=not file_format)
        return dataset

    def describe(self, dataset: Hierarchy, neighbours: int) -> str:
        tree = dataset.tree
        root_count = int((tree.parent < 0).sum())
        sizes = f"{len(dataset.ids):,} terms, {tree.links.shape[1]:,} links, {tree.ancestors.nnz:,} with those implied"
        roots = f"{root_count:,} roots" if root_count > 1 else "1 root"
        return f"{sizes}; {roots}, and {tree.depths.max():,} levels below"


def _read_text_or_table(inputs: Inputs) -> RawHierarchy:
    """Read an outline or a file with a path on each line, or else a table of links or of lineages."""
    if not isinstance(inputs.hierarchy, str | Path | pd.DataFrame):
        type_name = type(inputs.hierarchy).__name__
        raise InputError(f"hierarchy must be a file's name, a DataFrame or a NetworkX DiGraph, not a {type_name}.")
    source = inputs.hierarchy
    if is_text_file(source) and not (inputs.ends or inputs.levels or inputs.delimiter or inputs.edge_length):
        lines = content_lines(source, inputs.skip_rows)
        if raw := lineages.read_lines(str(source), lines, suffix(source) == ".csv", inputs.separator):
            return raw
    table = read_table(source, "edges", inputs.skip_rows, delimiter=inputs.delimiter)
    table.name = table.name.replace("the edges table", "the hierarchy")
    table, reading = find_reading(table, inputs)
    if isinstance(reading, Lineage):
        if inputs.edge_length:
            raise InputError(f"--edge-length is for a table of child and parent, but {table.name} lists lineages.")
        return lineages.read_lineage_table(table, reading)
    return links.read_link_table(table, reading, edge_column(table, inputs.edge_length, "--edge-length"))


def _read_node_table(
    terms: dict[str, Term], inputs: Inputs, notes: list[str]
) -> tuple[dict[str, Term], Colours | None]:
    """The terms that have a row in --nodes, with the text of that row; and every term's cell of --colour, if given.

    Mismatches are added to `notes`.
    """
    table = read_table(inputs.nodes, "nodes", delimiter=inputs.delimiter)
    id_column = find_id_column(table, inputs.id_column, None)
    lookup_ids, row_ids = matching_ids(terms, unique_ids(table, id_column))
    texts = dict(zip(row_ids, described_terms(table, id_column), strict=True))
    described = {
        term_id: texts[lookup_id].completed_by(terms[term_id])
        for term_id, lookup_id in zip(terms, lookup_ids, strict=True)
        if lookup_id in texts
    }
    if not described:
        example = next(iter(terms))
        raise InputError(
            f"{table.name}: no {id_column!r} is a term of the hierarchy, such as {example!r}. See --id-column."
        )
    notes += table.notes
    if unused_count := len(texts) - len(described):
        notes.append(f"{table.name}: {unused_count:,} terms are not in the hierarchy, and are left out.")
    if without_row := [repr(term_id) for term_id in terms if term_id not in described]:
        notes.append(f"{table.name} has no row for {listing(without_row, 3)}.")
    if not inputs.colour:
        return described, None
    column = table.column(inputs.colour, "--colour")
    cells = dict(zip(row_ids, table[column], strict=True))
    return described, Colours(column, [cells.get(lookup_id, "") for lookup_id in lookup_ids])


def _reversed_links_notes(dataset: Hierarchy, is_table: bool) -> list[str]:
    """A warning if there are more roots than leaves, which suggests that children and parents are swapped."""
    tree = dataset.tree
    root_count = ((tree.depths == 0) & (tree.heights > 0)).sum()
    leaf_count = ((tree.heights == 0) & (tree.depths > 0)).sum()
    if root_count <= leaf_count:
        return []
    cause = f"{root_count:,} terms have no parent, and only {leaf_count:,} no child"
    advice = "pass --ends with the child's column first" if is_table else "reverse the links"
    return [f"{dataset.name}: the links look reversed, as {cause}. If so, {advice}."]
