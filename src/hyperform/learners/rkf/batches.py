"""Batches of objects in the form that a bank of random forms integrates over."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from hyperform.data.dataset import Meshes, Objects, Paths
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.learners.rkf import complexes
from hyperform.learners.rkf.complexes import Complexes
from hyperform.training.loaders.objects import ObjectBatches


class ComplexBatches:
    """Gives whole objects with their times or areas. The bank draws its own lifts, so `--lift` adds nothing here.

    Attributes:
        sizes: The number of nodes of each object.
        ordered: Whether the objects are paths.
        measure: For each node, its time on a path or its area on a mesh. None for other objects.
    """

    def __init__(self, dataset: Objects, preparation: Preparation) -> None:
        self._graphs = ObjectBatches(preparation.objects(dataset, False), 1, False, torch.device("cpu"))
        self._starts = dataset.owner.searchsorted(np.arange(len(dataset.ids) + 1))
        self._width = preparation.in_channels - preparation.lifted
        self._directed = dataset.layout.directed
        self._are_meshes = isinstance(dataset, Meshes)
        self.sizes = np.diff(self._starts)
        self.ordered = isinstance(dataset, Paths)
        self.measure: np.ndarray | None = None
        if isinstance(dataset, Paths) and dataset.times is not None and preparation.lift:
            self.measure = preparation.lift.times(dataset)
        elif isinstance(dataset, Meshes):
            self.measure = _areas(dataset)

    def _batch(self, items: np.ndarray) -> Complexes:
        graph = {name: np.asarray(part) for name, part in self._graphs.graph(items).items()}
        points = graph["x"][:, : self._width]
        measure = None
        if self.measure is not None:
            measure = np.concatenate([self.of_item(self.measure, item) for item in items])
        if self.ordered:
            return complexes.of_paths(points, self.sizes[items], measure)
        if "graph_attr" in graph:
            points = np.hstack([points, graph["graph_attr"][graph["batch"]]])
        faces = graph["face"] if self._are_meshes else None
        edges, weights = graph["edge_index"], graph.get("edge_weight")
        return complexes.of_graphs(points, self.sizes[items], edges, self._directed, weights, faces, measure)

    def load(self, items: np.ndarray) -> Iterator[Complexes]:
        """These objects, in batches of a bounded size."""
        return map(self._batch, complexes.batches(items, self.sizes[items], self._width))

    def map(self, function: Callable[[Complexes, int], np.ndarray], items: np.ndarray, width: int) -> np.ndarray:
        """Apply a function of a batch and a number of threads to these objects, and return `[items, width]` rows."""
        if not len(items):
            return np.empty((0, width))
        return np.concatenate([function(batch, torch.get_num_threads()) for batch in self.load(items)])

    def one(self, item: int) -> Complexes:
        return self._batch(np.array([item]))

    def of_item(self, values: np.ndarray, item: int) -> np.ndarray:
        """One object's part of an array that has a row for each node."""
        return values[self._starts[item] : self._starts[item + 1]]


def _areas(meshes: Meshes) -> np.ndarray:
    """For each vertex, a third of the area of the faces around it."""
    assert meshes.positions is not None
    a, b, c = meshes.positions[meshes.faces]
    thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
    return np.bincount(meshes.faces.ravel(), np.tile(thirds, 3), len(meshes.positions))
