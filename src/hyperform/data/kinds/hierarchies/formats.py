"""Ontologies (OBO, OWL), thesauri (SKOS), phylogenies (Newick) and NetworkX graphs.

Each library is given a file's text instead of its name, so that it fetches nothing from the network.
"""

from __future__ import annotations

import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from hyperform.data.kinds.hierarchies.entities import check_expansion
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term
from hyperform.errors import InputError, require
from hyperform.io.access import opened, reading, suffix
from hyperform.options import Source

if TYPE_CHECKING:
    import networkx as nx
    from rdflib import Graph as RdfGraph
    from rdflib.term import Node

_OBO_NAMESPACE = "http://www.geneontology.org/formats/oboInOwl#"
_OBO_DEFINITION = "http://purl.obolibrary.org/obo/IAO_0000115"
_NEEDED_OBO_LINE = re.compile(r"\[\w+\]|(id|name|def|synonym|is_a|is_obsolete):")
_QUOTED = re.compile(r'"?((?:\\.|[^"])*)')
# The label of an inner node is often the support value of its clade, such as 98 or 0.9/85.
_SUPPORT_VALUE = re.compile(r"[\d./eE+-]*")


def _read_text(source: Source) -> str:
    with reading(source) as path, opened(path) as file:
        return file.read()


def _without_obsolete(
    source: Source, links: Iterable[tuple[str, str]], terms: dict[str, Term], obsolete: set[str]
) -> RawHierarchy:
    notes = [f"{source}: {len(obsolete):,} obsolete terms are left out."] if obsolete else []
    current = {term_id: term for term_id, term in terms.items() if term_id not in obsolete}
    return RawHierarchy([link for link in links if obsolete.isdisjoint(link)], current, notes)


def read_obo(source: Source) -> RawHierarchy:
    """Read an OBO file. The links are its `is_a` relations. Others, such as `part_of`, are not read."""
    # Real files break the grammar in lines that are not needed here, and may lack the blank line before a stanza.
    lines = filter(_NEEDED_OBO_LINE.match, map(str.strip, _read_text(source).split("\n")))
    text = "\n".join(["ontology: read", *(f"\n{line}" if line.startswith("[") else line for line in lines)])
    try:
        graph = require("obonet", "hierarchies").read_obo(io.StringIO(text), ignore_obsolete=False)
    except KeyError:
        raise InputError(f"{source}: a [Term] has no id.") from None
    terms = {}
    for term_id, tags in graph.nodes(data=True):
        synonyms = tuple(map(_unquote, tags.get("synonym", ())))
        terms[term_id] = Term(tags.get("name", ""), synonyms, _unquote(tags.get("def", "")))
    obsolete = {term_id for term_id, value in graph.nodes(data="is_obsolete") if value == "true"}
    return _without_obsolete(source, graph.edges(), terms, obsolete)


def _unquote(value: str) -> str:
    """The quoted text at the start of an OBO value, without its escapes. An escaped newline becomes a space."""
    return re.sub(r"\\(.)", lambda escape: escape[1].replace("n", " "), _QUOTED.findall(value)[0])


def read_rdf(source: Source) -> RawHierarchy:
    """Read the concepts of SKOS or the named classes of OWL, whichever have more links. The ids are their IRIs."""
    rdflib = require("rdflib", "hierarchies")
    rdf, rdfs, owl, skos = rdflib.RDF, rdflib.RDFS, rdflib.OWL, rdflib.SKOS
    obo = rdflib.Namespace(_OBO_NAMESPACE)
    graph = _parse_rdf(source)

    def texts(node: Node, *properties: Node) -> list[str]:
        """The values of these properties: those in English or without a language if there are any, and else all."""
        values = [value for predicate in properties for value in sorted(graph.objects(node, predicate), key=str)]
        literals = [value for value in values if isinstance(value, rdflib.Literal) and value.strip()]
        english = [literal for literal in literals if (literal.language or "en")[:2].lower() == "en"]
        return [literal.strip() for literal in english or literals]

    links = set(graph.subject_objects(skos.broader))
    links |= {(child, parent) for parent, child in graph.subject_objects(skos.narrower)}
    nodes = set(graph.subjects(rdf.type, skos.Concept))
    class_links = set(graph.subject_objects(rdfs.subClassOf))
    if len(class_links) > len(links):
        links = class_links
        nodes = {*graph.subjects(rdf.type, owl.Class), *graph.subjects(rdf.type, rdfs.Class)}
    nodes = {node for node in nodes.union(*links) if isinstance(node, rdflib.URIRef)} - {owl.Thing, owl.Nothing}
    obsolete = {node for node, value in graph.subject_objects(owl.deprecated) if str(value).lower() in ("true", "1")}
    obsolete |= {obo.ObsoleteClass, *graph.subjects(rdfs.subClassOf, obo.ObsoleteClass)}

    terms = {}
    for node in sorted(nodes, key=str):
        name, *synonyms = texts(node, skos.prefLabel, rdfs.label) or [""]
        synonyms += texts(node, skos.altLabel, obo.hasExactSynonym, obo.hasRelatedSynonym)
        definitions = texts(node, skos.definition, rdflib.URIRef(_OBO_DEFINITION), skos.scopeNote, rdfs.comment)
        terms[str(node)] = Term(name, tuple(dict.fromkeys(synonyms)), definitions[0] if definitions else "")
    named_links = sorted((str(child), str(parent)) for child, parent in links if child in nodes and parent in nodes)
    return _without_obsolete(source, named_links, terms, set(map(str, obsolete & nodes)))


