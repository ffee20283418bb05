"""The loader of whole objects: graphs, molecules, paths or meshes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.data.preprocessing.preparation import EncodedObjects, Preparation
from hyperform.training.loaders import shuffled_batches

# Without gradients, a batch is as many objects as have about this many nodes and edges.
_CELLS_A_BATCH = 30_000

# The keyword arguments of a network for some objects.
Batch = dict[str, Any]


class ObjectBatches:
    """Cuts batches from one large graph, in which each object has consecutive nodes, edges and faces."""

    def __init__(self, objects: EncodedObjects, batch_size: int, rotate: bool, device: torch.device) -> None:
        self.objects, self.batch_size, self.rotate, self.device = objects, batch_size, rotate, device
        x, bounds = objects.graph.x, np.arange(objects.size + 1)
        self.sparse_x = (
            sparse.csr_array((x.values(), tuple(x.indices().numpy())), tuple(x.shape)) if x.is_sparse else None
        )
        self.cells = objects.face if objects.ring is None else objects.ring
        self.nodes = objects.owner.searchsorted(bounds)
        self.edges, self.faces = (
            objects.owner[index[1].numpy()].searchsorted(bounds) for index in (objects.graph.edge_index, self.cells)
        )

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        if training:
            return shuffled_batches(items, self.batch_size)
        filled = np.diff(self.nodes + self.edges)[items].cumsum() // _CELLS_A_BATCH
        return np.split(items, np.flatnonzero(np.diff(filled)) + 1)

    def arguments(self, items: np.ndarray, training: bool = False) -> Batch:
        """One batch, as the keyword arguments of a network."""
        return self.graph(items, training)

    def graph(self, items: np.ndarray, training: bool = False) -> Batch:
        graph, (nodes, batch, moved) = self.objects.graph, _runs(self.nodes, items)
        edges, of_edge, _ = _runs(self.edges, items)
        faces, of_face, _ = _runs(self.faces, items)
        rows = self.sparse_x
        x = graph.x.index_select(0, nodes) if rows is None else torch.tensor(rows[nodes.numpy()].toarray())
        cells = self.cells[:, faces]
        cells[: 3 if self.objects.ring is None else 2] -= moved[of_face]
        tensors = {
            "x": _turned(x, batch, len(items)) if training and self.rotate else x,
            "edge_index": graph.edge_index[:, edges] - moved[of_edge],
            "edge_weight": None if graph.edge_weight is None else graph.edge_weight[edges],
            "edge_attr": None if graph.edge_attr is None else graph.edge_attr.index_select(0, edges),
            "face" if self.objects.ring is None else "ring": cells,
            "graph_attr": None if self.objects.graph_attr is None else self.objects.graph_attr[items],
            "batch": batch,
        }
        return {name: t.to(self.device) for name, t in tensors.items() if t is not None} | {"batch_size": len(items)}


class EncodedBatches(ObjectBatches):
    """The same batches for objects that are too many to hold encoded. Each is encoded when it is asked for."""

    def __init__(
        self,
        dataset: Any,
        preparation: Preparation,
        with_triangles: bool,
        batch_size: int,
        rotate: bool,
        device: torch.device,
    ) -> None:
        self.dataset, self.batch_size, self.device = dataset, batch_size, device
        self.with_triangles, self.rotate = with_triangles, rotate
        self.whole = preparation.of_whole(dataset)
        self.preparation = replace(preparation, items=None, descriptors=None)
        bounds, owner = np.arange(len(dataset.ids) + 1), dataset.owner
        self.nodes, of_edges = owner.searchsorted(bounds), owner[dataset.edge_index[0]]
        self.order = of_edges.argsort(kind="stable")
        self.listed = of_edges[self.order].searchsorted(bounds)
        self.edges = self.listed * (1 if dataset.layout.directed else 2)
        self.simplices = {name: index for name in ("faces", "rings") if (index := getattr(dataset, name)) is not None}
        self.starts = {name: owner[index[1]].searchsorted(bounds) for name, index in self.simplices.items()}

    def graph(self, items: np.ndarray, training: bool = False) -> Batch:
        dataset, (nodes, owner, moved) = self.dataset, map(Tensor.numpy, _runs(self.nodes, items))
        places, of_edge, _ = map(Tensor.numpy, _runs(self.listed, items))
        edges = self.order[places]
        own = {"ids": dataset.ids[items], "owner": owner, "edge_index": dataset.edge_index[:, edges] - moved[of_edge]}
        for name, rows in {"nodes": nodes, "times": nodes, "edges": edges, "edge_weight": edges}.items():
            own[name] = None if (values := getattr(dataset, name)) is None else values.take(rows)
        for name, index in self.simplices.items():
            places, of_simplex, _ = map(Tensor.numpy, _runs(self.starts[name], items))
            own[name] = index[:, places]
            own[name][: 3 if name == "faces" else 2] -= moved[of_simplex]
        objects = self.preparation.objects(replace(dataset, **own), self.with_triangles)
        objects = objects._replace(graph_attr=None if self.whole is None else self.whole[items])
        return ObjectBatches(objects, 0, self.rotate, self.device).graph(np.arange(len(items)), training)


def _runs(bounds: np.ndarray, items: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The items' rows, the place in `items` of each, and how far each item's rows have moved up."""
    sizes = bounds[items + 1] - bounds[items]
    place, moved = np.repeat(np.arange(len(items)), sizes), bounds[items] - (sizes.cumsum() - sizes)
    return torch.from_numpy(np.arange(len(place)) + moved[place]), torch.from_numpy(place), torch.from_numpy(moved)


def _turned(x: Tensor, batch: Tensor, count: int) -> Tensor:
    """Each object under a uniformly random rotation about the mean of its points."""
    q, r = torch.linalg.qr(torch.randn(count, x.size(1), x.size(1)))
    q = q * r.diagonal(dim1=1, dim2=2).sign().unsqueeze(1)
    q[:, :, 0] *= q.det().sign().unsqueeze(1)
    centres = (x.new_zeros(count, x.size(1)).index_add(0, batch, x) / batch.bincount(minlength=count)[:, None])[batch]
    return centres + (q[batch] * (x - centres).unsqueeze(1)).sum(2)
