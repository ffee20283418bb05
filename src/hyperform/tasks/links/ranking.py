"""How high held-out links rank among all the targets that their sources have no link to.

A tie counts as the mean over all the orders of the tied.
"""

import numpy as np

NAMES = ("mrr", "hits@10", "recall@20", "ndcg@20")
DEFAULT = "mrr"
# Before the name of a metric, these prefixes ask for the score of the best heuristic and of the degree baseline.
OF_RULE, OF_DEGREES = "heuristic ", "degree baseline "
# Sources are sampled once they have more pairs with the targets than this, but never down to fewer than so many.
_PAIRS, _SOURCES = 10_000_000, 100
_HITS, _LIST = 10, 20
# Each link has a term of each measure's numerator, and of its denominator, so that any set of links can be scored.
TERMS = (2, len(NAMES))


def epoch_metric(metric: str) -> str:
    """The metric that validates each epoch of the encoder. Ranking against all candidates would take too long."""
    return "auroc" if metric in NAMES else metric


def sampled(sources: np.ndarray, targets: int) -> np.ndarray:
    """The sources whose links are ranked, ascending."""
    return np.sort(np.random.default_rng(0).permutation(sources)[: max(_SOURCES, _PAIRS // targets)])


def _mean_gain(gains: np.ndarray, above: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """The mean gain of the places from `above` to `above + tied`, from 0. Places past the gains have none."""
    totals = np.append(0, gains.cumsum())
    return (totals[np.minimum(above + tied + 1, len(gains))] - totals[np.minimum(above, len(gains))]) / (tied + 1)


def terms(scores: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`[links, *TERMS]` for the links at these places of `[sources, targets]` scores. -inf marks a known link.

    For MRR and Hits a link has only non-links to beat, and all links weigh the same. For recall and NDCG a source has
    one list, and all sources weigh the same.
    """
    own, others = scores[rows, columns], scores.copy()
    others[rows, columns] = -np.inf
    counts = np.zeros((4, len(rows)), int)
    for row in np.unique(rows):
        mine = np.flatnonzero(rows == row)
        for place, rivals in ((0, others[row]), (2, own[mine])):
            rivals = np.sort(rivals[rivals >= own[mine].min()])
            first, last = rivals.searchsorted(own[mine]), rivals.searchsorted(own[mine], "right")
            counts[place : place + 2, mine] = len(rivals) - last, last - first
    alone, listed = counts[:2], (counts[0] + counts[2], counts[1] + counts[3] - 1)
    links, discounts = np.bincount(rows)[rows], 1 / np.log2(np.arange(_LIST) + 2)
    mrr, hits = (_mean_gain(gains, *alone) for gains in (1 / np.arange(1, scores.shape[1] + 1), np.ones(_HITS)))
    recall = _mean_gain(np.ones(_LIST), *listed) / links
    ndcg = _mean_gain(discounts, *listed) / discounts.cumsum()[links.clip(max=_LIST) - 1]
    return np.stack([np.c_[mrr, hits, recall, ndcg], np.c_[links**0, links**0, 1 / links, 1 / links]], 1)


def measure(name: str, found: np.ndarray) -> float:
    """One of the `NAMES`, from some links' terms. It is NaN if none of them was ranked."""
    numerator, denominator = found[:, :, NAMES.index(name)].sum(0)
    return float(numerator / denominator) if denominator else np.nan


def merit(found: np.ndarray, name: str | None) -> float:
    """One measure, or else the mean of all, which is steadier on a few links."""
    return float(np.mean([measure(own, found) for own in ([name] if name else NAMES)]))
