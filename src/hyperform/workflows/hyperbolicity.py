"""Gromov's delta: how far a graph's distances are from a tree's."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

# The work grows with the fourth power of the points.
_MOST_POINTS, _FEWEST_POINTS = 200, 12
_MOST_COMPONENTS = 500
_EDGE_VISITS = 100_000_000


class Delta(NamedTuple):
    value: float
    exact: bool  # or else a lower bound, from a sample
    diameter: int  # the greatest distance that was met


def four_point_delta(apart: np.ndarray) -> float:
    """Of any four points' three sums of opposite distances: half the greatest gap between the two largest."""
    gap = 0
    for second in range(1, len(apart) - 2):
        rest = apart[:, second + 1 :]
        for first in range(second):
            crossed = rest[first, :, None] + rest[second]
            straight = apart[first, second] + rest[second + 1 :]
            largest = np.maximum(crossed, crossed.T)
            middle = np.maximum(np.minimum(crossed, crossed.T), np.minimum(largest, straight))
            gap = max(gap, (np.maximum(largest, straight) - middle).max())
    return float(gap) / 2


def gromov_delta(graph: sparse.csr_array, seed: int = 0) -> Delta:
    """The greatest over the components of a symmetric graph without loops, each edge being of length 1."""
    random, component = np.random.default_rng(seed), csgraph.connected_components(graph, directed=False)[1]
    sizes, ends = np.bincount(component), np.bincount(component, np.diff(graph.indptr))
    cyclic = np.flatnonzero((ends >= 2 * sizes) & (sizes >= 4))
    members, starts = component.argsort(kind="stable"), np.cumsum([0, *sizes])
    delta, diameter, exact, work = 0.0, 0, len(cyclic) <= _MOST_COMPONENTS, 0
    for number in cyclic[np.argsort(-sizes[cyclic], kind="stable")][:_MOST_COMPONENTS]:
        if work > 3 * _MOST_POINTS**4:
            return Delta(delta, False, diameter)
        nodes = members[starts[number] : starts[number + 1]]
        part = graph[nodes][:, nodes].astype(float)
        count = min(len(nodes), _MOST_POINTS, max(_FEWEST_POINTS, _EDGE_VISITS // part.nnz))
        points = random.choice(len(nodes), count, replace=False)
        apart = np.stack([csgraph.dijkstra(part, indices=point)[points] for point in points])
        # The narrowest type that holds a sum of two distances is the quickest.
        apart = apart.astype(np.min_scalar_type(2 * int(apart.max())))
        delta, diameter = max(delta, four_point_delta(apart)), max(diameter, int(apart.max()))
        exact, work = exact and count == len(nodes), work + (count if count == len(nodes) else _MOST_POINTS) ** 4
    return Delta(delta, exact, diameter)
