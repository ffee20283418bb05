"""The options of the translators: hkn, hybonet, and the Euclidean transformer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.network.options import GradientOptions
from hyperform.learners.options import Options, Workload
from hyperform.options import OptionValues
from hyperform.training.settings import Schedule

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile
    from hyperform.models.transformer import Transformer
    from hyperform.nn.attention import CentroidAttention

_NETWORK: OptionValues = {"hidden": 64, "layers": 3, "dropout": 0.1}
_TRAINING: OptionValues = {"epochs": 16, "patience": 10, "lr": 0.008, "weight_decay": 0.0, "average": 1.0}
# The bytes that training keeps for each coordinate of a token in each layer.
_TOKEN_BYTES = 90


class TranslatorOptions(GradientOptions):
    """The options that all translators have. This class builds torch's Euclidean transformer."""

    is_baseline = True

    batch_size: int = Field(1024, ge=1, description="The tokens in a batch, over all devices. Default: 1024.")
    vocabulary: int = Field(
        4000, ge=5, le=10**6, description="The most subword pieces, for both languages together. Default: 4000."
    )
    max_length: int = Field(256, ge=1, le=2048, description="The most subword pieces in a sentence. Default: 256.")
    heads: int = Field(4, ge=1, description="The number of attention heads. Default: 4.")
    feed_forward: int = Field(256, ge=1, description="The width of the feed-forward block. Default: 256.")
    warmup: float = Field(
        0.1, ge=0, le=1, description="The share of all steps in which the learning rate rises to --lr. Default: 0.1."
    )
    clip: float = Field(0.5, ge=0, description="Clip the gradient to this norm; 0 does not clip. Default: 0.5.")
    label_smoothing: float = Field(
        0.1, ge=0, lt=1, description="The share of each target's probability that goes to all pieces. Default: 0.1."
    )
    beam: int = Field(4, ge=1, le=64, description="The number of hypotheses that the beam search keeps. Default: 4.")
    bleu_tokenizer: Literal["13a", "none", "intl", "zh", "char"] = Field(
        description="How BLEU splits text into words. Pass none for text that is already tokenised. Default: 13a."
    )

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        hidden, heads = given.get("hidden", _NETWORK["hidden"]), given.get("heads", cls.model_fields["heads"].default)
        if hidden % heads:
            raise InputError(f"--hidden {hidden} must be a multiple of --heads {heads}.")
        return _NETWORK | _TRAINING

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.translator.learner import Translator

        return Translator

    def build(self, pieces: int) -> Transformer:
        """Make an untrained network for a vocabulary of so many pieces."""
        from hyperform.models.transformer import EuclideanTransformer

        return EuclideanTransformer(pieces, self.hidden, self.layers, self.feed_forward, self.dropout, self.heads)

    def schedule(self, validated: bool) -> Schedule:
        # Adam moves each coordinate of a vector by the rate, whereas Riemannian Adam moves a whole point that far.
        point_factor = math.sqrt(self.hidden) / 2
        return replace(super().schedule(validated), warmup=self.warmup, clip=self.clip, point_factor=point_factor)

    def search_space(self, profile: Profile) -> OptionValues:
        space = super().search_space(profile)
        return space | {"hidden": [width for width in space["hidden"] if width % self.heads == 0]}

    @property
    def attention_weights(self) -> int:
        """About how many weights one attention has."""
        return 4 * self.hidden**2

    def memory(self, load: Workload) -> float:
        # A layer of the encoder and one of the decoder have three attentions and two feed-forward blocks between them.
        weights = self.layers * (3 * self.attention_weights + 4 * self.hidden * self.feed_forward)
        tokens = min(self.batch_size, load.items * self.max_length)
        return _TOKEN_BYTES * tokens * self.hidden * self.layers + self.memory_of_weights(weights)


class HyboNetTranslatorOptions(TranslatorOptions):
    """The hyperbolic transformer of Chen et al. (2022), in which each head takes the centroid of its values."""

    def build(self, pieces: int) -> Transformer:
        from hyperform.models.transformer import HyperbolicTransformer

        return HyperbolicTransformer(pieces, self.hidden, self.layers, self.feed_forward, self.dropout, self.attention)

    def attention(self) -> CentroidAttention:
        """Make one untrained attention layer."""
        from hyperform.nn.attention import CentroidAttention

        return CentroidAttention(self.hidden, self.heads, residual=True, dropout=self.dropout)


class HKNTranslatorOptions(HyboNetTranslatorOptions):
    """The same transformer with `HKAttention`, as in the HKConv paper's Appendix G."""

    is_baseline = False

    kernel_size: int = Field(4, ge=1, le=256, description="The number of kernel points. Default: 4.")

    def attention(self) -> CentroidAttention:
        from hyperform.nn.attention import HKAttention

        return HKAttention(self.hidden, self.heads, kernel_size=self.kernel_size, residual=True, dropout=self.dropout)

    @property
    def attention_weights(self) -> int:
        return super().attention_weights + self.kernel_size * (self.hidden // self.heads) ** 2


TRANSLATION_MODELS: dict[str, type[Options]] = {
    "hkn": HKNTranslatorOptions,
    "hybonet": HyboNetTranslatorOptions,
    "transformer": TranslatorOptions,
}
