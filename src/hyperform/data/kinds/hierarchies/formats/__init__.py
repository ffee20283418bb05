"""Ontologies (OBO, OWL), thesauri (SKOS), phylogenies (Newick, NEXUS), NCBI's taxonomy, and NetworkX graphs.

Each library is given a file's text instead of its name, so that it fetches nothing from the network.
"""

import re
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.formats.graphs import from_networkx
from hyperform.data.kinds.hierarchies.formats.obo import read_obo
from hyperform.data.kinds.hierarchies.formats.phylogenies import read_phylogeny
from hyperform.data.kinds.hierarchies.formats.rdf import read_rdf
from hyperform.data.kinds.hierarchies.formats.taxdump import read_taxdump
from hyperform.data.kinds.hierarchies.terms import RawHierarchy
from hyperform.io import is_text_file
from hyperform.io.access import suffix, text_lines
from hyperform.io.foreign import XML, refuse_foreign_format
from hyperform.options import Source


class Format(NamedTuple):
    """A format that is not a table."""

    name: str
    read: Callable[[Inputs], RawHierarchy]
    suffixes: str = ""
    start: str = "(?!)"  # a pattern for the start of a file's text
    flags: tuple[str, ...] = ()  # the options of a hierarchy that apply to it
    reads_nodes: bool = False  # whether --nodes is in a form of its own, and not a table


_NETWORKX = Format("a NetworkX graph", from_networkx)
_FORMATS = [
    Format("OBO", read_obo, ".obo", r"format-version:|\[Term]", ("relations",)),
    Format(
        "RDF",
        read_rdf,
        ".owl .rdf .rdfs .skos .xml .ttl .nt .n3",
        r"<(\?xml|!DOCTYPE|rdf:RDF)|(#.*\s+)*(@prefix|@base|PREFIX \w*:)",
        ("relations", "language"),
    ),
    Format(
        "a phylogeny",
        read_phylogeny,
        ".newick .nwk .nw .tre .tree .trees .treefile .contree .nhx .nex .nexus .nxs",
        r"(?i:#nexus)|(\[[^]]*]\s*)*\(\s*(\(|[^(),\n]*,[^\t]*\)[^\s,;]*\s*(;|\Z))",
    ),
    Format("NCBI's taxdump", read_taxdump, start=r"\d+\t\|\t\d+\t\|\t", reads_nodes=True),
]
_LINES_EXAMINED = 50


def find_format(source: Source) -> Format | None:
    """The format of a source, by its first lines or else by its suffix. None if it is a table or plain text."""
    if hasattr(source, "is_directed"):
        return _NETWORKX
    if not is_text_file(source):
        return None
    refuse_foreign_format(source, readable=XML)
    with text_lines(source) as lines:
        start = "".join(islice(lines, _LINES_EXAMINED)).lstrip()
    by_content = [entry for entry in _FORMATS if re.match(entry.start, start)]
    by_suffix = [entry for entry in _FORMATS if suffix(source) in entry.suffixes.split()]
    return next(iter(by_content + by_suffix), None)
