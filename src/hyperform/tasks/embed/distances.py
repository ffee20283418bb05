"""The distances that a map is to keep: the lengths of the shortest paths in a graph."""

from functools import cached_property
from typing import Self

import numpy as np
from pandas.util import hash_array
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.data.dataset import Graph

# An edge of length 0 gets this share of the mean length, because a sparse matrix would drop it.
_SHORTEST_EDGE = 1e-9
# Two nodes count as being in one place if their distance is under this share of the mean length of an edge.
_SAME_PLACE = 1e-5
# One in so many pairs of nodes is held out, in a small graph and in one from `_LARGE` nodes on. Both are even. With
# fewer nodes than `_FEWEST_NODES` none is, since the other pairs would not settle a held-out pair's distance.
_ONE_IN_SMALL, _ONE_IN_LARGE = 10, 40
_FEWEST_NODES, _LARGE = 20, 300


class ShortestPaths:
    """An undirected graph whose edges have lengths. It finds distances when asked, and holds no N x N matrix.

    Attributes:
        matrix: `[nodes, nodes]`, symmetric: the length of each edge.
        hashes: `[nodes]` of uint64, from the nodes' ids. Random choices follow from these, so that a node gets the same
            ones in another order of the rows, and in another release of the graph.
        holds_out: Whether some of the pairs that are not edges are held out of training.
        components: `[nodes]`, the number of each node's connected component.
        unit: The mean length of an edge.
    """

    def __init__(self, matrix: sparse.csr_array, hashes: np.ndarray, holds_out: bool = False) -> None:
        self.matrix = matrix
        self.hashes = hashes
        self.holds_out = holds_out
        self.components: np.ndarray = csgraph.connected_components(matrix, directed=False)[1]
        self.unit = float(matrix.data.mean()) if matrix.nnz else 1.0

    @classmethod
    def of(cls, graph: Graph) -> Self:
        count = len(graph.ids)
        matrix = length_matrix(graph.edge_index, graph.edge_length, count)
        return cls(matrix, hash_array(graph.node_ids, categorize=False), holds_out=count >= _FEWEST_NODES)

    def uniform(self, *seeds: int) -> np.ndarray:
        """`[nodes]`: a pseudo-random number from 0 to 1 for each node, which follows from its id and these seeds."""
        salt = np.random.default_rng(seeds).integers(2**63, dtype=np.uint64)
        return hash_array(self.hashes + salt) / 2.0**64

    def __len__(self) -> int:
        return len(self.hashes)

    def renumbered(self, order: np.ndarray) -> "ShortestPaths":
        """The same graph, in which the node `order[n]` has the index n."""
        return ShortestPaths(self.matrix[order][:, order], self.hashes[order], self.holds_out)

    @property
    def least_distance(self) -> float:
        """Nodes that are nearer than this are in one place, so that their distance has no relative error."""
        return _SAME_PLACE * self.unit

    @cached_property
    def _adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix = self.matrix
        rows = np.repeat(np.arange(len(self)), np.diff(matrix.indptr))
        by_length = np.lexsort((matrix.data, rows))
        return matrix.indptr.astype(np.int64), matrix.indices[by_length].astype(np.int32), matrix.data[by_length]

    @cached_property
    def _has_equal_lengths(self) -> bool:
        return not self.matrix.nnz or bool(np.ptp(self.matrix.data) == 0)

    def from_sources(self, sources: np.ndarray) -> np.ndarray:
        """`[nodes]`: each node's distance from the nearest of the sources, or inf if no path leads to one."""
        if not self._has_equal_lengths:
            return csgraph.dijkstra(self.matrix, indices=sources, min_only=True)
        from hyperform.tasks.embed import search

        distances = np.full(len(self), np.inf)
        search.breadth_first(self._adjacency, sources.astype(np.int64), np.empty(len(self), np.int32), distances)
        return distances

    def from_each(self, sources: np.ndarray) -> np.ndarray:
        """`[rows, nodes]`: `from_sources` for each row of a matrix of sources."""
        if sources.shape[1] == 1 and not self._has_equal_lengths:
            return csgraph.dijkstra(self.matrix, indices=sources[:, 0])
        return np.stack([self.from_sources(row) for row in sources])

    def nearest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Two `[nodes, count]` arrays: each node's nearest other nodes, the nearest first, and their distances.

        Where a component has too few nodes, the rest of the row has the node itself, at the distance inf.
        """
        from hyperform.ops.cpu import threads
        from hyperform.tasks.embed import search

        nodes = np.repeat(np.arange(len(self), dtype=np.int32)[:, None], count + 1, 1)
        distances, adjacency = np.full(nodes.shape, np.inf), self._adjacency
        threads.run(
            lambda _, start, stop: search.nearest_nodes(adjacency, start, stop, nodes, distances),
            len(self),
            threads.count_for(nodes.size, 0),
        )
        return nodes[:, 1:], distances[:, 1:]

    def is_held_out(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Whether each pair is held out of training. The two arrays are broadcast against each other."""
        nodes, others = np.broadcast_arrays(nodes, others)
        one_in = _ONE_IN_SMALL if len(self) < _LARGE else _ONE_IN_LARGE
        digits = (self.hashes % one_in).astype(np.uint8)
        # The sum is odd, so that no node is paired with itself.
        is_held_out = (digits[nodes] + digits[others] == one_in - 1) & self.holds_out
        if is_held_out.any():
            is_held_out[is_held_out] = self.matrix[nodes[is_held_out], others[is_held_out]] == 0
        return is_held_out


class GivenDistances(ShortestPaths):
    """Distances that are given as a matrix. The graph joins each node to its nearest, and no pair is held out."""

    def __init__(self, matrix: sparse.csr_array, distances: np.ndarray) -> None:
        super().__init__(matrix, np.arange(len(distances), dtype=np.uint64))
        self.distances = distances

    def renumbered(self, order: np.ndarray) -> "GivenDistances":
        return GivenDistances(self.matrix[order][:, order], self.distances[np.ix_(order, order)])

    def from_sources(self, sources: np.ndarray) -> np.ndarray:
        return self.distances[sources].min(0)

    def from_each(self, sources: np.ndarray) -> np.ndarray:
        return self.distances[sources].min(1)


def length_matrix(edge_index: np.ndarray, lengths: np.ndarray | None, count: int) -> sparse.csr_array:
    """The symmetric matrix of `[2, E]` edges, without loops. Of several edges between one pair, the shortest counts."""
    lengths = np.ones(edge_index.shape[1]) if lengths is None else lengths.astype(float)
    is_loop = edge_index[0] == edge_index[1]
    low, high = np.sort(edge_index[:, ~is_loop].astype(np.int64), 0)
    lengths = lengths[~is_loop]
    lengths = lengths.clip(_SHORTEST_EDGE * lengths.mean()) if lengths.any() else lengths + 1
    by_length = np.argsort(lengths, kind="stable")
    kept = by_length[np.unique((low * count + high)[by_length], return_index=True)[1]]
    ends = low[kept].astype(np.int32), high[kept].astype(np.int32)
    upper = sparse.csr_array((lengths[kept], ends), (count, count))
    return (upper + upper.T).tocsr()
