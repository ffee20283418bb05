"""How well predicted distances and depths match dependency trees, as Hewitt and Manning (2019) score it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import rankdata

from hyperform.learners.translator.treebank import DependencyTree

# The correlations are averaged over the sentences of each of these lengths, and then over the lengths.
_LENGTHS = range(5, 51)


def tree_scores(trees: list[DependencyTree], predicted: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Score each sentence's predicted `[words, words]` distances and `[words]` depths.

    Returns:
        `uuas`, the share of true edges in the minimum spanning tree, and `root`, how often the shallowest word is the
        root, both without punctuation; and `dspr` and `nspr`, Spearman's correlations of the distances and of the
        depths. A score for which no sentence counts is NaN.
    """
    is_edge_right: list[bool] = []
    is_root_right: list[bool] = []
    distance_correlations: dict[int, list[float]] = defaultdict(list)
    depth_correlations: dict[int, list[float]] = defaultdict(list)
    for tree, (distances, depths) in zip(trees, predicted, strict=True):
        words = np.flatnonzero(~tree.punctuation)
        if len(words):
            between_words = np.ix_(words, words)
            predicted_edges = _spanning_tree(distances[between_words])
            is_edge_right += [edge in predicted_edges for edge in _spanning_tree(tree.distances[between_words])]
            is_root_right.append(words[depths[words].argmin()] == tree.root)
        if len(tree.words) in _LENGTHS:
            distance_correlations[len(tree.words)].append(_spearman(distances, tree.distances))
            depth_correlations[len(tree.words)].append(_spearman(depths, tree.depths))
    return {
        "uuas": _mean(is_edge_right),
        "dspr": _mean([fmean(of_length) for of_length in distance_correlations.values()]),
        "root": _mean(is_root_right),
        "nspr": _mean([fmean(of_length) for of_length in depth_correlations.values()]),
    }


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else np.nan


def _spanning_tree(distances: np.ndarray) -> set[frozenset[int]]:
    """The undirected edges of a minimum spanning tree."""
    # SciPy takes a distance of 0 for no edge.
    rows, columns = minimum_spanning_tree(distances + 1.0).nonzero()
    return {frozenset(edge) for edge in zip(rows, columns, strict=True)}


def _spearman(predicted: np.ndarray, true: np.ndarray) -> float:
    """The mean of the rows' rank correlations. A constant row counts as 0."""
    a, b = (rankdata(rows, axis=-1) - (rows.shape[-1] + 1) / 2 for rows in (predicted, true))
    norms = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return float(((a * b).sum(-1) / norms.clip(1e-12)).mean())
