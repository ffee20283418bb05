"""The hyperbolic kernel convolution, as a PyG layer."""

from collections.abc import Callable
from typing import NoReturn

from torch_geometric.nn import MessagePassing

from hyperform.nn.convolution import HKConvBase


class GraphLayer(MessagePassing):
    """The base of layers that PyG's explainers and `to_hetero` should treat as one hop of message passing.

    Those tools look for instances of `MessagePassing`. Its `propagate` is not used.
    """

    def __init__(self) -> None:
        super().__init__(aggr=None)

    def register_message_forward_hook(self, hook: Callable[..., object]) -> NoReturn:
        """Refuse the hook, which `to_hetero_with_bases` relies on and which would never be called."""
        raise NotImplementedError(
            f"{type(self).__name__} stores no messages for a hook to change. For to_hetero_with_bases, use to_hetero."
        )


class HKConv(HKConvBase, GraphLayer):
    r"""The convolution of "Hyperbolic Kernel Convolution: A Generic Framework" (Qu et al., 2024).

    Each neighbour :math:`x_j` is expressed relative to its centre :math:`x_i`, and mapped once for each kernel point
    :math:`\tilde x_k`. The results are averaged over the kernel points, and then over the neighbours:

    .. math::
        x_{jk} &= \mathrm{HLinear}_k(x_j \ominus x_i) \\
        x'_j &= \mathrm{MEAN}_k(x_{jk}; d(x_{jk}, \tilde x_k)) \\
        x'_i &= \mathrm{MEAN}_j(x'_j; w_j)

    The layer sees only relative positions, so its output loses the node's own position. To stack layers, use `HKBlock`.
    No self loops or reverse edges are added, and a node without neighbours maps to the origin.

    Args:
        in_channels: The dimension of the input space, -1 to take it from the first input, or a pair for sources and
            targets. The points of the smaller space are then padded with zeros.
        out_channels: The dimension of the output space.
        kernel_size: The number of kernel points.
        manifold: A space, or the name of a model: "lorentz", "poincare" or "klein". "euclidean" gives the flat twin.
        linear: "spatial" (Eq. 4) or "tangent" (Eq. 1 to 3).
        correlation: "self" (Eq. 10), or "point" (Eq. 9), which measures from :math:`x_j \ominus x_i`.
        aggr: "mean" (Eq. 11); "attention", whose weights are a softmax of a linear score of
            `logmap0` of :math:`x'_j`; or "gin" (Eq. 12), with a linear layer before the mean and one after.
        relative: False is the "direct" ablation of Appendix E, which maps :math:`x_j` itself.
        act: An activation of the relative feature. On the CPU, the fused kernel supports "relu", "leaky_relu", "elu",
            "tanh", "sigmoid" and "silu". Other activations and other devices take the reference.
        dropout: Dropout of the relative feature, with a mask for each edge.
        edge_dim: The size of edge features, which are mapped linearly and added to each map's vector and gate.
        cached: Whether to reuse the edges of the first call, for training on one fixed graph.
        backend: "auto", "reference", or "fused", which raises if it does not support the options or the device.
        kernel: "optimal" (Eq. 5), or the ablations "random" (wrapped normal) and "trainable".
        kernel_radius: The distance of the farthest optimal kernel point from the origin, at curvature -1.
        flow: "source_to_target", or "target_to_source" to send messages against the edges.

    Shapes:
        - `x`: `[N, in_channels]` points, or a pair of source and target points. Targets of None lie at the origin.
        - `edge_index`: `[2, E]`, or a sparse `[targets, sources]` matrix, whose values are weights.
        - `edge_attr`: `[E, edge_dim]`. `edge_weight`: `[E]`, not negative. `size`: the numbers of sources and targets.
        - Output: `[targets, out_channels]` points.

    >>> import torch
    >>> conv = HKConv(8, 16, kernel_size=4)
    >>> conv(torch.randn(3, 8), torch.tensor([[0, 1, 2], [1, 2, 0]])).shape
    torch.Size([3, 16])
    """
