"""What one layer of a network is given of a graph: all of it, or the part around some of its nodes."""

from typing import NamedTuple

from torch import Tensor

from hyperform.ops.edges import Adjacency


class Cut(NamedTuple):
    """What a part must know of its whole graph, to weigh its edges as the whole does."""

    targets: int  # the nodes whose result is wanted, which are the first of the sources
    scale: Tensor  # [targets]: how many of its edges each one that was drawn stands for
    incoming: Tensor  # [sources]: the weight of all their edges in
    outgoing: Tensor  # [sources]: and out
    loop: Tensor  # [sources]: the weight of their edge to themselves, or NaN


class Hop(NamedTuple):
    edges: Adjacency
    edge_weight: Tensor | None
    edge_attr: Tensor | None
    cut: Cut | None = None

    def own(self, x: Tensor) -> Tensor:
        """The targets' rows among the sources'."""
        return x if self.cut is None else x[: self.cut.targets]
