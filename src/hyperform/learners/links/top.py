"""Each node's most likely new links, and the common neighbours that explain a link."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch

from hyperform import limits
from hyperform.learners.links import nearby
from hyperform.learners.links.graph import Candidates, LinkGraph
from hyperform.learners.links.prediction import GraphPrediction
from hyperform.ops.cpu.jit import kernel
from hyperform.tasks.links.prediction import PairScores
from hyperform.tasks.links.ranking import in_chunks

# Up to this many pairs are all scored.
_EXACT_UP_TO = 2**24
# In a larger graph a source's candidates are, at least: the targets that its walks propose, and as many by EASE; those
# nearest to its point and to its content; and those with the most links.
_PROPOSED, _NEAREST, _POPULAR = 64, 16, 16
_FIRST_STAGE = 10

# The first rank of a list that a stage fills, and the rank at which it stops.
Stage = tuple[int, int]
# For a few sources at a time: their candidates, and which of those could be a new link.
Chunks = Iterator[tuple[Candidates, np.ndarray]]


def top_links(prediction: GraphPrediction, count: int) -> tuple[np.ndarray, PairScores]:
    """`[2, P]` pairs, each source with its `count` best new targets in order, and their scores.

    Lists are filled in fixed stages: to 10 targets, then to 20, 40 and so on. Neither the candidates of a stage nor
    the order of its ties depends on `count`, so a short list is always the start of a longer one.
    """
    graph, space = prediction.graph, prediction.graph.space
    count = min(count, len(space.targets))
    limits.check(f"--top {count} on {len(space.sources):,} nodes", len(space.sources) * count, "pairs", limits.PAIRS)
    lengths = [0]
    while lengths[-1] < count:
        lengths.append(min(max(_FIRST_STAGE, 2 * lengths[-1]), len(space.targets)))
    lists, stages = _TopLists(prediction, lengths[-1]), list(pairwise(lengths))
    searched = [stage for stage in stages if not _scores_all_pairs(prediction, stage[1])]
    vectors = prediction.scorers[0].search_vectors() if searched else []
    nearest = [nearby.nearest(points, space.sources, space.targets, _NEAREST) for points in vectors]
    for stage in searched:
        lists.fill([stage], _likely_pairs(graph, nearest, prediction.options.ease_penalty, stage[1]))
    if exact := stages[len(searched) :]:
        lists.fill(exact, _all_pairs(graph))
    is_filled = lists.targets >= 0
    rows, ranks = np.nonzero(is_filled & (is_filled.cumsum(1) <= count))
    ends = np.stack([space.sources[rows], lists.targets[rows, ranks]])
    return ends, PairScores(lists.scores[rows, ranks], lists.logits[rows, ranks])


class _TopLists:
    """A list of targets for each source, with their scores and logits. A rank that is not filled has the target -1."""

    def __init__(self, prediction: GraphPrediction, length: int) -> None:
        self._prediction = prediction
        self.targets = np.full((len(prediction.graph.space.sources), length), -1)
        self.scores = np.zeros(self.targets.shape)
        self.logits = np.zeros(self.targets.shape)

    def fill(self, stages: Sequence[Stage], chunks: Chunks) -> None:
        """Fill the ranks of consecutive stages with the best new candidates that are not listed yet."""
        space, listed = self._prediction.graph.space, stages[0][0]
        for candidates, is_new in chunks:
            targets, lists = candidates.targets, space.positions[candidates.sources]
            if listed:
                # The offsets keep the rows apart, so that one search serves them all.
                offsets = np.arange(len(lists))[:, None] * (space.nodes + 1)
                is_new = is_new & ~np.isin(targets + offsets, self.targets[lists, :listed] + offsets)
            scores, logits = self._prediction.score_candidates(candidates)
            remaining = torch.from_numpy(np.where(is_new, scores, -np.inf))
            for start, stop in stages:
                best, columns = remaining.topk(min(stop - start, targets.shape[1]))
                remaining.scatter_(1, columns, -np.inf)
                rows, ranks = np.nonzero(best.numpy() > -np.inf)
                chosen, cells = (rows, columns.numpy()[rows, ranks]), (lists[rows], start + ranks)
                self.targets[cells] = targets[chosen]
                self.scores[cells] = scores[chosen]
                self.logits[cells] = logits[chosen]


def _scores_all_pairs(prediction: GraphPrediction, length: int) -> bool:
    """Whether lists of this length are chosen among all pairs. Those of the distance decoders always are."""
    space = prediction.graph.space
    is_small = len(space.sources) * len(space.targets) <= _EXACT_UP_TO
    return is_small or not prediction.scorers[0].reads_structure or 8 * length > len(space.targets)


def _all_pairs(graph: LinkGraph) -> Chunks:
    space = graph.space
    for sources in in_chunks(space.sources, len(space.targets)):
        is_linked = graph.linked[sources].toarray()[:, space.targets]
        yield graph.all_targets(sources), ~is_linked & (space.targets != sources[:, None])


def _likely_pairs(graph: LinkGraph, nearest: list[np.ndarray], ease_penalty: float, length: int) -> Chunks:
    """The candidates for lists of this length. Each array of `nearest` has some targets for every source."""
    space = graph.space
    by_popularity = space.targets[(-graph.in_degrees[space.targets]).argsort(kind="stable")]
    popular, proposals = by_popularity[: max(_POPULAR, 2 * length)], max(_PROPOSED, 4 * length)
    for sources in in_chunks(space.sources, 2 * proposals):
        given = [targets[space.positions[sources]] for targets in nearest] + [np.tile(popular, (len(sources), 1))]
        if ease_penalty:
            given.append(graph.ease(ease_penalty).best_targets(sources, proposals))
        yield graph.with_proposals(sources, proposals, np.hstack(given))


def common_neighbours(graph: LinkGraph, ends: np.ndarray, named: int) -> tuple[np.ndarray, np.ndarray]:
    """For `[2, P]` pairs: how many neighbours each shares, and `[P, named]` those of least degree, padded with -1."""
    counts, rarest = np.zeros(ends.shape[1], np.int64), np.full((ends.shape[1], named), -1)
    _intersect(graph.adjacency.indptr, graph.adjacency.indices, np.ascontiguousarray(ends), counts, rarest)
    return counts, rarest


@kernel
def _intersect(
    indptr: np.ndarray, indices: np.ndarray, ends: np.ndarray, counts: np.ndarray, rarest: np.ndarray
) -> None:
    """Search for each neighbour of a pair's end of lesser degree among the sorted neighbours of its other end."""
    for pair in range(ends.shape[1]):
        small, large = ends[0, pair], ends[1, pair]
        if indptr[small + 1] - indptr[small] > indptr[large + 1] - indptr[large]:
            small, large = large, small
        for edge in range(indptr[small], indptr[small + 1]):
            node, low, high = np.int64(indices[edge]), indptr[large], indptr[large + 1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if indices[middle] < node else (low, middle)
            if low < indptr[large + 1] and indices[low] == node:
                counts[pair] += 1
                # Insert the node into the row, which is sorted by degree.
                for rank in range(rarest.shape[1]):
                    other = rarest[pair, rank]
                    if node >= 0 and (other < 0 or indptr[node + 1] - indptr[node] < indptr[other + 1] - indptr[other]):
                        rarest[pair, rank], node = node, other
