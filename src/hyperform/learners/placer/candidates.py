"""The shortlist of a term's possible parents, and the features by which each of them is ranked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.learners.placer.similarity import TextIndex

# The length of a shortlist, and how many terms are on every shortlist for having the most children.
_SHORTLIST, _LARGEST = 300, 50
# How much the logarithm of the number of children counts in a shortlist's order.
_SIZE_WEIGHT = 0.03
_SIMILARITIES_AT_ONCE = 2**23


class Queries(NamedTuple):
    """Some terms that are to be placed."""

    terms: Sequence[Term]
    vectors: np.ndarray  # [queries, 2, width], as in `TextIndex`
    # [queries]: each one's number in the hierarchy, or -1. It and its descendants are removed before it is placed.
    numbers: np.ndarray


class Shortlist(NamedTuple):
    """The possible parents of one term. In the last two arrays, a term that cannot be its parent has -inf."""

    candidates: np.ndarray  # [K] terms of the hierarchy, with roughly the most probable first
    features: np.ndarray  # [K, `feature_count`]
    similarity: np.ndarray  # [terms]: the mean of all measures of similarity, each relative to its maximum
    cosine: np.ndarray  # [terms]: the cosine of the two texts alone


def feature_count(measures: int) -> int:
    """The number of a candidate's features, with so many measures of similarity."""
    return 6 * measures + 4


class CandidateSearch:
    """Makes shortlists among the terms of a hierarchy that are `present`. Those that are not must be leaves.

    Attributes:
        links: `[2, E]`: the child and the parent of each link whose child is present.
    """

    def __init__(self, tree: Tree, texts: TextIndex, present: np.ndarray) -> None:
        self.tree = tree
        self.texts = texts
        self.present = present
        self.links = tree.links[:, present[tree.links[0]]]
        shape = len(present), len(present)
        self._parents = sparse.csr_array((np.ones(self.links.shape[1], bool), tuple(self.links)), shape)
        self._children = self._parents.T.tocsr()
        self._descendants = tree.ancestors.T.tocsr()
        self._child_counts = np.diff(self._children.indptr)
        self._largest = np.argsort(-self._child_counts, kind="stable")[:_LARGEST]

    def parents_of(self, term: int) -> np.ndarray:
        return _columns(self._parents, term)

    def shortlists(self, queries: Queries, with_true_parents: bool = False) -> Iterator[Shortlist]:
        """Each query's shortlist. For training, its true parents can be put on it whatever their similarity."""
        size = 1 + _SIMILARITIES_AT_ONCE // (self.texts.measures * len(self.present))
        for start in range(0, len(queries.terms), size):
            chunk = slice(start, start + size)
            similarities = self.texts.similarities(queries.terms[chunk], queries.vectors[chunk])
            for of_query, number in zip(similarities, queries.numbers[chunk], strict=True):
                required = np.r_[self._largest, self.parents_of(number)] if with_true_parents else self._largest
                yield self._shortlist(of_query, self._allowed(number), required)

    def _allowed(self, term: int) -> np.ndarray:
        """`[terms]` of bool: the possible parents of one of the hierarchy's terms, or with -1 of a new one."""
        allowed = self.present.copy()
        if term >= 0:
            allowed[term] = False
            allowed[_columns(self._descendants, term)] = False
        return allowed

    def _shortlist(self, similarities: np.ndarray, allowed: np.ndarray, required: np.ndarray) -> Shortlist:
        """From one query's `[measures, terms]` similarities, which are overwritten."""
        similarities *= allowed
        maxima = similarities.max(1)
        weights = 1 / maxima.clip(0.1) / len(similarities)
        mean_similarity = np.where(allowed, weights @ similarities, -np.inf)
        cosine = np.where(allowed, self.texts.cosines(similarities), -np.inf)
        candidates = self._candidates(mean_similarity, allowed, required)
        return Shortlist(candidates, self._features(candidates, similarities, maxima, allowed), mean_similarity, cosine)

    def _candidates(self, similarity: np.ndarray, allowed: np.ndarray, required: np.ndarray) -> np.ndarray:
        """The `required` terms, and those that are most similar to the query or have the most similar child."""
        most_similar = _greatest(similarity)
        their_parents = self._parents[most_similar]
        priority = similarity.copy()
        np.maximum.at(priority, their_parents.indices, similarity[most_similar].repeat(np.diff(their_parents.indptr)))
        # A similarity is at most 1, so this bonus puts the required terms first.
        bonus = np.bincount(required, minlength=len(allowed))
        candidates = _greatest(np.where(allowed, priority + bonus, -np.inf))
        order = np.argsort(
            -priority[candidates] - _SIZE_WEIGHT * np.log1p(self._child_counts[candidates]), kind="stable"
        )
        return candidates[order]

    def _features(
        self, candidates: np.ndarray, similarities: np.ndarray, maxima: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """`[K, features]`: the query's similarities to each candidate, its children and its parents; and its size."""
        of_candidate = similarities[:, candidates]
        best_child, mean_child, child_count = _over_relatives(similarities, self._children[candidates], allowed)
        best_parent, _, _ = _over_relatives(similarities, self._parents[candidates], allowed)
        scale = maxima[:, None].clip(0.05)
        features = [
            of_candidate,
            best_child,
            mean_child,
            best_parent,
            of_candidate / scale,
            best_child / scale,
            np.log1p(child_count),
            child_count == 0,
            np.log1p(self.tree.depths[candidates]),
            self.texts.name_lengths[candidates].clip(max=5),
        ]
        return np.vstack(features).T.astype(np.float32)


def _columns(matrix: sparse.csr_array, row: int) -> np.ndarray:
    """The columns in which one row has an entry."""
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _greatest(values: np.ndarray) -> np.ndarray:
    """The positions, in ascending order, of as many of the greatest finite values as a shortlist holds."""
    positions = np.argpartition(-values, min(_SHORTLIST, len(values)) - 1)[:_SHORTLIST]
    return np.sort(positions[values[positions] > -np.inf])


def _over_relatives(
    similarities: np.ndarray, relatives: sparse.csr_array, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `relatives`: each measure's maximum and mean over those that are allowed, and their number."""
    # The last row counts the relatives, and a last column of zeros lets `reduceat` start past the end.
    values = np.pad(np.vstack([similarities[:, relatives.indices], allowed[relatives.indices]]), ((0, 0), (0, 1)))
    starts, has_relatives = relatives.indptr[:-1], np.diff(relatives.indptr) > 0
    maxima = np.maximum.reduceat(values, starts, 1) * has_relatives
    sums = np.add.reduceat(values, starts, 1) * has_relatives
    return maxima[:-1], sums[:-1] / sums[-1].clip(1), sums[-1]
