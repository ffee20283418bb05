"""The hyperbolic counterparts of PyG's `GCNConv`: a hyperbolic linear map, and then a mean over each neighbourhood."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type
from hyperform.geometry.spaces import Space, as_space
from hyperform.geometry.tracing import can_branch_on
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.aggregation import gcn_neighbourhoods, gcn_sum, shared_centroid
from hyperform.nn.convolution import _explainer_mask
from hyperform.nn.hkconv import GraphLayer
from hyperform.nn.maps import LinearMaps
from hyperform.ops.edges import Edges, edge_weights, prepare
from hyperform.ops.hops import Cut

# Tangent vectors are shrunk smoothly to below this norm, within which float32 can still distinguish points.
MAX_TANGENT_NORM = 8.0


class _GCNLayer(GraphLayer, ABC):
    """What `HGCNConv` and `HyboNetConv` share: their arguments, their linear map, and the checks of their input."""

    # The kind of the linear map, as `HyperbolicLinear` names it.
    linear: ClassVar[str]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: str | Space = "lorentz",
        act: Activation = None,
        dropout: float = 0.0,
        share: float = 1.0,
    ) -> None:
        super().__init__()
        if not 0 <= share <= 1:
            raise ValueError(f"share must lie in [0, 1], not {share}.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.share = share
        self.space = as_space(manifold)
        self.tau = Tau(act, dropout)
        self.maps = LinearMaps(self.linear, 1, in_channels, out_channels)

    def reset_parameters(self) -> None:
        self.maps.reset_parameters()
        self.tau.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, *, _cut: Cut | None = None
    ) -> Tensor:
        """Map `[N, in_channels]` points to `[N, out_channels]` points."""
        # `_cut` says that the edges are a sampled subgraph, whose targets are the first rows of `x`.
        if not isinstance(x, Tensor):
            raise ValueError(f"{self} does not support bipartite graphs, as PyG's GCNConv does not. Use HKConv.")
        if self.maps.is_lazy:
            self.maps.materialise(x.size(-1))
        width = self.maps.in_channels_of(self.maps.weight)
        if x.dim() != 2 or x.size(1) != width:
            raise ValueError(f"{self} needs [N, {width}] points, not {list(x.shape)}.")
        edges = prepare(edge_index, (x.size(0), x.size(0) if _cut is None else _cut.targets))
        weight = edges.reorder(self._edge_weights(edge_index, edge_weight), "edge_weight")
        mapped = self.maps(self.space)(self.space.lift(x), self.tau).squeeze(1)
        return self.space.lower(self._average(mapped, edges, weight, _cut), result_type(x))

    def _edge_weights(self, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor | None:
        """Return the given weights or the values of a sparse adjacency, times an explainer's mask."""
        weight = edge_weights(edge_index, edge_weight)
        if weight is not None and (weight.dim() != 1 or (can_branch_on(weight) and (weight < 0).any())):
            raise ValueError("edge_weight must be [E] weights that are not negative.")
        mask = _explainer_mask(self)
        if mask is None:
            return weight
        return mask if weight is None else mask * weight

    @abstractmethod
    def _average(self, points: Tensor, edges: Edges, weight: Tensor | None, cut: Cut | None) -> Tensor:
        """Average each target with its neighbourhood, in the coordinates of `Space.lift`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels})"


class HGCNConv(_GCNLayer):
    r"""The layer of "Hyperbolic Graph Convolutional Neural Networks" (Chami et al., 2019), without its attention.

    It applies the tangent linear map of `HyperbolicLinear`, and averages in the tangent space at the origin:

    .. math::
        h_j &= \exp_o(W \tau(\log_o x_j)) \oplus b \\
        x'_i &= \exp_o(\sum_j \hat A_{ij} \log_o h_j)

    :math:`\hat A` is the normalised adjacency of PyG's `GCNConv`, in which each node without a self loop gets one. The
    sum is shrunk smoothly to a norm below 8, so that float32 can hold the result. :math:`\tau` is the activation and
    dropout, which come before the map, so a layer applies the activation that the paper puts after the previous one.

    Args:
        in_channels: The dimension of the input space, or -1 to take it from the first input.
        out_channels: The dimension of the output space.
        manifold: A space, or its name.
        act: The activation in tau.
        dropout: The dropout in tau.
        share: The weight of the neighbourhood, against 1 - share for the node's own mapped point. The paper has 1.

    Shapes:
        - `x`: `[N, in_channels]` points. Output: `[N, out_channels]` points.
        - `edge_index`: `[2, E]`, or a sparse `[targets, sources]` matrix. `edge_weight`: `[E]`, not negative.

    >>> import torch
    >>> HGCNConv(8, 16)(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 16])
    """

    linear = "tangent"

    def _average(self, points: Tensor, edges: Edges, weight: Tensor | None, cut: Cut | None) -> Tensor:
        vectors = self.space.formulas.logmap0(points)
        neighbourhood_sum = gcn_sum(vectors, edges.index.long(), weight, cut)
        mean = vectors[: edges.counts[1]].lerp(neighbourhood_sum, self.share)
        return self.space.formulas.expmap0(hyperboloid.bound(mean, MAX_TANGENT_NORM))


class HyboNetConv(_GCNLayer):
    r"""The graph layer of "Fully Hyperbolic Neural Networks" (Chen et al., 2022), without its attention.

    It applies the spatial linear map of `HyperbolicLinear`, and takes the Lorentz centroid of each neighbourhood:

    .. math:: x'_i = \mathrm{centroid}_j(\mathrm{HLinear}(x_j); \hat A_{ij})

    :math:`\hat A` is the normalised adjacency of a GCN, after a self loop of weight 1 is added to every node.

    Args:
        in_channels: The dimension of the input space, or -1 to take it from the first input.
        out_channels: The dimension of the output space.
        manifold: A space, or its name.
        act: The activation before the linear map.
        dropout: The dropout before the linear map.
        share: The weight of the neighbourhood, against 1 - share for the node's own mapped point. The paper has 1.

    Shapes: as for `HGCNConv`.

    >>> import torch
    >>> HyboNetConv(8, 16)(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 16])
    """

    linear = "spatial"

    def _average(self, points: Tensor, edges: Edges, weight: Tensor | None, cut: Cut | None) -> Tensor:
        neighbourhoods = gcn_neighbourhoods(points, edges, weight, cut)
        return shared_centroid(self.space, points, points[: edges.counts[1]], neighbourhoods, self.share)
