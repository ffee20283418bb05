"""The baseline graph networks against which the hyperbolic kernel networks are compared."""

from torch import Tensor, nn
from torch_geometric import nn as pyg

from hyperform.geometry import Space, hyperboloid
from hyperform.models.encoder import Encoder, Stack
from hyperform.models.inputs import FeatureLayer
from hyperform.models.propagation import propagated
from hyperform.nn import HGCNConv, HyboNetConv, TangentOutput
from hyperform.nn.aggregation import gcn_sum
from hyperform.nn.gcn import MAX_TANGENT_NORM
from hyperform.ops.hops import Hop

_GAT_HEADS = 4


class EuclideanStack(Stack):
    """A network in Euclidean space, with the same methods as an `Encoder`."""

    space = None
    read: nn.Module

    def embed(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        """Return the `[N, hidden_channels]` result of the last layer."""
        return self._encode(x, Hop(edge_index, edge_weight, edge_attr))

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        """Return `[N, out_channels]` outputs or, without `out_channels`, the result of `embed`."""
        outputs = self.read(self.embed(x, edge_index, edge_weight, edge_attr))
        return propagated(outputs, edge_index, edge_weight, self.steps)


class ResidualGNN(EuclideanStack):
    """An "mlp", "gcn", "gat", "sage" or "gin" from PyG's layers, with the residuals and norm of a strong baseline.

    The residual connection keeps 1 - `share` of a layer's input, which gives this network the same option as `HKN`. The
    final embedding is not normalised, because that would handicap it in link prediction.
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
        self.share = share
        self.depth = num_layers
        self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)
        self.dropout = nn.Dropout(dropout)
        self.convs = nn.ModuleList(_make_conv(kind, hidden_channels, edge_dim) for _ in range(num_layers))
        self.norms = nn.ModuleList(
            pyg.BatchNorm(hidden_channels, allow_single_element=True) if norm else nn.Identity() for _ in self.convs
        )
        self.read = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)

    def input_layer(self, x: Tensor) -> Tensor:
        return self.input(x)

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """Apply the norm, a ReLU, dropout and the convolution, and add the residual."""
        conv_input = self.dropout(self.norms[layer](x).relu())
        return (1 - self.share) * hop.target_rows(x) + _apply_conv(self.convs[layer], conv_input, hop)


def _make_conv(kind: str, width: int, edge_dim: int | None, attention_dropout: float = 0.0) -> nn.Module:
    """Return PyG's layer of this kind, with `width` input and output channels. For "mlp" it is a linear layer."""
    if kind == "gin":
        mlp = nn.Sequential(
            nn.Linear(width, width), pyg.BatchNorm(width, allow_single_element=True), nn.ReLU(), nn.Linear(width, width)
        )
        if edge_dim:
            return pyg.GINEConv(mlp, train_eps=True, edge_dim=edge_dim)
        return pyg.GINConv(mlp, train_eps=True)
    if kind == "gat":
        heads = _GAT_HEADS if width % _GAT_HEADS == 0 else 1
        return pyg.GATConv(width, width // heads, heads, dropout=attention_dropout, edge_dim=edge_dim)
    layer_class = {"mlp": nn.Linear, "gcn": pyg.GCNConv, "sage": pyg.SAGEConv}[kind]
    return layer_class(width, width)


def _apply_conv(conv: nn.Linear | pyg.MessagePassing, x: Tensor, hop: Hop) -> Tensor:
    """Apply a layer of `_make_conv` to a hop, with the edge weights or edge features that the layer supports.

    On a sampled subgraph, PyG's GCN and GIN would mistake the subgraph's degrees for those of the whole graph, so their
    sums are corrected here.
    """
    targets = hop.target_rows(x)
    if isinstance(conv, nn.Linear):
        return conv(targets)

    edge_values = {}
    if isinstance(conv, pyg.GCNConv):
        edge_values["edge_weight"] = hop.edge_weight
    elif isinstance(conv, pyg.GATConv | pyg.GINEConv):
        edge_values["edge_attr"] = hop.edge_attr

    if hop.cut is None:
        return conv(x, hop.edges, **edge_values)
    if isinstance(conv, pyg.GCNConv):
        return conv.lin(gcn_sum(x, hop.edges, hop.edge_weight, hop.cut)) + conv.bias
    if isinstance(conv, pyg.GINConv | pyg.GINEConv):
        neighbours = conv.propagate(hop.edges, x=(x, targets), **edge_values)
        return conv.nn(neighbours * hop.cut.scale.unsqueeze(1) + (1 + conv.eps) * targets)
    return conv((x, targets), hop.edges, **edge_values)


class Textbook(EuclideanStack):
    """A "gcn" or "gat" as its authors published it, without residuals, or an "mlp", which is also the base of APPNP.

    As a `Stack`, it applies the first layer's weights in `input_layer`, and the last layer's in `read`.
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
        self.depth = 0 if kind == "mlp" else num_layers
        self.dropout = nn.Dropout(dropout)
        self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)
        self.inner = nn.ModuleList(nn.Linear(hidden_channels, hidden_channels) for _ in range(num_layers - 2))
        self.read = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)
        self.num_layers = num_layers
        self.convs = nn.ModuleList()
        if kind == "gat":
            self.convs.extend(_make_conv(kind, hidden_channels, edge_dim, dropout) for _ in range(num_layers))
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def input_layer(self, x: Tensor) -> Tensor:
        x = self.input(x)
        if self.depth == 0:
            # An MLP has no layer that uses the edges, so all of it runs here.
            for layer in range(1, self.num_layers):
                x = self._before_aggregation(layer, x)
        return x

    def _before_aggregation(self, layer: int, x: Tensor) -> Tensor:
        """Apply a layer's activation, dropout and weights. `input_layer` and `read` have the first and last weights."""
        if layer == 0:
            return x
        x = self.dropout(x.relu())
        is_last = layer == self.num_layers - 1
        return x if is_last else self.inner[layer - 1](x)

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        x = self._before_aggregation(layer, x)
        if self.convs:
            return _apply_conv(self.convs[layer], x, hop)
        return gcn_sum(x, hop.edges, hop.edge_weight, hop.cut)


class HyperbolicGCN(Encoder):
    """HGCN or HyboNet: a linear layer into the space, a stack of `HGCNConv` or of `HyboNetConv`, and Eq. 15."""

    def __init__(
        self,
        layer_class: type[HGCNConv | HyboNetConv],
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
        self.space = space
        self.depth = num_layers
        self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)
        self.layers = nn.ModuleList(
            layer_class(hidden_channels, hidden_channels, space, "relu", dropout, share) for _ in range(num_layers)
        )
        self.output = None if out_channels is None else TangentOutput(hidden_channels, out_channels, space)

    def input_layer(self, x: Tensor) -> Tensor:
        """Map features to points, by a linear layer and `expmap0`."""
        return self.space.expmap0(hyperboloid.bound(self.input(x), MAX_TANGENT_NORM))

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        return self.layers[layer](x, hop.edges, hop.edge_weight, _cut=hop.cut)
