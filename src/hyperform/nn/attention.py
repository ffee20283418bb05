"""Attention between points of the hyperboloid."""

import math

import torch
from torch import Tensor, nn

from hyperform.geometry.precision import widen
from hyperform.nn.hkconv import HKConv
from hyperform.nn.lorentz import LorentzLinear, minkowski_dual
from hyperform.ops.dense import summed_messages
from hyperform.ops.edges import WeightedEdges, edges_from_mask
from hyperform.ops.nodes import ambient, centroid

# The keys and values that one attention layer keeps between decoding steps.
Cache = dict[str, Tensor]


class CentroidAttention(nn.Module):
    """HyboNet's attention (Chen et al., 2022), in which each head takes the weighted centroid of its values.

    `HKAttention` documents the arguments and the shapes.
    """

    # The initial bound on the norm of the values.
    value_scale = 10.0

    def __init__(self, channels: int, heads: int, residual: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        if min(channels, heads) < 1 or channels % heads:
            raise ValueError(f"channels must be a multiple of heads, not {channels} with {heads}.")
        self.channels = channels
        self.heads = heads
        self.residual = residual
        self.query = LorentzLinear(channels, channels, heads=heads, scale=5.0)
        self.key = LorentzLinear(channels, channels, heads=heads, scale=5.0)
        self.value = LorentzLinear(channels, channels, heads=heads, scale=self.value_scale)
        self.join = LorentzLinear(channels, channels, in_points=heads, dropout=dropout)

    def reset_parameters(self) -> None:
        for layer in (self.query, self.key, self.value, self.join):
            layer.reset_parameters()

    def forward(
        self,
        x: Tensor,
        context: Tensor | None = None,
        causal: bool = False,
        padding_mask: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """Let each position of `x` attend to the positions of `context`, or by default to those of `x`."""
        for points in (x, x if context is None else context):
            if points.dim() != 3 or (points.size(0), points.size(2)) != (x.size(0), self.channels):
                raise ValueError(f"{self} needs [B, T, {self.channels}] points, with one B, not {list(points.shape)}.")
        with torch.autocast(x.device.type, enabled=False):
            x = x.to(self.join.log_scale.dtype)
            x_ambient = ambient(x)
            x_values = self._project_heads(self.value, x_ambient) if context is None else None
            keys, values = self._keys_and_values(x_ambient, context, x_values, {} if cache is None else cache)
            mask = _attention_mask(x, keys.size(2), causal, padding_mask)

            # The squared Lorentzian distance is -2 - 2 <q, k>, and the softmax ignores the constant.
            queries = minkowski_dual(self._project_heads(self.query, x_ambient), 2 / math.sqrt(values.size(-1)))
            scores = queries @ keys.mT + mask.to(x.dtype) * (torch.finfo(x.dtype).min / 2)
            sees_any_key = ~mask.all(-1, keepdim=True)
            weights = scores.softmax(-1) * sees_any_key

            out = self._aggregate(x_ambient, x_values, values, weights)
            return self.join(out.transpose(1, 2).flatten(2), x if self.residual else None)

    def _project_heads(self, layer: LorentzLinear, x_ambient: Tensor) -> Tensor:
        """Apply a layer to ambient vectors, and separate its heads: `[B, T, 1 + channels]` -> `[B, heads, T, n]`."""
        return layer.forward_ambient(x_ambient).unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()

    def _keys_and_values(
        self, x_ambient: Tensor, context: Tensor | None, x_values: Tensor | None, cache: Cache
    ) -> tuple[Tensor, Tensor]:
        """Return the `[B, heads, S, 1 + n]` ambient keys and the `[B, heads, S, n]` values, and cache them.

        In cross-attention, they are computed from the context once. In self-attention, those of the new positions are
        appended to the cached ones, and `x_values` holds the new values.
        """
        if context is None or not cache:
            attended = x_ambient if context is None else ambient(context.to(x_ambient.dtype))
            keys = ambient(self._project_heads(self.key, attended))
            values = self._project_heads(self.value, attended) if x_values is None else x_values
            if cache:
                keys = torch.cat([cache["keys"], keys], 2)
                values = torch.cat([cache["values"], values], 2)
            cache.update(keys=keys, values=values)
        return cache["keys"], cache["values"]

    def _aggregate(self, x_ambient: Tensor, x_values: Tensor | None, values: Tensor, weights: Tensor) -> Tensor:
        """Combine the values under the `[B, heads, T, S]` weights, to `[B, heads, T, n]` points.

        The first two arguments describe the queries' own positions, for `HKAttention`. `x_values` is None if those
        positions' values have not been computed.
        """
        return centroid(weights @ ambient(values))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, heads={self.heads})"


class HKAttention(CentroidAttention):
    r"""Attention whose values are aggregated by `HKConv` (Qu et al., 2024, Appendix G).

    In each head, of dimension n, with :math:`d^2` the squared Lorentzian distance:

    .. math::
        w_{ij} &= \mathrm{softmax}_j(-d^2(q_i, k_j) / \sqrt n) \\
        \mu_i &= \mathrm{HKConv}(\{v_j \ominus v_i\}_j; w_{ij})

    The convolution is that of Eq. 9, and the heads share it. With a `context`, :math:`v_i` is the value of the query's
    own position. A linear layer joins the heads. Points are in Lorentz coordinates at curvature -1.

    Args:
        channels: The dimension of the space, a multiple of `heads`.
        heads: The number of heads.
        kernel_size: The number of kernel points.
        residual: Add the input inside the joining layer, before its rescaling. To stack the layer, set this.
        dropout: Dropout of the joined vector.
        backend: As for `HKConv`.

    Shapes:
        - `x`: `[B, T, channels]`. `context`: `[B, S, channels]`, which is attended to instead of `x`.
        - `causal`: No query sees a later position. The queries are the last T of the S positions.
        - `padding_mask`: `[B, S]`, True where a position is padding, which may hold any finite point.
        - `cache`: A dictionary, at first empty, for decoding step by step: `x` is then the new positions alone, and
          `padding_mask` covers all positions so far. Its tensors have the batch first, so that a beam search can
          reorder them.
        - Output: `[B, T, channels]`.

    >>> HKAttention(16, heads=2)(torch.randn(3, 5, 16), causal=True).shape
    torch.Size([3, 5, 16])
    """

    # The values start near the origin. Far from it, every v_j would lie in almost the same direction from v_i.
    value_scale = 1.0

    def __init__(
        self,
        channels: int,
        heads: int,
        kernel_size: int = 4,
        residual: bool = False,
        dropout: float = 0.0,
        backend: str = "auto",
    ) -> None:
        super().__init__(channels, heads, residual, dropout)
        self.conv = HKConv(channels // heads, channels // heads, kernel_size, correlation="point", backend=backend)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.conv.reset_parameters()
        # The centroid of K unrelated maps would lie near the origin, so all maps start near the identity.
        maps = self.conv.maps
        maps.weight.mul_(0.25)
        spatial_block = maps.weight[:, :-1, 1:]  # without the gate's row and the time's column
        spatial_block.diagonal(dim1=1, dim2=2).add_(1)
        assert maps.log_scale is not None
        maps.log_scale.fill_(math.log(6))

    def _aggregate(self, x_ambient: Tensor, x_values: Tensor | None, values: Tensor, weights: Tensor) -> Tensor:
        """Convolve the values, with each head of each sequence as a complete graph from its keys to its queries."""
        centres = self._project_heads(self.value, x_ambient) if x_values is None else x_values
        sources = values.flatten(0, 1)
        targets = centres.flatten(0, 1)
        pair_weights = weights.flatten(0, 1)
        if x_ambient.is_cpu and self.conv.backend != "reference":
            out = centroid(summed_messages(self.conv._filter(), sources, targets, pair_weights))
        else:
            # There is no dense kernel here, so list the pairs that have any weight as edges.
            edges = edges_from_mask(pair_weights > 0)
            graph = WeightedEdges(edges, weight=pair_weights.flatten()[edges.order])
            dtype = x_ambient.dtype
            out = self.conv._convolve(widen(sources.flatten(0, 1)), widen(targets.flatten(0, 1)), graph, dtype).to(
                dtype
            )
        return out.view(centres.shape)


def _attention_mask(x: Tensor, num_keys: int, causal: bool, padding_mask: Tensor | None) -> Tensor:
    """Return a mask that is True where a query must not attend to a key. It broadcasts to `[B, heads, T, S]`."""
    mask = torch.full((1, 1, x.size(1), num_keys), causal, device=x.device).triu(num_keys - x.size(1) + 1)
    if padding_mask is None:
        return mask
    if padding_mask.shape != (x.size(0), num_keys) or padding_mask.dtype != torch.bool:
        received = f"{list(padding_mask.shape)} {padding_mask.dtype}"
        raise ValueError(f"padding_mask must be [{x.size(0)}, {num_keys}] booleans, one for each key, not {received}.")
    return mask | padding_mask[:, None, None]
