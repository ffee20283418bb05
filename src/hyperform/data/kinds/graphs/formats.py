"""File formats that hold a whole graph, which NetworkX and SciPy read."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, TypeVar
from xml.etree.ElementTree import Element

from scipy import io, sparse

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import opened, read_text, reading, suffix, text_lines
from hyperform.options import Source

if TYPE_CHECKING:
    import networkx as nx

ReaderT = TypeVar("ReaderT")

# Attributes that say how a program drew the graph. They are not features.
_DRAWING_ATTRIBUTES = {"viz", "graphics", "LabelGraphics", "spells", "parents", "networkx_key"}
_PAJEK_DRAWING_ATTRIBUTES = {"id", "x", "y", "shape"}


def holds_graphs(source: Source) -> bool:
    """Whether `read_graphs` reads this file. A .net file may be Pajek or a plain edge list, so its content decides."""
    if suffix(source) != ".net":
        return suffix(source) in _FORMATS
    with text_lines(source) as lines:
        return any(line.lstrip().lower().startswith("*vertices") for line in islice(lines, 1000))


def read_graphs(source: Source) -> list[nx.Graph]:
    """Read the graphs in a file, whose suffix gives its format."""
    import networkx as nx

    format_name, read = _FORMATS[suffix(source)]
    try:
        return read(source)
    except InputError:
        raise
    except (SyntaxError, ValueError, LookupError, TypeError, AttributeError, nx.NetworkXError) as error:
        raise InputError(f"{source} cannot be read as {format_name}: {str(error).rstrip('.')}.") from error


def read_matrix_market(source: Source) -> sparse.coo_array:
    """Read the matrix in a Matrix Market file. A symmetric one gets both of its triangles."""
    with reading(source) as path:
        try:
            rows, columns, entries, _, field, _ = io.mminfo(path)
            limits.check("its matrix", max(rows, columns), "nodes", limits.NODES)
            limits.check("its matrix", entries, "entries", limits.CELLS)
            if field == "complex":
                raise ValueError("its entries are complex")
            return sparse.coo_array(io.mmread(path))
        except (ValueError, OverflowError) as error:
            advice = "To read its rows as a list of edges, say how many lines come before them with --skip-rows."
            cause = str(error).rstrip(".")
            raise InputError(f"{source} cannot be read as Matrix Market: {cause}. {advice}") from error


def _refusing_duplicate_ids(reader_class: type[ReaderT]) -> ReaderT:
    """Make one of NetworkX's XML readers refuse two nodes with the same id, which it would otherwise merge."""

    class Reader(reader_class):  # type: ignore[valid-type, misc]
        def add_node(self, graph: nx.Graph, element: Element, *arguments: object, **options: object) -> None:
            node_id = element.get("id")
            if node_id in graph:
                raise ValueError(f"two nodes have the id {node_id!r}")
            super().add_node(graph, element, *arguments, **options)

    return Reader()


def _read_graphml(source: Source) -> list[nx.Graph]:
    import networkx as nx

    reader = _refusing_duplicate_ids(nx.readwrite.graphml.GraphMLReader)
    with reading(source) as path, opened(path) as file:
        graphs = list(reader(path=file))
    if not graphs:
        raise ValueError(f'it has no graph. GraphML starts <graphml xmlns="{reader.NS_GRAPHML}">')
    return graphs


def _read_gexf(source: Source) -> list[nx.Graph]:
    import networkx as nx

    reader = _refusing_duplicate_ids(nx.readwrite.gexf.GEXFReader)
    with reading(source) as path, opened(path) as file:
        return [_clean_attributes(reader(file))]


def _read_gml(source: Source) -> list[nx.Graph]:
    """Read GML. The nodes' labels become their ids, if every node has a different one."""
    import networkx as nx

    # NetworkX refuses a repeated edge unless the file declares a multigraph.
    text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", read_text(source), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = nx.get_node_attributes(graph, "label")
    if len(set(labels.values())) == len(graph):
        graph = nx.relabel_nodes(graph, labels)
    return [_clean_attributes(graph)]


