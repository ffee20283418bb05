"""Files that hold a whole graph, which NetworkX and SciPy read."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scipy import io, sparse

from hyperform import limits
from hyperform.errors import InputError
from hyperform.io.access import opened, reading, suffix
from hyperform.options import Source

if TYPE_CHECKING:
    import networkx as nx

# How a program drew the graph. These are no features.
_DRAWING = {"viz", "graphics", "LabelGraphics", "spells", "parents", "networkx_key"}


def holds_graphs(source: Source) -> bool:
    """Whether this is a file that `read_graphs` reads. Plain lists of edges are also named .net."""
    if suffix(source) != ".net":
        return suffix(source) in _FORMATS
    with reading(source) as path, opened(path) as file:
        return bool(re.search(r"(?im)^\s*\*vertices", file.read(2**16)))


def read_graphs(source: Source) -> list[nx.Graph]:
    import networkx as nx

    name, read = _FORMATS[suffix(source)]
    with reading(source) as path:
        try:
            return read(path)
        except UnicodeDecodeError:
            raise
        except (SyntaxError, ValueError, LookupError, TypeError, AttributeError, nx.NetworkXError) as error:
            raise InputError(f"{source} cannot be read as {name}: {str(error).rstrip('.')}.") from error


def read_market(source: Source) -> sparse.coo_array:
    """The matrix in a Matrix Market file, with both halves of a symmetric one."""
    with reading(source) as path:
        try:
            rows, columns, entries, _, field, _ = io.mminfo(path)
            limits.check("its matrix", max(rows, columns), "nodes", limits.NODES)
            limits.check("its matrix", entries, "entries", limits.CELLS)
            if field == "complex":
                raise ValueError("its entries are complex")
            return sparse.coo_array(io.mmread(path))
        except (ValueError, OverflowError) as error:
            cure = "To read its rows as a list of edges, say how many lines come before them with --skip-rows."
            raise InputError(f"{source} cannot be read as Matrix Market: {str(error).rstrip('.')}. {cure}") from error


def _refusing_twins(reader: Any) -> Any:
    """A reader of NetworkX's that refuses two nodes with one id, which it would merge."""

    class Reader(reader):
        def add_node(self, graph: nx.Graph, element: Any, *rest: Any, **options: Any) -> None:
            if (name := element.get("id")) in graph:
                raise ValueError(f"two nodes have the id {name!r}")
            super().add_node(graph, element, *rest, **options)

    return Reader()


def _graphml(path: Path) -> list[nx.Graph]:
    import networkx as nx

    reader = _refusing_twins(nx.readwrite.graphml.GraphMLReader)
    with opened(path, "rb") as file:
        if not (graphs := list(reader(path=file))):
            raise ValueError(f'it has no graph. GraphML starts <graphml xmlns="{reader.NS_GRAPHML}">')
    return graphs


def _gexf(path: Path) -> list[nx.Graph]:
    import networkx as nx

    with opened(path, "rb") as file:
        return [_plain(_refusing_twins(nx.readwrite.gexf.GEXFReader)(file))]


def _gml(path: Path) -> list[nx.Graph]:
    """A node's label is its id, if each has its own."""
    import networkx as nx

    with opened(path) as file:
        # NetworkX refuses a repeated edge unless the file announces it.
        text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", file.read(), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = nx.get_node_attributes(graph, "label")
    return [_plain(nx.relabel_nodes(graph, labels) if len(set(labels.values())) == len(graph) else graph)]


def _pajek(path: Path) -> list[nx.Graph]:
    """NetworkX reads only one section of edges, and needs a line for each vertex, so it is given such files."""
    import networkx as nx

    with opened(path) as file:
        head, *sections = re.split(
            r"(?m)^[ \t]*(?=\*)(?!(?i:\*vertices|\*network))", re.sub(r"(?m)^%.*", "", file.read())
        )
    if not (start := re.search(r"(?i)\*vertices\s+(\d+).*", head)):
        raise ValueError("it has no line *Vertices")
    limits.check("its graph", count := int(start[1]), "nodes", limits.NODES)
    listed = {words[0]: line for line in head[start.end() :].splitlines() if len(words := line.split()) > 1}
    vertices = [f"*vertices {count}", *(listed.get(str(n), f"{n} {n}") for n in range(1, count + 1))]
    if others := [text.split()[0] for text in sections if not re.match(r"(?i)\*(edges|arcs|matrix)\b", text)]:
        raise ValueError(f"its section {others[0]} is not read. Save it with *Edges or *Arcs alone")
    parts = [nx.parse_pajek([*vertices, *text.splitlines()]) for text in sections or ["*edges"]]
    if any(len(part) != count for part in parts):
        raise ValueError("two vertices have one label, or an edge has a vertex that is not there")
    directed = any(part.is_directed() and part.size() for part in parts)
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_nodes_from((node, _without(own, {"id", "x", "y", "shape"})) for node, own in parts[0].nodes(data=True))
    for part in parts:
        graph.add_edges_from((part.to_directed() if directed else part).edges(data=True))
    return [_plain(graph)]


def _without(attributes: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in names}


def _plain(graph: nx.Graph) -> nx.Graph:
    """The graph without its drawing, or labels that repeat the ids. An edge without a weight has 1."""
    repeated = all(own.get("label") in (node, None) for node, own in graph.nodes(data=True))
    for _, own in graph.nodes(data=True):
        for name in own.keys() & {*_DRAWING, *["label"] * repeated}:
            del own[name]
    for *_, own in graph.edges(data=True):
        for name in own.keys() & _DRAWING:
            del own[name]
    if any("weight" in own for *_, own in graph.edges(data=True)):
        graph.graph["edge_default"] = {"weight": 1} | graph.graph.get("edge_default", {})
    return graph


def _sif(path: Path) -> list[nx.Graph]:
    """Each line is a node, and then perhaps a kind of edge and the nodes that it leads to."""
    import networkx as nx

    with opened(path) as file:
        text, graph = file.read(), nx.MultiDiGraph()
    for number, line in enumerate(text.split("\n"), 1):
        if cells := [cell.strip() for cell in line.split("\t" if "\t" in text else None) if cell.strip()]:
            if len(cells) == 2:
                raise ValueError(f"line {number} needs a source, a kind of edge and a target")
            graph.add_node(cells[0])
            graph.add_edges_from((cells[0], target, {"interaction": cells[1]}) for target in cells[2:])
    return [graph]


_FORMATS: dict[str, tuple[str, Callable[[Path], list[nx.Graph]]]] = {
    ".graphml": ("GraphML", _graphml),
    ".gexf": ("GEXF", _gexf),
    ".gml": ("GML", _gml),
    ".net": ("Pajek", _pajek),
    ".paj": ("Pajek", _pajek),
    ".sif": ("SIF", _sif),
}
