"""A network of nodes, made to give one answer for each graph."""

from torch import Tensor, nn

from hyperform.models.encoder import Encoder
from hyperform.models.head import Head
from hyperform.nn import centroid_pool


class Pooled(nn.Module):
    """The centroid of each graph's points, read by the encoder's own output layer or, if it has none, by a head.

    It is called as `NKF` is.
    """

    def __init__(self, encoder: Encoder, head: Head | None) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        face: Tensor | None = None,
        graph_attr: Tensor | None = None,
    ) -> Tensor:
        points = self.encoder.embed(x, edge_index, edge_weight, edge_attr)
        pooled = self.encoder.read(centroid_pool(points, batch, batch_size, self.encoder.space))
        return pooled if self.head is None else self.head(pooled, graph_attr)
