"""Thesauri in SKOS and ontologies in OWL, written as RDF/XML or Turtle."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.formats.entities import check_expansion
from hyperform.data.kinds.hierarchies.formats.relations import Relationship, chosen_links
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term
from hyperform.errors import InputError, listing, require
from hyperform.io.access import read_text
from hyperform.options import Source

if TYPE_CHECKING:
    from rdflib import Graph
    from rdflib.term import Node

_SKOS = "http://www.w3.org/2004/02/skos/core#"
_SKOS_XL = "http://www.w3.org/2008/05/skos-xl#"
_RDFS = "http://www.w3.org/2000/01/rdf-schema#"
_OBO = "http://www.geneontology.org/formats/oboInOwl#"
# The properties that hold each kind of text, in order of preference.
_NAMES = (f"{_SKOS}prefLabel", f"{_SKOS_XL}prefLabel", f"{_RDFS}label")
_SYNONYMS = (f"{_SKOS}altLabel", f"{_SKOS_XL}altLabel", f"{_OBO}hasExactSynonym", f"{_OBO}hasRelatedSynonym")
_DEFINITIONS = (
    f"{_SKOS}definition",
    "http://purl.obolibrary.org/obo/IAO_0000115",
    f"{_SKOS}scopeNote",
    f"{_RDFS}comment",
)


def read_rdf(inputs: Inputs) -> RawHierarchy:
    """Read the concepts of SKOS or the named classes of OWL, whichever have more links. The ids are their IRIs."""
    source = inputs.hierarchy
    graph = _parse(source)
    from rdflib import OWL, RDF, RDFS, SKOS, URIRef

    links: set[tuple[Node, Node]] = set(graph.subject_objects(SKOS.broader))
    links |= {(child, parent) for parent, child in graph.subject_objects(SKOS.narrower)}
    declared: set[Node] = set(graph.subjects(RDF.type, SKOS.Concept))
    superclasses = list(_superclasses(graph))
    class_links: set[tuple[Node, Node]] = {link for link in superclasses if isinstance(link[1], URIRef)}
    other_links, notes = chosen_links(source, list(_restrictions(graph, superclasses)), inputs.relations)
    class_links |= {(URIRef(child), URIRef(parent)) for child, parent in other_links}
    if len(class_links) > len(links):
        links = class_links
        declared = {*graph.subjects(RDF.type, OWL.Class), *graph.subjects(RDF.type, RDFS.Class)}
    nodes = {node for node in declared.union(*links) if isinstance(node, URIRef)} - {OWL.Thing, OWL.Nothing}

    obsolete_class = URIRef(f"{_OBO}ObsoleteClass")
    obsolete = {node for node, value in graph.subject_objects(OWL.deprecated) if str(value).lower() in ("true", "1")}
    obsolete |= {obsolete_class, *graph.subjects(RDFS.subClassOf, obsolete_class)}
    terms = _read_terms(graph, sorted(nodes, key=str), inputs, notes)
    named_links = sorted((str(child), str(parent)) for child, parent in links if child in nodes and parent in nodes)
    return RawHierarchy(named_links, terms, notes).without_obsolete(set(map(str, obsolete & nodes)), source)


def _superclasses(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """Each named class with each class or restriction that it is plainly under, as an editor shows it unreasoned.

    A class that is under "A and B", or is defined as that, is under A and under B.
    """
    from rdflib import OWL, RDFS, URIRef

    def operands(expression: Node, seen: set[Node]) -> Iterator[Node]:
        for members in graph.objects(expression, OWL.intersectionOf):
            for member in set(graph.items(members)) - seen:
                seen.add(member)
                yield member
                if not isinstance(member, URIRef):
                    yield from operands(member, seen)

    stated = list(graph.subject_objects(RDFS.subClassOf))
    definitions = list(graph.subject_objects(OWL.equivalentClass))
    expressions = [link for link in stated + definitions if not isinstance(link[1], URIRef)]
    expressions += [(node, node) for node in graph.subjects(OWL.intersectionOf)]
    implied = [(node, operand) for node, expression in expressions for operand in operands(expression, {node})]
    return (link for link in stated + implied if isinstance(link[0], URIRef))


def _restrictions(graph: Graph, superclasses: list[tuple[Node, Node]]) -> Iterator[Relationship]:
    """The statements of the form "child is under (relation some parent)"."""
    from rdflib import OWL, RDFS, URIRef

    for child, restriction in superclasses:
        relation = graph.value(restriction, OWL.onProperty)
        parent = graph.value(restriction, OWL.someValuesFrom)
        if isinstance(relation, URIRef) and isinstance(parent, URIRef):
            local_name = re.sub("(?<=[a-z])(?=[A-Z])", "_", re.split("[/#]", relation)[-1])
            yield Relationship(str(child), str(parent), [local_name, *map(str, graph.objects(relation, RDFS.label))])


def _read_terms(graph: Graph, nodes: list[Node], inputs: Inputs, notes: list[str]) -> dict[str, Term]:
    """The text of each node, in one language. Only a term that has no name in it takes its name from another."""
    names = {node: _texts(graph, node, _NAMES) for node in nodes}
    counts = Counter(language for texts in names.values() for language in sorted({tag for tag, _ in texts}))
    language = _choose_language(counts, inputs)

    def in_language(texts: list[tuple[str, str]]) -> list[str]:
        return [text for wanted in dict.fromkeys([language, ""]) for tag, text in texts if tag == wanted]

    terms = {}
    for node in nodes:
        _, in_commonest_language = max(names[node], key=lambda text: counts[text[0]], default=("", ""))
        name, *synonyms = in_language(names[node]) or [in_commonest_language]
        synonyms += in_language(_texts(graph, node, _SYNONYMS))
        definition, *_ = in_language(_texts(graph, node, _DEFINITIONS)) or [""]
        terms[str(node)] = Term(name, tuple(dict.fromkeys(synonyms)), definition)
    if foreign_count := sum(bool(texts) and not in_language(texts) for texts in names.values()):
        cause = f"{foreign_count:,} terms have no name in {language!r}, and get one in another language"
        notes.append(f"{inputs.hierarchy}: {cause}. See --language.")
    return terms


def _choose_language(counts: Counter[str], inputs: Inputs) -> str:
    """The user's language, else English if at least half as many terms have it as any other, else the commonest."""
    tagged = {language: count for language, count in sorted(counts.items()) if language}
    if inputs.language:
        if (language := inputs.language.lower().partition("-")[0]) not in tagged:
            available = listing(tagged) or "no stated language"
            raise InputError(f"{inputs.hierarchy} has no names in {inputs.language!r}, but in: {available}.")
        return language
    if 2 * (counts["en"] + counts[""]) >= max(tagged.values(), default=0):
        return "en"
    return max(tagged, key=tagged.__getitem__)


def _texts(graph: Graph, node: Node, properties: tuple[str, ...]) -> list[tuple[str, str]]:
    """The language and the text of each value of these properties. A label of SKOS-XL gives its literal form."""
    from rdflib import Literal, URIRef

    texts = []
    for iri in properties:
        values = list(graph.objects(node, URIRef(iri)))
        values += [form for label in values for form in graph.objects(label, URIRef(f"{_SKOS_XL}literalForm"))]
        literals = sorted((value for value in values if isinstance(value, Literal) and value.strip()), key=str)
        texts += [((literal.language or "").lower().partition("-")[0], literal.strip()) for literal in literals]
    return texts


def _parse(source: Source) -> Graph:
    """Parse RDF/XML or Turtle. The text decides which, because an .owl file may be in either syntax."""
    graph = require("rdflib", "hierarchies").Graph()
    text = read_text(source).lstrip()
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
