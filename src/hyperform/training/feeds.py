"""How items reach a network."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from hyperform.training import teams
from hyperform.training.preparation import Graph, Objects

# Without gradients, a batch is as many objects as have about this many nodes and edges.
_CELLS_A_BATCH = 30_000


class Feed(Protocol):
    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        """The items in batches: in order, unless for training."""

    def outputs(self, network: nn.Module, items: np.ndarray) -> Tensor:
        """`[items, outputs]` for one batch."""


class WholeGraph:
    """Nodes, or `[2, items]` pairs of them, all in one batch."""

    def __init__(self, graph: Graph, pairs: np.ndarray | None, device: torch.device) -> None:
        self.graph, self.pairs = graph.to(device), None if pairs is None else torch.from_numpy(pairs).to(device)
        self.nodes = len(graph.x)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return [items]

    def outputs(self, network: nn.Module, items: np.ndarray) -> Tensor:
        return network(*self.graph)[items] if self.pairs is None else network(*self.graph, pairs=self.pairs[:, items])

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The place of one edge of each link, and `[2, links]` its ends."""
        ends = self.graph.edge_index.cpu().numpy()
        return (places := np.flatnonzero(np.less(*ends))), ends[:, places]

    def squares(self, network: Any, pairs: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
        """The squared distances of `[2, P]` pairs, in the graph without the links at the places `hidden`."""
        x, index, *values = self.graph
        if hidden is not None:
            kept = torch.ones(index.size(1), dtype=torch.bool, device=x.device)
            kept[hidden] = kept[self._reversed[hidden]] = False
            index, values = index[:, kept], [None if part is None else part[kept] for part in values]
        return network.squares(network.embed(x, index, *values), torch.from_numpy(pairs).to(x.device))

    @cached_property
    def _reversed(self) -> Tensor:
        """For each edge of an undirected graph, the place of its twin."""
        return self.graph.edge_index[0].argsort(stable=True)

    def points(self, encoder: Any, nodes: np.ndarray) -> Tensor:
        return encoder.embed(*self.graph)[nodes]


class ObjectBatches:
    """Graphs, molecules, paths or meshes, cut from one graph in which each has a run of nodes, edges and faces."""

    def __init__(self, objects: Objects, batch_size: int, rotate: bool, device: torch.device) -> None:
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

    def outputs(self, network: nn.Module, items: np.ndarray) -> Tensor:
        return network(**self.arguments(items, self.rotate and network.training))

    def arguments(self, items: np.ndarray, rotate: bool = False) -> dict[str, Any]:
        """One batch, as the keywords of a network."""
        graph, (nodes, batch, moved) = self.objects.graph, _runs(self.nodes, items)
        edges, of_edge, _ = _runs(self.edges, items)
        faces, of_face, _ = _runs(self.faces, items)
        x = (
            graph.x.index_select(0, nodes)
            if self.sparse_x is None
            else torch.tensor(self.sparse_x[nodes.numpy()].toarray())
        )
        cells = self.cells[:, faces]
        cells[: 3 if self.objects.ring is None else 2] -= moved[of_face]
        tensors = {
            "x": _turned(x, batch, len(items)) if rotate else x,
            "edge_index": graph.edge_index[:, edges] - moved[of_edge],
            "edge_weight": None if graph.edge_weight is None else graph.edge_weight[edges],
            "edge_attr": None if graph.edge_attr is None else graph.edge_attr.index_select(0, edges),
            "face" if self.objects.ring is None else "ring": cells,
            "graph_attr": None if self.objects.graph_attr is None else self.objects.graph_attr[items],
            "batch": batch,
        }
        return {name: t.to(self.device) for name, t in tensors.items() if t is not None} | {"batch_size": len(items)}


def shuffled_batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    """Of one size, at most this: a small last one would upset the batch norm."""
    return np.array_split(items[torch.randperm(len(items)).numpy()], math.ceil(len(items) / size))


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


@torch.no_grad()
def all_outputs(feed: Feed, network: nn.Module, items: np.ndarray) -> Tensor:
    network.eval()
    return torch.cat(list(teams.current().each(partial(feed.outputs, network), feed.batches(items, training=False))))
