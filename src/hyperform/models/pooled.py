"""A graph-level network, built from a node encoder and a readout."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hyperform.forms import readout
from hyperform.models.baselines import EuclideanStack
from hyperform.models.encoder import Encoder
from hyperform.models.head import Head
from hyperform.nn import FormPool, centroid_pool


class Pooled(nn.Module):
    """A node encoder, a readout of its points, and an optional head. It takes the arguments of `NKF` as keywords.

    Args:
        encoder: The `Encoder` or `EuclideanStack` that gives each node's point.
        pool: The readout. A `FormPool` integrates forms over the points. "centroid" applies `encoder.read` to each
            graph's centroid, which for a Euclidean encoder is the mean. "sum" adds up `encoder.read` of each node.
        head: The layers after the readout. Without a head, the encoder's own output layer gives the outputs.
        virtual_node: Whether to give each graph one more node, without features, that is joined to all its other
            nodes. The readout does not include it.
    """

    def __init__(self, encoder: nn.Module, pool: FormPool | str, head: Head | None, virtual_node: bool = False) -> None:
        super().__init__()
        self.encoder = cast(Encoder | EuclideanStack, encoder)
        self.pool = pool
        self.head = head
        self.virtual_node = virtual_node

    def embed(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor,
        batch_size: int,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        **_: object,
    ) -> Tensor:
        """Return the nodes' `[N, hidden_channels]` points, without the virtual nodes. Other keywords are ignored."""
        num_nodes = len(x)
        if self.virtual_node:
            virtual_edges = torch.stack([torch.arange(num_nodes, device=x.device), num_nodes + batch])
            x = pad(x, (0, 0, 0, batch_size))
            edge_index = torch.cat([edge_index, virtual_edges, virtual_edges.flip(0)], 1)
            edge_weight = None if edge_weight is None else pad(edge_weight, (0, 2 * num_nodes), value=1.0)
            edge_attr = None if edge_attr is None else pad(edge_attr, (0, 0, 0, 2 * num_nodes))
        return self.encoder.embed(x, edge_index, edge_weight, edge_attr)[:num_nodes]

    def centroids(self, points: Tensor, batch: Tensor, batch_size: int) -> Tensor:
        """Return the centroid of each graph's points, or their mean for a Euclidean encoder."""
        if self.encoder.space is not None:
            return centroid_pool(points, batch, batch_size, self.encoder.space)
        graph_sizes = batch.bincount(minlength=batch_size).clamp_min(1)
        return readout(points, "sum", batch, batch_size) / graph_sizes[:, None]

    def represent(self, batch: Tensor, batch_size: int, **graph: Any) -> Tensor:
        """Return one point for each graph, which is the centroid of its nodes' points."""
        return self.centroids(self.embed(batch=batch, batch_size=batch_size, **graph), batch, batch_size)

    def pooled(self, batch: Tensor, batch_size: int, **graph: Any) -> Tensor:
        """Return each graph's readout, which is the input of the head."""
        points = self.embed(batch=batch, batch_size=batch_size, **graph)
        if isinstance(self.pool, FormPool):
            simplices = {name: graph.get(name) for name in ("edge_index", "edge_weight", "face", "ring")}
            return self.pool(points, batch=batch, batch_size=batch_size, **simplices)
        if self.pool == "sum":
            return readout(self.encoder.read(points), "sum", batch, batch_size)
        return self.encoder.read(self.centroids(points, batch, batch_size))

    def forward(self, graph_attr: Tensor | None = None, **graph: Any) -> Tensor:
        """Return `[graphs, out_channels]` outputs."""
        pooled = self.pooled(**graph)
        return pooled if self.head is None else self.head(pooled, graph_attr)
