"""What the training of a map starts from: a tree of shortest paths, and a rough Euclidean layout."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.tasks.embed.distances import ShortestPaths

# In mean edges, the centre of a smaller component hangs this far from the centre of the largest.
_COMPONENT_GAP = 3.0
_SWEEPS, _PIVOTS = 4, 48


class SpanningTree(NamedTuple):
    """The shortest paths from the graph's centre, with an added edge to the centre of each other component.

    Lengths are in mean edges. All arrays but `order` number the nodes in that order.
    """

    order: np.ndarray  # the nodes in breadth-first order, so that a parent comes before its children
    parents: np.ndarray  # -1 for the centre
    depths: np.ndarray  # the distance from the centre
    joined: ShortestPaths  # the graph with the added edges

    @property
    def lengths(self) -> np.ndarray:
        """The distance from each node to its parent."""
        return self.depths - self.depths[self.parents.clip(0)]


def spanning_tree(graph: ShortestPaths) -> SpanningTree:
    count, centres = len(graph), _centres(graph)
    root = centres[np.bincount(graph.components).argmax()]
    others = centres[centres != root].astype(np.int32)
    added = sparse.csr_array(
        (np.full(len(others), _COMPONENT_GAP), (others, np.full_like(others, root))), (count, count)
    )
    joined = graph.matrix / graph.unit + added + added.T
    depths, parents = csgraph.dijkstra(joined, indices=root, return_predecessors=True)
    children = np.flatnonzero(parents >= 0).astype(np.int32)
    tree = sparse.csr_array((np.ones(count - 1), (parents[children], children)), (count, count))
    order = csgraph.breadth_first_order(tree, root, return_predecessors=False)
    numbered_parents = np.r_[-1, order.argsort()[parents[order[1:]]]]
    return SpanningTree(
        order, numbered_parents, depths[order], ShortestPaths(joined[order][:, order], graph.hashes[order])
    )


def _centres(graph: ShortestPaths) -> np.ndarray:
    """For each component, a node whose greatest distance to the others is about the least."""

    def least_in_each(values: np.ndarray) -> np.ndarray:
        order = np.lexsort((-np.diff(graph.matrix.indptr), values, graph.components))
        return order[np.unique(graph.components[order], return_index=True)[1]]

    # The nodes that are farthest from a guess give a lower bound on each node's greatest distance, and a better guess.
    bounds = np.zeros(len(graph))
    for _ in range(_SWEEPS):
        farthest = least_in_each(-graph.from_sources(least_in_each(bounds)))
        bounds = np.maximum(bounds, graph.from_sources(farthest))
    return least_in_each(bounds)


def classical_layout(graph: ShortestPaths, dimension: int, seed: int) -> np.ndarray:
    """`[nodes, dimension]`: classical scaling of a connected graph, from the distances to some pivots (Pivot MDS)."""
    pivots = graph.uniform(seed, 0).argsort()[:_PIVOTS]
    distances = graph.from_each(pivots[:, None]).T
    centred = np.square(distances)
    centred -= centred.mean(0)
    centred -= centred.mean(1, keepdims=True)
    values, axes = np.linalg.eigh(centred.T @ centred)
    values, axes = values[::-1][:dimension], axes[:, ::-1][:, :dimension]
    # An eigenvector's sign is arbitrary, and the noise is to fall alike in every release of the graph.
    axes = axes * np.where(axes[0] < 0, -1, 1)
    layout = np.zeros((len(graph), dimension))
    layout[:, : len(values)] = centred @ axes / values.clip(1e-12 * values[0] + 1e-300) ** 0.25
    reach = np.linalg.norm(layout - layout[pivots[0]], axis=1).mean()
    noise = np.column_stack([graph.uniform(seed, 1, axis) - 0.5 for axis in range(dimension)])
    # The noise parts nodes that are equally far from all pivots, as siblings are.
    return layout * distances[:, 0].mean() / (reach or 1) + noise / dimension**0.5
