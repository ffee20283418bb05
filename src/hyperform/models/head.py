"""The last layers of a graph-level network, from each object's readout to its outputs."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import BatchNorm


class Head(nn.Module):
    """A batch norm and an MLP with one hidden layer.

    The norm brings the readouts, which are sums over objects of any size, to a common scale. After the norm, they are
    concatenated with the `graph_dim` features of the object as a whole.
    """

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, dropout: float, graph_dim: int
    ) -> None:
        super().__init__()
        self.norm = BatchNorm(in_channels, allow_single_element=True)
        self.dropout = nn.Dropout(dropout)
        self.hidden = nn.Linear(in_channels + graph_dim, hidden_channels)
        self.output = nn.Linear(hidden_channels, out_channels)

    def reset_parameters(self) -> None:
        for layer in (self.norm, self.hidden, self.output):
            layer.reset_parameters()

    def forward(self, x: Tensor, graph_attr: Tensor | None) -> Tensor:
        """Map `[graphs, in_channels]` readouts and `[graphs, graph_dim]` features to `[graphs, out_channels]`."""
        x = self.norm(x)
        if graph_attr is not None:
            x = torch.cat([x, graph_attr], 1)
        hidden = self.hidden(self.dropout(x)).relu()
        return self.output(self.dropout(hidden))
