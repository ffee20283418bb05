"""Several measures of the similarity between a term's text and that of each term of a hierarchy."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np
from scipy import sparse

from hyperform.data.kinds.hierarchies.terms import Term

Words: TypeAlias = tuple[str, ...]
# A row for each term: dense for the vectors of a pretrained model, and sparse for TF-IDF.
TextFeatures: TypeAlias = np.ndarray | sparse.csr_array

# In scripts that are written without spaces, each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_PLURAL_ENDING = re.compile(r"(?<=\w{3})(?:(?<=[sxz])es|(?<=[cs]h)es|(?<![sui])s)$")
_MOST_CHARACTERS, _MOST_WORDS = 5000, 100
# A name is recognised inside another text if it has at most so many words, and as a suffix if it has so many letters.
_LONGEST_NAME, _SHORTEST_SUFFIX = 6, 4
_HASH_BUCKETS = 2048

# The measures that need no pretrained model: four TF-IDF cosines, and three kinds of match with a term's name.
_LEXICAL_MEASURES = 7
# The cosines that a pretrained model adds: of the new term's name (0) or whole text (1), with the hierarchy's term's.
_VECTOR_PAIRS = ((0, 0), (1, 1), (1, 0))


def words(text: str) -> Words:
    """The first words of a text, in lower case and without the endings of English plurals."""
    normalised = unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]).casefold()
    return tuple(map(_singular, _WORD.findall(normalised)[:_MOST_WORDS]))


@lru_cache(2**17)
def _singular(word: str) -> str:
    return f"{word[:-3]}y" if len(word) > 4 and word.endswith("ies") else _PLURAL_ENDING.sub("", word)


def _tokenised(terms: Sequence[Term]) -> tuple[list[Words], list[Words]]:
    """The words of each term's name, and those of its whole text: the name, the synonyms and the definition."""
    names = [words(term.name) for term in terms]
    descriptions = [words(" ".join([*term.synonyms, term.definition])) for term in terms]
    return names, [name + description for name, description in zip(names, descriptions, strict=True)]


def _character_ngrams(name: Words) -> list[str]:
    """The sequences of three and of four characters in each word, with a space before and after the word."""
    padded = [f" {word} " for word in name]
    return [word[start : start + size] for word in padded for size in (3, 4) for start in range(len(word) + 1 - size)]


def _spans(text: Words) -> list[tuple[int, int]]:
    """The start and the length of each sequence of words in a text that is short enough to be a name."""
    return [(start, size) for start in range(len(text)) for size in range(1, min(_LONGEST_NAME, len(text) - start) + 1)]


