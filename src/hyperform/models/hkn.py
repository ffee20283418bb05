"""The hyperbolic kernel network, which is a stack of `HKBlock`."""

import copy
import inspect
from typing import Any

from torch import Tensor, fx, nn
from torch_geometric.nn import BatchNorm, JumpingKnowledge
from torch_geometric.nn.resolver import activation_resolver, normalization_resolver

from hyperform.errors import check_choice
from hyperform.geometry import Space
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import as_space
from hyperform.models.encoder import Encoder
from hyperform.models.inputs import FeatureLayer, LazyFeatureLayer
from hyperform.models.propagation import propagated
from hyperform.nn import HKBlock, TangentOutput
from hyperform.nn.activation import Activation, Tau, bound_norm, reset_if_possible
from hyperform.nn.output import logmap0
from hyperform.ops.edges import edge_weights, prepare
from hyperform.ops.hops import Hop, trimmed_hops

# The first block's input stays below this norm, whatever the scale of the features.
_MAX_INPUT_NORM = 2.0


class HKN(Encoder):
    """A hyperbolic kernel network: a linear layer into the space, a stack of `HKBlock`, and Eq. 15.

    Its constructor and its `forward` take the arguments of PyG's `GCN`. `to_hetero` can convert it, in any space.

    Args:
        in_channels: The number of features, or -1 to take it from the first input.
        hidden_channels: The dimension of the space.
        num_layers: The number of blocks.
        out_channels: The number of outputs. Without it the output is `logmap0` of each node's point.
        dropout: Dropout on the features and in each block.
        act: The activation in each block.
        manifold: A space, or its name. "euclidean" gives the network's Euclidean twin.
        feature_dropout: A different dropout rate for the features, such as 0 when there are few of them.
        norm: A normalisation of each convolution's input: a module, or a name that PyG's resolver accepts.
        act_first: Whether to apply the activation before the norm.
        act_kwargs: The arguments of an activation that is given by name.
        norm_kwargs: The arguments of a norm that is given by name.
        jk: "last", "cat", "max" or "lstm": jumping knowledge over each block's `logmap0`, and then a linear layer.
            `read` then has no output layer.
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
        norm: str | nn.Module | None = None,
        *,
        act_first: bool = False,
        act_kwargs: dict[str, object] | None = None,
        norm_kwargs: dict[str, object] | None = None,
        jk: str | None = None,
        **block_options: Any,
    ) -> None:
        super().__init__()
        check_choice("jk", str(jk), ("None", "last", "cat", "max", "lstm"))
        self.in_channels = in_channels
        self.hidden_channels = hidden_channels
        self.num_layers = num_layers
        self.out_channels = out_channels or hidden_channels
        self.depth = num_layers
        self._has_norm = norm is not None
        self.space = as_space(manifold)

        if feature_dropout is None:
            feature_dropout = dropout
        self.input: FeatureLayer
        if in_channels == -1:
            self.input = LazyFeatureLayer(hidden_channels, feature_dropout)
        else:
            self.input = FeatureLayer(in_channels, hidden_channels, feature_dropout)

        self.blocks = nn.ModuleList()
        for _ in range(num_layers):
            block_act = activation_resolver(act, **act_kwargs) if act_kwargs else act
            if norm is not None:
                block_act = _NormAndActivation(hidden_channels, block_act, act_first, norm, norm_kwargs or {})
            self.blocks.append(
                HKBlock(hidden_channels, manifold=self.space, act=block_act, dropout=dropout, **block_options)
            )

        self.jk = None
        self.output = None
        if jk not in (None, "last"):
            self.jk = JumpingKnowledge(jk, hidden_channels, num_layers)
            jk_channels = hidden_channels * num_layers if jk == "cat" else hidden_channels
            self.lin = nn.Linear(jk_channels, self.out_channels)
        elif out_channels is not None or jk == "last":
            self.output = TangentOutput(hidden_channels, self.out_channels, self.space)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        num_sampled_nodes_per_hop: list[int] | None = None,
        num_sampled_edges_per_hop: list[int] | None = None,
    ) -> Tensor:
        """Return `[N, out_channels]` outputs or, without `out_channels`, `logmap0` of each node's point.

        `batch` and `batch_size` are for norms that treat each graph separately. Given the `num_sampled_*` counts of a
        `NeighborLoader`, each block skips the nodes and edges that cannot reach the seed nodes, whose rows come first.
        """
        if _is_traced(x):
            hops = [Hop(edge_index, edge_weight, edge_attr, batch=batch)] * self.depth
        elif num_sampled_nodes_per_hop is None and num_sampled_edges_per_hop is None:
            edges = prepare(edge_index, (x.size(0), x.size(0)))
            weights = edge_weights(edge_index, edge_weight)
            hops = [Hop(edges, weights, edge_attr, batch=batch, batch_size=batch_size)] * self.depth
        else:
            hops = trimmed_hops(
                edge_index,
                edge_weight,
                edge_attr,
                num_nodes=x.size(0),
                nodes_per_hop=num_sampled_nodes_per_hop,
                edges_per_hop=num_sampled_edges_per_hop,
                num_layers=self.depth,
                reverse_flow=any(block.flow == "target_to_source" for block in self.blocks),
            )
            if batch is not None:
                hops = [hop._replace(batch=hop.target_rows(batch), batch_size=batch_size) for hop in hops]

        x = self.input_layer(x)
        layer_outputs = []
        for layer, hop in enumerate(hops):
            x = self.apply_layer(layer, hop.target_rows(x), hop)
            if self.jk is not None:
                layer_outputs.append(self._logmap0(x))

        if self.jk is not None:
            return self.lin(self.jk([hops[-1].target_rows(output) for output in layer_outputs]))
        return propagated(self.read(x), edge_index, edge_weight, self.steps)

    def input_layer(self, x: Tensor) -> Tensor:
        """Map features to points, by a linear layer whose bounded output is read as Lorentz coordinates."""
        hidden = self.input(x)
        if _is_traced(x):
            return _bound_input(self.space("_scale", hidden, 1))
        scaled = hidden if self.space._kernels_accept(hidden) else self.space._scale(widen(hidden), 1)
        return self.space.lower(_bound_input(scaled), result_type(hidden))

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """Apply one block."""
        norm_arguments = (hop.batch, hop.batch_size) if self._has_norm and hop.batch is not None else ()
        return self.blocks[layer](
            x,
            hop.edges,
            edge_attr=hop.edge_attr,
            edge_weight=hop.edge_weight,
            _cut=hop.cut,
            _batch=norm_arguments,
            _lifted=_is_traced(x),
        )

    def read(self, points: Tensor) -> Tensor:
        """Apply the output layer to any points of `self.space`, such as pooled ones. Without one, return `logmap0`."""
        if self.output is None:
            return self._logmap0(points)
        return self.output(points, _lifted=True) if _is_traced(points) else self.output(points)

    def _logmap0(self, x: Tensor) -> Tensor:
        """Return `logmap0` in `self.space` of a block's output."""
        if _is_traced(x):
            return self.space("logmap0", self.space("lower", x, x.dtype))
        return logmap0(self.space, x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, num_layers={self.num_layers})"


