"""Encoder-decoders for translation: the hyperbolic one of Chen et al. (2022) with either attention, and torch's own."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.nn.attention import Cache, CentroidAttention
from hyperform.nn.lorentz import LorentzLinear, mirrored
from hyperform.ops.entropy import linear_cross_entropy
from hyperform.ops.nodes import ambient

PAD, UNKNOWN, START, END = range(4)


class Caches(defaultdict[str, Cache]):
    """What a decoder remembers between steps, by layer."""

    def __init__(self) -> None:
        super().__init__(dict)
        self.length = 0

    def select(self, rows: Tensor) -> None:
        for cache in self.values():
            cache.update({name: tensor.index_select(0, rows) for name, tensor in cache.items()})


def sinusoids(start: int, like: Tensor) -> Tensor:
    """The vectors of `[B, T, d]`'s positions, counted from `start`."""
    _, count, width = like.shape
    column = torch.arange(width, device=like.device)
    angles = torch.arange(start, start + count, device=like.device)[:, None] * 1e-4 ** (column // 2 * 2 / width)
    return (angles + column % 2 * (math.pi / 2)).sin().to(like.dtype)


class Transformer(nn.Module):
    """One table of tokens serves the source, the translation and the logits."""

    def encode(self, source: Tensor) -> Tensor:
        """`[B, S]` tokens -> `[B, S, d]`."""
        raise NotImplementedError

    def decode(self, tokens: Tensor, memory: Tensor, padding: Tensor, caches: Caches | None = None) -> Tensor:
        """`[B, T]` tokens -> `[B, T, d]`. With `caches`, give one token at a time."""
        raise NotImplementedError

    def output(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The input, weight and bias of the linear map that gives the logits."""
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        return nn.functional.linear(*self.output(states))

    def loss(self, source: Tensor, target: Tensor, smoothing: float) -> Tensor:
        """The cross-entropy of each token of `target` after the first, summed."""
        present = target[:, 1:] != PAD
        states = self(source, target[:, :-1])[present]
        return linear_cross_entropy(*self.output(states), target[:, 1:][present], smoothing)

    def forward(self, source: Tensor, tokens: Tensor) -> Tensor:
        return self.decode(tokens, self.encode(source), source == PAD)


class _FeedForward(nn.Module):
    def __init__(self, width: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.widen, self.narrow = LorentzLinear(width, inner), LorentzLinear(inner, width, dropout=dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.narrow(self.widen(x).relu(), x)


class HyperbolicTransformer(Transformer):
    """Tokens are points, every layer maps points to points, and there is no layer norm."""

    point_parameters = ("tokens",)

    def __init__(
        self, size: int, width: int, layers: int, inner: int, dropout: float, attention: Callable[[], CentroidAttention]
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(size, width) * 0.5 / math.sqrt(width))
        self.bias = nn.Parameter(torch.zeros(size))
        self.place_source, self.place_target = (LorentzLinear(width, width, dropout=dropout) for _ in range(2))
        self.encoder: Any
        self.decoder: Any
        self.encoder, self.decoder = (
            nn.ModuleList(
                nn.ModuleList([*(attention() for _ in range(count)), _FeedForward(width, inner, dropout)])
                for _ in range(layers)
            )
            for count in (1, 2)
        )

    def _embed(self, place: LorentzLinear, tokens: Tensor, start: int = 0) -> Tensor:
        points = nn.functional.embedding(tokens, self.tokens)
        return place(points, sinusoids(start, points) / math.sqrt(points.size(2)))

    def encode(self, source: Tensor) -> Tensor:
        x = self._embed(self.place_source, source)
        for attend, feed in self.encoder:
            x = feed(attend(x, padding_mask=source == PAD))
        return x

    def decode(self, tokens: Tensor, memory: Tensor, padding: Tensor, caches: Caches | None = None) -> Tensor:
        caches = Caches() if caches is None else caches
        x = self._embed(self.place_target, tokens, caches.length)
        caches.length += tokens.size(1)
        for number, (attend, consult, feed) in enumerate(self.decoder):
            x = attend(x, causal=True, cache=caches[f"own {number}"])
            x = feed(consult(x, memory, padding_mask=padding, cache=caches[f"source {number}"]))
        return x

    def output(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The negated squared Lorentzian distances, 2 + 2 <x, token>, plus a bias."""
        return mirrored(states, 2), ambient(self.tokens), self.bias + 2


class EuclideanTransformer(Transformer):
    """torch's layers, with the norm first."""

    def __init__(self, size: int, width: int, layers: int, inner: int, dropout: float, heads: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(size, width) / math.sqrt(width))
        self.bias, self.dropout = nn.Parameter(torch.zeros(size)), nn.Dropout(dropout)
        self.encoder, self.decoder = (
            nn.ModuleList(kind(width, heads, inner, dropout, batch_first=True, norm_first=True) for _ in range(layers))
            for kind in (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)
        )
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def _embed(self, tokens: Tensor, start: int = 0) -> Tensor:
        x = nn.functional.embedding(tokens, self.tokens)
        return self.dropout(x * math.sqrt(x.size(2)) + sinusoids(start, x))

    def encode(self, source: Tensor) -> Tensor:
        x = self._embed(source)
        for layer in self.encoder:
            x = layer(x, src_key_padding_mask=source == PAD)
        return self.encoder_norm(x)

    def decode(self, tokens: Tensor, memory: Tensor, padding: Tensor, caches: Caches | None = None) -> Tensor:
        x = self._embed(tokens, 0 if caches is None else caches.length)
        later = tokens.new_ones(tokens.size(1), tokens.size(1), dtype=torch.bool).triu(1)
        for number, layer in enumerate(self.decoder):
            if caches is None:
                x = layer(x, memory, later, memory_key_padding_mask=padding, tgt_is_causal=True)
            else:
                x = _step(layer, x, memory, padding, caches[f"own {number}"])  # type: ignore[arg-type]
        if caches is not None:
            caches.length += 1
        return self.decoder_norm(x)

    def output(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return states, self.tokens, self.bias


def _step(layer: nn.TransformerDecoderLayer, x: Tensor, memory: Tensor, padding: Tensor, cache: Cache) -> Tensor:
    """The layer on one new position, since torch's own has no cache."""
    new = layer.norm1(x)
    cache["seen"] = seen = torch.cat([cache["seen"], new], 1) if cache else new
    x = x + layer.self_attn(new, seen, seen, need_weights=False)[0]
    x = x + layer.multihead_attn(layer.norm2(x), memory, memory, padding, need_weights=False)[0]
    return x + layer.linear2(layer.activation(layer.linear1(layer.norm3(x))))