def _parse_rdf(source: Source) -> RdfGraph:
    """Parse RDF/XML or Turtle. The text decides which, because an .owl file may be in either syntax."""
    graph = require("rdflib", "hierarchies").Graph()
    text = _read_text(source).lstrip()
    syntax = "xml" if re.match(r"<(\?xml|!|[\w:]+\s)", text) else "turtle"
    logging.getLogger("rdflib.term").addFilter(_is_error)
    try:
        if syntax == "xml":
            check_expansion(text, source)
        graph.parse(data=text, format=syntax, publicID="file:///ontology")
    except InputError:
        raise
    except Exception as error:  # rdflib's parsers raise SAX errors, syntax errors and assertions
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{source} is not RDF/XML or Turtle ({cause}). Save it again as one of those.") from error
    return graph


def _is_error(record: logging.LogRecord) -> bool:
    """A log filter that drops warnings. rdflib logs a traceback for each date that it cannot parse, and we use none."""
    return record.levelno > logging.WARNING


def read_newick(source: Source) -> RawHierarchy:
    """Read the first tree of a Newick file, without its branch lengths.

    Nodes without a name get the ids clade-1, clade-2 and so on. A repeated name gets the suffixes -2, -3 and so on.
    """
    dendropy = require("dendropy", "hierarchies")
    text = _read_text(source)
    try:
        trees = dendropy.TreeList.get(
            data=text,
            schema="newick",
            terminating_semicolon_required=False,
            preserve_underscores=True,
            suppress_leaf_node_taxa=True,
        )
    except RecursionError:
        raise InputError(f"{source} is nested too deeply to be read. Save it as a table of child and parent.") from None
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        raise InputError(f"{source} is not Newick: {' '.join(str(error).split())[:200]}") from error

    nodes = list(trees[0].preorder_node_iter()) if trees else []
    id_of = {}
    terms: dict[str, Term] = {}
    suffixes_used = Counter[str]()
    for node in nodes:
        name = node.label or ""
        if node.is_internal() and _SUPPORT_VALUE.fullmatch(name):
            name = ""
        term_id = name
        while not term_id or term_id in terms:
            suffixes_used[name] += 1
            term_id = f"{name}-{suffixes_used[name] + 1}" if name else f"clade-{suffixes_used[name]}"
        id_of[node] = term_id
        terms[term_id] = Term(name.replace("_", " "))
    notes = [f"{source} has {len(trees)} trees, and the first is read."] if len(trees) > 1 else []
    return RawHierarchy([(id_of[node], id_of[node.parent_node]) for node in nodes[1:]], terms, notes)


def from_networkx(graph: nx.DiGraph) -> RawHierarchy:
    """Read a graph whose edges lead from child to parent, with the node attributes `name`, `synonyms`, `definition`."""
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


_READERS = {
    ".obo": read_obo,
    **dict.fromkeys((".owl", ".rdf", ".rdfs", ".skos", ".xml", ".ttl", ".nt"), read_rdf),
    **dict.fromkeys((".newick", ".nwk", ".nw", ".tre", ".tree", ".treefile", ".nhx"), read_newick),
}


def reader_of(source: Source) -> Callable[[Source], RawHierarchy] | None:
    """The function of this module that reads a source, or None if the source is a table or plain text."""
    return from_networkx if hasattr(source, "is_directed") else _READERS.get(suffix(source))
