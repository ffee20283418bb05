"""Transformers for translation: the hyperbolic one of Chen et al. (2022), and a Euclidean baseline."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from hyperform.nn.attention import Cache, CentroidAttention
from hyperform.nn.lorentz import LorentzLinear, minkowski_dual
from hyperform.ops.entropy import linear_cross_entropy
from hyperform.ops.nodes import ambient

# The ids of the special tokens.
PAD, UNKNOWN, START, END = range(4)


class Caches(defaultdict[str, Cache]):
    """The cache of each of a decoder's attention layers, by name. `length` counts the positions decoded so far."""

    def __init__(self) -> None:
        super().__init__(dict)
        self.length = 0

    def select(self, rows: Tensor) -> None:
        """Keep only these rows of the batch, in this order, as a beam search needs after each step."""
        for cache in self.values():
            cache.update({name: tensor.index_select(0, rows) for name, tensor in cache.items()})


def sinusoids(start: int, like: Tensor) -> Tensor:
    """Return the `[T, d]` sinusoidal encodings of the positions from `start` on, for a `[B, T, d]` tensor `like`."""
    _, length, width = like.shape
    column = torch.arange(width, device=like.device)
    positions = torch.arange(start, start + length, device=like.device)
    frequencies = 1e-4 ** (column // 2 * 2 / width)
    # The phase turns the sine of each odd column into a cosine.
    phases = column % 2 * (math.pi / 2)
    return (positions[:, None] * frequencies + phases).sin().to(like.dtype)


class Transformer(nn.Module, ABC):
    """An encoder-decoder in which the source, the target and the output layer share one table of token embeddings."""

    @abstractmethod
    def encode(self, source: Tensor) -> Tensor:
        """Map `[B, S]` source tokens to the `[B, S, d]` memory that the decoder attends to."""

    @abstractmethod
    def decode(self, tokens: Tensor, memory: Tensor, padding: Tensor, caches: Caches | None = None) -> Tensor:
        """Map `[B, T]` target tokens to `[B, T, d]` states. `padding` is `[B, S]`, and True where the source is padded.

        With `caches`, pass one new token at a time.
        """

    @abstractmethod
    def output(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the input, the weight and the bias of the linear map that gives the logits of these states."""

    def logits(self, states: Tensor) -> Tensor:
        """Map `[..., d]` states to `[..., vocabulary]` logits of the next token."""
        x, weight, bias = self.output(states)
        return nn.functional.linear(x, weight, bias)

    def loss(self, source: Tensor, target: Tensor, smoothing: float) -> Tensor:
        """Return the summed, label-smoothed cross-entropy of all tokens of `target` after the first, except padding."""
        labels = target[:, 1:]
        not_padding = labels != PAD
        states = self(source, target[:, :-1])[not_padding]
        x, weight, bias = self.output(states)
        return linear_cross_entropy(x, weight, bias, labels[not_padding], smoothing)

    def forward(self, source: Tensor, tokens: Tensor) -> Tensor:
        """Return the decoder's `[B, T, d]` states for `[B, S]` source tokens and `[B, T]` target tokens."""
        return self.decode(tokens, self.encode(source), source == PAD)


class _FeedForward(nn.Module):
    """Two Lorentz linear layers with a ReLU between them. The second adds the input as a residual."""

    def __init__(self, width: int, feed_forward_width: int, dropout: float) -> None:
        super().__init__()
        self.widen = LorentzLinear(width, feed_forward_width)
        self.narrow = LorentzLinear(feed_forward_width, width, dropout=dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.narrow(self.widen(x).relu(), added=x)


class _EncoderLayer(nn.ModuleList):
    """Self-attention and a feed-forward network. It is a list because stored weights are keyed by position."""

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        self_attention, feed_forward = self
        return feed_forward(self_attention(x, padding_mask=padding))


class _DecoderLayer(nn.ModuleList):
    """Causal self-attention, cross-attention and a feed-forward network. It is a list for the same reason."""

    def forward(self, x: Tensor, memory: Tensor, padding: Tensor, self_cache: Cache, cross_cache: Cache) -> Tensor:
        self_attention, cross_attention, feed_forward = self
        x = self_attention(x, causal=True, cache=self_cache)
        x = cross_attention(x, memory, padding_mask=padding, cache=cross_cache)
        return feed_forward(x)


class HyperbolicTransformer(Transformer):
    """A transformer in which tokens are points and every layer maps points to points. It has no layer norm.

    Args:
        vocabulary_size: The number of tokens.
        width: The dimension of the space.
        num_layers: The number of layers of the encoder, and of the decoder.
        feed_forward_width: The hidden dimension of the feed-forward networks.
        dropout: Dropout in the position layers and the feed-forward networks.
        attention: Creates one attention layer: a `CentroidAttention` for HyboNet, or an `HKAttention`.
    """

    point_parameters = ("tokens",)

    def __init__(
        self,
        vocabulary_size: int,
        width: int,
        num_layers: int,
        feed_forward_width: int,
        dropout: float,
        attention: Callable[[], CentroidAttention],
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(vocabulary_size, width) * 0.5 / math.sqrt(width))
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))
        # These two layers add the position encodings to the tokens' points.
        self.place_source = LorentzLinear(width, width, dropout=dropout)
        self.place_target = LorentzLinear(width, width, dropout=dropout)
        self.encoder = nn.ModuleList(
            _EncoderLayer([attention(), _FeedForward(width, feed_forward_width, dropout)]) for _ in range(num_layers)
        )
        self.decoder = nn.ModuleList(
            _DecoderLayer([attention(), attention(), _FeedForward(width, feed_forward_width, dropout)])
            for _ in range(num_layers)
        )

    def _embed(self, position_layer: LorentzLinear, tokens: Tensor, start: int = 0) -> Tensor:
        """Look up the tokens' points, and add the encodings of their positions, which are counted from `start`."""
        points = nn.functional.embedding(tokens, self.tokens)
        return position_layer(points, added=sinusoids(start, points) / math.sqrt(points.size(2)))

    def encode(self, source: Tensor) -> Tensor:
        x = self._embed(self.place_source, source)
        for layer in self.encoder:
            x = layer(x, source == PAD)
        return x

    def decode(self, tokens: Tensor, memory: Tensor, padding: Tensor, caches: Caches | None = None) -> Tensor:
        if caches is None:
            caches = Caches()
        x = self._embed(self.place_target, tokens, caches.length)
        caches.length += tokens.size(1)
        for number, layer in enumerate(self.decoder):
            x = layer(x, memory, padding, caches[f"self {number}"], caches[f"cross {number}"])
        return x

    def output(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A token's logit is its negated squared Lorentzian distance from the state, 2 + 2 <x, token>, plus a bias."""
        return minkowski_dual(states, 2), ambient(self.tokens), self.bias + 2


class EuclideanTransformer(Transformer):
    """A pre-norm transformer from torch's layers. The arguments are as for `HyperbolicTransformer`."""

    def __init__(
        self, vocabulary_size: int, width: int, num_layers: int, feed_forward_width: int, dropout: float, heads: int
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(vocabulary_size, width) / math.sqrt(width))
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.dropout = nn.Dropout(dropout)
        self.encoder = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, feed_forward_width, dropout, batch_first=True, norm_first=True)
            for _ in range(num_layers)
        )
        self.decoder = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, feed_forward_width, dropout, batch_first=True, norm_first=True)
            for _ in range(num_layers)
        )
        self.encoder_norm = nn.LayerNorm(width)
        self.decoder_norm = nn.LayerNorm(width)

    def _embed(self, tokens: Tensor, start: int = 0) -> Tensor:
        """Look up the tokens' vectors, and add the encodings of their positions, which are counted from `start`."""
        x = nn.functional.embedding(tokens, self.tokens)
        return self.dropout(x * math.sqrt(x.size(2)) + sinusoids(start, x))

    def encode(self, source: Tensor) -> Tensor:
        x = self._embed(source)
        for layer in self.encoder:
            x = layer(x, src_key_padding_mask=source == PAD)
        return self.encoder_norm(x)

    def decode(self, tokens: Tensor, memory: Tensor, padding: Tensor, caches: Caches | None = None) -> Tensor:
        if caches is None:
            x = self._embed(tokens)
            causal_mask = tokens.new_ones(tokens.size(1), tokens.size(1), dtype=torch.bool).triu(1)
            for layer in self.decoder:
                x = layer(x, memory, causal_mask, memory_key_padding_mask=padding, tgt_is_causal=True)
        else:
            x = self._embed(tokens, caches.length)
            for number, layer in enumerate(self.decoder):
                x = _decode_step(cast(nn.TransformerDecoderLayer, layer), x, memory, padding, caches[f"self {number}"])
            caches.length += 1
        return self.decoder_norm(x)

    def output(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return states, self.tokens, self.bias


def _decode_step(layer: nn.TransformerDecoderLayer, x: Tensor, memory: Tensor, padding: Tensor, cache: Cache) -> Tensor:
    """Apply a decoder layer to one new `[B, 1, d]` position, without dropout. torch's own `forward` has no cache."""
    query = layer.norm1(x)
    prefix = torch.cat([cache["prefix"], query], 1) if cache else query
    cache["prefix"] = prefix
    x = x + layer.self_attn(query, prefix, prefix, need_weights=False)[0]
    x = x + layer.multihead_attn(layer.norm2(x), memory, memory, padding, need_weights=False)[0]
    return x + layer.linear2(layer.activation(layer.linear1(layer.norm3(x))))
