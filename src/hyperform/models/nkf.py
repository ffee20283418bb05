"""The network of neural k-forms."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from hyperform.models.head import Head
from hyperform.nn import FormPool


class NKF(nn.Module):
    """Neural k-forms (Maggs et al., 2024): integrate over an object's simplices, read out, and classify.

    There is no message passing. The nodes' features are their coordinates.

    Args:
        in_channels: The dimension of the nodes' space.
        hidden_channels: The width of the forms' networks and of the last hidden layer.
        out_channels: The number of outputs.
        readouts: As for `FormPool`: `{1: ["sum"]}` for paths, `{0: ["sum"], 1: ["l1"]}` for graphs.
        dropout: Dropout after the readout.
        graph_dim: The number of features that an object has as a whole, passed as `graph_attr`.
        **pool_options: The other arguments of `FormPool` and `NeuralKForm`.

    Shapes: as for `FormPool`. `edge_attr` is ignored, and accepted only so that models are interchangeable.

    >>> import torch
    >>> model = NKF(2, 16, 3, {1: ["sum"]}, num_forms=3)
    >>> model(torch.randn(4, 2), torch.tensor([[0, 2], [1, 3]]), batch=torch.tensor([0, 0, 1, 1])).shape
    torch.Size([2, 3])
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        readouts: Mapping[int, Sequence[str]],
        dropout: float = 0.0,
        graph_dim: int = 0,
        **pool_options: Any,
    ) -> None:
        super().__init__()
        self.pool = FormPool(in_channels, readouts, hidden_channels=hidden_channels, **pool_options)
        self.head = Head(self.pool.out_channels, hidden_channels, out_channels, dropout, graph_dim)

    def reset_parameters(self) -> None:
        self.pool.reset_parameters()
        self.head.reset_parameters()

    def represent(self, graph_attr: Tensor | None = None, edge_attr: Tensor | None = None, **graph: Any) -> Tensor:
        """Return the readout that is the head's input, given the arguments of `forward` as keywords."""
        return self.pool(**graph)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        face: Tensor | Sequence[Tensor] | None = None,
        ring: Tensor | None = None,
        graph_attr: Tensor | None = None,
    ) -> Tensor:
        """Return `[graphs, out_channels]` outputs."""
        pooled = self.pool(x, edge_index, batch, batch_size, edge_weight, face, ring)
        return self.head(pooled, graph_attr)
