"""The pairs of nodes on which a map is trained, with their distances in the graph."""

import numpy as np

from hyperform.learners.maps.kernel import Pairs
from hyperform.ops.cpu import threads
from hyperform.tasks.embed.distances import ShortestPaths

_NEAREST = 40
# Each draw has as many landmarks as give about this many distances, within these bounds.
_DISTANCES, _FEWEST_LANDMARKS, _MOST_LANDMARKS = 2**19, 32, 128
# The draws are kept for a second map of the same graph until they hold so many distances.
_MOST_KEPT = 2**25
_SEARCHES_AT_ONCE = 16


class PairSampler:
    """Draws landmarks, and finds their distances. The pairs that the graph holds out get the distance 0."""

    def __init__(self, graph: ShortestPaths, clearances: np.ndarray, seed: int) -> None:
        self.seed = seed
        self.graph = graph
        self.clearances = clearances
        self.nodes = np.arange(len(graph))
        nearest, distances = graph.nearest(_NEAREST)
        self.nearest = np.ascontiguousarray(nearest)
        self.nearest_distances = self._trainable(self.nodes[:, None], nearest, distances)
        self._sizes = np.bincount(graph.components)
        self._kept: dict[int, Pairs] = {}

    def _trainable(self, nodes: np.ndarray, others: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """The distances in float32, in units of the graph's mean edge."""
        is_skipped = self.graph.is_held_out(nodes, others) | np.isinf(distances)
        return np.where(is_skipped, 0, distances / self.graph.unit).astype(np.float32)

    def draw(self, epoch: int) -> Pairs:
        """The pairs of the epoch with this number, which follow from the seed."""
        pairs = self._kept.get(epoch) or self._draw(epoch)
        if (len(self._kept) + 1) * pairs.landmark_distances.size <= _MOST_KEPT:
            self._kept[epoch] = pairs
        return pairs

    def _draw(self, epoch: int) -> Pairs:
        """Draw landmarks in each component. One search finds the distances to a landmark of every component."""
        graph, sizes = self.graph, self._sizes[:, None]
        count = int(np.clip(_DISTANCES // len(graph), _FEWEST_LANDMARKS, _MOST_LANDMARKS))
        shuffled = np.argsort(graph.components + graph.uniform(self.seed, 2, epoch) / 2)
        landmarks = shuffled[sizes.cumsum(0) - sizes + np.arange(count) % sizes]
        distances = np.empty((count, len(graph)), np.float32)

        def search(thread: int, start: int, stop: int) -> None:
            for first in range(start, stop, _SEARCHES_AT_ONCE):
                columns = slice(first, min(first + _SEARCHES_AT_ONCE, stop))
                sources = landmarks.T[columns]
                distances[columns] = self._trainable(self.nodes, sources[:, graph.components], graph.from_each(sources))

        threads.run(search, count, min(count, threads.count_for(distances.size // 16, 0)))
        by_node = np.ascontiguousarray(distances.T)
        return Pairs(landmarks, by_node, self.nearest, self.nearest_distances, graph.components, self.clearances)
