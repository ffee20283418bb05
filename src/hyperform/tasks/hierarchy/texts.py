"""How alike the text of some terms is to that of each term of a hierarchy, in several ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from hyperform.data.kinds.hierarchies.terms import Term

# Scripts that are written without spaces count each sign as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_PLURAL = re.compile(r"(?<=\w{3})(?:(?<=[sxz])es|(?<=[cs]h)es|(?<![sui])s)$")
_LONGEST_NAME, _WORDS_READ, _SHORTEST_ENDING, _HASHED = 6, 100, 4, 2048


def words(text: str) -> tuple[str, ...]:
    """In lower case, and without the endings of English plurals."""
    return tuple(map(_singular, _WORD.findall(unicodedata.normalize("NFKC", text[:5000]).casefold())[:_WORDS_READ]))


@lru_cache(2**17)
def _singular(word: str) -> str:
    return f"{word[:-3]}y" if len(word) > 4 and word.endswith("ies") else _PLURAL.sub("", word)


def _letters(name: Sequence[str]) -> list[str]:
    return [
        f" {word} "[start : start + size] for word in name for size in (3, 4) for start in range(len(word) + 3 - size)
    ]


class _Tfidf:
    """Rows of unit length, with the logarithm of each count. What the first texts lack is dropped."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        self.places = {token: place for place, token in enumerate(dict.fromkeys(t for text in texts for t in text))}
        counts = self._counts(texts)
        self.rarity = 1 + np.log((1 + len(texts)) / (1 + np.bincount(counts.indices, minlength=counts.shape[1])))
        self.first = self._weighed(counts)

    def _counts(self, texts: Sequence[Sequence[str]]) -> sparse.csr_array:
        rows = [[self.places[token] for token in text if token in self.places] for text in texts]
        columns, starts = np.array([place for row in rows for place in row], np.int32), np.cumsum([0, *map(len, rows)])
        counts = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(texts), len(self.places) + 1))
        counts.sum_duplicates()
        return counts

    def _weighed(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts.data = (1 + np.log(counts.data)) * self.rarity[counts.indices]
        counts.data /= np.repeat(np.sqrt(counts.power(2).sum(1)), np.diff(counts.indptr))
        return counts.astype(np.float32)

    def __call__(self, texts: Sequence[Sequence[str]]) -> sparse.csr_array:
        return self._weighed(self._counts(texts))


class Texts:
    """The text of a hierarchy's terms. `vectors` are those of a `TextModel`, or have no columns."""

    def __init__(self, terms: Sequence[Term], vectors: np.ndarray) -> None:
        self.vectors = vectors.astype(np.float32)
        names, whole = _cut(terms)
        self._letters, self._words = _Tfidf(list(map(_letters, names))), _Tfidf(whole)
        self._columns = [rows.T.tocsr() for rows in (self._letters.first, self._words.first, self._words(names))]
        self._called: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for number, (term, name) in enumerate(zip(terms, names, strict=True)):
            for called in {name, *map(words, term.synonyms)} - {()}:
                self._called[called].append(number)
        self.lengths = np.array(list(map(len, names)))

    @property
    def views(self) -> int:
        return 7 + 3 * bool(self.vectors.shape[2])

    def likeness(self, terms: Sequence[Term], vectors: np.ndarray) -> np.ndarray:
        """`[terms, views, hierarchy's terms]`. The first two views are the cosines of names and of whole texts."""
        (names, whole), (letters, texts, named) = _cut(terms), self._columns
        found, described = np.zeros((len(terms), self.views, len(self.lengths)), np.float32), self._words(whole)
        products = self._letters(list(map(_letters, names))) @ letters, described @ texts
        for view, product in enumerate((*products, described @ named, self._words(names) @ texts)):
            found[:, view] = product.toarray()
        for rows, term, name in zip(found, terms, names, strict=True):
            self._find_names(name, words(term.definition), *rows[4:7])
        for view, (own, other) in enumerate(((0, 0), (1, 1), (1, 0))[: self.views - 7], 7):
            # One product for all terms would round differently for each number of terms.
            for rows, vector in zip(found, vectors[:, own].astype(np.float32), strict=True):
                rows[view] = self.vectors[:, other] @ vector
        return found

    def _find_names(
        self, name: Any, definition: Any, ending: np.ndarray, inside: np.ndarray, early: np.ndarray
    ) -> None:
        """Mark the terms that a name ends with, those elsewhere in it, and how early a definition mentions each."""
        for start, size in _spans(name):
            (ending if start + size == len(name) else inside)[self._called.get(name[start : start + size], [])] = (
                size / len(name)
            )
        for start in range(1, len(last := "".join(name[-1:])) + 1 - _SHORTEST_ENDING):
            ending[self._called.get((last[start:],), [])] = (1 - start / len(last)) / len(name)
        # A definition often begins by repeating the name.
        own = next((start for start in range(3) if definition[start : start + len(name)] == name), -len(name))
        rest = definition[own + len(name) :]
        for start, size in reversed(_spans(rest)):
            early[self._called.get(rest[start : start + size], [])] = 6 / (6 + start)

    def features(self, terms: Sequence[Term], vectors: np.ndarray) -> Any:
        """A row for each term: its vectors if there are any, and else its words and letters, hashed."""
        if vectors.shape[2]:
            return vectors.reshape(len(vectors), -1).astype(np.float32)
        names, whole = _cut(terms)
        rows = sparse.hstack([self._letters(list(map(_letters, names))), self._words(whole)], "coo")
        return sparse.csr_array((rows.data, (rows.row, rows.col % _HASHED)), (len(terms), _HASHED))


def _spans(text: Sequence[str]) -> list[tuple[int, int]]:
    return [(start, size) for start in range(len(text)) for size in range(1, min(_LONGEST_NAME, len(text) - start) + 1)]


def _cut(terms: Sequence[Term]) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The words of each name, and of each whole text."""
    names = [words(term.name) for term in terms]
    return names, [
        name + words(" ".join([*term.synonyms, term.definition])) for name, term in zip(names, terms, strict=True)
    ]
