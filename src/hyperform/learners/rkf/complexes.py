"""Paths, graphs and meshes as simplicial complexes, in the flat arrays that a bank of random forms integrates over."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# A pause in a path counts as at most this many usual steps. Resampling also multiplies its points by at most this.
LONGEST_PAUSE = 32
# A vertex of a graph or mesh also gets the means of its neighbourhood after these numbers of rounds of averaging.
_AVERAGING_ROUNDS = (1, 3)
# A batch has at most about this many objects, and this many vertices of up to 16 channels.
_OBJECTS_PER_BATCH = 256
_VERTICES_PER_BATCH = 2**18


class Complexes(NamedTuple):
    """A batch of objects, each of which has a consecutive range of the vertices and of the simplices.

    Attributes:
        points: `[V, channels]` of float32.
        masses: `[V]` of float32, each vertex's weight in an integral over time or area.
        simplices: `[S, k + 1]` of int32, the vertices of each edge or triangle, numbered within their object.
        weights: `[S]` of float32, each simplex's weight.
        starts: `[objects + 1, 2]`, the index of each object's first vertex and first simplex.
        rates: `[objects]`, a path's number of steps per unit of time, and 0 for other objects.
        oriented: Whether the simplices have a direction, so that signed integrals are meaningful.
    """

    points: np.ndarray
    masses: np.ndarray
    simplices: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    rates: np.ndarray
    oriented: bool

    @property
    def sizes(self) -> np.ndarray:
        """`[objects]`, the number of vertices of each object."""
        return np.diff(self.starts[:, 0])

    @property
    def are_paths(self) -> bool:
        return bool(self.rates.any())

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The array fields as a plain tuple, which is how the kernel takes them."""
        return self.points, self.masses, self.simplices, self.weights, self.starts, self.rates


