"""The base classes of the graph networks."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from hyperform.geometry import Space
from hyperform.models.propagation import propagated
from hyperform.nn.activation import reset_if_possible
from hyperform.nn.output import logmap0
from hyperform.ops.edges import edge_weights, prepare
from hyperform.ops.hops import Hop


class Stack(nn.Module, ABC):
    """A graph network whose layers can be run one at a time, each on its own sampled subgraph.

    Features pass through `input_layer`, and then through `apply_layer` once for each layer. A subclass also has
    `read`, a method or a module, which maps the last layer's result to the outputs.
    """

    depth: int  # the number of layers that use the edges
    steps = 0  # the number of steps of `propagation.propagated` that are applied to the outputs

    @abstractmethod
    def input_layer(self, x: Tensor) -> Tensor:
        """Map the nodes' features to the input of the first layer. This does not use the edges."""

    @abstractmethod
    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """Apply one layer, from a row for each of the hop's sources to a row for each of its targets."""

    def _encode(self, x: Tensor, graph: Hop) -> Tensor:
        """Apply `input_layer` and all layers, on one whole graph."""
        x = self.input_layer(x)
        for layer in range(self.depth):
            x = self.apply_layer(layer, x, graph)
        return x


class Encoder(Stack):
    """A network that maps each node to a point of its `space`, and computes its outputs from that point."""

    # PyG's own models have these attributes, and its tools read them.
    supports_edge_weight = True
    supports_edge_attr = True

    space: Space
    output: nn.Module | None

    def reset_parameters(self) -> None:
        for child in self.children():
            layers = child if isinstance(child, nn.ModuleList) else [child]
            for layer in layers:
                reset_if_possible(layer)

    def embed(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        """Map `[N, in_channels]` features, dense or sparse, to `[N, hidden_channels]` points of `self.space`."""
        edges = prepare(edge_index, (x.size(0), x.size(0)))
        return self._encode(x, Hop(edges, edge_weights(edge_index, edge_weight), edge_attr))

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """Return `[N, out_channels]` outputs or, without `out_channels`, `logmap0` of each node's point.

        `batch` and `batch_size` are accepted as in PyG's models, and ignored.
        """
        outputs = self.read(self.embed(x, edge_index, edge_weight, edge_attr))
        return propagated(outputs, edge_index, edge_weight, self.steps)

    def read(self, points: Tensor) -> Tensor:
        """Apply the output layer to any points of `self.space`, such as pooled ones. Without one, return `logmap0`."""
        return logmap0(self.space, points) if self.output is None else self.output(points)