def _read_pajek(source: Source) -> list[nx.Graph]:
    """Read Pajek.

    NetworkX reads only one section of edges, and needs a line for every vertex. So each section is parsed separately,
    after a complete list of the vertices, and the results are merged.
    """
    import networkx as nx

    text = re.sub(r"(?m)^%.*", "", read_text(source))
    head, *sections = re.split(r"(?m)^[ \t]*(?=\*)(?!(?i:\*vertices|\*network))", text)
    vertex_lines = _pajek_vertex_lines(head)
    for section in sections:
        if not re.match(r"(?i)\*(edges|arcs|matrix)\b", section):
            raise ValueError(f"its section {section.split()[0]} is not read. Save it with *Edges or *Arcs alone")
    vertex_count = len(vertex_lines)
    parts = [
        nx.parse_pajek([f"*vertices {vertex_count}", *vertex_lines, *section.splitlines()])
        for section in sections or ["*edges"]
    ]
    if any(len(part) != vertex_count for part in parts):
        raise ValueError("two vertices have one label, or an edge has a vertex that is not there")

    directed = any(part.is_directed() and part.size() for part in parts)
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_nodes_from(
        (node, {name: value for name, value in attributes.items() if name not in _PAJEK_DRAWING_ATTRIBUTES})
        for node, attributes in parts[0].nodes(data=True)
    )
    for part in parts:
        graph.add_edges_from((part.to_directed() if directed else part).edges(data=True))
    return [_clean_attributes(graph)]


def _pajek_vertex_lines(head: str) -> list[str]:
    """A line for each vertex of the *Vertices section. A vertex that it does not list gets its number as its label."""
    declaration = re.search(r"(?i)\*vertices\s+(\d+).*", head)
    if not declaration:
        raise ValueError("it has no line *Vertices")
    count = int(declaration[1])
    limits.check("The Pajek graph", count, "nodes", limits.NODES)
    listed = {line.split()[0]: line for line in head[declaration.end() :].splitlines() if len(line.split()) > 1}
    return [listed.get(str(number), f"{number} {number}") for number in range(1, count + 1)]


def _clean_attributes(graph: nx.Graph) -> nx.Graph:
    """Remove drawing attributes, and labels that only repeat the ids. If any edge has a weight, the default is 1."""
    dropped = set(_DRAWING_ATTRIBUTES)
    if all(attributes.get("label") in (node, None) for node, attributes in graph.nodes(data=True)):
        dropped.add("label")
    for _, attributes in graph.nodes(data=True):
        for name in attributes.keys() & dropped:
            del attributes[name]
    for *_, attributes in graph.edges(data=True):
        for name in attributes.keys() & _DRAWING_ATTRIBUTES:
            del attributes[name]
    if any("weight" in attributes for *_, attributes in graph.edges(data=True)):
        graph.graph["edge_default"] = {"weight": 1} | graph.graph.get("edge_default", {})
    return graph


def _read_sif(source: Source) -> list[nx.Graph]:
    """Read SIF, in which each line has a node, and then optionally a type of interaction and its target nodes."""
    import networkx as nx

    text = read_text(source)
    separator = "\t" if "\t" in text else None
    graph = nx.MultiDiGraph()
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if not cells:
            continue
        if len(cells) == 2:
            raise ValueError(f"line {number} needs a source, a kind of edge and a target")
        graph.add_node(cells[0])
        graph.add_edges_from((cells[0], target, {"interaction": cells[1]}) for target in cells[2:])
    return [graph]


# For each suffix, the name of its format and its reader.
_FORMATS: dict[str, tuple[str, Callable[[Source], list[nx.Graph]]]] = {
    ".graphml": ("GraphML", _read_graphml),
    ".gexf": ("GEXF", _read_gexf),
    ".gml": ("GML", _read_gml),
    ".net": ("Pajek", _read_pajek),
    ".paj": ("Pajek", _read_pajek),
    ".sif": ("SIF", _read_sif),
}
