"""The pairs of nodes that could be links, each with a number."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from hyperform.data.dataset import Graph
from hyperform.data.structure import numbered_pairs, pair_numbers


class PairSpace:
    """All possible links of a graph, numbered from 0, so that they can be sampled without listing them.

    A pair is any two different nodes. If `directed`, its reverse is another pair. With `sides`, as `Graph` has them,
    it is a source and a target of a bipartite graph.

    Attributes:
        ordered: Whether the source and the target of a pair can be told apart.
        sources: The nodes that can be the source of a link, ascending. `targets` is likewise.
        count: The number of pairs.
    """

    def __init__(self, nodes: int, directed: bool = False, sides: np.ndarray | None = None) -> None:
        self.nodes = nodes
        self.directed = directed and sides is None
        self.ordered = directed or sides is not None
        self.sources = np.arange(nodes) if sides is None else np.flatnonzero(sides == 0)
        self.targets = np.arange(nodes) if sides is None else np.flatnonzero(sides == 1)
        self._targets_per_source = len(self.targets) - 1 if self.directed else len(self.targets)
        self.count = len(self.sources) * self._targets_per_source if self.ordered else math.comb(nodes, 2)

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(len(graph.nodes), graph.layout.directed, graph.sides)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each node's position in `sources` or in `targets`."""
        positions = np.zeros(self.nodes, np.int64)
        positions[self.sources] = np.arange(len(self.sources))
        positions[self.targets] = np.arange(len(self.targets))
        return positions

    def numbers(self, pairs: np.ndarray) -> np.ndarray:
        """The numbers of `[2, P]` pairs of different nodes."""
        if not self.ordered:
            return pair_numbers(pairs)
        source, target = self.positions[pairs]
        if self.directed:
            # A node is not among its own targets.
            target = target - (target > source)
        return source * self._targets_per_source + target

    def pairs(self, numbers: np.ndarray) -> np.ndarray:
        """The inverse of `numbers`."""
        if not self.ordered:
            return numbered_pairs(numbers)
        source, target = np.divmod(numbers, self._targets_per_source)
        if self.directed:
            target = target + (target >= source)
        return np.stack([self.sources[source], self.targets[target]])

    def links(self, edge_index: np.ndarray) -> np.ndarray:
        """The numbers of the pairs that these edges join, once each and ascending. Self-loops are skipped."""
        return np.unique(self.numbers(without_loops(edge_index)))

    def matrix(self, edge_index: np.ndarray) -> sparse.csr_array:
        """The `[nodes, nodes]` boolean matrix of these links, which is symmetric unless pairs are `ordered`."""
        source, target = without_loops(edge_index).astype(np.int32)
        matrix = sparse.csr_array((np.ones(len(source), bool), (source, target)), (self.nodes, self.nodes))
        return matrix if self.ordered else matrix + matrix.T


class NonLinks:
    """The pairs of a space that are not among some `links`, whose numbers must be ascending."""

    def __init__(self, space: PairSpace, links: np.ndarray) -> None:
        self._space = space
        self._non_links_before = links - np.arange(len(links))
        self.count = space.count - len(links)

    def take(self, positions: np.ndarray) -> np.ndarray:
        """`[2, P]`: the pairs at these positions, each from 0 to `count`."""
        return self._space.pairs(positions + self._non_links_before.searchsorted(positions, side="right"))


def without_loops(edge_index: np.ndarray) -> np.ndarray:
    return edge_index[:, edge_index[0] != edge_index[1]]
