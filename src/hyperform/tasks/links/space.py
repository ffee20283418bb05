"""The pairs of nodes that could be links, each with a number."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from hyperform.data.dataset import Dataset
from hyperform.data.structure import numbered_pairs, pair_numbers


class PairSpace:
    """Any two nodes; if `directed`, in either order; or with `sides`, a source and a target."""

    def __init__(self, nodes: int, directed: bool = False, sides: np.ndarray | None = None) -> None:
        self.nodes, self.sides = nodes, sides
        self.directed = directed and sides is None
        self.ordered = directed or sides is not None
        self.sources, self.targets = (np.arange(nodes) if sides is None else np.flatnonzero(sides == n) for n in (0, 1))
        self._width = len(self.targets) - self.directed
        self.count = len(self.sources) * self._width if self.ordered else math.comb(nodes, 2)

    @classmethod
    def of(cls, graph: Dataset) -> "PairSpace":
        return cls(len(graph.nodes), graph.layout.directed, graph.sides)

    @cached_property
    def places(self) -> np.ndarray:
        """Each node's place among the sources, or among the targets."""
        places = np.zeros(self.nodes, np.int64)
        places[self.sources], places[self.targets] = np.arange(len(self.sources)), np.arange(len(self.targets))
        return places

    def numbers(self, index: np.ndarray) -> np.ndarray:
        """For `[2, P]` pairs of different nodes."""
        if not self.ordered:
            return pair_numbers(index)
        source, target = self.places[index]
        return source * self._width + target - self.directed * (target > source)

    def pairs(self, numbers: np.ndarray) -> np.ndarray:
        """The inverse of `numbers`."""
        if not self.ordered:
            return numbered_pairs(numbers)
        source, target = np.divmod(numbers, self._width)
        return np.stack([self.sources[source], self.targets[target + self.directed * (target >= source)]])

    def links(self, index: np.ndarray) -> np.ndarray:
        """The numbers of the pairs that these edges join, once each and ascending."""
        return np.unique(self.numbers(index[:, index[0] != index[1]]))

    def unlinked(self, links: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from ranks among the pairs that are not `links` to those pairs."""
        before = links - np.arange(len(links))
        return lambda ranks: self.pairs(ranks + before.searchsorted(ranks, side="right"))

    def matrix(self, index: np.ndarray) -> sparse.csr_array:
        """For each source, the targets that these edges give it. Without an order, each end is a source."""
        index = index[:, index[0] != index[1]].astype(np.int32)
        matrix = sparse.csr_array((np.ones(index.shape[1], bool), tuple(index)), (self.nodes,) * 2)
        return matrix if self.ordered else matrix + matrix.T
