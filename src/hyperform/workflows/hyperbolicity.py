"""Gromov's delta-hyperbolicity, which measures how far the distances in a graph are from those in a tree."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

# The bounds on the nodes that are sampled from one component. The work grows with the fourth power of their number.
_MAX_POINTS = 200
_MIN_POINTS = 12
_MAX_COMPONENTS = 500
# The budget of one component's shortest-path searches, which each visit all its edges.
_MAX_EDGE_VISITS = 100_000_000


class Delta(NamedTuple):
    value: float
    exact: bool  # If not, the value is a lower bound from a sample.
    diameter: int  # The greatest distance among the nodes that were examined.


def four_point_delta(distances: np.ndarray) -> float:
    """Compute delta from a matrix of distances, by the four-point condition.

    Any four points a, b, c, d give three sums: d(a, b) + d(c, d), d(a, c) + d(b, d) and d(a, d) + d(b, c). Delta is
    half the greatest difference between the largest and the second largest of them.
    """
    greatest_gap = 0
    for b in range(1, len(distances) - 2):
        # c and d range over all points after b, along the two axes of each sum.
        to_later = distances[:, b + 1 :]
        for a in range(b):
            ab_cd = distances[a, b] + to_later[b + 1 :]
            ac_bd = to_later[a, :, None] + to_later[b]
            ad_bc = ac_bd.T
            larger_crossed = np.maximum(ac_bd, ad_bc)
            largest = np.maximum(larger_crossed, ab_cd)
            second_largest = np.maximum(np.minimum(ac_bd, ad_bc), np.minimum(larger_crossed, ab_cd))
            greatest_gap = max(greatest_gap, (largest - second_largest).max())
    return float(greatest_gap) / 2


def gromov_delta(graph: sparse.csr_array, seed: int = 0) -> Delta:
    """Return the greatest delta among the components of a symmetric graph without loops, whose edges have length 1.

    The largest components come first. Large components are sampled, and the search stops when its budget is spent.
    """
    random = np.random.default_rng(seed)
    _, component_of_node = csgraph.connected_components(graph, directed=False)
    sizes = np.bincount(component_of_node)
    degree_sums = np.bincount(component_of_node, np.diff(graph.indptr))
    # A tree has delta 0, and so has a component with fewer than four nodes.
    with_cycles = np.flatnonzero((degree_sums >= 2 * sizes) & (sizes >= 4))
    largest_first = with_cycles[np.argsort(-sizes[with_cycles], kind="stable")]
    nodes_by_component = component_of_node.argsort(kind="stable")
    starts = np.cumsum([0, *sizes])

    delta = 0.0
    diameter = 0
    work = 0
    exact = len(with_cycles) <= _MAX_COMPONENTS
    for component in largest_first[:_MAX_COMPONENTS]:
        if work > 3 * _MAX_POINTS**4:
            return Delta(delta, False, diameter)
        nodes = nodes_by_component[starts[component] : starts[component + 1]]
        distances = _sampled_distances(graph[nodes][:, nodes].astype(float), random)
        delta = max(delta, four_point_delta(distances))
        diameter = max(diameter, int(distances.max()))
        is_complete = len(distances) == len(nodes)
        exact = exact and is_complete
        work += (len(nodes) if is_complete else _MAX_POINTS) ** 4
    return Delta(delta, exact, diameter)


def _sampled_distances(component: sparse.csr_array, random: np.random.Generator) -> np.ndarray:
    """Return the distances among as many random nodes of a connected graph as the budget allows."""
    node_count = component.shape[0]
    affordable = max(_MIN_POINTS, _MAX_EDGE_VISITS // component.nnz)
    points = random.choice(node_count, min(node_count, _MAX_POINTS, affordable), replace=False)
    distances = np.stack([csgraph.dijkstra(component, indices=point)[points] for point in points])
    # The narrowest type that holds a sum of two distances is the quickest.
    return distances.astype(np.min_scalar_type(2 * int(distances.max())))
