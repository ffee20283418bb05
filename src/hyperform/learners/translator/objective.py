"""What a translator is trained to do."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.learners.translator.batches import padded, token_batches
from hyperform.models.transformer import END, START, Transformer
from hyperform.training import processes


class Pair(NamedTuple):
    """The pieces of a sentence and of its translation, without the marks of their start and end."""

    source: list[int]
    translation: list[int]


@dataclass
class TranslationObjective:
    """The mean cross entropy of each piece of a translation, given its source and the pieces before it."""

    train: list[Pair]
    val: list[Pair]
    validation_bleu: Callable[[Transformer], float]
    batch_size: int  # in tokens
    label_smoothing: float
    device: torch.device
    higher_is_better: bool = True

    def batches(self) -> Sequence[list[Pair]]:
        return self._batched(self.train, shuffle=True)

    def loss(self, network: nn.Module, batch: list[Pair]) -> Tensor:
        of_process = [batch[row] for row in processes.current().shard(np.arange(len(batch)))]
        if not of_process:
            return torch.zeros(())
        return self._summed_loss(network, of_process) / _predicted_tokens(batch)

    def validate(self, network: nn.Module) -> tuple[float, float]:
        assert isinstance(network, Transformer)
        batches = self._batched(self.val, shuffle=False)
        sums = processes.current().map(lambda batch: self._summed_loss(network, batch), batches)
        loss = float(sum(sums)) / _predicted_tokens(self.val)
        # A network that has diverged cannot decode.
        return (self.validation_bleu(network), loss) if math.isfinite(loss) else (math.nan, math.nan)

    def _batched(self, pairs: list[Pair], shuffle: bool) -> list[list[Pair]]:
        lengths = np.array([[len(pair.source) + 1, len(pair.translation) + 1] for pair in pairs])
        return [[pairs[row] for row in rows] for rows in token_batches(lengths, self.batch_size, shuffle)]

    def _summed_loss(self, network: nn.Module, pairs: list[Pair]) -> Tensor:
        assert isinstance(network, Transformer)
        source = padded([[*pair.source, END] for pair in pairs], self.device)
        target = padded([[START, *pair.translation, END] for pair in pairs], self.device)
        return network.loss(source, target, self.label_smoothing)


def _predicted_tokens(pairs: list[Pair]) -> int:
    """The number of the translations' pieces, with the mark at the end of each."""
    return sum(len(pair.translation) + 1 for pair in pairs)
