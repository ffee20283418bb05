"""Attention between points of the hyperboloid."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.geometry.precision import widen
from hyperform.nn.hkconv import HKConv
from hyperform.nn.lorentz import LorentzLinear, mirrored
from hyperform.ops.dense import summed_messages
from hyperform.ops.edges import Weighted, of_mask
from hyperform.ops.nodes import ambient, centroid

Cache = dict[str, Tensor]


class CentroidAttention(nn.Module):
    """HyboNet's attention: each head takes the weighted centroid of its values. See `HKAttention`."""

    value_scale = 10.0

    def __init__(self, channels: int, heads: int, residual: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        if min(channels, heads) < 1 or channels % heads:
            raise ValueError(f"channels must be a multiple of heads, not {channels} with {heads}.")
        self.channels, self.heads, self.residual = channels, heads, residual
        self.query, self.key = (LorentzLinear(channels, channels, heads=heads, scale=5.0) for _ in range(2))
        self.value = LorentzLinear(channels, channels, heads=heads, scale=self.value_scale)
        self.join = LorentzLinear(channels, channels, joins=heads, dropout=dropout)

    def reset_parameters(self) -> None:
        for part in self.children():
            part.reset_parameters()  # type: ignore[operator]

    def forward(
        self,
        x: Tensor,
        context: Tensor | None = None,
        causal: bool = False,
        padding_mask: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        for points in (x, x if context is None else context):
            if points.dim() != 3 or (points.size(0), points.size(2)) != (x.size(0), self.channels):
                raise ValueError(f"{self} needs [B, T, {self.channels}] points, with one B, not {list(points.shape)}.")
        with torch.autocast(x.device.type, enabled=False):
            x = x.to(self.join.log_scale.dtype)
            timed = ambient(x)
            own = self._heads(self.value, timed) if context is None else None
            keys, values = self._remembered(timed, context, own, {} if cache is None else cache)
            hidden = _hidden(x, keys.size(2), causal, padding_mask)
            # The squared Lorentzian distance is -2 - 2 <q, k>, and a softmax ignores the constant.
            queries = mirrored(self._heads(self.query, timed), 2 / math.sqrt(values.size(-1)))
            weights = (queries @ keys.mT + hidden.to(x.dtype) * (torch.finfo(x.dtype).min / 2)).softmax(-1)
            out = self._aggregate(timed, own, values, weights * ~hidden.all(-1, keepdim=True))
            return self.join(out.transpose(1, 2).flatten(2), x if self.residual else None)

    def _heads(self, layer: LorentzLinear, x: Tensor) -> Tensor:
        """`[B, T, 1 + channels]` -> `[B, heads, T, n]`. Here and below, `x` has its times."""
        return layer.of_ambient(x).unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()

    def _remembered(self, x: Tensor, context: Tensor | None, own: Tensor | None, cache: Cache) -> tuple[Tensor, Tensor]:
        """All keys, with their times, and values: a context's are made once, and a sequence's own grow."""
        if context is None or not cache:
            seen = x if context is None else ambient(context.to(x.dtype))
            new = {"keys": ambient(self._heads(self.key, seen))}
            new["values"] = self._heads(self.value, seen) if own is None else own
            cache.update({name: torch.cat([cache[name], new[name]], 2) for name in new} if cache else new)
        return cache["keys"], cache["values"]

    def _aggregate(self, x: Tensor, own: Tensor | None, values: Tensor, weights: Tensor) -> Tensor:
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
        - `x`: `[B, T, channels]`. `context`: `[B, S, channels]`, which is attended to in the place of `x`.
        - `causal`: No query sees a later position. The queries are the last T of the S positions.
        - `padding_mask`: `[B, S]`, True where a position is padding, whose point may be any finite one.
        - `cache`: A dictionary, at first empty, for decoding step by step: `x` is then the new positions alone, and
          `padding_mask` covers all so far. Its tensors have the batch first, so a search can reorder them.
        - Output: `[B, T, channels]`.

    >>> HKAttention(16, heads=2)(torch.randn(3, 5, 16), causal=True).shape
    torch.Size([3, 5, 16])
    """

    # Far from the origin, every v_j lies in much the same direction as seen from v_i.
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
        # The centroid of K unrelated maps would lie near the origin, so all start near the identity.
        maps: Any = self.conv.maps
        maps.weight.mul_(0.25)[:, :-1, 1:].diagonal(dim1=1, dim2=2).add_(1)
        maps.log_scale.fill_(math.log(6))

    def _aggregate(self, x: Tensor, own: Tensor | None, values: Tensor, weights: Tensor) -> Tensor:
        centres = self._heads(self.value, x) if own is None else own
        sources, targets, pairs = (part.flatten(0, 1) for part in (values, centres, weights))
        if x.is_cpu and self.conv.backend != "reference":
            out = centroid(summed_messages(self.conv._filter(), sources, targets, pairs))
        else:
            graph = Weighted(edges := of_mask(pairs > 0), None, pairs.flatten()[edges.order])
            ends = widen(sources.flatten(0, 1)), widen(targets.flatten(0, 1))
            out = self.conv._convolve(*ends, graph, x.dtype).to(x.dtype)
        return out.view(centres.shape)


def _hidden(x: Tensor, keys: int, causal: bool, padding_mask: Tensor | None) -> Tensor:
    """True where a query does not see a key. It broadcasts to `[B, heads, T, S]`."""
    hidden = torch.full((1, 1, x.size(1), keys), causal, device=x.device).triu(keys - x.size(1) + 1)
    if padding_mask is None:
        return hidden
    if padding_mask.shape != (x.size(0), keys) or padding_mask.dtype != torch.bool:
        found = f"{list(padding_mask.shape)} {padding_mask.dtype}"
        raise ValueError(f"padding_mask must be [{x.size(0)}, {keys}] booleans, one for each key, not {found}.")
    return hidden | padding_mask[:, None, None]
