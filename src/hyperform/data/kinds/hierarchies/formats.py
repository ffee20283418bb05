"""Ontologies, thesauri, phylogenies and NetworkX graphs. Each library is handed text, and so fetches nothing."""

import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hyperform.data.kinds.hierarchies.entities import check_expansion
from hyperform.data.kinds.hierarchies.terms import Found, Term
from hyperform.errors import InputError, require
from hyperform.io.access import opened, reading, suffix

_OBO = "http://www.geneontology.org/formats/oboInOwl#"
_DEFINED_AS = "http://purl.obolibrary.org/obo/IAO_0000115"
_OBO_LINE = re.compile(r"\[\w+\]|(id|name|def|synonym|is_a|is_obsolete):")
_QUOTED = re.compile(r'"?((?:\\.|[^"])*)')
# The label of an inner node is often the support for its clade, such as 98 or 0.9/85.
_SUPPORT = re.compile(r"[\d./eE+-]*")


def _text(source: str | Path) -> str:
    with reading(source) as path, opened(path) as file:
        return file.read()


def _current(source: object, links: Iterable[tuple[str, str]], terms: dict[str, Term], obsolete: set[str]) -> Found:
    notes = [f"{source}: {len(obsolete):,} obsolete terms are left out."] if obsolete else []
    kept = {key: term for key, term in terms.items() if key not in obsolete}
    return Found([link for link in links if obsolete.isdisjoint(link)], kept, notes)


def read_obo(source: str | Path) -> Found:
    """The links are `is_a`. Other relations, such as `part_of`, are not read."""
    # Real files break the grammar in lines that are of no use here, and may lack the blank line before a stanza.
    lines = [line for line in map(str.strip, _text(source).split("\n")) if _OBO_LINE.match(line)]
    stanzas = "\n".join(["ontology: read", *("\n" * line.startswith("[") + line for line in lines)])
    try:
        graph = require("obonet", "hierarchies").read_obo(io.StringIO(stanzas), ignore_obsolete=False)
    except KeyError:
        raise InputError(f"{source}: a [Term] has no id.") from None

    def quoted(text: str) -> str:
        return re.sub(r"\\(.)", lambda found: found[1].replace("n", " "), _QUOTED.findall(text)[0])

    terms = {
        key: Term(own.get("name", ""), tuple(map(quoted, own.get("synonym", ()))), quoted(own.get("def", "")))
        for key, own in graph.nodes(data=True)
    }
    obsolete = {key for key, value in graph.nodes(data="is_obsolete") if value == "true"}
    return _current(source, graph.edges(), terms, obsolete)


def read_rdf(source: str | Path) -> Found:
    """The concepts of SKOS or the named classes of OWL, whichever have more links. Ids are their IRIs."""
    rdflib = require("rdflib", "hierarchies")
    rdf, rdfs, owl, skos, obo = rdflib.RDF, rdflib.RDFS, rdflib.OWL, rdflib.SKOS, rdflib.Namespace(_OBO)
    graph, text = rdflib.Graph(), _text(source).lstrip()
    # An .owl file may be in either syntax.
    syntax = "xml" if re.match(r"<(\?xml|!|[\w:]+\s)", text) else "turtle"
    logging.getLogger("rdflib.term").addFilter(_is_grave)
    try:
        if syntax == "xml":
            check_expansion(text, source)
        graph.parse(data=text, format=syntax, publicID="file:///ontology")
    except InputError:
        raise
    except Exception as error:  # its parsers raise SAX errors, syntax errors and assertions
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{source} is not RDF/XML or Turtle ({cause}). Save it again as one of those.") from error

    def texts(term: Any, *properties: Any) -> list[str]:
        """Those in English or in no language, if there are any."""
        found = [text for own in properties for text in sorted(graph.objects(term, own), key=str)]
        found = [text for text in found if isinstance(text, rdflib.Literal) and text.strip()]
        return [
            text.strip() for text in [text for text in found if (text.language or "en")[:2].lower() == "en"] or found
        ]

    links = {*graph.subject_objects(skos.broader), *(link[::-1] for link in graph.subject_objects(skos.narrower))}
    named = set(graph.subjects(rdf.type, skos.Concept))
    if len(of_classes := set(graph.subject_objects(rdfs.subClassOf))) > len(links):
        links = of_classes
        named = {*graph.subjects(rdf.type, owl.Class), *graph.subjects(rdf.type, rdfs.Class)}
    named = {term for term in named.union(*links) if isinstance(term, rdflib.URIRef)} - {owl.Thing, owl.Nothing}
    obsolete = {term for term, value in graph.subject_objects(owl.deprecated) if value.lower() in ("true", "1")}
    obsolete |= {obo.ObsoleteClass, *graph.subjects(rdfs.subClassOf, obo.ObsoleteClass)}
    terms = {}
    for term in sorted(named):
        name, *others = texts(term, skos.prefLabel, rdfs.label) or [""]
        others += texts(term, skos.altLabel, obo.hasExactSynonym, obo.hasRelatedSynonym)
        described = texts(term, skos.definition, rdflib.URIRef(_DEFINED_AS), skos.scopeNote, rdfs.comment)
        terms[str(term)] = Term(name, tuple(dict.fromkeys(others)), (described or [""])[0])
    kept = sorted((str(child), str(parent)) for child, parent in links if child in named and parent in named)
    return _current(source, kept, terms, set(map(str, obsolete & named)))


