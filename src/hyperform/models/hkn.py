"""The default network."""

from typing import Any

from torch import Tensor, nn
from torch_geometric.nn import BatchNorm

from hyperform.errors import check_choice
from hyperform.geometry import Space
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import as_space
from hyperform.models.encoder import Encoder
from hyperform.models.inputs import FeatureLayer
from hyperform.nn import HKBlock, TangentOutput
from hyperform.nn.activation import Activation, Tau
from hyperform.ops import nodes
from hyperform.ops.hops import Hop

_INPUT_NORM = 2.0


class HKN(Encoder):
    """A hyperbolic kernel network: a linear layer into the space, a stack of `HKBlock`, and Eq. 15.

    It takes the arguments of PyG's `GCN`, and is called as that is.

    Args:
        in_channels: The number of features.
        hidden_channels: The dimension of the space.
        num_layers: The number of blocks.
        out_channels: The number of outputs. Without it the output is `logmap0` of each node's point.
        dropout: Dropout on the features and in each block.
        act: The activation in each block.
        manifold: A space, or the name of a model.
        feature_dropout: Another rate for the features, such as 0 when they are few.
        norm: "batch_norm" normalises the coordinates that each convolution sees.
        **block_options: The other arguments of `HKBlock`, of which `share` matters most.

    >>> import torch
    >>> model = HKN(10, 32, num_layers=2, out_channels=3)
    >>> model(torch.randn(4, 10), torch.tensor([[0, 1, 2], [1, 2, 3]])).shape
    torch.Size([4, 3])
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        dropout: float = 0.0,
        act: Activation = "relu",
        manifold: str | Space = "lorentz",
        feature_dropout: float | None = None,
        norm: str | None = None,
        **block_options: Any,
    ) -> None:
        super().__init__()
        self.in_channels, self.hidden_channels, self.num_layers = in_channels, hidden_channels, num_layers
        self.out_channels, self.depth = out_channels or hidden_channels, num_layers
        check_choice("norm", str(norm), ("None", "batch_norm"))
        self.space = as_space(manifold)
        self.input = FeatureLayer(in_channels, hidden_channels, dropout if feature_dropout is None else feature_dropout)
        self.blocks = nn.ModuleList(
            HKBlock(
                hidden_channels,
                manifold=self.space,
                act=_Normed(hidden_channels, act) if norm else act,
                dropout=dropout,
                **block_options,
            )
            for _ in range(num_layers)
        )
        self.output = None if out_channels is None else TangentOutput(hidden_channels, out_channels, self.space)

    def enter(self, x: Tensor) -> Tensor:
        hidden = self.input(x)
        scaled = hidden if self.space._is_lifted(hidden) else widen(hidden) * self.space.c.sqrt()
        return self.space.lower(
            nodes.bound(scaled, scaled.new_full((len(scaled), 1), _INPUT_NORM)), result_type(hidden)
        )

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        return self.blocks[layer](x, hop.edges, hop.edge_attr, hop.edge_weight, _cut=hop.cut)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, num_layers={self.num_layers})"


class _Normed(nn.Module):
    """Batch norm and an activation. The result starts at a norm of about 1, whatever the dimension."""

    def __init__(self, channels: int, act: Activation) -> None:
        super().__init__()
        self.norm, self.act, self.scale = (
            BatchNorm(channels, allow_single_element=True),
            Tau(act, 0.0),
            (2 / channels) ** 0.5,
        )

    def reset_parameters(self) -> None:
        self.norm.reset_parameters()
        self.act.reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(x)) * self.scale
