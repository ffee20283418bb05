"""The networks of the HKConv paper."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import as_space
from hyperform.models.encoder import Encoder
from hyperform.models.inputs import sparse_entries
from hyperform.nn import DistanceOutput, HKConv, HyperbolicEmbedding, HyperbolicLinear, TangentOutput
from hyperform.nn.activation import Tau
from hyperform.nn.aggregation import neighbour_sum
from hyperform.ops.hops import Hop
from hyperform.ops.linear import SpatialMaps, Transform


class Variant(NamedTuple):
    """The choices that distinguish the paper's networks (Section 4.5)."""

    manifold: str
    linear: str
    aggr: str
    output: str


VARIANTS = {
    "skn": Variant("lorentz", "spatial", "mean", "distance"),
    "lkn": Variant("lorentz", "tangent", "mean", "distance"),
    "bkn": Variant("poincare", "tangent", "mean", "tangent"),
    "bkn-iso": Variant("poincare", "tangent", "gin", "tangent"),
}

# Features are embedded within this distance of the origin.
_MAX_FEATURE_DISTANCE = 2.0
# Each convolution's input is kept below this norm on the hyperboloid.
_MAX_POINT_NORM = 16.0
# The norm of a row of features is clamped to this before it is divided by.
_MIN_NORM = 1e-10


class PublishedHKN(Encoder):
    """SKN, LKN, BKN and BKN-isoAgg (Qu et al., 2024): an embedding, a linear layer, HKConvs and an output layer.

    Args:
        variant: "skn", "lkn", "bkn" or "bkn-iso".
        in_channels: The number of features.
        hidden_channels: The dimension of the space.
        num_layers: The number of convolutions plus one for the linear layer, as the paper counts them.
        out_channels: The number of outputs. Without it the output is `logmap0` of each node's point.
        dropout: Dropout before each linear map.
        placement: "edge" applies ReLU and dropout to each relative feature, as published. "node" applies them
            to each point before the layer, which is a faster but different model.
        output: "distance" (Eq. 16) or "tangent" (Eq. 15), instead of the variant's default.
        c: The negated curvature.
        learn_curvature: Whether to learn the curvature.
        manifold: The name of a space, instead of the variant's. "euclidean" gives the network's Euclidean twin.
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
        manifold: str | None = None,
        **conv_options: Any,
    ) -> None:
        super().__init__()
        check_choice("variant", variant, VARIANTS)
        check_choice("placement", placement, ("edge", "node"))
        default_manifold, linear, aggr, default_output = VARIANTS[variant]
        manifold = manifold or default_manifold
        output = output or default_output
        check_choice("output", output, ("distance", "tangent"))
        self.space = as_space(manifold, c, learn_curvature)
        self.depth = num_layers - 1
        # Training may push points to the ball's boundary. Clamping them needs no warning, because each convolution's
        # input is bounded much more tightly anyway.
        self.space.warns = False
        # In the Poincare ball, `expmap0(v)` lies at distance 2 |v| from the origin.
        max_norm = _MAX_FEATURE_DISTANCE / 2 if manifold == "poincare" else _MAX_FEATURE_DISTANCE
        self.embedding = HyperbolicEmbedding(self.space, max_norm)
        self.input = HyperbolicLinear(in_channels, hidden_channels, self.space, linear, dropout=dropout)
        self.tau = Tau("relu", dropout) if placement == "node" else Tau(None, 0.0)
        conv_options.setdefault("aggr", aggr)
        if placement == "edge":
            conv_options.setdefault("act", "relu")
            conv_options.setdefault("dropout", dropout)
        self.convs = nn.ModuleList(
            HKConv(hidden_channels, hidden_channels, manifold=self.space, linear=linear, **conv_options)
            for _ in range(num_layers - 1)
        )
        output_class = DistanceOutput if output == "distance" else TangentOutput
        self.output = None if out_channels is None else output_class(hidden_channels, out_channels, self.space)

    def input_layer(self, x: Tensor) -> Tensor:
        """Embed the features, and apply the linear layer."""
        if x.layout != torch.strided:
            return self._enter_sparse(x)
        # The embedding only scales each row, so it is enough to embed the rows' norms, which is much cheaper when there
        # are many features.
        x = x.to(result_type(x))
        norm = x.norm(dim=1, keepdim=True).clamp_min(_MIN_NORM)
        return self.input(x * (self.embedding(norm) / norm))

    def _enter_sparse(self, x: Tensor) -> Tensor:
        """Compute `input_layer` for sparse features, without making them dense.

        Each row is its norm times a unit direction. Multiplying the weights with that direction gives each node its own
        linear map of a one-dimensional point, which is the embedded norm.
        """
        values, feature, node = sparse_entries(x, self.input.in_channels)
        values = widen(values)
        norm = values.new_zeros(len(x)).index_add(0, node, values.square()).clamp_min(_MIN_NORM**2).sqrt()
        direction = values / norm[node]

        def weights_per_node(weight: Tensor, dropout: Transform) -> Tensor:
            """Map `[1, n, T + features]` to `[N, 1, n, T + 1]`, where T is 1 if the map reads the time, and else 0."""
            time_weight, feature_weight = weight[0].tensor_split([-x.size(1)], 1)
            direction_weight = neighbour_sum(feature_weight.T, dropout(direction), feature, node, len(x))
            time_mask = dropout(time_weight.new_ones(len(x), 1, time_weight.size(1)))
            return torch.cat([time_weight * time_mask, direction_weight.unsqueeze(2)], 2).unsqueeze(1)

        maps = self.input.maps(self.space)
        maps = maps._replace(weight=weights_per_node(maps.weight, self.input.tau))
        if isinstance(maps, SpatialMaps):
            maps = maps._replace(gate_weight=weights_per_node(maps.gate_weight, nn.Identity()))
        embedded_norms = self.space.lift(self.embedding(norm.unsqueeze(1)))
        return self.space.lower(maps(embedded_norms).squeeze(1), result_type(x))

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """Bound the points, after the activation and dropout of the "node" placement, and apply one convolution."""
        bounded = hyperboloid.bound(self.tau(self.space.lift(x)), _MAX_POINT_NORM)
        sources = self.space.lower(bounded, result_type(x))
        return self.convs[layer]((sources, hop.target_rows(sources)), hop.edges, hop.edge_attr, hop.edge_weight)
