"""The data set of a hierarchy, and the form in which a run stores it."""

from dataclasses import dataclass, field

import numpy as np

from hyperform.data.dataset import Colours, Graph, Layout
from hyperform.data.features import Columns, Features
from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.options import JsonObject


@dataclass(kw_only=True)
class Hierarchy(Graph):
    """A data set whose items are terms. Each edge leads from a child to a parent."""

    terms: list[Term]
    tree: Tree
    alternative_ids: dict[str, str] = field(default_factory=dict)  # for each, the term's main id

    @property
    def has_text(self) -> bool:
        """Whether any term has a name, a synonym or a definition."""
        return any(map(any, self.terms))

    def name_of(self, key: str) -> str:
        """The name of the term with this id, or the id if the term has no name."""
        return self.terms[int(np.argmax(self.ids == key))].name or key

    def to_json(self) -> JsonObject:
        texts = {part: [getattr(term, part) for term in self.terms] for part in ("name", "synonyms", "definition")}
        stored: JsonObject = {"id": self.ids.tolist(), **texts, "links": self.edge_index.tolist()}
        if self.edge_length is not None:
            stored["lengths"] = self.edge_length.tolist()
        if self.colours:
            stored["colours"] = self.colours._asdict()
        if self.alternative_ids:
            stored["alternative_ids"] = self.alternative_ids
        return stored


def from_json(stored: JsonObject, name: str) -> Hierarchy:
    """The inverse of `Hierarchy.to_json`."""
    terms = list(map(Term, stored["name"], map(tuple, stored["synonyms"]), stored["definition"]))
    hierarchy = make_hierarchy(name, stored["id"], terms, np.array(stored["links"], int))
    hierarchy.edge_length = np.array(stored["lengths"], float) if "lengths" in stored else None
    hierarchy.colours = Colours(**stored["colours"]) if "colours" in stored else None
    hierarchy.alternative_ids = stored.get("alternative_ids", {})
    return hierarchy


def make_hierarchy(name: str, ids: list[str], terms: list[Term], edge_index: np.ndarray) -> Hierarchy:
    tree = Tree.of(edge_index, ids, name)
    no_features = Features(Columns(), np.empty((len(ids), 0)))
    layout = Layout(Columns(), directed=True, kind="hierarchies")
    return Hierarchy(name, layout, np.array(ids, object), no_features, tree.links, terms=terms, tree=tree)
