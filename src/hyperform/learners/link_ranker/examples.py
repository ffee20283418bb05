"""The examples that the ranker learns from. Each link is hidden from the graph that gives its features."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from hyperform.learners.link_ranker.features import pair_features
from hyperform.learners.link_ranker.options import FOLDS, LISTS
from hyperform.learners.links import nearby
from hyperform.learners.links.graph import LinkGraph
from hyperform.models.ranker import Lists
from hyperform.tasks.links.splitting import first_times

# With times, each fold is this share of the links, and the folds are the latest.
_SHARE_OF_FOLD = 0.05
_MOST_POSITIVES = 32
# A list's negatives: proposed by the walks, with the most similar content, with the best scores of EASE, and random.
_PROPOSED, _SIMILAR, _BEST_BY_EASE, _RANDOM = 48, 16, 32, 32


def training_lists(graph: LinkGraph, ease_penalty: float) -> Lists:
    """Hide each fold of the links in turn, and list some sources' hidden links with their negatives."""
    random = np.random.default_rng(int(torch.randint(2**31, ())))
    folds, count = [], 0
    for rest, hidden in _folds(graph, random):
        lists = _halved(_lists_of_fold(rest, hidden, ease_penalty, random))
        folds.append(lists._replace(list_of_positive=lists.list_of_positive + count))
        count += len(lists.list_weights)
    return Lists(*map(torch.cat, zip(*folds, strict=True)))


def _folds(graph: LinkGraph, random: np.random.Generator) -> Iterator[tuple[LinkGraph, np.ndarray]]:
    """The graph without each fold, and the numbers of the fold's links. With times, the graph is the earlier one."""
    links = graph.space.links(graph.data.edge_index)
    if graph.data.edge_time is not None:
        times = first_times(graph.data, links)
        starts = np.unique(np.quantile(times, 1 - _SHARE_OF_FOLD * np.arange(1, FOLDS + 1), method="higher"))
        # Links with the same time are in the same fold. Fold 0 is the earliest graph, and is never hidden.
        fold_of_link = starts[starts > times.min()].searchsorted(times, "right")
        if (fold_of_link > 0).mean() > 2 * _SHARE_OF_FOLD:
            folds = [links[fold_of_link == fold] for fold in range(1, fold_of_link.max() + 1)]
            return ((graph.without(hidden, rewind=True), hidden) for hidden in folds)
    folds = [hidden for hidden in np.array_split(random.permutation(links), FOLDS) if len(hidden)]
    return ((graph.without(hidden, rewind=False), hidden) for hidden in folds)


def _lists_of_fold(graph: LinkGraph, hidden: np.ndarray, ease_penalty: float, random: np.random.Generator) -> Lists:
    """The lists for the links with the numbers `hidden`, which the graph lacks."""
    space = graph.space
    is_positive = _positives(graph, hidden)
    sources, shares = _sample_sources(space.sources, is_positive, random)
    hard = [nearby.nearest(vectors, sources, space.targets, _SIMILAR) for vectors in graph.smoothed_content[-1:]]
    if ease_penalty:
        hard.append(graph.ease(ease_penalty).best_targets(sources, _BEST_BY_EASE))
    uniform = random.choice(space.targets, (len(sources), _RANDOM))
    positives = _sample_columns(is_positive[sources], random)
    candidates, is_new = graph.with_proposals(sources, _PROPOSED, np.hstack([*hard, uniform, positives]))
    features = pair_features(graph, candidates, ease_penalty)

    negatives = candidates.targets[:, : -positives.shape[1]]
    width = negatives.shape[1]
    is_hidden_link = is_positive[np.repeat(sources, width), negatives.ravel()].reshape(negatives.shape)
    weights = (is_new[:, :width] & ~is_hidden_link).astype(np.float32)
    # The random negatives stand for all targets.
    weights[:, -_RANDOM:] *= max(1, len(space.targets) / _RANDOM)
    rows, columns = np.nonzero(positives >= 0)
    return Lists(
        features[:, :width],
        torch.from_numpy(weights),
        torch.from_numpy(shares).float(),
        features[rows, width + columns],
        torch.from_numpy(rows),
    )


def _halved(lists: Lists) -> Lists:
    """Each list as two, with every other negative at twice its weight. A step of training then costs half as much."""
    return Lists(
        torch.cat([lists.negatives[:, 0::2], lists.negatives[:, 1::2]]),
        2 * torch.cat([lists.weights[:, 0::2], lists.weights[:, 1::2]]),
        lists.list_weights.repeat(2),
        lists.positives.repeat(2, 1),
        torch.cat([lists.list_of_positive, lists.list_of_positive + len(lists.list_weights)]),
    )


def _positives(graph: LinkGraph, hidden: np.ndarray) -> sparse.csr_array:
    """The matrix of the hidden links, without those to nodes that are not known yet, unless there are no others."""
    links = graph.space.matrix(graph.space.pairs(hidden))
    to_known_nodes = links.multiply(~graph.is_future).tocsr()
    to_known_nodes.eliminate_zeros()
    return to_known_nodes if to_known_nodes.nnz else links


def _sample_sources(
    sources: np.ndarray, is_positive: sparse.csr_array, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Some sources with a hidden link and a quarter as many without one, and for how many lists each of them stands.

    Those without a hidden link show what is not worth recommending.
    """
    has_positive = np.diff(is_positive.indptr)[sources] > 0
    active, idle = random.permutation(sources[has_positive]), random.permutation(sources[~has_positive])
    sampled_active = active[: LISTS // FOLDS]
    sampled_idle = idle[: len(sampled_active) // 4 + 1]
    share_of_idle = len(idle) / max(1, len(sampled_idle)) * len(sampled_active) / len(active)
    shares = np.repeat([1, share_of_idle], [len(sampled_active), len(sampled_idle)])
    return np.concatenate([sampled_active, sampled_idle]), shares


def _sample_columns(matrix: sparse.csr_array, random: np.random.Generator) -> np.ndarray:
    """The columns of each row's entries, in random order, cut off at `_MOST_POSITIVES` and padded with -1."""
    rows, columns = matrix.nonzero()
    shuffled = columns[np.lexsort((random.random(len(rows)), rows))]
    rank_in_row = np.arange(len(rows)) - matrix.indptr[rows]
    kept = rank_in_row < _MOST_POSITIVES
    padded = np.full((matrix.shape[0], min(_MOST_POSITIVES, rank_in_row.max() + 1)), -1)
    padded[rows[kept], rank_in_row[kept]] = shuffled[kept]
    return padded
