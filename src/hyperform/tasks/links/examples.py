"""The examples that a ranker learns from. Each link is hidden from the graph that gives its evidence."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.data.dataset import Dataset
from hyperform.models.ranker import Lists
from hyperform.tasks.links import nearby
from hyperform.tasks.links.evidence import Evidence
from hyperform.tasks.links.pairs import first_times, unlinking
from hyperform.tasks.links.space import PairSpace

_FOLDS, _LISTS, _RIGHT = 10, 15_000, 32
# With times, each fold is this share of the links, and the folds are the latest.
_STRETCH = 0.05
# A list's wrong candidates: those that walks reach most, those with the likest features, and random ones.
_PROPOSED, _ALIKE, _RANDOM = 48, 16, 32


def candidates(evidence: Evidence, sources: np.ndarray, proposed: int, *others: np.ndarray) -> tuple[np.ndarray, ...]:
    """`[sources, K]` targets, proposed by walks or given; the walks' sums; and which targets are new and no repeats."""
    # A source stands in for a target that is lacking, as it is never its own.
    given = np.hstack(others)
    targets = np.hstack([np.full((len(sources), proposed), -1), np.where(given < 0, sources[:, None], given)])
    sums = evidence.among(sources, targets)
    targets = np.where(targets < 0, sources[:, None], targets)
    order = targets.argsort(1, kind="stable")
    first = np.empty(targets.shape, bool)
    np.put_along_axis(first, order, np.diff(np.take_along_axis(targets, order, 1), prepend=-1) > 0, 1)
    first &= ~evidence.absent[targets]
    return targets, sums, first & (targets != sources[:, None]) & (sums[..., evidence.walks.channels.linked] == 0)


def lists(graph: Dataset, content: Tensor | None) -> Lists:
    random, space = np.random.default_rng(int(torch.randint(2**31, ()))), PairSpace.of(graph)
    parts, count = [], 0
    for rest, hidden in _folds(graph, space, random):
        evidence, right = Evidence(rest, content), space.matrix(space.pairs(hidden))
        # Where every new link leads to a new node, there is nothing else to learn from.
        if (present := right.multiply(~evidence.absent).tocsr()).sum():
            (right := present).eliminate_zeros()
        # Sources that gain no link show what is not worth recommending.
        has = np.diff(right.indptr)[space.sources] > 0
        gaining, idle = (random.permutation(space.sources[own]) for own in (has, ~has))
        drawn = gaining[: _LISTS // _FOLDS], idle[: min(len(gaining), _LISTS // _FOLDS) // 4 + 1]
        shares = np.repeat([1, len(idle) / max(1, len(drawn[1])) * len(drawn[0]) / len(gaining)], list(map(len, drawn)))
        sources = np.concatenate(drawn)
        alike = [nearby.nearest(own, sources, space.targets, _ALIKE) for own in evidence.vectors[-1:]]
        any_targets = random.choice(space.targets, (len(sources), _RANDOM))
        own = _padded(right[sources], random)
        targets, sums, new = candidates(evidence, sources, _PROPOSED, *alike, any_targets, own)
        inputs, wrong = evidence.inputs(sources, targets, sums), slice(-own.shape[1])
        weights = (new & ~right[np.repeat(sources, new.shape[1]), targets.ravel()].reshape(new.shape))[:, wrong] * 1.0
        weights[:, -_RANDOM:] *= max(1, len(space.targets) / _RANDOM)
        owner, places = np.nonzero(own >= 0)
        found = inputs[:, wrong].clone(), weights.astype(np.float32), shares.astype(np.float32)
        parts.append((*found, inputs[owner, places - own.shape[1]], owner + count))
        count += len(sources)
    return Lists(*(torch.cat(list(map(torch.as_tensor, part))) for part in zip(*parts, strict=True)))


def _padded(rows: sparse.csr_array, random: np.random.Generator) -> np.ndarray:
    """The columns of each row, filled up with -1, or a sample of them if there are many."""
    owner, columns = rows.nonzero()
    order = np.lexsort((random.random(len(owner)), owner))
    places = np.arange(len(owner)) - rows.indptr[owner]
    padded, kept = np.full((rows.shape[0], min(_RIGHT, places.max() + 1)), -1), places < _RIGHT
    padded[owner[kept], places[kept]] = columns[order][kept]
    return padded


def _folds(graph: Dataset, space: PairSpace, random: np.random.Generator) -> Iterator[tuple[Dataset, np.ndarray]]:
    """The graph without each fold, and the numbers of the fold's links."""
    links = space.links(graph.edge_index)
    if graph.edge_time is not None:
        first = first_times(graph, links)
        # A fold holds all the links of its moments. Too few moments leave no earlier graph to learn from.
        starts = np.unique(np.quantile(first, 1 - _STRETCH * np.arange(1, _FOLDS + 1), method="higher"))
        fold = starts[starts > first.min()].searchsorted(first, "right")
        if (fold > 0).mean() > 2 * _STRETCH:
            return ((unlinking(graph, own), own) for own in (links[fold == n + 1] for n in range(fold.max())))
    folds = filter(len, np.array_split(random.permutation(links), _FOLDS))
    return ((unlinking(graph, own, earlier=False), own) for own in folds)
