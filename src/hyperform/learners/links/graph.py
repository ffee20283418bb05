"""A graph with all that the models of links compute from it: degrees, walks, EASE and the nodes' content."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from hyperform.data.dataset import Graph
from hyperform.data.structure import adjacency
from hyperform.learners.links.content import content_vectors, smoothed
from hyperform.learners.links.ease import EASE
from hyperform.learners.links.walks import Channels, Walks
from hyperform.tasks.links.pairs import future_nodes, hide_links
from hyperform.tasks.links.space import PairSpace

# The walks' first four channels weigh an inner node by 1 / degree, by 1, by 1 / log degree and by 1 / root degree.
RANDOM_WALK, COUNT, LOG_DEGREE, ROOT_DEGREE = range(4)
# An edge's weight by recency halves each time that this share of all edges has been made since.
_SHORT_HALF_LIFE, _LONG_HALF_LIFE = 0.02, 0.2


class Candidates(NamedTuple):
    """Pairs to score, as a row of targets for each source."""

    sources: np.ndarray  # [A]
    targets: np.ndarray  # [A, K]
    walk_sums: np.ndarray  # [A, K, width]


class LinkGraph:
    """The structure of one graph, which all the models that score its pairs share.

    Attributes:
        linked: The `[N, N]` boolean matrix of links from sources to targets.
        adjacency: The symmetric matrix of the same links, on which the walks run.
        is_future: Which nodes are not known yet, and so are no candidates.
        node_features: `[N, F]`: the logarithm of the degree, its mean over the neighbours, and the logarithms of the
            total weight, recency, out-degree and in-degree, as far as the graph has those.
    """

    def __init__(self, data: Graph) -> None:
        self.data = data
        self.space = PairSpace.of(data)
        self.is_future = future_nodes(data)
        is_proper = data.edge_index[0] != data.edge_index[1]
        edges = data.edge_index[:, is_proper]
        self.linked = self.space.matrix(edges)
        self.adjacency = adjacency(edges, len(data.nodes))
        self.adjacency.sort_indices()
        self.degrees = np.diff(self.adjacency.indptr).astype(np.float32)
        self._ease_by_penalty: dict[float, EASE] = {}

        # Each of these lists has arrays with a value for each entry of `adjacency`, or is empty.
        weights, recencies, directions = [], [], []
        if data.edge_weight is not None:
            weights = [self._on_both_entries(edges, _log_scaled(data.edge_weight[is_proper]))]
        if data.edge_time is not None:
            age = 1 - pd.Series(data.edge_time[is_proper]).rank(pct=True).to_numpy()
            half_lives = _SHORT_HALF_LIFE, _LONG_HALF_LIFE
            recencies = [self._on_both_entries(edges, 0.5 ** (age / half_life)) for half_life in half_lives]
        if self.space.directed:
            directions = [self._on_entries(ends).clip(max=1) for ends in (edges, edges[::-1])]

        self.in_degrees = self._row_sums(directions[1]) if directions else self.degrees
        of_neighbours = self.adjacency @ np.log1p(self.degrees) / self.degrees.clip(1)
        totals = [np.log(self._row_sums(values) + 0.1) for values in weights + recencies + directions]
        self.node_features = np.stack([np.log(self.degrees + 0.5), of_neighbours, *totals], 1).astype(np.float32)
        # The short half-life tells who is active, but leaves too few links to walk on.
        channels = self._channels(weights + recencies[1:], directions)
        self.walks = Walks(self.adjacency, channels, allowed=np.isin(np.arange(self.space.nodes), self.space.targets))

    def _on_entries(self, edges: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """For each entry of `adjacency`, the sum of the values of these edges that lie on it, or else their number."""
        nodes = self.space.nodes
        rows = np.repeat(np.arange(nodes), np.diff(self.adjacency.indptr))
        entries = (rows * nodes + self.adjacency.indices).searchsorted(edges[0] * nodes + edges[1])
        return np.bincount(entries, values, self.adjacency.nnz).astype(np.float32)

    def _on_both_entries(self, edges: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._on_entries(np.hstack([edges, edges[::-1]]), np.tile(values, 2))

    def _row_sums(self, of_entries: np.ndarray) -> np.ndarray:
        matrix = self.adjacency
        return sparse.csr_array((of_entries, matrix.indices, matrix.indptr), matrix.shape).sum(1)

    def _channels(self, weightings: list[np.ndarray], directions: list[np.ndarray]) -> Channels:
        """Four channels by degree, a random walk for each weighting, and with directions four more.

        The steps of those four go along the links, against them, alternately along and against, and the reverse.
        """
        degrees = self.degrees.clip(1)
        nodes = [1 / degrees, np.ones_like(degrees), 1 / np.log(degrees.clip(2)), degrees**-0.5]
        edges = [np.ones(self.adjacency.nnz, np.float32)] * len(nodes) + weightings
        nodes += [1 / self._row_sums(weights).clip(1e-9) for weights in weightings]
        if not directions:
            of_edges = np.stack(edges, 1)
            return Channels(np.stack(nodes, 1).astype(np.float32), of_edges, of_edges, outgoing=COUNT)
        along, against = directions
        return Channels(
            np.stack(nodes + [1 / degrees] * 4, 1).astype(np.float32),
            np.stack([*edges, along, against, along, against], 1),
            np.stack([*edges, along, against, against, along], 1),
            outgoing=len(edges),
        )

    @cached_property
    def content(self) -> Tensor | None:
        return content_vectors(self.data)

    @cached_property
    def smoothed_content(self) -> list[Tensor]:
        return [] if self.content is None else smoothed(self.content, self.adjacency)

    def ease(self, penalty: float) -> EASE:
        if penalty not in self._ease_by_penalty:
            self._ease_by_penalty[penalty] = EASE(self.linked, penalty)
        return self._ease_by_penalty[penalty]

    def without(self, links: np.ndarray, rewind: bool) -> "LinkGraph":
        """This graph after `hide_links`. The nodes' content is not computed again."""
        rest = LinkGraph(hide_links(self.data, links, rewind))
        rest.content = self.content
        return rest

    def pairs(self, ends: np.ndarray) -> Candidates:
        """`[2, P]` pairs, which are sorted by their sources, as rows of one target each."""
        sources, starts = np.unique(ends[0], return_index=True)
        sums = self.walks(sources, np.append(starts, ends.shape[1]), np.ascontiguousarray(ends[1]))
        return Candidates(ends[0], ends[1, :, None], sums[:, None])

    def all_targets(self, sources: np.ndarray) -> Candidates:
        """These sources, each with every target."""
        return self._rows(sources, np.tile(self.space.targets, (len(sources), 1)))

    def with_proposals(self, sources: np.ndarray, proposals: int, given: np.ndarray) -> tuple[Candidates, np.ndarray]:
        """Each source with so many targets that its walks propose, and then its `given` ones, of which -1 is none.

        Returns:
            The candidates, and `[A, K]` of bool: which of them could be a new link, and are not listed twice.
        """
        itself = sources[:, None]
        # The source stands in for a missing target, as it is never a candidate for itself.
        targets = np.hstack([np.full((len(sources), proposals), -1), np.where(given < 0, itself, given)])
        candidates = self._rows(sources, targets)
        targets = np.where(targets < 0, itself, targets)
        is_linked = candidates.walk_sums[..., self.walks.channels.outgoing] != 0
        is_new = _is_first_in_row(targets) & ~is_linked & ~self.is_future[targets] & (targets != itself)
        return candidates._replace(targets=targets), is_new

    def _rows(self, sources: np.ndarray, targets: np.ndarray) -> Candidates:
        sums = self.walks(sources, np.arange(len(sources) + 1) * targets.shape[1], targets.reshape(-1))
        return Candidates(sources, targets, sums.reshape(*targets.shape, -1))


def _log_scaled(weights: np.ndarray) -> np.ndarray:
    """Weights on a logarithmic scale about their median, as counts of plays or messages span many powers of ten."""
    return np.log1p(weights / (np.median(weights[weights > 0]) if weights.any() else 1))


def _is_first_in_row(nodes: np.ndarray) -> np.ndarray:
    """Whether each entry of a matrix is the first in its row with its value."""
    order = nodes.argsort(1, kind="stable")
    is_first = np.empty(nodes.shape, bool)
    np.put_along_axis(is_first, order, np.diff(np.take_along_axis(nodes, order, 1), prepend=-1) > 0, 1)
    return is_first
