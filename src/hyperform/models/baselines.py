"""The networks that ours are measured against."""

from typing import Any

from torch import Tensor, nn
from torch_geometric import nn as pyg

from hyperform.geometry import Space, hyperboloid
from hyperform.geometry.precision import result_type
from hyperform.models.encoder import Encoder
from hyperform.models.inputs import FeatureLayer
from hyperform.nn import HyperbolicLinear, TangentOutput
from hyperform.nn.hkblock import gcn_centroid
from hyperform.ops.edges import Edges
from hyperform.ops.neighbours import neighbour_sum

EUCLIDEAN = ("mlp", "gcn", "gat", "sage", "gin")
_HEADS = 4
# Tangent vectors are kept softly within this length, where float32 still tells points apart.
_REACH = 8.0


class Euclidean(nn.Module):
    """An "mlp", "gcn", "gat", "sage" or "gin", of PyG's layers, with the residuals and norm that make them strong.

    It is called as an `Encoder` is. Its embedding is not normalised, which would handicap it on links. A layer
    keeps 1 - `share` of its input, so that it has the choice that `HKN` has.
    """

    space = None

    def __init__(
        self,
        kind: str,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None,
        dropout: float,
        feature_dropout: float,
        norm: bool,
        edge_dim: int | None,
        share: float,
    ) -> None:
        super().__init__()
        self.share = share
        self.input, self.dropout = FeatureLayer(in_channels, hidden_channels, feature_dropout), nn.Dropout(dropout)
        self.convs = nn.ModuleList(_conv(kind, hidden_channels, edge_dim) for _ in range(num_layers))
        self.norms = nn.ModuleList(
            pyg.BatchNorm(hidden_channels, allow_single_element=True) if norm else nn.Identity() for _ in self.convs
        )
        self.read = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)

    def embed(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        x = self.input(x)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            values = {pyg.GCNConv: [edge_weight], pyg.GATConv: [edge_attr], pyg.GINEConv: [edge_attr]}.get(
                type(conv), []
            )
            seen = self.dropout(norm(x).relu())
            x = (1 - self.share) * x + (conv(seen) if isinstance(conv, nn.Linear) else conv(seen, edge_index, *values))
        return x

    def forward(self, *graph: Any) -> Tensor:
        return self.read(self.embed(*graph))


def _conv(kind: str, width: int, edge_dim: int | None) -> nn.Module:
    if kind == "gin":
        layers = nn.Linear(width, width), pyg.BatchNorm(width, allow_single_element=True), nn.ReLU()
        inner = nn.Sequential(*layers, nn.Linear(width, width))
        return (
            pyg.GINEConv(inner, train_eps=True, edge_dim=edge_dim) if edge_dim else pyg.GINConv(inner, train_eps=True)
        )
    if kind == "gat":
        heads = 1 if width % _HEADS else _HEADS
        return pyg.GATConv(width, width // heads, heads, edge_dim=edge_dim)
    return {"mlp": nn.Linear, "gcn": pyg.GCNConv, "sage": pyg.SAGEConv}[kind](width, width)


class HyperbolicGCN(Encoder):
    """HGCN (Chami et al., 2019) or HyboNet (Chen et al., 2022), from our layers, with a GCN's weights on the edges.

    HGCN has the tangent linear layer, and averages in the tangent space at the origin. HyboNet has the spatial
    layer, and takes centroids. In both the neighbourhood has a `share`, which is 1 as published.
    """

    def __init__(
        self,
        kind: str,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None,
        dropout: float,
        feature_dropout: float,
        space: Space,
        share: float,
    ) -> None:
        super().__init__()
        self.space, self.tangent, self.share = space, kind == "hgcn", share
        self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)
        linear = "tangent" if self.tangent else "spatial"
        self.layers = nn.ModuleList(
            HyperbolicLinear(hidden_channels, hidden_channels, space, linear, "relu", dropout)
            for _ in range(num_layers)
        )
        self.output = None if out_channels is None else TangentOutput(hidden_channels, out_channels, space)

    def _encode(self, x: Tensor, edges: Edges, edge_attr: Tensor | None, edge_weight: Tensor | None) -> Tensor:
        hidden, weight = self.input(x), edges.arrange(edge_weight, "edge_weight")
        points, dtype = self.space.expmap0(hyperboloid.bound(hidden, _REACH)), result_type(hidden)
        for layer in self.layers:
            lifted = self.space.lift(layer(points))
            if self.tangent:
                index, shares = pyg.conv.gcn_conv.gcn_norm(edges.index.long(), weight, len(points), dtype=lifted.dtype)
                own = hyperboloid.logmap0(lifted)
                mean = own.lerp(neighbour_sum(own, shares, *index, len(points)), self.share)
                lifted = hyperboloid.expmap0(hyperboloid.bound(mean, _REACH))
            else:
                lifted = gcn_centroid(lifted, lifted, edges, weight, self.share)
            points = self.space.lower(lifted, dtype)
        return points
