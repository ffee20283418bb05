"""EASE, a linear item-to-item model with a closed form (Steck 2019, "Embarrassingly Shallow Autoencoders").

X is the matrix of links from sources to targets. The scores are X B, where B minimises |X - X B|^2 + penalty |B|^2 and
has a zero diagonal. With P = (X^T X + penalty I)^-1, that is B[i, j] = -P[i, j] / P[j, j].
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from hyperform.learners.links.options import EASE_TARGETS

_SCORES_PER_CHUNK = 2**22


class EASE:
    """The model of one graph, whose `[N, N]` boolean matrix of links is `linked`.

    Only the `EASE_TARGETS` targets with the most links are modelled, and all others score 0. So the time and memory of
    the inversion are bounded, and the rest grows in proportion to the links.
    """

    def __init__(self, linked: sparse.csr_array, penalty: float) -> None:
        in_degrees = np.bincount(linked.indices, minlength=linked.shape[1])
        most_linked = (-in_degrees).argsort(kind="stable")[:EASE_TARGETS]
        self._targets = np.sort(most_linked[in_degrees[most_linked] > 0])
        # The last column of the weights is zero, and stands for all the nodes that are not modelled.
        self._column_of_node = np.full(linked.shape[1], len(self._targets))
        self._column_of_node[self._targets] = np.arange(len(self._targets))
        self._links = linked[:, self._targets].astype(np.float32)
        self._weights = np.pad(_item_weights(self._links, penalty), ((0, 0), (0, 1)))

    def __call__(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The scores of `[A]` sources, which may repeat, for their `[A, K]` targets."""
        distinct, row_of_source = np.unique(sources, return_inverse=True)
        columns, scores = self._column_of_node[targets], np.empty(targets.shape, np.float32)
        for start, of_chunk in self._score_chunks(distinct):
            rows = np.flatnonzero((start <= row_of_source) & (row_of_source < start + len(of_chunk)))
            scores[rows] = of_chunk[row_of_source[rows, None] - start, columns[rows]]
        return scores

    def best_targets(self, sources: np.ndarray, count: int) -> np.ndarray:
        """`[sources, count]`: the unlinked targets with the highest scores, or -1 where there are too few."""
        best = np.full((len(sources), count), -1)
        for start, scores in self._score_chunks(sources):
            rows = slice(start, start + len(scores))
            scores[self._links[sources[rows]].nonzero()] = -np.inf
            top = torch.from_numpy(scores[:, :-1]).topk(min(count, len(self._targets)))
            best[rows, : top.indices.size(1)] = np.where(top.values > 0, self._targets[top.indices.numpy()], -1)
        return best

    def _score_chunks(self, sources: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """For a few sources at a time: the position of the first, and their scores for all columns."""
        size = _SCORES_PER_CHUNK // self._weights.shape[1]
        for start in range(0, len(sources), size):
            yield start, self._links[sources[start : start + size]] @ self._weights


def _item_weights(links: sparse.csr_array, penalty: float) -> np.ndarray:
    """The matrix B, for the matrix X of `links`."""
    gram = torch.from_numpy((links.T @ links).toarray(order="C"))
    # A penalty that float32 cannot tell from 0 beside the degrees would leave the matrix singular.
    gram.diagonal().add_(max(penalty, 1e-4 * links.sum(0).max(initial=0)))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    return np.ascontiguousarray((inverse / -inverse.diagonal()).fill_diagonal_(0).numpy())
