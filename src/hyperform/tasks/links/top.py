"""Each node's likeliest new links, and the reasons for a link."""

from collections.abc import Iterator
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
_NAMED = 3


def likeliest(each: list[Scores], count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`[2, P]` pairs, each source with its `count` best new targets in order, and the `score` and `logit` of each."""
    space = each[0].evidence.space
    count = min(count, len(space.targets))
    limits.check(f"--top {count} on {len(space.sources):,} nodes", len(space.sources) * count, "pairs", limits.PAIRS)
    parts = []
    for sources, targets, sums, new in _candidates(each, count):
        found = jointly(each, sources, targets, sums)
        best, places = torch.from_numpy(np.where(new, found["score"], -np.inf)).topk(min(count, targets.shape[1]))
        rows, ranks = np.nonzero(best.numpy() > -np.inf)
        kept = rows, places.numpy()[rows, ranks]
        parts.append((sources[rows], targets[kept], found["score"][kept], found["logit"][kept]))
    *ends, score, logit = map(np.concatenate, zip(*parts, strict=True))
    return np.stack(ends), {"score": score, "logit": logit}


def _candidates(each: list[Scores], count: int) -> Iterator[tuple[np.ndarray, ...]]:
    evidence, first = each[0].evidence, each[0].predictor
    space = evidence.space
    # A run that goes by the distance alone has always compared every pair, and its answers must not change.
    if len(space.sources) * len(space.targets) <= _EXACT or first.line is None or 8 * count > len(space.targets):
        for sources, targets, sums in against_all(evidence, space.sources):
            linked = evidence.linked[sources].toarray()[:, space.targets]
            yield sources, targets, sums, ~linked & (targets != sources[:, None])
        return
    points = [network.flattened(own).cpu() for network, own in each[0].embedded[:1]] + evidence.vectors[-1:]
    near = [nearby.nearest(own, space.sources, space.targets, _NEAR) for own in points]
    popular = space.targets[(-evidence.incoming[space.targets]).argsort(kind="stable")[: max(_POPULAR, 2 * count)]]
    proposed = max(_PROPOSED, 4 * count)
    for rows in np.array_split(np.arange(len(space.sources)), 1 + len(space.sources) * 2 * proposed // PAIRS_A_CHUNK):
        given = *(own[rows] for own in near), np.tile(popular, (len(rows), 1))
        yield space.sources[rows], *candidates(evidence, space.sources[rows], proposed, *given)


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
