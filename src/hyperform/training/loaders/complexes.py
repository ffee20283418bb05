"""The loader for random forms."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.base import find_kind
from hyperform.models.rkf import complexes
from hyperform.training.loaders.objects import ObjectBatches
from hyperform.data.preprocessing.preparation import Preparation


class ComplexBatches(ObjectBatches):
    """Gives whole objects with their times or areas. The bank draws its own lifts, so `--lift` adds nothing here."""

    def __init__(self, dataset: Dataset, preparation: Preparation) -> None:
        super().__init__(preparation.objects(dataset, lifted=False), 1, False, torch.device("cpu"))
        self.width, self.ordered = preparation.in_channels - preparation.lifted, find_kind(dataset.layout.kind).ordered
        self.oriented, self.meshes = dataset.layout.directed, dataset.faces is not None
        timed = preparation.lift and dataset.times is not None
        self.measure = preparation.lift.times(dataset) if preparation.lift and timed else _areas(dataset)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return complexes.batches(items, np.diff(self.nodes)[items], self.width)

    def arguments(self, items: np.ndarray, training: bool = False) -> dict[str, Any]:
        graph = {name: np.asarray(part) for name, part in self.graph(items).items()}
        points, sizes = graph["x"][:, : self.width], np.diff(self.nodes)[items]
        own = None if self.measure is None else np.concatenate([self.of_item(self.measure, item) for item in items])
        if self.ordered:
            return {"objects": complexes.of_paths(points, sizes, own)}
        if "graph_attr" in graph:
            points = np.hstack([points, graph["graph_attr"][graph["batch"]]])
        edges, faces = (graph["edge_index"], self.oriented, graph.get("edge_weight")), graph["face"]
        return {"objects": complexes.of_graphs(points, sizes, *edges, faces if self.meshes else None, own)}

    def of_item(self, values: np.ndarray, item: int) -> np.ndarray:
        return values[self.nodes[item] : self.nodes[item + 1]]

    def load(self, items: np.ndarray) -> Iterator[complexes.Complexes]:
        return (self.arguments(batch)["objects"] for batch in self.batches(items, training=False))


def _areas(dataset: Dataset) -> np.ndarray | None:
    """For each vertex of meshes, a third of the area of the faces around it."""
    if dataset.faces is None or dataset.positions is None:
        return None
    a, b, c = dataset.positions[dataset.faces]
    thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
    return np.bincount(dataset.faces.ravel(), np.tile(thirds, 3), len(dataset.positions))
