"""How well predicted distances and depths give dependency trees, as Hewitt and Manning (2019) score it."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import rankdata

from hyperform.tasks.translation.treebank import Tree

_LENGTHS = range(5, 51)


def tree_scores(trees: list[Tree], predicted: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """`uuas`, `dspr`, `root` and `nspr`, from each sentence's distances and depths. NaN where no sentence counts."""
    attached: list[bool] = []
    roots: list[bool] = []
    by_length: dict[str, dict[int, list[float]]] = {"dspr": defaultdict(list), "nspr": defaultdict(list)}
    for tree, (distances, depths) in zip(trees, predicted, strict=True):
        if len(words := np.flatnonzero(~tree.punctuation)):
            found, true = (_spanning(matrix[np.ix_(words, words)]) for matrix in (distances, tree.distances))
            attached += [edge in found for edge in true]
            roots.append(words[depths[words].argmin()] == tree.root)
        if (length := len(tree.words)) in _LENGTHS:
            by_length["dspr"][length].append(_spearman(distances, tree.distances))
            by_length["nspr"][length].append(_spearman(depths, tree.depths))
    dspr, nspr = (_mean(list(map(fmean, lengths.values()))) for lengths in by_length.values())
    return {"uuas": _mean(attached), "dspr": dspr, "root": _mean(roots), "nspr": nspr}


def _mean(values: list[float] | list[bool]) -> float:
    return fmean(values) if values else np.nan


def _spanning(distances: np.ndarray) -> set[frozenset[int]]:
    # SciPy takes a distance of 0 for no edge.
    return set(map(frozenset, zip(*minimum_spanning_tree(distances + 1.0).nonzero(), strict=True)))


def _spearman(left: np.ndarray, right: np.ndarray) -> float:
    """The mean rank correlation of the rows. One that is constant has 0."""
    a, b = (rankdata(rows, axis=-1) - (rows.shape[-1] + 1) / 2 for rows in (left, right))
    return float(((a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1)).clip(1e-12)).mean())
