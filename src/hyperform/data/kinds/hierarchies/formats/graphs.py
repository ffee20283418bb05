"""A hierarchy as a NetworkX graph."""

import math
from numbers import Real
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
    links = [(str(child), str(parent)) for child, parent in graph.edges()]
    if not inputs.edge_length:
        return RawHierarchy(links, terms, [])
    lengths = dict(zip(links, (length for *_, length in graph.edges(data=inputs.edge_length)), strict=True))
    for link, length in lengths.items():
        if not isinstance(length, Real) or not 0 <= float(length) < math.inf:
            raise InputError(
                f"The edge {link} has the {inputs.edge_length} {length!r}, but a length must be 0 or more."
            )
    return RawHierarchy(links, terms, [], {link: float(length) for link, length in lengths.items()})
