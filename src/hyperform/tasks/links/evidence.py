"""What a graph says of a pair of nodes: the walks between them, their degrees, and the likeness of their features."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from hyperform.data.dataset import Dataset
from hyperform.data.features import Encoding
from hyperform.data.structure import adjacency
from hyperform.tasks.links.degrees import DegreeBaseline
from hyperform.tasks.links.space import PairSpace
from hyperform.tasks.links.walks import STEPS, WIDE_STEPS, Channels, Walks

# The first four channels weigh an inner node by 1 over its degree, by 1, over its logarithm, and over its root.
_RANDOM, _COUNT, _LOGARITHM, _ROOT = range(4)
_DAMPING = 0.85
# Links count for half each time that this share of all links has been made since.
_HALF_LIVES = (0.02, 0.2)
_DIMENSIONS, _SMOOTHINGS, _NUMBERS_A_CHUNK = 256, 2, 2**22
_FLOOR = 1e-4


def content_of(graph: Dataset) -> Tensor | None:
    """The nodes' features, with rare ones weighted up as in TF-IDF, in their main directions if they are many."""
    if not graph.layout.nodes:
        return None
    from sklearn.utils.extmath import randomized_svd

    x: Any = Encoding.fit(graph.nodes, np.arange(len(graph.nodes)))(graph.nodes)
    x = sparse.csr_array((x.values().numpy(), x.indices().numpy()), x.shape) if x.is_sparse else x.numpy()
    x = x @ sparse.diags_array(1 + np.log(x.shape[0] / np.maximum(1, (x != 0).sum(0))), dtype=np.float32)
    if x.shape[1] > _DIMENSIONS:
        x = sparse.diags_array(np.maximum((x * x).sum(1), 1e-12) ** -0.5) @ x
        x = x @ randomized_svd(x, min(_DIMENSIONS, x.shape[0]), n_iter=2, transpose=False, random_state=0)[2].T
    return functional.pad(torch.from_numpy(x.toarray() if sparse.issparse(x) else x).float(), (0, 1))


