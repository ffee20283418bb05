"""The most that hyperform takes. docs/inputs.md states each, and input past one is refused before it costs much."""

from hyperform.errors import InputError

BYTES = 4_000_000_000  # of a file, unpacked
CELLS = 1_000_000_000  # of a Parquet file, whose size says little
COLUMNS = 20_000
CATEGORIES = 10_000  # in a column
CLASSES = 1_000
NODES = 100_000_000  # in a graph
OBJECT_NODES = 1_000_000  # in one of many graphs, paths or meshes: a batch holds it whole
ATOMS = 2_000  # RDKit's searches for rings and for a canonical order grow much faster than a molecule
SEARCHED = 100_000  # nodes without edges: the search for nearest neighbours is quadratic
TRIANGLES = 50_000_000
WORDS = 1_000  # in a sentence of a treebank
DEPTH = 1_000  # levels of a hierarchy
CLOSURE = 50_000_000  # pairs of a term and one of its ancestors
PAIRS = 50_000_000  # of new links in one answer


def check(name: object, count: int, what: str, most: int, cure: str = "") -> None:
    if count > most:
        raise InputError(f"{name}: {count:,} {what}, and the most is {most:,}. {cure}".rstrip())
