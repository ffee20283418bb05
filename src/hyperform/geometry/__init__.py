"""Hyperbolic space in three coordinate models, with kernel points, nearest neighbours and a normal distribution."""

from hyperform.geometry.kernel import kernel_points
from hyperform.geometry.neighbours import knn_graph
from hyperform.geometry.normal import WrappedNormal
from hyperform.geometry.spaces import Klein, Lorentz, PoincareBall, Space, convert

__all__ = ["Klein", "Lorentz", "PoincareBall", "Space", "WrappedNormal", "convert", "kernel_points", "knn_graph"]