def batches(items: np.ndarray, sizes: np.ndarray, width: int) -> list[np.ndarray]:
    """Split items into consecutive batches of bounded memory. They have `sizes` vertices, with `width` channels."""
    costs = np.maximum(sizes * max(1, width // 16), _VERTICES_PER_BATCH // _OBJECTS_PER_BATCH)
    batch_of_item = (costs.cumsum() - costs) // _VERTICES_PER_BATCH
    return np.split(items, np.flatnonzero(np.diff(batch_of_item)) + 1)


def of_paths(points: np.ndarray, sizes: np.ndarray, times: np.ndarray | None = None) -> Complexes:
    """Build complexes from paths. Each is resampled at even times, and closed by an edge that takes no time.

    Args:
        points: `[V, channels]`, the points of all paths, concatenated.
        sizes: The number of points of each path.
        times: The time of each point, in units of the usual step. By default, each point takes one step.
    """
    rates = np.ones(len(sizes))
    if times is not None:
        positions, sizes, rates = even_places(times, sizes)
        if not np.array_equal(positions, np.arange(len(points))):
            fractions = (positions % 1)[:, None]
            points = (
                points[positions.astype(int)] * (1 - fractions) + points[np.ceil(positions).astype(int)] * fractions
            )
    stops = sizes.cumsum()
    firsts = stops - sizes

    # The trapezoidal rule over a duration of 1: the two ends of a path get half the weight.
    step_counts = sizes - 1
    masses = np.repeat(1 / step_counts.clip(1), sizes)
    has_steps = step_counts > 0
    masses[np.r_[firsts[has_steps], stops[has_steps] - 1]] /= 2

    # Each point has an edge to the next. The point after a path's last has the index 0, which closes the path.
    index_in_path = np.arange(len(points)) - np.repeat(firsts, sizes)
    edges = np.c_[index_in_path, np.roll(index_in_path, -1)]
    starts = np.r_[0, stops]
    return _with_kernel_types(Complexes(points, masses, edges, np.ones(len(edges)), np.c_[starts, starts], rates, True))


def even_places(times: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Work out how to resample paths at even times, about once per usual step, and never more coarsely than before.

    Returns:
        The position of each new point as a fractional index into the old points, the new number of points of each
        path, and each path's new number of steps per unit of time.
    """
    positions_by_path = []
    rates = np.ones(len(sizes))
    for path, (start, stop) in enumerate(pairwise(np.r_[0, sizes.cumsum()])):
        gaps = np.diff(times[start:stop])
        positions = np.arange(start, stop, dtype=float)
        if len(gaps) and np.ptp(gaps) > 1e-6 * gaps[0]:
            # The times are uneven.
            gaps = gaps.clip(max=LONGEST_PAUSE * max(1, np.median(gaps)))
            step_count = np.clip(round(gaps.sum()), len(gaps), LONGEST_PAUSE * len(gaps))
            positions = np.interp(np.linspace(0, gaps.sum(), step_count + 1), np.r_[0, gaps.cumsum()], positions)
        elif len(gaps) and round(gaps[0]) > 1:
            # The times are even, but further apart than usual.
            subdivisions = min(round(gaps[0]), LONGEST_PAUSE)
            positions = np.linspace(start, stop - 1, subdivisions * len(gaps) + 1)
        positions_by_path.append(positions)
        if gaps.sum():
            rates[path] = (len(positions) - 1) / gaps.sum()
    new_sizes = np.array([len(positions) for positions in positions_by_path])
    return np.concatenate(positions_by_path), new_sizes, rates


def of_graphs(
    points: np.ndarray,
    sizes: np.ndarray,
    edges: np.ndarray,
    oriented: bool,
    weights: np.ndarray | None = None,
    faces: np.ndarray | None = None,
    areas: np.ndarray | None = None,
) -> Complexes:
    """Build complexes from graphs, whose simplices are their edges, or from meshes, whose simplices are their faces.

    Args:
        points: `[V, channels]`, the features of the nodes of all objects, concatenated.
        sizes: The number of nodes of each object.
        edges: `[2, E]`, sorted by object. Unless the graphs are `oriented`, each edge is there in both directions.
        oriented: Whether the graphs are directed.
        weights: The weight of each edge.
        faces: For meshes, their `[3, F]` triangles, sorted by object.
        areas: For meshes, the area around each vertex.
    """
    edge_weights = np.ones(edges.shape[1]) if weights is None else weights
    if faces is None:
        # Loops are left out, and an undirected edge is integrated once.
        is_kept = edges[0] != edges[1] if oriented else edges[0] < edges[1]
        simplices = edges.T[is_kept]
        simplex_weights = edge_weights[is_kept]
    else:
        simplices = faces.T
        simplex_weights = np.ones(len(simplices))

    object_of_vertex = np.repeat(np.arange(len(sizes)), sizes)
    masses = np.ones(len(points))
    if areas is not None:
        total_areas = pd.Series(areas).groupby(object_of_vertex).transform("sum").to_numpy()
        masses = areas / total_areas.clip(1e-300)

    object_of_simplex = object_of_vertex[simplices[:, -1]]
    first_vertices = np.r_[0, sizes.cumsum()]
    first_simplices = object_of_simplex.searchsorted(np.arange(len(first_vertices)))
    complexes = Complexes(
        points=_with_neighbourhood_means(points, edges, edge_weights),
        masses=masses,
        simplices=simplices - first_vertices[object_of_simplex, None],
        weights=simplex_weights,
        starts=np.c_[first_vertices, first_simplices],
        rates=np.zeros(len(sizes)),
        oriented=oriented or faces is not None,
    )
    return _with_kernel_types(complexes)


def _with_neighbourhood_means(points: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Append to each vertex's channels their values after some rounds of averaging over itself and its neighbours."""
    sources, targets = edges
    count = len(points)
    adjacency = sparse.csr_array((weights, (targets, sources)), (count, count)) + sparse.eye_array(count)
    averaging = sparse.diags_array(1 / adjacency.sum(1)) @ adjacency
    after_round = [points]
    for _ in range(max(_AVERAGING_ROUNDS)):
        after_round.append((averaging @ after_round[-1]).astype(np.float32))
    return np.hstack([points, *(after_round[number] for number in _AVERAGING_ROUNDS)])


def _with_kernel_types(objects: Complexes) -> Complexes:
    """Convert the arrays to the contiguous types for which the kernel is compiled."""
    return Complexes(
        points=np.ascontiguousarray(objects.points, np.float32),
        masses=np.ascontiguousarray(objects.masses, np.float32),
        simplices=np.ascontiguousarray(objects.simplices, np.int32),
        weights=np.ascontiguousarray(objects.weights, np.float32),
        starts=np.ascontiguousarray(objects.starts, np.int64),
        rates=np.ascontiguousarray(objects.rates, np.float64),
        oriented=objects.oriented,
    )