class Evidence:
    """The evidence in one graph, whose nodes have this `content`."""

    def __init__(self, graph: Dataset, content: Tensor | None) -> None:
        self.space, self.content = PairSpace.of(graph), content
        proper = graph.edge_index[0] != graph.edge_index[1]
        self._index = graph.edge_index[:, proper]
        self.graph, self.linked = adjacency(self._index, len(graph.nodes)), self.space.matrix(self._index)
        self.graph.sort_indices()
        self.degrees = np.diff(self.graph.indptr).astype(np.float32)
        # Under a split by time, a node with neither links nor features is known only from the future.
        self.absent = (self.degrees == 0) & (graph.edge_time is not None and not graph.layout.nodes)
        values = [] if graph.edge_weight is None else [_tamed(graph.edge_weight[proper])]
        if graph.edge_time is not None:
            age = 1 - pd.Series(graph.edge_time[proper]).rank(pct=True).to_numpy()
            values += [0.5 ** (age / half_life) for half_life in _HALF_LIVES]
        weighted = [self._on_edges(np.hstack([self._index, self._index[::-1]]), np.tile(own, 2)) for own in values]
        ways = [self._on_edges(ends, None) for ends in (self._index, self._index[::-1])] * self.space.directed
        around = self.graph @ np.log1p(self.degrees) / self.degrees.clip(1)
        totals = [np.log(self._totals(own) + 0.1) for own in weighted + ways]
        self._of_nodes = torch.from_numpy(np.stack([np.log(self.degrees + 0.5), around, *totals], 1)).float()
        self.incoming = self._totals(ways[1]) if ways else self.degrees
        # The shorter half-life tells who is active, but leaves too few links to walk on.
        walked = weighted[:-2] + weighted[-1:] if graph.edge_time is not None else weighted
        allowed = np.isin(np.arange(self.space.nodes), self.space.targets)
        self.walks = Walks(self.graph, self._channels(walked, ways), allowed)

    def _on_edges(self, index: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """For each entry of the graph, the sum of the values of these edges, or else whether it is among them."""
        rows = np.repeat(np.arange(self.space.nodes), np.diff(self.graph.indptr))
        places = (rows * self.space.nodes + self.graph.indices).searchsorted(index[0] * self.space.nodes + index[1])
        sums = np.bincount(places, values, self.graph.nnz)
        return (sums > 0 if values is None else sums).astype(np.float32)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return sparse.csr_array((values, self.graph.indices, self.graph.indptr), self.graph.shape).sum(1)

    def _channels(self, weighted: list[np.ndarray], ways: list[np.ndarray]) -> Channels:
        """Four by degree; a random walk for each weighting; and four that go along or against a link's direction."""
        degrees, ones = self.degrees.clip(1), np.ones(self.graph.nnz, np.float32)
        nodes = [1 / degrees, degrees**0, 1 / np.log(degrees.clip(2)), degrees**-0.5]
        nodes += [1 / self._totals(own).clip(1e-9) for own in weighted] + [1 / degrees] * (2 * len(ways))
        odd = np.stack([*[ones] * 4, *weighted, *ways, *ways], 1)
        even = np.stack([*[ones] * 4, *weighted, *ways, *ways[::-1]], 1) if ways else odd
        return Channels(np.stack(nodes, 1).astype(np.float32), odd, even, 4 + len(weighted) if ways else _COUNT)

    @cached_property
    def vectors(self) -> list[Tensor]:
        """The content as it is, and after each round of averaging over neighbours, as unit vectors."""
        if self.content is None:
            return []
        scale = sparse.diags_array((self.degrees + 1) ** -0.5)
        smooth = scale @ (self.graph + sparse.eye_array(self.space.nodes, dtype=np.float32)) @ scale
        vectors = [functional.normalize(self.content)]
        for _ in range(_SMOOTHINGS):
            vectors.append(torch.from_numpy(smooth @ vectors[-1].numpy()).float())
        return [functional.normalize(own) for own in vectors]

    @cached_property
    def degree_baseline(self) -> DegreeBaseline:
        return DegreeBaseline(self.linked, self.space.sources, self.space.targets)

    def between(self, pairs: np.ndarray) -> np.ndarray:
        """The walks' sums for `[2, P]` pairs."""
        order = pairs[0].argsort(kind="stable")
        sources, starts = np.unique(pairs[0, order], return_index=True)
        sums = np.empty((len(order), self.walks.width), np.float32)
        sums[order] = self.walks(sources, np.append(starts, len(order)), pairs[1, order])
        return sums

    def among(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The walks' sums from each source to its row of `targets`. A row's first -1s become proposals."""
        sums = self.walks(sources, np.arange(len(sources) + 1) * targets.shape[1], targets.reshape(-1))
        return sums.reshape(*targets.shape, -1)

    def inputs(self, sources: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> Tensor:
        """`[sources, K, width]`: what a ranker reads. Where links have no order, it is the same from either end."""
        first, second = torch.broadcast_tensors(
            self._of_nodes[sources, None], self._of_nodes[torch.from_numpy(targets)]
        )
        if not self.space.ordered:
            first, second = torch.minimum(first, second), torch.maximum(first, second)
        parts = [torch.from_numpy(sums).add(_FLOOR).log_(), first, second]
        if self.content is not None:
            cosines, lengths = [_products(own, sources, targets) for own in self.vectors], self.content.norm(dim=1)
            own, other = lengths[sources, None], lengths[torch.from_numpy(targets)]
            apart = (own - other).square() + 2 * own * other * (1 - cosines[0]).clamp(min=0)
            parts.append(torch.stack([*cosines, (apart + _FLOOR).log()], 2))
        return torch.cat(parts, 2)

    def step(self, sums: np.ndarray, steps: int, channel: int) -> np.ndarray:
        channels = self.walks.channels.nodes.shape[1]
        return sums[..., (steps - 1) * channels + channel if steps <= WIDE_STEPS else steps - STEPS - 1]

    def heuristic(self, name: str, sources: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """`[sources, K]` scores by one of the `RULES`. Sums that differ only by their order are rounded alike."""
        if name == "degrees":
            return self.degree_baseline(sources, targets)
        if name == "popularity":
            return np.multiply(1 + self.degrees[sources, None], 1 + self.incoming[targets], dtype=float)
        fraction, exponent = np.frexp(HEURISTICS[name](lambda *which: self.step(sums, *which).astype(float)))
        return np.ldexp(np.round(fraction * 2**16), exponent - 16)


HEURISTICS: dict[str, Callable[[Callable[[int, int], np.ndarray]], np.ndarray]] = {
    "resource-allocation": lambda step: step(2, _RANDOM),
    "adamic-adar": lambda step: step(2, _LOGARITHM),
    "common-neighbours": lambda step: step(2, _COUNT),
    "paths": lambda step: step(3, _ROOT),
    "pagerank": lambda step: np.sum([_DAMPING**steps * step(steps, _RANDOM) for steps in range(1, STEPS + 1)], 0),
}
RULES = [*HEURISTICS, "popularity", "degrees"]


def _tamed(weights: np.ndarray) -> np.ndarray:
    """Weights on a logarithmic scale about their median, as counts of plays or messages span many powers of ten."""
    return np.log1p(weights / (np.median(weights[weights > 0]) if weights.any() else 1))


def _products(vectors: Tensor, sources: np.ndarray, targets: np.ndarray) -> Tensor:
    """`[sources, K]` inner products."""
    index = torch.from_numpy(targets) % len(vectors)
    if 32 * targets.shape[1] > len(vectors):
        return (vectors[sources] @ vectors.T).gather(1, index)
    size = max(1, _NUMBERS_A_CHUNK // (targets.shape[1] * vectors.size(1)))
    chunks = zip(vectors[sources].split(size), index.split(size), strict=True)
    return torch.cat([(functional.embedding(rows, vectors) * own[:, None]).sum(2) for own, rows in chunks])
