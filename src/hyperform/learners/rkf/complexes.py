"""Paths, graphs and meshes as a bank of forms takes them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# A pause counts as so many usual steps at most, and resampling multiplies a path's points by no more.
_LONGEST_PAUSE = 32
# The vertices of a graph or mesh also get their neighbourhoods' means, after so many rounds of averaging.
_ROUNDS = (1, 3)
# A batch has at most about so many objects, and so many vertices of up to 16 channels.
_OBJECTS, _VERTICES = 256, 2**18


class Complexes(NamedTuple):
    """Several objects, each with consecutive vertices and simplices."""

    points: np.ndarray  # [V, channels] of float32
    masses: np.ndarray  # [V] of float32: each vertex's weight in an integral over time or area
    simplices: np.ndarray  # [S, k + 1] of int32, numbered within their object
    weights: np.ndarray  # [S] of float32
    starts: np.ndarray  # [objects + 1, 2]: each object's first vertex and first simplex
    rates: np.ndarray  # [objects]: a path's steps in each unit of time, and 0 for other objects
    oriented: bool

    @property
    def sizes(self) -> np.ndarray:
        """`[objects]`: the number of vertices."""
        return np.diff(self.starts[:, 0])


def batches(items: np.ndarray, sizes: np.ndarray, width: int) -> list[np.ndarray]:
    """Divide items, which have so many vertices of this width, in order."""
    costs = np.maximum(sizes * max(1, width // 16), _VERTICES // _OBJECTS)
    return np.split(items, np.flatnonzero(np.diff((costs.cumsum() - costs) // _VERTICES)) + 1)


def of_paths(points: np.ndarray, sizes: np.ndarray, times: np.ndarray | None = None) -> Complexes:
    """Paths of so many points each, at even steps, and each closed by an edge that takes no time.

    `times` are in usual steps, and the default is one a point.
    """
    rates = np.ones(len(sizes))
    if times is not None:
        places, sizes, rates = even_places(times, sizes)
        if len(places) != len(points) or (places != np.arange(len(points))).any():
            before, part = places.astype(int), (places % 1)[:, None]
            points = points[before] * (1 - part) + points[np.ceil(places).astype(int)] * part
    ends, steps = sizes.cumsum(), sizes - 1
    masses = np.repeat(1 / steps.clip(1), sizes)
    masses[np.r_[(ends - sizes)[steps > 0], ends[steps > 0] - 1]] /= 2
    first, starts = np.arange(len(points)) - np.repeat(ends - sizes, sizes), np.r_[0, ends]
    edges = np.c_[first, np.roll(first, -1)]
    return _packed(points, masses, edges, np.ones(len(edges)), np.c_[starts, starts], rates, True)


def even_places(times: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Resample paths evenly in time: each new point's place among the old, and each path's new size and rate."""
    places, rates = [], np.ones(len(sizes))
    for path, (start, stop) in enumerate(pairwise(np.r_[0, sizes.cumsum()])):
        gaps, own = np.diff(times[start:stop]), np.arange(start, stop, dtype=float)
        if len(gaps) and np.ptp(gaps) > 1e-6 * gaps[0]:
            gaps = gaps.clip(max=_LONGEST_PAUSE * max(1, np.median(gaps)))
            count = np.clip(round(gaps.sum()), len(gaps), _LONGEST_PAUSE * len(gaps))
            own = np.interp(np.linspace(0, gaps.sum(), count + 1), np.r_[0, gaps.cumsum()], own)
        elif len(gaps) and (finer := min(round(gaps[0]), _LONGEST_PAUSE)) > 1:
            own = np.linspace(start, stop - 1, finer * len(gaps) + 1)
        places.append(own)
        rates[path] = (len(own) - 1) / gaps.sum() if gaps.sum() else 1
    return np.concatenate(places), np.array(list(map(len, places))), rates


def of_graphs(
    points: np.ndarray,
    sizes: np.ndarray,
    edges: np.ndarray,
    oriented: bool,
    weights: np.ndarray | None = None,
    faces: np.ndarray | None = None,
    areas: np.ndarray | None = None,
) -> Complexes:
    """Graphs with `[2, E]` edges, both ways unless `oriented`; or meshes, with `[3, F]` faces and vertices' areas."""
    weights = np.ones(edges.shape[1]) if weights is None else weights
    links = sparse.csr_array((weights, tuple(edges[::-1])), (len(points),) * 2) + sparse.eye_array(len(points))
    mean, rounds = sparse.diags_array(1 / links.sum(1)) @ links, [points]
    while len(rounds) <= max(_ROUNDS):
        rounds.append((mean @ rounds[-1]).astype(np.float32))
    kept = edges[0] != edges[1] if oriented else edges[0] < edges[1]
    simplices, weights = (edges.T[kept], weights[kept]) if faces is None else (faces.T, np.ones(faces.shape[1]))
    owner, firsts = np.repeat(np.arange(len(sizes)), sizes), np.r_[0, sizes.cumsum()]
    masses = np.ones(len(points))
    if areas is not None:
        masses = areas / pd.Series(areas).groupby(owner).transform("sum").to_numpy().clip(1e-300)
    of_simplex = owner[simplices[:, -1]]
    starts = np.c_[firsts, of_simplex.searchsorted(np.arange(len(firsts)))]
    points = np.hstack([rounds[count] for count in (0, *_ROUNDS)])
    local = simplices - firsts[of_simplex, None]
    return _packed(points, masses, local, weights, starts, np.zeros(len(sizes)), oriented or faces is not None)


def _packed(*parts: np.ndarray | bool) -> Complexes:
    """The arrays in the types for which the kernel is compiled."""
    types = np.float32, np.float32, np.int32, np.float32, np.int64, np.float64
    return Complexes._make([*map(np.ascontiguousarray, parts, types), parts[-1]])
