"""A network of nodes, made to give one answer for each graph."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hyperform.forms import readout
from hyperform.models.head import Head
from hyperform.nn import FormPool, centroid_pool


class Pooled(nn.Module):
    """An encoder, a readout of its points, and a head or else the encoder's own output layer. Called as `NKF` is.

    Args:
        encoder: An `Encoder`, or a network that is called as one.
        pool: Forms to integrate; "centroid", which for a Euclidean encoder is the mean; or "sum", of `logmap0`.
        head: What follows the readout.
        virtual_node: Give each graph one more node, without features, that is joined to all the others. The
            readout does not see it.
    """

    def __init__(self, encoder: Any, pool: FormPool | str, head: Head | None, virtual_node: bool = False) -> None:
        super().__init__()
        self.encoder, self.pool, self.head, self.virtual_node = encoder, pool, head, virtual_node

    def embed(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor,
        batch_size: int,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        **_: Any,
    ) -> Tensor:
        """The nodes' points."""
        nodes = len(x)
        if self.virtual_node:
            spokes = torch.stack([torch.arange(nodes, device=x.device), nodes + batch])
            x, edge_index = pad(x, (0, 0, 0, batch_size)), torch.cat([edge_index, spokes, spokes.flip(0)], 1)
            edge_weight = None if edge_weight is None else pad(edge_weight, (0, 2 * nodes), value=1.0)
            edge_attr = None if edge_attr is None else pad(edge_attr, (0, 0, 0, 2 * nodes))
        return self.encoder.embed(x, edge_index, edge_weight, edge_attr)[:nodes]

    def centroids(self, points: Tensor, batch: Tensor, batch_size: int) -> Tensor:
        if self.encoder.space is not None:
            return centroid_pool(points, batch, batch_size, self.encoder.space)
        return readout(points, "sum", batch, batch_size) / batch.bincount(minlength=batch_size).clamp_min(1)[:, None]

    def represent(self, batch: Tensor, batch_size: int, **graph: Any) -> Tensor:
        """One point for each graph."""
        return self.centroids(self.embed(batch=batch, batch_size=batch_size, **graph), batch, batch_size)

    def pooled(self, batch: Tensor, batch_size: int, **graph: Any) -> Tensor:
        """What the head is given."""
        points = self.embed(batch=batch, batch_size=batch_size, **graph)
        if isinstance(self.pool, FormPool):
            simplices = {name: graph.get(name) for name in ("edge_index", "edge_weight", "face", "ring")}
            return self.pool(points, batch=batch, batch_size=batch_size, **simplices)
        if self.pool == "sum":
            return readout(self.encoder.read(points), "sum", batch, batch_size)
        return self.encoder.read(self.centroids(points, batch, batch_size))

    def forward(self, graph_attr: Tensor | None = None, **graph: Any) -> Tensor:
        return self.pooled(**graph) if self.head is None else self.head(self.pooled(**graph), graph_attr)
