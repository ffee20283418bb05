"""Free points in hyperbolic or Euclidean space, each held as a radius and a direction in float64."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.learners.embedding import kernel
from hyperform.learners.fitted_arrays import OnCPU
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.simd import LANES

# How fast the offsets of a term's children shrink with its radius in hyperbolic space.
_NARROWING = 0.35
# Each thread has a gradient of all the points, so there are only a few, and each takes at least so many terms.
_MOST_THREADS, _FEWEST_TERMS = 8, 256


class FreePoints(OnCPU, ABC):
    """A point for each term. The subclasses say which space the points lie in."""

    curvature: float  # minus that of the space
    radii: Tensor
    directions: Tensor

    def __init__(self, terms: int, dimension: int) -> None:
        super().__init__()
        self.register_buffer("radii", torch.zeros(terms, dtype=torch.float64))
        self.register_buffer("directions", torch.zeros(terms, dimension, dtype=torch.float64))

    @classmethod
    def from_coordinates(cls, coordinates: np.ndarray) -> Self:
        """The inverse of `coordinates`."""
        points, norms = cls(*coordinates.shape), np.linalg.norm(coordinates, axis=1)
        points.radii.numpy()[:] = np.arcsinh(norms) if cls.curvature else norms
        points.directions.numpy()[:] = coordinates / norms.clip(1e-300)[:, None]
        return points

    @abstractmethod
    def radial(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `[terms, 3]` functions (p, q, s) of the radius that `kernel` describes, and their derivatives."""

    @abstractmethod
    def offset_scales(self, radii: np.ndarray) -> np.ndarray:
        """For a parent at each radius, the unit in which its children's directions differ from its own."""

    def coordinates(self) -> np.ndarray:
        """`[terms, dimension]`: Lorentz coordinates without the time, or Euclidean ones."""
        functions, _ = self.radial(self.radii.numpy())
        return self.directions.numpy() * functions[:, 2:]

    def average_precisions(self, ancestors: sparse.csr_array, terms: np.ndarray) -> np.ndarray:
        """The average precision of each term's ancestors when all terms are ranked by distance. None may be a root."""
        points = padded(self.directions.numpy()), self.radial(self.radii.numpy())[0]
        starts, columns = ancestors.indptr.astype(np.int64), ancestors.indices.astype(np.int32)
        most_ancestors = np.diff(starts).max()
        precisions = np.empty(len(terms))

        def work(thread: int, start: int, stop: int) -> None:
            gaps, counts = np.empty(most_ancestors), np.empty(most_ancestors, int)
            kernel.average_precisions(points, starts, columns, terms[start:stop], gaps, counts, precisions[start:stop])

        threads.run(work, len(terms), thread_count(len(terms)))
        return precisions


class HyperbolicPoints(FreePoints):
    curvature = 1.0

    def radial(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        growth = np.exp(radii / 2)
        return np.c_[growth, 1 / growth, np.sinh(radii)], np.c_[growth / 2, -0.5 / growth, np.cosh(radii)]

    def offset_scales(self, radii: np.ndarray) -> np.ndarray:
        """The farther out a parent is, the smaller is the angle that its branch takes up as seen from the origin."""
        return np.exp(-_NARROWING * radii)


class EuclideanPoints(FreePoints):
    curvature = 0.0

    def radial(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.c_[radii, np.ones_like(radii), radii], np.tile([1.0, 0, 1], (len(radii), 1))

    def offset_scales(self, radii: np.ndarray) -> np.ndarray:
        return np.ones_like(radii)


def thread_count(terms: int) -> int:
    """How many threads a kernel takes for so many terms."""
    return max(1, min(torch.get_num_threads(), _MOST_THREADS, terms // _FEWEST_TERMS))


def padded(rows: np.ndarray) -> np.ndarray:
    """A copy whose rows are padded with zeros to whole SIMD vectors. Torch aligns it to cache lines, unlike NumPy."""
    width = -(-rows.shape[1] // LANES) * LANES
    copy = torch.zeros(len(rows), width, dtype=torch.float64).numpy()
    copy[:, : rows.shape[1]] = rows
    return copy
