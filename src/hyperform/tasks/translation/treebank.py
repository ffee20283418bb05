"""Dependency trees in CoNLL-U."""

import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from hyperform import limits
from hyperform.io.access import opened, reading
from hyperform.errors import InputError, require


class Tree(NamedTuple):
    words: list[str]
    punctuation: np.ndarray  # [n] booleans
    distances: np.ndarray  # [n, n]: the edges between two words
    root: int

    @property
    def depths(self) -> np.ndarray:
        return self.distances[self.root]


def read_treebank(source: str | Path) -> list[Tree]:
    conllu, trees = require("conllu", "translation"), list[Tree]()
    with reading(source) as path, opened(path) as file:
        try:
            for sentence in conllu.parse_incr(file, fields=conllu.parser.DEFAULT_FIELDS[:7], field_parsers=_VERBATIM):
                # Ids such as 3-4 and 8.1 are not words of the tree.
                if words := [token for token in sentence if isinstance(token["id"], int)]:
                    trees.append(_tree(words, f"{source}, sentence {len(trees) + 1}"))
        except conllu.exceptions.ParseException as error:
            raise InputError(f"{source}, sentence {len(trees) + 1}, is not CoNLL-U: {error}") from error
    if not trees:
        raise InputError(f"{source} has no sentence.")
    return trees


# The features are not needed, so a slip in them is no reason to refuse a file.
_VERBATIM: Any = {"feats": lambda cells, place: cells[place]}


def _tree(words: list[Any], name: str) -> Tree:
    count, heads = len(words), [word.get("head") for word in words]
    limits.check(name, count, "words", limits.WORDS, "Sentences need an empty line between them.")
    if [word["id"] for word in words] != list(range(1, count + 1)):
        raise InputError(f"{name}: its words are not numbered from 1. Sentences need an empty line between them.")
    if not all(head in range(count + 1) for head in heads) or heads.count(0) != 1:
        raise InputError(f"{name}: each word needs the number of its head in column 7, and just one of them 0.")
    arcs = sparse.csr_matrix((np.ones(count), (np.arange(1, count + 1), heads)), (count + 1, count + 1))
    distances = shortest_path(arcs, directed=False, unweighted=True)[1:, 1:]
    if not np.isfinite(distances).all():
        raise InputError(f"{name}: its heads form a cycle, and not a tree.")
    forms = [" ".join(unicodedata.normalize("NFC", word["form"]).split()) or "_" for word in words]
    return Tree(
        forms, np.array([word["upos"] == "PUNCT" for word in words]), distances.astype(np.int16), heads.index(0)
    )
