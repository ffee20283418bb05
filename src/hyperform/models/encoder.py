"""What the graph networks have in common."""

from torch import Tensor, nn

from hyperform.geometry import Space
from hyperform.models.propagation import propagated
from hyperform.nn.output import logmap0
from hyperform.ops.edges import prepare, weights_of
from hyperform.ops.hops import Hop


class Stack(nn.Module):
    """A network whose layers can be run one at a time, each on its own part of a graph."""

    depth: int
    steps = 0  # of `propagation.propagated`, on its outputs

    def enter(self, x: Tensor) -> Tensor:
        """From nodes' features to what the first layer takes."""
        raise NotImplementedError

    def advance(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """One layer, from the hop's sources to its targets."""
        raise NotImplementedError

    def _encode(self, x: Tensor, whole: Hop) -> Tensor:
        x = self.enter(x)
        for layer in range(self.depth):
            x = self.advance(layer, x, whole)
        return x


class Encoder(Stack):
    """A network that places each node in a hyperbolic space, and reads its output from there."""

    # PyG's own models say this of themselves, and its tools ask.
    supports_edge_weight = supports_edge_attr = True

    space: Space
    output: nn.Module | None

    def reset_parameters(self) -> None:
        for child in self.children():
            for layer in child if isinstance(child, nn.ModuleList) else [child]:
                getattr(layer, "reset_parameters", lambda: None)()

    def embed(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        """`[N, in_channels]` features, dense or sparse -> `[N, hidden_channels]` points of `self.space`."""
        edges = prepare(edge_index, (x.size(0), x.size(0)))
        return self._encode(x, Hop(edges, weights_of(edge_index, edge_weight), edge_attr))

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """`[N, out_channels]`, or without `out_channels` the points' `logmap0`. The batch changes nothing."""
        outputs = self.read(self.embed(x, edge_index, edge_weight, edge_attr))
        return propagated(outputs, edge_index, edge_weight, self.steps)

    def read(self, points: Tensor) -> Tensor:
        """The output layer on any points of `self.space`, such as pooled ones."""
        return logmap0(self.space, points) if self.output is None else self.output(points)
