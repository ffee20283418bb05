"""The first layer of a network, which takes dense or sparse features."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from hyperform.nn.aggregation import neighbour_sum


class FeatureLayer(nn.Linear):
    """Dropout followed by a linear layer, on dense or sparse `[N, in_channels]` features."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__(in_channels, out_channels)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        """Map `[N, in_channels]` features to a dense `[N, out_channels]` tensor."""
        if x.layout == torch.strided:
            return super().forward(functional.dropout(x, self.dropout, self.training))
        # Dropout does not change a zero, so it is enough to apply it to the stored values. The product is then a sum
        # over edges from features to nodes, whose weights are those values.
        values, feature, node = sparse_entries(x, self.in_features)
        values = functional.dropout(values, self.dropout, self.training)
        return neighbour_sum(self.weight.T, values, feature, node, x.size(0)) + self.bias


class LazyFeatureLayer(LazyModuleMixin, FeatureLayer):
    """A `FeatureLayer` that takes its number of features from its first input."""

    cls_to_become = FeatureLayer
    weight: nn.UninitializedParameter

    def __init__(self, out_channels: int, dropout: float) -> None:
        super().__init__(1, out_channels, dropout)
        self.weight = nn.UninitializedParameter()

    def reset_parameters(self) -> None:
        if not is_lazy(self.weight):
            super().reset_parameters()

    def initialize_parameters(self, x: Tensor) -> None:
        """Create the weight. torch calls this before the first forward pass."""
        if is_lazy(self.weight):
            self.weight.materialize((self.out_features, x.size(-1)))
            self.reset_parameters()
        self.in_features = self.weight.size(1)


def sparse_entries(x: Tensor, num_features: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the stored values of a sparse `[N, num_features]` matrix, and the feature and the node of each."""
    if x.size(1) != num_features:
        raise ValueError(f"The network needs {num_features} features, not {x.size(1)}.")
    entries = x.to_sparse_coo().coalesce()
    node, feature = entries.indices()
    return entries.values(), feature, node
