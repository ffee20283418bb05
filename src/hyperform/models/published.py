"""The networks of the HKConv paper."""

from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import as_space
from hyperform.models.encoder import Encoder
from hyperform.models.inputs import stored_values
from hyperform.nn import DistanceOutput, HKConv, HyperbolicEmbedding, HyperbolicLinear, TangentOutput
from hyperform.nn.activation import Tau
from hyperform.ops.hops import Hop
from hyperform.ops.linear import SpatialMaps, Transform
from hyperform.ops.neighbours import neighbour_sum

# The model of hyperbolic space, the linear layer, the aggregation and the output layer (Section 4.5).
VARIANTS = {
    "skn": ("lorentz", "spatial", "mean", "distance"),
    "lkn": ("lorentz", "tangent", "mean", "distance"),
    "bkn": ("poincare", "tangent", "mean", "tangent"),
    "bkn-iso": ("poincare", "tangent", "gin", "tangent"),
}

# Features are embedded within this distance of the origin, and each layer's input kept under this norm.
_FEATURE_NORM = 2.0
_POINT_NORM = 16.0
_LEAST_NORM = 1e-10


class PublishedHKN(Encoder):
    """SKN, LKN, BKN and BKN-isoAgg (Qu et al., 2024): an embedding, a linear layer, HKConvs and an output layer.

    Args:
        variant: "skn", "lkn", "bkn" or "bkn-iso".
        in_channels: The number of features.
        hidden_channels: The dimension of the space.
        num_layers: The linear layer and the convolutions together, as the paper counts.
        out_channels: The number of outputs. Without it the output is `logmap0` of each node's point.
        dropout: Dropout before each linear map.
        placement: "edge" applies ReLU and dropout to each relative feature, as published. "node" applies them
            to each point before the layer, which is another model, and one that runs fused.
        output: "distance" (Eq. 16) or "tangent" (Eq. 15), in place of the variant's own.
        c: The negated curvature.
        learn_curvature: Learn it.
        **conv_options: The other arguments of `HKConv`.
    """

    def __init__(
        self,
        variant: str,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        dropout: float = 0.0,
        placement: str = "edge",
        output: str | None = None,
        c: float = 1.0,
        learn_curvature: bool = False,
        **conv_options: Any,
    ) -> None:
        super().__init__()
        check_choice("variant", variant, VARIANTS)
        check_choice("placement", placement, ("edge", "node"))
        manifold, linear, aggr, own_output = VARIANTS[variant]
        check_choice("output", output or own_output, ("distance", "tangent"))
        self.space, self.depth = as_space(manifold, c, learn_curvature), num_layers - 1
        # Training may push points to the ball's rim, and each convolution's input is drawn in much farther anyway.
        self.space.warns = False
        self.embedding = HyperbolicEmbedding(self.space, _FEATURE_NORM / (2 if manifold == "poincare" else 1))
        self.input = HyperbolicLinear(in_channels, hidden_channels, self.space, linear, dropout=dropout)
        self.tau = Tau("relu", dropout) if placement == "node" else Tau(None, 0.0)
        conv_options = {
            "aggr": aggr,
            **({} if self.tau.active else {"act": "relu", "dropout": dropout}),
            **conv_options,
        }
        self.convs = nn.ModuleList(
            HKConv(hidden_channels, hidden_channels, manifold=self.space, linear=linear, **conv_options)
            for _ in range(num_layers - 1)
        )
        layer = DistanceOutput if (output or own_output) == "distance" else TangentOutput
        self.output = None if out_channels is None else layer(hidden_channels, out_channels, self.space)

    def enter(self, x: Tensor) -> Tensor:
        if x.layout != torch.strided:
            return self._enter_sparse(x)
        # The embedding only scales each row, so it is enough to embed the norms. Features can be many.
        x = x.to(result_type(x))
        norm = x.norm(dim=1, keepdim=True).clamp_min(_LEAST_NORM)
        return self.input(x * (self.embedding(norm) / norm))

    def _enter_sparse(self, x: Tensor) -> Tensor:
        """A row is a point on its own line through the origin, so the layer is restricted to that line."""
        values, feature, node = stored_values(x, self.input.in_channels)
        values = widen(values)
        norm = values.new_zeros(len(x)).index_add(0, node, values.square()).clamp_min(_LEAST_NORM**2).sqrt()
        direction, maps = values / norm[node], self.input.maps()

        def restricted(weight: Tensor, drop: Transform) -> Tensor:
            time, space = weight[0].tensor_split([-x.size(1)], 1)
            along = neighbour_sum(space.T, drop(direction), feature, node, len(x))
            return torch.cat([time * drop(time.new_ones(len(x), 1, time.size(1))), along.unsqueeze(2)], 2).unsqueeze(1)

        maps = maps._replace(weight=restricted(maps.weight, self.input.tau))
        if isinstance(maps, SpatialMaps):
            maps = maps._replace(gate_weight=restricted(maps.gate_weight, nn.Identity()))
        return self.space.lower(maps(self.space.lift(self.embedding(norm.unsqueeze(1)))).squeeze(1), result_type(x))

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        seen = self.space.lower(hyperboloid.bound(self.tau(self.space.lift(x)), _POINT_NORM), result_type(x))
        return self.convs[layer]((seen, hop.own(seen)), hop.edges, hop.edge_attr, hop.edge_weight)
