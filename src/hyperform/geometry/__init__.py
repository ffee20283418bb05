"""Hyperbolic space in three models and Euclidean space, with kernel points, nearest neighbours and a distribution."""

from hyperform.geometry.kernel import kernel_points
from hyperform.geometry.neighbours import knn_graph
from hyperform.geometry.normal import WrappedNormal
from hyperform.geometry.spaces import Euclidean, Klein, Lorentz, PoincareBall, Space, convert

__all__ = [
    "Euclidean",
    "Klein",
    "Lorentz",
    "PoincareBall",
    "Space",
    "WrappedNormal",
    "convert",
    "kernel_points",
    "knn_graph",
]
