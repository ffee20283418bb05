"""Each node's most likely new links, and the reasons for a link."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from hyperform import limits
from hyperform.data.dataset import Dataset
from hyperform.ops.cpu.jit import kernel
from hyperform.tasks.links import nearby
from hyperform.tasks.links.examples import candidates
from hyperform.tasks.links.predictor import jointly
from hyperform.tasks.links.scores import PAIRS_A_CHUNK, Scores, against_all

# Up to this many pairs are all scored. In a larger graph a node's candidates are, at least: the nodes that its walks
# reach most, those nearest to its point and to its features, and those with the most links.
_EXACT, _PROPOSED, _NEAR, _POPULAR = 2**24, 64, 16, 16
_FIRST_STAGE = 10
_NAMED = 3


def likeliest(each: list[Scores], count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`[2, P]` pairs, each source with its `count` best new targets in order, and the `score` and `logit` of each.

    Lists are filled in fixed stages: to 10 places, then to 20, 40 and so on. Neither the candidates of a stage nor
    the order of its ties depends on `count`, so a short list is always the start of a longer one.
    """
    space = each[0].evidence.space
    count = min(count, len(space.targets))
    limits.check(f"--top {count} on {len(space.sources):,} nodes", len(space.sources) * count, "pairs", limits.PAIRS)
    bounds = [0]
    while bounds[-1] < count:
        bounds.append(min(max(_FIRST_STAGE, 2 * bounds[-1]), len(space.targets)))
    lists, stages = _Lists(each, bounds[-1]), list(pairwise(bounds))
    searched = [stage for stage in stages if not _scores_all_pairs(each[0], stage[1])]
    nearest = _nearest(each[0]) if searched else []
    for stage in searched:
        for chunk in _candidates(each[0], nearest, stage[1]):
            lists.fill([stage], *chunk)
    if remaining := stages[len(searched) :]:
        for chunk in _all_pairs(each[0]):
            lists.fill(remaining, *chunk)
    filled = lists.targets >= 0
    kept = np.nonzero(filled & (filled.cumsum(1) <= count))
    ends = np.stack([space.sources[kept[0]], lists.targets[kept]])
    return ends, {name: values[kept] for name, values in lists.values.items()}


class _Lists:
    """A list of targets for each source, with the `score` and `logit` of each target. An empty place holds -1."""

    def __init__(self, each: list[Scores], length: int) -> None:
        self.each, self.space = each, each[0].evidence.space
        self.targets = np.full((len(self.space.sources), length), -1)
        self.values = {name: np.zeros(self.targets.shape) for name in ("score", "logit")}

    def fill(
        self, stages: list[tuple[int, int]], sources: np.ndarray, targets: np.ndarray, sums: np.ndarray, new: np.ndarray
    ) -> None:
        """Fill the places from each stage's start to its stop with the best `new` candidates that are not listed."""
        values, rows = jointly(self.each, sources, targets, sums), self.space.places[sources]
        if listed := stages[0][0]:
            offsets = np.arange(len(sources))[:, None] * (self.space.nodes + 1)
            new = new & ~np.isin(targets + offsets, self.targets[rows, :listed] + offsets)
        scores = torch.from_numpy(np.where(new, values["score"], -np.inf))
        for start, stop in stages:
            best, columns = scores.topk(min(stop - start, targets.shape[1]))
            scores.scatter_(1, columns, -np.inf)
            row, rank = np.nonzero(best.numpy() > -np.inf)
            chosen, places = (row, columns.numpy()[row, rank]), (rows[row], start + rank)
            self.targets[places] = targets[chosen]
            for name, stored in self.values.items():
                stored[places] = values[name][chosen]


def _scores_all_pairs(scores: Scores, length: int) -> bool:
    """Whether lists of this length are chosen among all pairs. Those of the distance decoders always are."""
    space = scores.evidence.space
    small = len(space.sources) * len(space.targets) <= _EXACT
    return small or scores.predictor.line is None or 8 * length > len(space.targets)


def _all_pairs(scores: Scores) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For a few sources at a time: the sources, every target, the walks' sums, and which pairs have no link yet."""
    evidence, space = scores.evidence, scores.evidence.space
    for sources, targets, sums in against_all(evidence, space.sources):
        linked = evidence.linked[sources].toarray()[:, space.targets]
        yield sources, targets, sums, ~linked & (targets != sources[:, None])


def _nearest(scores: Scores) -> list[np.ndarray]:
    """Each source's nearest targets by the encoder's points, and by the node features."""
    space = scores.evidence.space
    embeddings = [network.flattened(points).cpu() for network, points in scores.embedded[:1]]
    return [
        nearby.nearest(vectors, space.sources, space.targets, _NEAR)
        for vectors in embeddings + scores.evidence.vectors[-1:]
    ]


def _candidates(
    scores: Scores, nearest: list[np.ndarray], length: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Like `_all_pairs`, with only the candidates for lists of this length as targets."""
    evidence, space = scores.evidence, scores.evidence.space
    popular = space.targets[(-evidence.incoming[space.targets]).argsort(kind="stable")[: max(_POPULAR, 2 * length)]]
    proposed = max(_PROPOSED, 4 * length)
    chunks = min(len(space.sources), 1 + len(space.sources) * 2 * proposed // PAIRS_A_CHUNK)
    for rows in np.array_split(np.arange(len(space.sources)), chunks):
        given = *(near[rows] for near in nearest), np.tile(popular, (len(rows), 1))
        targets, sums, new = candidates(evidence, space.sources[rows], proposed, *given)
        yield space.sources[rows], targets, sums, new


def reasons(dataset: Dataset, scores: Scores) -> dict[str, Any]:
    """For each pair: its `distance`, how many neighbours it has in `common`, and `via` which, the rarest first."""
    assert dataset.pairs is not None
    graph, ends, readable = scores.evidence.graph, dataset.pairs.ends.clip(0), dataset.readable()
    found: dict[str, Any] = {}
    if scores.embedded:
        parts = np.array_split(ends, 1 + ends.shape[1] // PAIRS_A_CHUNK, 1)
        distances = np.concatenate([scores.distances(own[0], own[1, :, None])[:, 0] for own in parts])
        found["distance"] = np.where(readable, distances, np.nan)
    if dataset.sides is None:
        counts, named = np.zeros(len(readable), np.int64), np.full((len(readable), _NAMED), -1)
        _common(graph.indptr, graph.indices, np.ascontiguousarray(ends), counts, named)
        ids = dataset.pairs.node_ids.tolist()
        found["common_neighbours"] = counts * readable
        found["via"] = ["; ".join([ids[n] for n in row if n >= 0]) for row in np.where(readable[:, None], named, -1)]
    return found


@kernel
def _common(indptr: np.ndarray, indices: np.ndarray, pairs: np.ndarray, counts: np.ndarray, named: np.ndarray) -> None:
    """Count each pair's common neighbours, and name those of the least degree."""
    for pair in range(pairs.shape[1]):
        few, many = pairs[0, pair], pairs[1, pair]
        if indptr[few + 1] - indptr[few] > indptr[many + 1] - indptr[many]:
            few, many = many, few
        for edge in range(indptr[few], indptr[few + 1]):
            node, low, high = np.int64(indices[edge]), indptr[many], indptr[many + 1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if indices[middle] < node else (low, middle)
            if low < indptr[many + 1] and indices[low] == node:
                counts[pair] += 1
                for place in range(named.shape[1]):
                    other = named[pair, place]
                    if node >= 0 and (other < 0 or indptr[node + 1] - indptr[node] < indptr[other + 1] - indptr[other]):
                        named[pair, place], node = node, other
