"""The default network."""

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
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.output import logmap0
from hyperform.ops import nodes
from hyperform.ops.edges import prepare, weights_of
from hyperform.ops.hops import Hop, trimmed

_INPUT_NORM = 2.0


class HKN(Encoder):
    """A hyperbolic kernel network: a linear layer into the space, a stack of `HKBlock`, and Eq. 15.

    It takes the arguments of PyG's `GCN`, and is called as that is. `to_hetero` converts it, in any space.

    Args:
        in_channels: The number of features, or -1 to take it from the first input.
        hidden_channels: The dimension of the space.
        num_layers: The number of blocks.
        out_channels: The number of outputs. Without it the output is `logmap0` of each node's point.
        dropout: Dropout on the features and in each block.
        act: The activation in each block.
        manifold: A space, or the name of a model.
        feature_dropout: Another rate for the features, such as 0 when they are few.
        norm: A normalisation of the coordinates that each convolution sees: a module, or its name as PyG knows it.
        act_first: Apply the activation before the norm.
        act_kwargs: The arguments of an activation that is given by name.
        norm_kwargs: Those of such a norm.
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
        act_kwargs: dict[str, Any] | None = None,
        norm_kwargs: dict[str, Any] | None = None,
        jk: str | None = None,
        **block_options: Any,
    ) -> None:
        super().__init__()
        self.in_channels, self.hidden_channels, self.num_layers = in_channels, hidden_channels, num_layers
        self.out_channels, self.depth = out_channels or hidden_channels, num_layers
        check_choice("jk", str(jk), ("None", "last", "cat", "max", "lstm"))
        self.space, rate = as_space(manifold), dropout if feature_dropout is None else feature_dropout
        lazy = in_channels == -1
        self.input = (
            LazyFeatureLayer(hidden_channels, rate) if lazy else FeatureLayer(in_channels, hidden_channels, rate)
        )

        def block() -> HKBlock:
            own = activation_resolver(act, **act_kwargs) if act_kwargs else act
            if norm is not None:
                own = _Normed(hidden_channels, own, act_first, norm, norm_kwargs or {})
            return HKBlock(hidden_channels, manifold=self.space, act=own, dropout=dropout, **block_options)

        self.blocks, self._has_norm = nn.ModuleList(block() for _ in range(num_layers)), norm is not None
        self.jk = None if jk in (None, "last") else JumpingKnowledge(jk, hidden_channels, num_layers)
        plain = not self.jk and (out_channels is not None or jk == "last")
        self.output = TangentOutput(hidden_channels, self.out_channels, self.space) if plain else None
        if self.jk:
            self.lin = nn.Linear(hidden_channels * (num_layers if jk == "cat" else 1), self.out_channels)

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
        """`[N, out_channels]`, or without `out_channels` the points' `logmap0`.

        The batch is for norms that work graph by graph. With the counts of `NeighborLoader`, each block leaves out
        what cannot reach the seed nodes, whose rows come first.
        """
        whole = Hop(edge_index, edge_weight, edge_attr)
        if isinstance(x, fx.Proxy):
            return self._traced(x, whole, batch)
        if num_sampled_nodes_per_hop is None and num_sampled_edges_per_hop is None:
            if self.jk is None and (batch is None or not self._has_norm):
                return super().forward(x, edge_index, edge_weight, edge_attr)
            edges = prepare(edge_index, (x.size(0), x.size(0)))
            hops = [Hop(edges, weights_of(edge_index, edge_weight), edge_attr)] * self.depth
        else:
            against = any(block.flow == "target_to_source" for block in self.blocks)
            hops = trimmed(whole, len(x), num_sampled_nodes_per_hop, num_sampled_edges_per_hop, self.depth, against)
        x, earlier = self.enter(x), []
        for block, hop in zip(self.blocks, hops, strict=True):
            if hop.cut is not None:
                x, batch = hop.own(x), None if batch is None else hop.own(batch)
            graphs = (batch, batch_size) if self._has_norm else ()
            x = block(x, hop.edges, hop.edge_attr, hop.edge_weight, _cut=hop.cut, _batch=graphs)
            earlier += [logmap0(self.space, x)] if self.jk else []
        if self.jk:
            return self.lin(self.jk([own[: len(x)] for own in earlier]))
        return propagated(self.read(x), edge_index, edge_weight, self.steps)

    def _traced(self, x: Any, whole: Hop, batch: Any) -> Tensor:
        """`forward` for `to_hetero`, which follows only calls of modules and of wrapped functions.

        It joins relations by arithmetic on the blocks' outputs. In Lorentz coordinates, any result is a point.
        Each copy of a layer gets its own curvature, so no other coordinates pass from one to the next.
        """
        x, layers = _bounded(self.space("_scale", self.input(x), 1)), []
        graphs = (batch, None) if self._has_norm else ()
        for block in self.blocks:
            layers.append(x := block(x, whole.edges, whole.edge_attr, whole.edge_weight, _batch=graphs, _lifted=True))
        if self.output:
            return self.output(x, _lifted=True)
        vectors = [self.space("logmap0", self.space("lower", own, own.dtype)) for own in (layers if self.jk else [x])]
        return self.lin(self.jk(vectors)) if self.jk else vectors[0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also takes a network that was pickled whole before it had jumping knowledge."""
        super().__setstate__(state if "_has_norm" in state else state | {"jk": None, "_has_norm": False})

    def enter(self, x: Tensor) -> Tensor:
        hidden = self.input(x)
        scaled = hidden if self.space._is_lifted(hidden) else self.space._scale(widen(hidden), 1)
        return self.space.lower(_bounded(scaled), result_type(hidden))

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        return self.blocks[layer](x, hop.edges, hop.edge_attr, hop.edge_weight, _cut=hop.cut)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, num_layers={self.num_layers})"


@fx.wrap
def _bounded(x: Tensor) -> Tensor:
    return nodes.bound(x, x.new_full((len(x), 1), _INPUT_NORM))


class _Normed(nn.Module):
    """A norm and an activation. The result starts at a norm of about 1, whatever the dimension."""

    act_first = by_graph = False

    def __init__(self, channels: int, act: Activation, act_first: bool, norm: Any, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.norm = (
            normalization_resolver(norm, channels, **arguments) if isinstance(norm, str) else copy.deepcopy(norm)
        )
        if isinstance(norm, str) and isinstance(self.norm, BatchNorm) and not arguments:
            self.norm.allow_single_element = True
        self.act, self.act_first, self.scale = Tau(act, 0.0), act_first, (2 / channels) ** 0.5
        self.by_graph = "batch" in inspect.signature(getattr(self.norm, "forward", self.norm)).parameters

    def reset_parameters(self) -> None:
        getattr(self.norm, "reset_parameters", lambda: None)()
        self.act.reset_parameters()

    def forward(self, x: Tensor, *batch: Any) -> Tensor:
        x = self.norm(self.act(x) if self.act_first else x, *(batch if self.by_graph else ()))
        return (x if self.act_first else self.act(x)) * self.scale