class _Tfidf:
    """TF-IDF vectors of unit length, with logarithmic counts. Tokens that the `documents` lack are ignored.

    Attributes:
        vectors: Those of the documents.
    """

    def __init__(self, documents: Sequence[Sequence[str]]) -> None:
        tokens = dict.fromkeys(token for document in documents for token in document)
        self._column_of = {token: column for column, token in enumerate(tokens)}
        counts = self._counts(documents)
        document_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        self._idf = 1 + np.log((1 + len(documents)) / (1 + document_frequencies))
        self.vectors = self._weighted(counts)

    def transform(self, texts: Sequence[Sequence[str]]) -> sparse.csr_array:
        return self._weighted(self._counts(texts))

    def _counts(self, texts: Sequence[Sequence[str]]) -> sparse.csr_array:
        """How often each text has each token. One more column keeps the matrix from being empty."""
        rows = [[self._column_of[token] for token in text if token in self._column_of] for text in texts]
        columns = np.array([column for row in rows for column in row], np.int32)
        starts = np.cumsum([0, *map(len, rows)])
        counts = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(texts), len(self._column_of) + 1))
        counts.sum_duplicates()
        return counts

    def _weighted(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts.data = (1 + np.log(counts.data)) * self._idf[counts.indices]
        counts.data /= np.repeat(np.sqrt(counts.power(2).sum(1)), np.diff(counts.indptr))
        return counts.astype(np.float32)


class TextIndex:
    """The text of a hierarchy's terms, prepared for comparison with other terms.

    Attributes:
        vectors: `[terms, 2, width]`, from `TextModel.embed`. Without a pretrained model the width is 0.
        name_lengths: The number of words in each term's name.
    """

    def __init__(self, terms: Sequence[Term], vectors: np.ndarray) -> None:
        self.terms = terms
        self.vectors = vectors.astype(np.float32)
        names, texts = _tokenised(terms)
        self.name_lengths = np.array([len(name) for name in names])
        self._ngram_tfidf = _Tfidf([_character_ngrams(name) for name in names])
        self._word_tfidf = _Tfidf(texts)
        # Each of these has a column for each term.
        self._name_ngrams = self._ngram_tfidf.vectors.T.tocsr()
        self._text_words = self._word_tfidf.vectors.T.tocsr()
        self._name_words = self._word_tfidf.transform(names).T.tocsr()
        self._terms_named: dict[Words, list[int]] = defaultdict(list)
        for number, (term, name) in enumerate(zip(terms, names, strict=True)):
            for name_or_synonym in {name, *map(words, term.synonyms)} - {()}:
                self._terms_named[name_or_synonym].append(number)

    @property
    def has_vectors(self) -> bool:
        return self.vectors.shape[2] > 0

    @property
    def measures(self) -> int:
        """The number of measures of similarity."""
        return _LEXICAL_MEASURES + (len(_VECTOR_PAIRS) if self.has_vectors else 0)

    def similarities(self, terms: Sequence[Term], vectors: np.ndarray) -> np.ndarray:
        """`[terms, measures, the hierarchy's terms]`, for some terms and their pretrained vectors."""
        names, texts = _tokenised(terms)
        text_words = self._word_tfidf.transform(texts)
        cosines = [
            self._ngram_tfidf.transform([_character_ngrams(name) for name in names]) @ self._name_ngrams,
            text_words @ self._text_words,
            text_words @ self._name_words,
            self._word_tfidf.transform(names) @ self._text_words,
        ]
        similarities = np.zeros((len(terms), self.measures, len(self.terms)), np.float32)
        for measure, cosine in enumerate(cosines):
            similarities[:, measure] = cosine.toarray()
        for of_term, term, name, its_vectors in zip(similarities, terms, names, vectors, strict=True):
            as_suffix, inside, mentioned = of_term[len(cosines) : _LEXICAL_MEASURES]
            self._match_name(name, as_suffix, inside)
            self._match_definition(name, words(term.definition), mentioned)
            # A single matrix product for all the terms would round differently for each number of terms.
            for measure, (new_part, part) in enumerate(_VECTOR_PAIRS if self.has_vectors else (), _LEXICAL_MEASURES):
                of_term[measure] = self.vectors[:, part] @ its_vectors[new_part].astype(np.float32)
        return similarities

    def cosines(self, similarities: np.ndarray) -> np.ndarray:
        """From one term's `similarities`, the mean cosine of names and of whole texts, by the best model at hand."""
        first = _LEXICAL_MEASURES if self.has_vectors else 0
        return similarities[first : first + 2].mean(0)

    def _match_name(self, name: Words, as_suffix: np.ndarray, inside: np.ndarray) -> None:
        """Write the share of a name that each term's name makes up, either as its suffix or elsewhere inside it."""
        for start, size in _spans(name):
            shares = as_suffix if start + size == len(name) else inside
            shares[self._terms_named.get(name[start : start + size], [])] = size / len(name)
        # The last word may be a compound, as "blackbird" is of "bird".
        last = name[-1] if name else ""
        for start in range(1, len(last) + 1 - _SHORTEST_SUFFIX):
            as_suffix[self._terms_named.get((last[start:],), [])] = (1 - start / len(last)) / len(name)

    def _match_definition(self, name: Words, definition: Words, mentioned: np.ndarray) -> None:
        """Write how early a definition mentions each term: 1 at its start, and less further on."""
        # A definition often begins by repeating the name, which is skipped.
        for start in range(3):
            if definition[start : start + len(name)] == name:
                definition = definition[start + len(name) :]
                break
        for start, size in reversed(_spans(definition)):
            mentioned[self._terms_named.get(definition[start : start + size], [])] = 6 / (6 + start)

    def features_of(self, terms: Sequence[Term], vectors: np.ndarray) -> TextFeatures:
        """The encoder's input for some terms: their pretrained vectors if there are any, or else hashed TF-IDF."""
        if self.has_vectors:
            return vectors.reshape(len(vectors), -1).astype(np.float32)
        names, texts = _tokenised(terms)
        ngrams = self._ngram_tfidf.transform([_character_ngrams(name) for name in names])
        both = sparse.hstack([ngrams, self._word_tfidf.transform(texts)], "coo")
        return sparse.csr_array((both.data, (both.row, both.col % _HASH_BUCKETS)), (len(terms), _HASH_BUCKETS))

    @cached_property
    def features(self) -> TextFeatures:
        """The encoder's input for the hierarchy's terms."""
        return self.features_of(self.terms, self.vectors)

    @property
    def feature_width(self) -> int:
        return 2 * self.vectors.shape[2] if self.has_vectors else _HASH_BUCKETS
