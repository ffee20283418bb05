"""Hierarchies: taxonomies, ontologies, catalogues and phylogenies."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Graph, Layout
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.hierarchies import formats, links, paths
from hyperform.data.kinds.hierarchies.ids import matching_ids
from hyperform.data.kinds.hierarchies.terms import Found, Term, are_words, name_in, terms_of
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.data.kinds.roles import find_id_column, unique_ids
from hyperform.errors import InputError, listing
from hyperform.io import read_table


@dataclass(kw_only=True)
class Hierarchy(Graph):
    """A data set whose items are terms. Its edges lead from a child to a parent."""

    terms: list[Term]
    tree: Tree

    @property
    def has_text(self) -> bool:
        return any(map(any, self.terms))

    def name_of(self, key: str) -> str:
        return self.terms[int(np.argmax(self.ids == key))].name or key

    def to_json(self) -> dict[str, Any]:
        texts = {field: [getattr(term, field) for term in self.terms] for field in ("name", "synonyms", "definition")}
        return {"id": self.ids.tolist(), **texts, "links": self.edge_index.tolist()}


def from_json(stored: dict[str, Any], name: str) -> Hierarchy:
    terms = list(map(Term, stored["name"], map(tuple, stored["synonyms"]), stored["definition"]))
    return _hierarchy(name, stored["id"], terms, np.array(stored["links"], int))


def _hierarchy(name: str, ids: list[str], terms: list[Term], ends: np.ndarray) -> Hierarchy:
    tree, nodes = Tree.of(ends, ids, name), Features(Columns(), np.empty((len(ids), 0)))
    layout = Layout(Columns(), directed=True, kind="hierarchies")
    return Hierarchy(name, layout, np.array(ids, object), nodes, tree.links, terms=terms, tree=tree)


class HierarchyInput(InputKind):
    name = "hierarchies"
    tasks = ("hierarchy",)
    flags = ("nodes", "ends", "no_header", "id_column", "skip_rows")
    objects = featured = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        if purpose.layout is not None:
            raise InputError(f"The model was trained on {purpose.layout.kind}, but this input holds a hierarchy.")
        source, reader = inputs.hierarchy, formats.reader_of(inputs.hierarchy)
        name = str(source) if isinstance(source, str | Path) else "the hierarchy"
        if reader and (inputs.ends or inputs.no_header):
            raise InputError(f"--ends and --no-header are for tables, and {name} is none.")
        found = reader(source) if reader else _of_rows(inputs)
        proper = [(child, parent) for child, parent in found.links if child != parent]
        if not proper:
            raise InputError(f"{name} has no link from a child to a parent.")
        if loops := len(found.links) - len(proper):
            found.notes.append(f"{name}: {loops:,} links from a term to itself are left out.")
        terms = dict.fromkeys(chain(found.terms, *proper), Term()) | found.terms
        if are_words(nameless := [key for key, term in terms.items() if not term.name]):
            terms |= {key: terms[key].over(Term(name_in(key))) for key in nameless}
        terms |= _described(terms, found, inputs)
        ends = pd.Index(list(terms), dtype=object).get_indexer(list(chain(*proper))).reshape(-1, 2).T
        dataset = _hierarchy(name, list(terms), list(terms.values()), ends)
        dataset.notes = found.notes + _doubts(dataset, "--ends with the child's column first" * (not reader))
        return dataset

    def describe(self, dataset: Any, neighbours: int) -> str:
        tree, roots = dataset.tree, int((dataset.tree.parent < 0).sum())
        sizes = f"{len(dataset.ids):,} terms, {tree.links.shape[1]:,} links, {tree.ancestors.nnz:,} with those implied"
        return f"{sizes}; {roots:,} root{'s' * (roots > 1)}, and {tree.depths.max():,} levels below"


def _of_rows(inputs: Inputs) -> Found:
    if not isinstance(inputs.hierarchy, str | Path | pd.DataFrame):
        kind = type(inputs.hierarchy).__name__
        raise InputError(f"hierarchy must be a file's name, a DataFrame or a NetworkX DiGraph, not a {kind}.")
    if found := not inputs.ends and paths.of_lines(inputs):
        return found
    table = read_table(inputs.hierarchy, "edges", inputs.skip_rows)
    table.name = table.name.replace("the edges table", "the hierarchy")
    return (not inputs.ends and paths.of_column(table, inputs)) or links.of_links(table, inputs)


def _described(terms: dict[str, Term], found: Found, inputs: Inputs) -> dict[str, Term]:
    """The text that the table of terms gives."""
    if inputs.nodes is None:
        if inputs.id_column:
            raise InputError("--id-column is for the table of --nodes. Name the hierarchy's own columns with --ends.")
        return {}
    table = read_table(inputs.nodes, "nodes")
    key = find_id_column(table, inputs.id_column, None)
    term_ids, row_ids = matching_ids(terms, unique_ids(table, key))
    texts = dict(zip(row_ids, terms_of(table, key), strict=True))
    known = {own: texts[row].over(terms[own]) for own, row in zip(terms, term_ids, strict=True) if row in texts}
    if not known:
        raise InputError(
            f"{table.name}: no {key!r} is a term of the hierarchy, such as {next(iter(terms))!r}. See --id-column."
        )
    if others := len(texts) - len(known):
        table.notes.append(f"{table.name}: {others:,} terms are not in the hierarchy, and are left out.")
    if absent := [repr(own) for own in terms if own not in known]:
        table.notes.append(f"{table.name} has no row for {listing(absent, 3)}.")
    found.notes.extend(table.notes)
    return known


def _doubts(dataset: Hierarchy, cure: str) -> list[str]:
    tree = dataset.tree
    roots, leaves = (
        (ends == 0) & (others > 0) for ends, others in ((tree.depths, tree.heights), (tree.heights, tree.depths))
    )
    if roots.sum() <= leaves.sum():
        return []
    cause = f"{roots.sum():,} terms have no parent, and only {leaves.sum():,} no child"
    cure = f"pass {cure}" if cure else "turn the links round"
    return [f"{dataset.name}: the links look reversed, as {cause}. If so, {cure}."]
