"""Reading dependency trees from CoNLL-U files."""

import io
import logging
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from hyperform import limits
from hyperform.data.splits import hold_out, repeats
from hyperform.errors import InputError, require
from hyperform.io.access import read_text

_log = logging.getLogger("hyperform")

# The columns up to that of the head. The features are kept as text, so that a mistake in them does not refuse a file.
_COLUMNS = 7
_UNPARSED_FEATURES = {"feats": lambda cells, column: cells[column]}


class DependencyTree(NamedTuple):
    words: list[str]
    punctuation: np.ndarray  # [words] of bool
    distances: np.ndarray  # [words, words]: the number of edges between two words
    root: int

    @property
    def depths(self) -> np.ndarray:
        return self.distances[self.root]


class Treebanks(NamedTuple):
    train: list[DependencyTree]
    val: list[DependencyTree]
    test: list[DependencyTree]


class _Word(NamedTuple):
    """The columns of one line that are used. A line that is too short has no head."""

    number: int
    form: str
    part_of_speech: str | None
    head: int | None


def read_treebanks(train: str | Path, val: str | Path | None, test: str | Path | None, seed: int) -> Treebanks:
    """Read the three parts of a probe's data. A part without a file is held out from the training sentences."""
    parts = {"train": read_treebank(train)}
    for part, file in (("test", test), ("val", val)):
        if file is None:
            parts["train"], parts[part] = hold_out(parts["train"], lambda tree: tuple(tree.words), seed, train)
        else:
            parts[part] = read_treebank(file)
    treebanks = Treebanks(**parts)
    _log.info("Trees: %d training, %d validation, %d test", *map(len, treebanks))
    for note in repeats({part: [tuple(tree.words) for tree in trees] for part, trees in parts.items()}):
        _log.warning("%s", note)
    return treebanks


def read_treebank(source: str | Path) -> list[DependencyTree]:
    conllu = require("conllu", "translation")
    columns = conllu.parser.DEFAULT_FIELDS[:_COLUMNS]
    trees: list[DependencyTree] = []
    with io.StringIO(read_text(source)) as file:
        try:
            for sentence in conllu.parse_incr(file, fields=columns, field_parsers=dict(_UNPARSED_FEATURES)):
                # Multiword tokens and empty nodes, whose ids are like 3-4 and 8.1, are not words of the tree.
                words = [
                    _Word(token["id"], token.get("form", ""), token.get("upos"), token.get("head"))
                    for token in sentence
                    if isinstance(token["id"], int)
                ]
                if words:
                    trees.append(_tree(words, f"{source}, sentence {len(trees) + 1}"))
        except conllu.exceptions.ParseException as error:
            raise InputError(f"{source}, sentence {len(trees) + 1}, is not CoNLL-U: {error}") from error
    if not trees:
        raise InputError(f"{source} has no sentence.")
    return trees


def _tree(words: list[_Word], name: str) -> DependencyTree:
    """Check that a sentence's heads form a tree, and compute the distances in it."""
    count, heads = len(words), [word.head for word in words]
    limits.check(name, count, "words", limits.WORDS, "Sentences need an empty line between them.")
    if [word.number for word in words] != list(range(1, count + 1)):
        raise InputError(f"{name}: its words are not numbered from 1. Sentences need an empty line between them.")
    if not all(head in range(count + 1) for head in heads) or heads.count(0) != 1:
        raise InputError(f"{name}: each word needs the number of its head in column 7, and just one of them 0.")
    # The node 0 is the root's head, and is not a word.
    arcs = sparse.csr_matrix((np.ones(count), (np.arange(1, count + 1), heads)), (count + 1, count + 1))
    distances = shortest_path(arcs, directed=False, unweighted=True)[1:, 1:]
    if not np.isfinite(distances).all():
        raise InputError(f"{name}: its heads form a cycle, and not a tree.")
    forms = [" ".join(unicodedata.normalize("NFC", word.form).split()) or "_" for word in words]
    punctuation = np.array([word.part_of_speech == "PUNCT" for word in words])
    return DependencyTree(forms, punctuation, distances.astype(np.int16), heads.index(0))
