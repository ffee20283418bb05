"""The transformers for translation: hkn, hybonet and the Euclidean baseline."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.recipes.base import Shape, field_defaults
from hyperform.recipes.network import NetworkRecipe, NetworkSettings
from hyperform.schema import Values

if TYPE_CHECKING:
    from hyperform.models.transformer import Transformer
    from hyperform.nn.attention import CentroidAttention
    from hyperform.training.loop import Epoch, ShowBar, Store

_TRAINING: Values = {
    **{"batch_size": 1024, "epochs": 16, "patience": 10, "average": 1.0},
    **{"lr": 0.008, "weight_decay": 0.0, "warmup": 0.1, "clip": 0.5},
}


@dataclass(frozen=True, kw_only=True)
class TransformerSettings(NetworkSettings):
    hidden: int = 64
    layers: int = 3
    dropout: float = 0.1
    heads: int = 4
    feed_forward: int = 256

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise InputError(f"--hidden {self.hidden} must be a multiple of --heads {self.heads}.")

    def sizes(self, shape: Shape) -> tuple[int, int, int, int, float]:
        return shape.in_channels, self.hidden, self.layers, self.feed_forward, self.dropout


class EuclideanTranslator(NetworkRecipe):
    tasks = ("translation",)
    scope = "transformer is a baseline for translation, and takes --source and --translation."
    settings_class: type = TransformerSettings
    baseline = True

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        return field_defaults(self.settings_class) | _TRAINING

    def search_space(self, defaults: Values) -> Values:
        space = super().search_space(defaults)
        return space | {"hidden": [width for width in space["hidden"] if width % defaults["heads"] == 0]}

    def build(self, settings: TransformerSettings, shape: Shape) -> Transformer:
        from hyperform.models.transformer import EuclideanTransformer

        return EuclideanTransformer(*settings.sizes(shape), settings.heads)

    def weights(self, settings: Any, features: int) -> float:
        """A layer of the encoder and one of the decoder have three attentions and two feed-forward blocks."""
        attention = 4 * settings.hidden + getattr(settings, "kernel_size", 0) * settings.hidden // settings.heads**2
        return settings.hidden * settings.layers * (3 * attention + 4 * settings.feed_forward)

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        # Adam moves a vector by the rate in each coordinate, and Riemannian Adam moves a point by the rate in all.
        schedule = replace(settings.schedule, point_factor=math.sqrt(settings.hidden) / 2)
        return super().fit(network, objective, replace(settings, schedule=schedule), store, show)


class HyboNetTranslator(EuclideanTranslator):
    def attention(self, settings: Any) -> Callable[..., CentroidAttention]:
        from hyperform.nn.attention import CentroidAttention

        return CentroidAttention

    def build(self, settings: TransformerSettings, shape: Shape) -> Transformer:
        from hyperform.models.transformer import HyperbolicTransformer

        sizes = settings.hidden, settings.heads
        attention = partial(self.attention(settings), *sizes, residual=True, dropout=settings.dropout)
        return HyperbolicTransformer(*settings.sizes(shape), attention)


@dataclass(frozen=True, kw_only=True)
class HKTransformerSettings(TransformerSettings):
    kernel_size: int = 4


class HKNTranslator(HyboNetTranslator):
    settings_class = HKTransformerSettings
    baseline = False

    def attention(self, settings: HKTransformerSettings) -> Callable[..., CentroidAttention]:
        from hyperform.nn.attention import HKAttention

        return partial(HKAttention, kernel_size=settings.kernel_size)
