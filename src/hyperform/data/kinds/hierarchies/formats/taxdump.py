"""The taxonomy of NCBI, as the files nodes.dmp and names.dmp of its taxdump."""

from collections.abc import Iterator

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term
from hyperform.errors import InputError
from hyperform.io import is_text_file
from hyperform.io.access import text_lines
from hyperform.options import Source

_SYNONYM_CLASSES = ("synonym", "equivalent name", "common name", "genbank common name")


def read_taxdump(inputs: Inputs) -> RawHierarchy:
    """Read nodes.dmp, in which the root is its own parent, and the names in --nodes if that is given."""
    parents = {taxon: parent for taxon, parent, *_ in _rows(inputs.hierarchy, 2)}
    terms = dict.fromkeys(parents, Term())
    for taxon, name, _, name_class, *_ in _rows(inputs.nodes, 4) if inputs.nodes is not None else ():
        if taxon in terms and name_class == "scientific name":
            terms[taxon] = terms[taxon]._replace(name=name)
        elif taxon in terms and name_class in _SYNONYM_CLASSES:
            terms[taxon] = terms[taxon]._replace(synonyms=(*terms[taxon].synonyms, name))
    return RawHierarchy([link for link in parents.items() if link[0] != link[1]], terms, [])


def _rows(source: Source, least_fields: int) -> Iterator[list[str]]:
    if not is_text_file(source):
        raise InputError("Beside the nodes.dmp of NCBI's taxdump, --nodes must be its names.dmp.")
    with text_lines(source) as lines:
        for number, line in enumerate(lines, 1):
            fields = [field.strip() for field in line.split("\t|")]
            if len(fields) >= least_fields:
                yield fields
            elif line.strip():
                raise InputError(f"{source}, line {number}: this is not a row of NCBI's taxdump.")
