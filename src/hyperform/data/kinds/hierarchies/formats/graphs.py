"""A hierarchy as a NetworkX graph."""

from typing import TYPE_CHECKING, cast

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term
from hyperform.errors import InputError

if TYPE_CHECKING:
    import networkx as nx


def from_networkx(inputs: Inputs) -> RawHierarchy:
    """Read a graph whose edges lead from child to parent, with the node attributes `name`, `synonyms`, `definition`."""
    graph = cast("nx.DiGraph", inputs.hierarchy)
    if not graph.is_directed():
        raise InputError("A hierarchy must be a directed graph, with edges from each child to its parents.")
    terms = {}
    for node, attributes in graph.nodes(data=True):
        texts = {key: value for key, value in attributes.items() if isinstance(value, str | list | tuple)}
        name = texts.get("name") or texts.get("label", "")
        synonyms = texts.get("synonyms", ())
        if isinstance(synonyms, str):
            synonyms = [synonyms]
        terms[str(node)] = Term(str(name), tuple(map(str, synonyms)), str(texts.get("definition", "")))
    if len(terms) < len(graph):
        raise InputError("Two nodes of the hierarchy have the same id as text, such as 1 and '1'.")
    return RawHierarchy([(str(child), str(parent)) for child, parent in graph.edges()], terms, [])
