"""A layer for heterogeneous graphs that combines the edge types without leaving the space."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch_geometric.nn import HeteroConv

from hyperform.geometry.spaces import Space, as_space

EdgeType = tuple[str, str, str]


class HyperbolicHeteroConv(HeteroConv):
    """PyG's `HeteroConv`, but combining the outputs of a node's edge types by their centroid.

    Their sum could lie outside the Poincare ball or the Klein model.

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

    def __init__(self, convs: dict[EdgeType, nn.Module], manifold: str | Space | None = None) -> None:
        super().__init__(convs, aggr=None)
        spaces = (module for module in self.modules() if isinstance(module, Space))
        self.space = as_space(manifold or next(spaces, "lorentz"))

    def forward(
        self, *arguments: Mapping[str, object] | Mapping[EdgeType, object], **keywords: Any
    ) -> dict[str, Tensor]:
        """Take the arguments of `HeteroConv.forward`, and return the new points of each node type."""
        # With `aggr=None`, PyG stacks the outputs to `[N, edge types, n]`.
        stacked = super().forward(*arguments, **keywords)
        return {node_type: self.space.centroid(points) for node_type, points in stacked.items()}
