"""The first layer of a network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hyperform.ops.neighbours import neighbour_sum


class FeatureLayer(nn.Linear):
    """Dropout and a linear layer, on dense or sparse features."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__(in_channels, out_channels)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        if x.layout == torch.strided:
            return super().forward(functional.dropout(x, self.dropout, self.training))
        if x.size(1) != self.in_features:
            raise ValueError(f"The network needs {self.in_features} features, not {x.size(1)}.")
        # Each stored value is an edge from its feature to its node. Dropout leaves the zeros alone anyway.
        entries = x.to_sparse_coo().coalesce()
        node, feature = entries.indices()
        values = functional.dropout(entries.values(), self.dropout, self.training)
        return neighbour_sum(self.weight.T, values, feature, node, x.size(0)) + self.bias
