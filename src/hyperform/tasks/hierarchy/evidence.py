"""What speaks for a term of a hierarchy as the parent of another: its text, its children's, and its parents'."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.tasks.hierarchy.texts import Texts

# The candidates that the ranker sees, and of those the ones that are there for having many children.
SHORTLIST, _LARGEST = 300, 50
# How much the logarithm of the number of children counts in their first order.
_SIZE = 0.03
_CELLS_A_CHUNK = 2**23


class Case(NamedTuple):
    """One term to place."""

    candidates: np.ndarray  # [K] terms of the hierarchy, roughly the likeliest first
    rows: np.ndarray  # [K, inputs]
    blend: np.ndarray  # [terms]: a rough likeness, from 0 to 1, and -inf for one that cannot be the parent
    plain: np.ndarray  # [terms]: the cosine of the text alone, likewise


class Evidence:
    """A hierarchy as far as its terms are `present`."""

    def __init__(self, tree: Tree, texts: Texts, present: np.ndarray) -> None:
        self.texts, self.present, self.tree = texts, present, tree
        self.links = self.tree.links[:, present[self.tree.links[0]]]
        self.parents = sparse.csr_array((np.ones(self.links.shape[1], bool), tuple(self.links)), (len(present),) * 2)
        self.children, self.below = self.parents.T.tocsr(), self.tree.ancestors.T.tocsr()
        self.degrees = np.diff(self.children.indptr)
        self.largest = np.argsort(-self.degrees, kind="stable")[:_LARGEST]

    def cases(
        self, terms: Sequence[Term], vectors: np.ndarray, own: np.ndarray, taught: bool = False
    ) -> Iterator[Case]:
        """`own` is each term's place in the hierarchy, or -1. The parents of one that is `taught` are candidates."""
        size = 1 + _CELLS_A_CHUNK // (self.texts.views * len(self.present))
        for start in range(0, len(terms), size):
            likeness = self.texts.likeness(terms[start : start + size], vectors[start : start + size])
            for views, term in zip(likeness, own[start : start + size], strict=True):
                yield self._case(views, term, taught)

    def _case(self, views: np.ndarray, term: int, taught: bool) -> Case:
        # A term that is in the hierarchy is taken out, with all that is under it.
        free = self.present.copy()
        if term >= 0:
            free[term] = free[_row(self.below, term)] = False
        views *= free
        best = views.max(1)
        blend = np.where(free, (1 / best.clip(0.1) / len(views)) @ views, -np.inf)
        plain = np.where(free, views[7:9].mean(0) if self.texts.vectors.shape[2] else views[:2].mean(0), -np.inf)

        # A term is as likely as the likest of its children.
        promise, likest = blend.copy(), _greatest(blend)
        above = self.parents[likest]
        np.maximum.at(promise, above.indices, blend[likest].repeat(np.diff(above.indptr)))
        sure = np.r_[self.largest, _row(self.parents, term) if taught else []].astype(int)
        candidates = _greatest(np.where(free, promise + np.bincount(sure, minlength=len(free)), -np.inf))
        candidates = candidates[
            np.argsort(-promise[candidates] - _SIZE * np.log1p(self.degrees[candidates]), kind="stable")
        ]

        own = views[:, candidates]
        child, mean, count = _over(views, self.children[candidates], free)
        parent = _over(views, self.parents[candidates], free)[0]
        shape = (
            np.log1p(count),
            count == 0,
            np.log1p(self.tree.depths[candidates]),
            self.texts.lengths[candidates].clip(max=5),
        )
        rows = np.vstack(
            [own, child, mean, parent, own / best[:, None].clip(0.05), child / best[:, None].clip(0.05), *shape]
        )
        return Case(candidates, rows.T.astype(np.float32), blend, plain)


def inputs(views: int) -> int:
    """The width of a case's rows."""
    return 6 * views + 4


def _row(matrix: sparse.csr_array, row: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _greatest(values: np.ndarray) -> np.ndarray:
    """The places of the `SHORTLIST` greatest values, or of all that are finite."""
    places = np.argpartition(-values, min(SHORTLIST, len(values)) - 1)[:SHORTLIST]
    return np.sort(places[values[places] > -np.inf])


def _over(
    views: np.ndarray, relatives: sparse.csr_array, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The greatest and the mean of each view over each row's relatives, and their number."""
    values = np.pad(np.vstack([views[:, relatives.indices], free[relatives.indices]]), ((0, 0), (0, 1)))
    starts, any_at_all = relatives.indptr[:-1], np.diff(relatives.indptr) > 0
    greatest, sums = (reduced.reduceat(values, starts, 1) * any_at_all for reduced in (np.maximum, np.add))
    return greatest[:-1], sums[:-1] / sums[-1].clip(1), sums[-1]
