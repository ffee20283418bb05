"""A network with its vocabulary: from sentences to sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from hyperform.data.vocabulary import Vocabulary
from hyperform.errors import require
from hyperform.models.beam import search
from hyperform.models.transformer import END, EuclideanTransformer, HyperbolicTransformer, Transformer
from hyperform.nn.attention import CentroidAttention, HKAttention
from hyperform.options import Options
from hyperform.training import teams
from hyperform.training.translation.batches import by_tokens, padded

_TOKENS_AT_ONCE = 8192  # of the sources, over all hypotheses


def new_network(options: Any, size: int) -> Transformer:
    shape = size, options.hidden, options.layers, options.feed_forward, options.dropout
    if options.model == "transformer":
        return EuclideanTransformer(*shape, options.heads)
    kind = partial(HKAttention, kernel_size=options.kernel_size) if options.model == "hkn" else CentroidAttention
    attention = partial(kind, options.hidden, options.heads, residual=True, dropout=options.dropout)
    return HyperbolicTransformer(*shape, attention)


@dataclass
class Translator:
    options: Options
    vocabulary: Vocabulary
    network: Transformer
    lower_case: list[bool]  # for the source and the translation: whether training had no capitals
    stretch: float  # the most pieces of a translation, for each of its source

    @classmethod
    def new(cls, options: Options, vocabulary: Vocabulary, facts: dict[str, Any]) -> "Translator":
        """With an untrained network, and the `facts` of the training text."""
        return cls(options, vocabulary, new_network(options, len(vocabulary)), facts["lower_case"], facts["stretch"])

    def cased(self, sentences: Sequence[str]) -> list[str]:
        return [text.lower() if self.lower_case[0] else text for text in sentences]

    def parts(self, sentences: Sequence[str]) -> list[list[list[int]]]:
        """Each sentence's pieces, in as many parts as its length demands. An empty one has none."""
        most = self.options.max_length or 1
        return [self.vocabulary.parts(pieces, most) for pieces in self.vocabulary.encode(self.cased(sentences))]

    def translate(self, sentences: Sequence[str], beam: int) -> list[str]:
        parts, device = self.parts(sentences), next(self.network.parameters()).device
        sources, texts = [[*part, END] for own in parts for part in own], dict[int, str]()
        batches = by_tokens(np.array([len(source) for source in sources]).reshape(-1, 1), _TOKENS_AT_ONCE // beam)

        def found(batch: np.ndarray) -> torch.Tensor:
            return search(self.network.eval(), padded((sources[row] for row in batch), device), beam, self.stretch)

        for batch, tokens in zip(batches, teams.current().each(found, batches), strict=True):
            texts |= dict(zip(batch, map(self.vocabulary.decode, tokens.tolist()), strict=True))
        in_order = (texts[row] for row in range(len(sources)))
        return [" ".join(" ".join(islice(in_order, len(own))).split()) for own in parts]


def bleu(translations: Sequence[str], references: Sequence[str], tokenizer: str | None) -> tuple[float, str]:
    """The corpus's score, from 0 to 100, and sacreBLEU's signature."""
    metric = require("sacrebleu", "translation").BLEU(tokenize=tokenizer, force=True)
    return metric.corpus_score(list(translations), [list(references)]).score, str(metric.get_signature())
