"""The ranking metrics: how high held-out links rank among all the targets that their sources have no link to.

A tie counts as the mean over all the orders of the tied targets. Each link has a term of each metric's numerator and a
term of its denominator, so that any set of links can be scored afterwards, such as a bootstrap sample.
"""

from collections.abc import Callable, Mapping

import numpy as np

from hyperform.data.dataset import Graph
from hyperform.tasks.links.pairs import future_nodes
from hyperform.tasks.links.space import PairSpace

METRICS = ("mrr", "hits@10", "recall@20", "ndcg@20")
_HITS_AT, _LIST_LENGTH = 10, 20
# The shape of one link's terms: the numerators, and then the denominators.
TERMS_SHAPE = (2, len(METRICS))
# Sources are sampled once they have more pairs with the targets than this, but never down to fewer than so many.
_MOST_PAIRS, _FEWEST_SOURCES = 10_000_000, 100
PAIRS_PER_CHUNK = 2**17

# From some sources to their `[sources, targets]` scores against every target, under the names of one or more models.
ScoreAllTargets = Callable[[np.ndarray], Mapping[str, np.ndarray]]


def epoch_metric(metric: str) -> str:
    """The metric that validates each epoch of an encoder. Ranking against all targets would take too long."""
    return "auroc" if metric in METRICS else metric


def sample_sources(sources: np.ndarray, targets: int) -> np.ndarray:
    """The sources whose links are ranked against so many targets, ascending."""
    count = max(_FEWEST_SOURCES, _MOST_PAIRS // targets)
    return np.sort(np.random.default_rng(0).permutation(sources)[:count])


def in_chunks(sources: np.ndarray, targets_per_source: int) -> list[np.ndarray]:
    """Divide sources into chunks of about `PAIRS_PER_CHUNK` pairs."""
    return np.array_split(sources, min(len(sources), 1 + len(sources) * targets_per_source // PAIRS_PER_CHUNK))


def rank_links(
    graph: Graph, links: np.ndarray, score_all_targets: ScoreAllTargets, known: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """For each model that is scored, the `[L, *TERMS_SHAPE]` terms of `[2, L]` distinct links.

    The graph's own links are not among the negatives, nor are the `[2, K]` `known` links. A link without a direction is
    ranked from both ends. The terms of a link whose source is not in the sample are zero.
    """
    space, is_future, count = PairSpace.of(graph), future_nodes(graph), links.shape[1]
    linked = space.matrix(graph.edge_index if known is None else np.hstack([graph.edge_index, known]))
    link_sources, link_targets = links if space.ordered else np.hstack([links, links[::-1]])
    totals: dict[str, np.ndarray] = {}
    for sources in in_chunks(sample_sources(np.unique(link_sources), len(space.targets)), len(space.targets)):
        in_chunk = np.flatnonzero(np.isin(link_sources, sources))
        rows, columns = sources.searchsorted(link_sources[in_chunk]), space.positions[link_targets[in_chunk]]
        excluded = linked[sources].toarray()[:, space.targets] | (space.targets == sources[:, None])
        excluded[rows, columns] = False
        excluded |= is_future[space.targets]
        for name, scores in score_all_targets(sources).items():
            terms = link_terms(np.where(excluded, -np.inf, scores), rows, columns)
            # A link to a node that is not known yet counts as missed.
            terms[is_future[link_targets[in_chunk]], 0] = 0
            np.add.at(totals.setdefault(name, np.zeros((count, *TERMS_SHAPE))), in_chunk % count, terms)
    return totals


def link_terms(scores: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`[links, *TERMS_SHAPE]` for the links at these cells of `[sources, targets]` scores. -inf excludes a target.

    For MRR and Hits a link is ranked against the negatives alone, and all links weigh the same. For recall and NDCG a
    source has one list with all its links, and all sources weigh the same.
    """
    link_scores = scores[rows, columns]
    negative_scores = scores.copy()
    negative_scores[rows, columns] = -np.inf
    negatives_above, negatives_tied, links_above, links_tied = np.zeros((4, len(rows)), int)
    for row in np.unique(rows):
        of_row = np.flatnonzero(rows == row)
        negatives_above[of_row], negatives_tied[of_row] = _above_and_tied(link_scores[of_row], negative_scores[row])
        links_above[of_row], links_tied[of_row] = _above_and_tied(link_scores[of_row], link_scores[of_row])
    # A link is tied with itself.
    above, tied = negatives_above + links_above, negatives_tied + links_tied - 1
    links_of_source = np.bincount(rows)[rows]
    discounts = 1 / np.log2(np.arange(_LIST_LENGTH) + 2)
    ideal_gain = discounts.cumsum()[links_of_source.clip(max=_LIST_LENGTH) - 1]
    numerators = [
        _mean_gain(1 / np.arange(1, scores.shape[1] + 1), negatives_above, negatives_tied),
        _mean_gain(np.ones(_HITS_AT), negatives_above, negatives_tied),
        _mean_gain(np.ones(_LIST_LENGTH), above, tied) / links_of_source,
        _mean_gain(discounts, above, tied) / ideal_gain,
    ]
    denominators = [np.ones(len(rows)), np.ones(len(rows)), 1 / links_of_source, 1 / links_of_source]
    return np.stack([np.stack(numerators, 1), np.stack(denominators, 1)], 1)


def _above_and_tied(scores: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each score, how many of the others are greater, and how many are equal."""
    others = np.sort(others[others >= scores.min()])
    first, last = others.searchsorted(scores), others.searchsorted(scores, "right")
    return len(others) - last, last - first


def _mean_gain(gains: np.ndarray, above: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """The mean gain of the ranks from `above` to `above + tied`, counted from 0. Ranks past the gains have none."""
    totals = np.append(0, gains.cumsum())
    first, stop = np.minimum(above, len(gains)), np.minimum(above + tied + 1, len(gains))
    return (totals[stop] - totals[first]) / (tied + 1)


def score(metric: str, terms: np.ndarray) -> float:
    """One of the `METRICS`, from some links' terms. It is NaN if none of them was ranked."""
    numerator, denominator = terms[:, :, METRICS.index(metric)].sum(0)
    return float(numerator / denominator) if denominator else np.nan


def best_by(metric: str, terms_of_models: Mapping[str, np.ndarray]) -> str:
    """The name of the first model with the best score. For a metric such as AUROC, the mean of `METRICS` decides."""
    metrics = [metric] if metric in METRICS else METRICS
    return max(terms_of_models, key=lambda name: np.mean([score(one, terms_of_models[name]) for one in metrics]))
