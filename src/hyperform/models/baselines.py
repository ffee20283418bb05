"""The networks that ours are measured against."""

from typing import Any

from torch import Tensor, nn
from torch_geometric import nn as pyg

from hyperform.geometry import Space, hyperboloid
from hyperform.geometry.precision import result_type
from hyperform.models.encoder import Encoder, Stack
from hyperform.models.inputs import FeatureLayer
from hyperform.models.propagation import gcn_sum, propagated
from hyperform.nn import HyperbolicLinear, TangentOutput
from hyperform.ops import centroids
from hyperform.ops.edges import prepare
from hyperform.ops.hops import Hop

_HEADS = 4
# Tangent vectors are kept softly within this length, where float32 still tells points apart.
_REACH = 8.0


class _Flat(Stack):
    """A stack in Euclidean space, which is called as an `Encoder` is."""

    space = None
    read: nn.Module

    def embed(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        return self._encode(x, Hop(edge_index, edge_weight, edge_attr))

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        outputs = self.read(self.embed(x, edge_index, edge_weight, edge_attr))
        return propagated(outputs, edge_index, edge_weight, self.steps)


class Euclidean(_Flat):
    """An "mlp", "gcn", "gat", "sage" or "gin", of PyG's layers, with the residuals and norm that make them strong.

    Its embedding is not normalised, which would handicap it on links. A layer
    keeps 1 - `share` of its input, so that it has the choice that `HKN` has.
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
        norm: bool,
        edge_dim: int | None,
        share: float,
    ) -> None:
        super().__init__()
        self.share, self.depth = share, num_layers
        self.input, self.dropout = FeatureLayer(in_channels, hidden_channels, feature_dropout), nn.Dropout(dropout)
        self.convs = nn.ModuleList(_conv(kind, hidden_channels, edge_dim) for _ in range(num_layers))
        self.norms = nn.ModuleList(
            pyg.BatchNorm(hidden_channels, allow_single_element=True) if norm else nn.Identity() for _ in self.convs
        )
        self.read = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)

    def enter(self, x: Tensor) -> Tensor:
        return self.input(x)

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        seen = self.dropout(self.norms[layer](x).relu())
        return (1 - self.share) * hop.own(x) + _convolved(self.convs[layer], seen, hop)


def _conv(kind: str, width: int, edge_dim: int | None, attention_dropout: float = 0.0) -> nn.Module:
    if kind == "gin":
        layers = nn.Linear(width, width), pyg.BatchNorm(width, allow_single_element=True), nn.ReLU()
        inner = nn.Sequential(*layers, nn.Linear(width, width))
        return (
            pyg.GINEConv(inner, train_eps=True, edge_dim=edge_dim) if edge_dim else pyg.GINConv(inner, train_eps=True)
        )
    if kind == "gat":
        heads = 1 if width % _HEADS else _HEADS
        return pyg.GATConv(width, width // heads, heads, dropout=attention_dropout, edge_dim=edge_dim)
    return {"mlp": nn.Linear, "gcn": pyg.GCNConv, "sage": pyg.SAGEConv}[kind](width, width)


def _convolved(conv: Any, x: Tensor, hop: Hop) -> Tensor:
    """On a part of a graph, PyG's own layer would take that part's degrees for the whole's."""
    own, kind = hop.own(x), type(conv)
    values = {pyg.GCNConv: [hop.edge_weight], pyg.GATConv: [hop.edge_attr], pyg.GINEConv: [hop.edge_attr]}.get(kind, [])
    if kind is nn.Linear:
        return conv(own)
    if hop.cut is None:
        return conv(x, hop.edges, *values)
    if kind is pyg.GCNConv:
        return conv.lin(gcn_sum(x, hop.edges, hop.edge_weight, hop.cut)) + conv.bias
    if kind in (pyg.GINConv, pyg.GINEConv):
        around = conv.propagate(hop.edges, x=(x, own), **({"edge_attr": hop.edge_attr} if values else {}))
        return conv.nn(around * hop.cut.scale.unsqueeze(1) + (1 + conv.eps) * own)
    return conv((x, own), hop.edges, *values)


class Textbook(_Flat):
    """A "gcn" or "gat" as its authors stack it, without residuals; or the "mlp" that is under APPNP too.

    Its layers are cut where a `Stack` needs it: the first leaves the features' weights to `enter`, and the last the
    outputs' to `read`.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None,
        dropout: float,
        feature_dropout: float,
        kind: str,
        edge_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.depth, self.dropout = num_layers * (kind != "mlp"), nn.Dropout(dropout)
        self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)
        self.inner = nn.ModuleList(nn.Linear(hidden_channels, hidden_channels) for _ in range(num_layers - 2))
        self.read = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)
        self.layers = num_layers
        self.convs = nn.ModuleList(
            _conv(kind, hidden_channels, edge_dim, dropout) for _ in range(num_layers) if kind == "gat"
        )
        for layer in (module for module in self.modules() if isinstance(module, nn.Linear)):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def enter(self, x: Tensor) -> Tensor:
        x = self.input(x)
        for layer in range(1, 0 if self.depth else self.layers):
            x = self._before(layer, x)
        return x

    def _before(self, layer: int, x: Tensor) -> Tensor:
        x = self.dropout(x.relu()) if layer else x
        return self.inner[layer - 1](x) if 0 < layer < self.layers - 1 else x

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        x = self._before(layer, x)
        if self.convs:
            return _convolved(self.convs[layer], x, hop)
        return gcn_sum(x, hop.edges, hop.edge_weight, hop.cut)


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
        self.space, self.tangent, self.share, self.depth = space, kind == "hgcn", share, num_layers
        self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)
        linear = "tangent" if self.tangent else "spatial"
        self.layers = nn.ModuleList(
            HyperbolicLinear(hidden_channels, hidden_channels, space, linear, "relu", dropout)
            for _ in range(num_layers)
        )
        self.output = None if out_channels is None else TangentOutput(hidden_channels, out_channels, space)

    def enter(self, x: Tensor) -> Tensor:
        return self.space.expmap0(hyperboloid.bound(self.input(x), _REACH))

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        lifted = self.space.lift(self.layers[layer](x))
        edges = prepare(hop.edges, (len(x), len(hop.own(x))))
        weight = edges.arrange(hop.edge_weight, "edge_weight")
        if self.tangent:
            vectors = hyperboloid.logmap0(lifted)
            mean = hop.own(vectors).lerp(gcn_sum(vectors, edges.index.long(), weight, hop.cut), self.share)
            lifted = hyperboloid.expmap0(hyperboloid.bound(mean, _REACH))
        else:
            lifted = centroids.centroid(lifted, None, centroids.as_in_gcn(lifted, edges, weight, hop.cut), self.share)
        return self.space.lower(lifted, result_type(x))
