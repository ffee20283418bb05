"""The loaders of whole objects: graphs, molecules, paths or meshes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.data.dataset import Meshes, Molecules, Objects, Paths
from hyperform.data.preprocessing.preparation import EncodedObjects, Preparation
from hyperform.training.loaders import shuffled_batches

# For inference, a batch has as many objects as have about this many nodes and edges together.
_CELLS_A_BATCH = 30_000

# The keyword arguments of a network for some objects: tensors, and the int `batch_size`.
Batch = dict[str, Any]


class ObjectBatches:
    """Slices batches from one large encoded graph, in which each object has consecutive nodes, edges and faces.

    Attributes:
        nodes: `[objects + 1]`, the index of each object's first node, followed by the number of nodes.
        edges: The same for the edges.
        faces: The same for the `cells`.
        cells: The triangles, or for molecules the bonds of their rings.
    """

    def __init__(self, objects: EncodedObjects, batch_size: int, rotate: bool, device: torch.device) -> None:
        self.objects = objects
        self.batch_size = batch_size
        self.rotate = rotate
        self.device = device
        x = objects.graph.x
        self.sparse_x = None
        if x.is_sparse:
            self.sparse_x = sparse.csr_array((x.values(), tuple(x.indices().numpy())), tuple(x.shape))
        self.cells = objects.face if objects.ring is None else objects.ring
        self.nodes = _offsets(objects.owner, objects.size)
        self.edges = _offsets(objects.owner[objects.graph.edge_index[1].numpy()], objects.size)
        self.faces = _offsets(objects.owner[self.cells[1].numpy()], objects.size)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        if training:
            return shuffled_batches(items, self.batch_size)
        sizes = np.diff(self.nodes + self.edges)[items]
        batch_of_item = sizes.cumsum() // _CELLS_A_BATCH
        return np.split(items, np.flatnonzero(np.diff(batch_of_item)) + 1)

    def arguments(self, items: np.ndarray, training: bool = False) -> Batch:
        """One batch, as the keyword arguments of a network. Subclasses may add to those of `graph`."""
        return self.graph(items, training)

    def graph(self, items: np.ndarray, training: bool = False) -> Batch:
        """These objects as one graph on the device, with its nodes numbered from 0."""
        graph = self.objects.graph
        nodes, batch, node_shifts = map(torch.from_numpy, _select_rows(self.nodes, items))
        edges, object_of_edge, _ = map(torch.from_numpy, _select_rows(self.edges, items))
        faces, object_of_face, _ = map(torch.from_numpy, _select_rows(self.faces, items))
        if self.sparse_x is None:
            x = graph.x.index_select(0, nodes)
        else:
            x = torch.tensor(self.sparse_x[nodes.numpy()].toarray())
        has_rings = self.objects.ring is not None
        cells = self.cells[:, faces]
        # The third row of the rings holds the indices of rings, not of nodes.
        cells[: 2 if has_rings else 3] -= node_shifts[object_of_face]
        tensors = {
            "x": _randomly_rotated(x, batch, len(items)) if training and self.rotate else x,
            "edge_index": graph.edge_index[:, edges] - node_shifts[object_of_edge],
            "edge_weight": None if graph.edge_weight is None else graph.edge_weight[edges],
            "edge_attr": None if graph.edge_attr is None else graph.edge_attr.index_select(0, edges),
            "ring" if has_rings else "face": cells,
            "graph_attr": None if self.objects.graph_attr is None else self.objects.graph_attr[items],
            "batch": batch,
        }
        on_device = {name: tensor.to(self.device) for name, tensor in tensors.items() if tensor is not None}
        return on_device | {"batch_size": len(items)}


class EncodedBatches(ObjectBatches):
    """The same batches, for objects that are too many to keep encoded. Each batch is encoded when it is requested."""

    def __init__(
        self,
        dataset: Objects,
        preparation: Preparation,
        with_triangles: bool,
        batch_size: int,
        rotate: bool,
        device: torch.device,
    ) -> None:
        self.dataset = dataset
        self.with_triangles = with_triangles
        self.batch_size = batch_size
        self.rotate = rotate
        self.device = device
        # The features of whole objects are small, so they are encoded once, here.
        self._graph_attr = preparation.of_whole(dataset)
        self.preparation = replace(preparation, items=None, descriptors=None)

        owner = dataset.owner
        count = len(dataset.ids)
        self.nodes = _offsets(owner, count)
        owner_of_edge = owner[dataset.edge_index[0]]
        self._edge_order = owner_of_edge.argsort(kind="stable")
        self._given_edges = _offsets(owner_of_edge[self._edge_order], count)
        # Encoding adds the reverse of each undirected edge.
        self.edges = self._given_edges * (1 if dataset.layout.directed else 2)
        if isinstance(dataset, Meshes):
            self.faces = _offsets(owner[dataset.faces[1]], count)
        elif isinstance(dataset, Molecules):
            self.faces = _offsets(owner[dataset.rings[1]], count)

    def graph(self, items: np.ndarray, training: bool = False) -> Batch:
        objects = self.preparation.objects(self._subset(items), self.with_triangles)
        objects = objects._replace(graph_attr=None if self._graph_attr is None else self._graph_attr[items])
        return ObjectBatches(objects, 0, self.rotate, self.device).graph(np.arange(len(items)), training)

    def _subset(self, items: np.ndarray) -> Objects:
        """The data set with only these objects, in those of its fields that encoding reads."""
        dataset = self.dataset
        nodes, owner, node_shifts = _select_rows(self.nodes, items)
        sorted_edges, object_of_edge, _ = _select_rows(self._given_edges, items)
        edges = self._edge_order[sorted_edges]
        subset = replace(
            dataset,
            ids=dataset.ids[items],
            owner=owner,
            nodes=dataset.nodes.take(nodes),
            edge_index=dataset.edge_index[:, edges] - node_shifts[object_of_edge],
            edges=None if dataset.edges is None else dataset.edges.take(edges),
            edge_weight=None if dataset.edge_weight is None else dataset.edge_weight[edges],
        )
        if isinstance(subset, Paths) and subset.times is not None:
            subset.times = subset.times[nodes]
        elif isinstance(subset, Meshes):
            faces, object_of_face, _ = _select_rows(self.faces, items)
            subset.faces = subset.faces[:, faces] - node_shifts[object_of_face]
        elif isinstance(subset, Molecules):
            ring_bonds, object_of_bond, _ = _select_rows(self.faces, items)
            subset.rings = subset.rings[:, ring_bonds]
            subset.rings[:2] -= node_shifts[object_of_bond]
        return subset


class _Selection(NamedTuple):
    """The rows (nodes, edges or faces) of the objects of one batch."""

    rows: np.ndarray  # their indices in the whole data set
    owner: np.ndarray  # for each row, the position of its object in the batch
    shifts: np.ndarray  # for each object, the index of its rows in the data set minus their index in the batch


def _offsets(owner: np.ndarray, object_count: int) -> np.ndarray:
    """`[objects + 1]`: where the rows of each object start and end, given the ascending object of each row."""
    return owner.searchsorted(np.arange(object_count + 1))


def _select_rows(offsets: np.ndarray, items: np.ndarray) -> _Selection:
    sizes = offsets[items + 1] - offsets[items]
    owner = np.repeat(np.arange(len(items)), sizes)
    shifts = offsets[items] - (sizes.cumsum() - sizes)
    return _Selection(np.arange(len(owner)) + shifts[owner], owner, shifts)


def _randomly_rotated(x: Tensor, batch: Tensor, count: int) -> Tensor:
    """Apply a uniformly random rotation to each of `count` objects, about the mean of its points."""
    q, r = torch.linalg.qr(torch.randn(count, x.size(1), x.size(1)))
    # The first correction of signs makes q uniform among orthogonal matrices, and the second removes reflections.
    q = q * r.diagonal(dim1=1, dim2=2).sign().unsqueeze(1)
    q[:, :, 0] *= q.det().sign().unsqueeze(1)
    sums = x.new_zeros(count, x.size(1)).index_add(0, batch, x)
    centres = (sums / batch.bincount(minlength=count)[:, None])[batch]
    return centres + (q[batch] * (x - centres).unsqueeze(1)).sum(2)