def _is_traced(x: Tensor) -> bool:
    """Return whether `to_hetero` is tracing the network with `torch.fx`, which changes two things.

    - The trace records only calls of modules and of wrapped functions, so the space is called as a module.
    - Points pass between the layers in Lorentz coordinates at curvature -1. `to_hetero` combines edge types by
      arithmetic on the blocks' outputs, and in those coordinates any result is a point. It also gives each copy of a
      layer its own curvature, so the coordinates of one copy's space would not be valid in the next.
    """
    return isinstance(x, fx.Proxy)


@fx.wrap
def _bound_input(x: Tensor) -> Tensor:
    """Shrink each row smoothly to a norm below `_MAX_INPUT_NORM`."""
    return bound_norm(x, _MAX_INPUT_NORM)


class _NormAndActivation(nn.Module):
    """A normalisation and an activation, scaled so that the output's norm starts near 1 in any dimension."""

    def __init__(
        self, channels: int, act: Activation, act_first: bool, norm: str | nn.Module, norm_kwargs: dict[str, object]
    ) -> None:
        super().__init__()
        if isinstance(norm, str):
            self.norm = normalization_resolver(norm, channels, **norm_kwargs)
            if isinstance(self.norm, BatchNorm) and not norm_kwargs:
                self.norm.allow_single_element = True
        else:
            self.norm = copy.deepcopy(norm)
        self.act = Tau(act, 0.0)
        self.act_first = act_first
        self.scale = (2 / channels) ** 0.5
        norm_function = getattr(self.norm, "forward", self.norm)
        self.norm_takes_batch = "batch" in inspect.signature(norm_function).parameters

    def reset_parameters(self) -> None:
        reset_if_possible(self.norm)
        self.act.reset_parameters()

    def forward(self, x: Tensor, *batch_arguments: Tensor | int | None) -> Tensor:
        """`batch_arguments` are `batch` and `batch_size`, or nothing."""
        if self.act_first:
            x = self.act(x)
        x = self.norm(x, *batch_arguments) if self.norm_takes_batch else self.norm(x)
        if not self.act_first:
            x = self.act(x)
        return x * self.scale