def _is_grave(record: logging.LogRecord) -> bool:
    """rdflib logs a traceback for each date that it cannot read, and none is read here."""
    return record.levelno > logging.WARNING


def read_newick(source: str | Path) -> Found:
    """The first tree. Branch lengths are not read. A node without a name of its own is clade-1, clade-2 and so on."""
    dendropy = require("dendropy", "hierarchies")
    text, options = _text(source), {"preserve_underscores": True, "suppress_leaf_node_taxa": True}
    try:
        trees = dendropy.TreeList.get(data=text, schema="newick", terminating_semicolon_required=False, **options)
    except RecursionError:
        raise InputError(f"{source} is nested too deeply to be read. Save it as a table of child and parent.") from None
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        raise InputError(f"{source} is not Newick: {' '.join(str(error).split())[:200]}") from error
    nodes = list(trees[0].preorder_node_iter()) if trees else []
    names = ["" if node.is_internal() and _SUPPORT.fullmatch(node.label or "") else node.label or "" for node in nodes]
    keys, terms, seen = {}, {}, Counter[str]()
    for node, name in zip(nodes, names, strict=True):
        key = name
        while not key or key in terms:
            seen[name] += 1
            key = f"{name}-{seen[name] + 1}" if name else f"clade-{seen[name]}"
        keys[node], terms[key] = key, Term(name.replace("_", " "))
    notes = [f"{source} has {len(trees)} trees, and the first is read."] if len(trees) > 1 else []
    return Found([(keys[node], keys[node.parent_node]) for node in nodes[1:]], terms, notes)


def from_networkx(graph: Any) -> Found:
    """Each edge leads from a child to its parent. Text is in the attributes `name`, `synonyms` and `definition`."""
    if not graph.is_directed():
        raise InputError("A hierarchy must be a directed graph, with edges from each child to its parents.")
    terms = {}
    for node, attributes in graph.nodes(data=True):
        own = {key: value for key, value in attributes.items() if isinstance(value, str | list | tuple)}
        synonyms = [listed] if isinstance(listed := own.get("synonyms", ()), str) else listed
        name, definition = own.get("name") or own.get("label", ""), own.get("definition", "")
        terms[str(node)] = Term(str(name), tuple(map(str, synonyms)), str(definition))
    if len(terms) < len(graph):
        raise InputError("Two nodes of the hierarchy have the same id as text, such as 1 and '1'.")
    return Found([(str(child), str(parent)) for child, parent in graph.edges()], terms, [])


_READERS = {
    ".obo": read_obo,
    **dict.fromkeys((".owl", ".rdf", ".rdfs", ".skos", ".xml", ".ttl", ".nt"), read_rdf),
    **dict.fromkeys((".newick", ".nwk", ".nw", ".tre", ".tree", ".treefile", ".nhx"), read_newick),
}


def reader_of(source: object) -> Callable[[Any], Found] | None:
    return from_networkx if hasattr(source, "is_directed") else _READERS.get(suffix(source))
