"""Joining the relations of a heterogeneous graph inside the space."""

from typing import Any

from torch import Tensor, nn
from torch_geometric.nn import HeteroConv

from hyperform.geometry.spaces import Space, as_space


class HyperbolicHeteroConv(HeteroConv):
    """PyG's `HeteroConv`, with the centroid of a node's relations in place of their sum, which would leave a ball.

    Args:
        convs: A layer for each edge type.
        manifold: The space of their outputs, or the name of its model. The default is that of the first layer.

    >>> import torch
    >>> from hyperform.nn import HKBlock
    >>> edges = {("a", name, "a"): torch.tensor([[0], [1]]) for name in ("cites", "likes")}
    >>> conv = HyperbolicHeteroConv({kind: HKBlock(4, manifold="poincare") for kind in edges})
    >>> conv({"a": torch.rand(2, 4) / 2}, edges)["a"].shape
    torch.Size([2, 4])
    """

    def __init__(self, convs: dict[tuple[str, str, str], nn.Module], manifold: str | Space | None = None) -> None:
        super().__init__(convs, aggr=None)
        spaces = (module for module in self.modules() if isinstance(module, Space))
        self.space = as_space(manifold or next(spaces, "lorentz"))

    def forward(self, *arguments: Any, **keywords: Any) -> dict[str, Tensor]:
        return {kind: self.space.centroid(points) for kind, points in super().forward(*arguments, **keywords).items()}
