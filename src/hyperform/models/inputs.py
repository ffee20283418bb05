"""The first layer of a network."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from hyperform.ops.neighbours import neighbour_sum


class FeatureLayer(nn.Linear):
    """Dropout and a linear layer, on dense or sparse features."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__(in_channels, out_channels)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        if x.layout == torch.strided:
            return super().forward(functional.dropout(x, self.dropout, self.training))
        # Dropout leaves the zeros alone anyway.
        values, feature, node = stored_values(x, self.in_features)
        values = functional.dropout(values, self.dropout, self.training)
        return neighbour_sum(self.weight.T, values, feature, node, x.size(0)) + self.bias


class LazyFeatureLayer(LazyModuleMixin, FeatureLayer):
    """Becomes a `FeatureLayer` for as many features as its first input has."""

    cls_to_become = FeatureLayer
    weight: Any

    def __init__(self, out_channels: int, dropout: float) -> None:
        super().__init__(1, out_channels, dropout)
        self.weight = nn.UninitializedParameter()

    def reset_parameters(self) -> None:
        if not is_lazy(self.weight):
            super().reset_parameters()

    def initialize_parameters(self, x: Tensor) -> None:
        if is_lazy(self.weight):
            self.weight.materialize((self.out_features, x.size(-1)))
            self.reset_parameters()
        self.in_features = self.weight.size(1)


def stored_values(x: Tensor, features: int) -> tuple[Tensor, Tensor, Tensor]:
    """The values of a sparse matrix, each as the weight of an edge from its feature to its node."""
    if x.size(1) != features:
        raise ValueError(f"The network needs {features} features, not {x.size(1)}.")
    entries = x.to_sparse_coo().coalesce()
    node, feature = entries.indices()
    return entries.values(), feature, node
