"""What the hyperbolic graph networks have in common."""

from torch import Tensor, nn

from hyperform.geometry import Space
from hyperform.ops.edges import Edges, prepare, weights_of


class Encoder(nn.Module):
    """A network that places each node in a hyperbolic space, and reads its output from there."""

    # PyG's own models say this of themselves, and its tools ask.
    supports_edge_weight = supports_edge_attr = True

    space: Space
    output: nn.Module | None

    def reset_parameters(self) -> None:
        for child in self.children():
            for layer in child if isinstance(child, nn.ModuleList) else [child]:
                getattr(layer, "reset_parameters", lambda: None)()

    def _encode(self, x: Tensor, edges: Edges, edge_attr: Tensor | None, edge_weight: Tensor | None) -> Tensor:
        raise NotImplementedError

    def embed(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """`[N, in_channels]` features, dense or sparse -> `[N, hidden_channels]` points of `self.space`."""
        edges = prepare(edge_index, (x.size(0), x.size(0)))
        return self._encode(x, edges, edge_attr, weights_of(edge_index, edge_weight))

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
        return self.read(self.embed(x, edge_index, edge_weight, edge_attr))

    def read(self, points: Tensor) -> Tensor:
        """The output layer on any points of `self.space`, such as pooled ones."""
        return self.space.logmap0(points) if self.output is None else self.output(points)
