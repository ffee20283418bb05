"""From an object's readout to its outputs."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import BatchNorm


class Head(nn.Module):
    """Batch norm, which puts sums over objects of any size on one scale, and then one hidden layer.

    `graph_dim` features of the whole object join the readout after the norm.
    """

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, dropout: float, graph_dim: int
    ) -> None:
        super().__init__()
        self.norm, self.dropout = BatchNorm(in_channels, allow_single_element=True), nn.Dropout(dropout)
        self.hidden = nn.Linear(in_channels + graph_dim, hidden_channels)
        self.output = nn.Linear(hidden_channels, out_channels)

    def reset_parameters(self) -> None:
        for layer in (self.norm, self.hidden, self.output):
            layer.reset_parameters()

    def forward(self, x: Tensor, graph_attr: Tensor | None) -> Tensor:
        x = self.norm(x) if graph_attr is None else torch.cat([self.norm(x), graph_attr], 1)
        return self.output(self.dropout(self.hidden(self.dropout(x)).relu()))
