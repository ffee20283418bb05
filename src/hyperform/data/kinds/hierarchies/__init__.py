"""Hierarchies: taxonomies, ontologies, catalogues and phylogenies."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data.dataset import Graph, Layout
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.hierarchies import formats, links, paths
from hyperform.data.kinds.hierarchies.ids import matching_ids
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term, ids_are_names, name_from_id, terms_of
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.data.kinds.roles import find_id_column, unique_ids
from hyperform.errors import InputError, listing
from hyperform.io import read_table
from hyperform.options import JsonObject


@dataclass(kw_only=True)
class Hierarchy(Graph):
    """A data set whose items are terms. Each edge leads from a child to a parent."""

    terms: list[Term]
    tree: Tree

    @property
    def has_text(self) -> bool:
        """Whether any term has a name, a synonym or a definition."""
        return any(map(any, self.terms))

    def name_of(self, key: str) -> str:
        """The name of the term with this id, or the id if the term has no name."""
        return self.terms[int(np.argmax(self.ids == key))].name or key

    def to_json(self) -> JsonObject:
        texts = {field: [getattr(term, field) for term in self.terms] for field in ("name", "synonyms", "definition")}
        return {"id": self.ids.tolist(), **texts, "links": self.edge_index.tolist()}


def from_json(stored: JsonObject, name: str) -> Hierarchy:
    """The inverse of `Hierarchy.to_json`."""
    terms = list(map(Term, stored["name"], map(tuple, stored["synonyms"]), stored["definition"]))
    return _make_hierarchy(name, stored["id"], terms, np.array(stored["links"], int))


def _make_hierarchy(name: str, ids: list[str], terms: list[Term], edge_index: np.ndarray) -> Hierarchy:
    tree = Tree.of(edge_index, ids, name)
    no_features = Features(Columns(), np.empty((len(ids), 0)))
    layout = Layout(Columns(), directed=True, kind="hierarchies")
    return Hierarchy(name, layout, np.array(ids, object), no_features, tree.links, terms=terms, tree=tree)


class HierarchyInput(InputKind[Hierarchy]):
    name = "hierarchies"
    tasks = ("hierarchy",)
    flags = ("nodes", "ends", "no_header", "id_column", "skip_rows")
    objects = False
    featured = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Hierarchy:
        if purpose.layout is not None:
            raise InputError(f"The model was trained on {purpose.layout.kind}, but this input holds a hierarchy.")
        source = inputs.hierarchy
        name = str(source) if isinstance(source, str | Path) else "the hierarchy"
        format_reader = formats.reader_of(source)
        if format_reader and (inputs.ends or inputs.no_header):
            raise InputError(f"--ends and --no-header are for tables, and {name} is not one.")
        raw = format_reader(source) if format_reader else _read_text_or_table(inputs)

        edges = [(child, parent) for child, parent in raw.links if child != parent]
        if not edges:
            raise InputError(f"{name} has no link from a child to a parent.")
        if self_loops := len(raw.links) - len(edges):
            raw.notes.append(f"{name}: {self_loops:,} links from a term to itself are left out.")

        terms = dict.fromkeys(chain(raw.terms, *edges), Term()) | raw.terms
        nameless = [term_id for term_id, term in terms.items() if not term.name]
        if ids_are_names(nameless):
            terms |= {term_id: terms[term_id].completed_by(Term(name_from_id(term_id))) for term_id in nameless}
        if inputs.nodes is not None:
            terms |= _texts_from_node_table(terms, inputs, raw.notes)
        elif inputs.id_column:
            raise InputError("--id-column is for the table of --nodes. Name the hierarchy's own columns with --ends.")

        edge_index = pd.Index(list(terms), dtype=object).get_indexer(list(chain(*edges))).reshape(-1, 2).T
        dataset = _make_hierarchy(name, list(terms), list(terms.values()), edge_index)
        dataset.notes = raw.notes + _reversed_links_notes(dataset, is_table=not format_reader)
        return dataset

    def describe(self, dataset: Hierarchy, neighbours: int) -> str:
        tree = dataset.tree
        root_count = int((tree.parent < 0).sum())
        sizes = f"{len(dataset.ids):,} terms, {tree.links.shape[1]:,} links, {tree.ancestors.nnz:,} with those implied"
        roots = f"{root_count:,} roots" if root_count > 1 else "1 root"
        return f"{sizes}; {roots}, and {tree.depths.max():,} levels below"


def _read_text_or_table(inputs: Inputs) -> RawHierarchy:
    """Read a file with a path on each line, a table with a column of paths, or else a table of children and parents."""
    if not isinstance(inputs.hierarchy, str | Path | pd.DataFrame):
        type_name = type(inputs.hierarchy).__name__
        raise InputError(f"hierarchy must be a file's name, a DataFrame or a NetworkX DiGraph, not a {type_name}.")
    may_hold_paths = not inputs.ends
    if may_hold_paths and (raw := paths.read_path_lines(inputs)):
        return raw
    table = read_table(inputs.hierarchy, "edges", inputs.skip_rows)
    table.name = table.name.replace("the edges table", "the hierarchy")
    if may_hold_paths and (raw := paths.read_path_column(table, inputs)):
        return raw
    return links.read_link_table(table, inputs)


def _texts_from_node_table(terms: dict[str, Term], inputs: Inputs, notes: list[str]) -> dict[str, Term]:
    """The terms that have a row in --nodes, with the text of that row. Mismatches are added to `notes`."""
    table = read_table(inputs.nodes, "nodes")
    id_column = find_id_column(table, inputs.id_column, None)
    lookup_ids, row_ids = matching_ids(terms, unique_ids(table, id_column))
    texts = dict(zip(row_ids, terms_of(table, id_column), strict=True))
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
    return described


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
