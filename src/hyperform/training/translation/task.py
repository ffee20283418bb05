"""Training a translator, and scoring it once it is chosen."""

import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hyperform.data.parallel import Pair
from hyperform.models.transformer import END, START
from hyperform.training import teams
from hyperform.training.checkpoints import Journal
from hyperform.training.console import Progress
from hyperform.training.loop import Epoch, Schedule, best_of, train
from hyperform.training.member import find_device
from hyperform.training.translation.batches import by_tokens, padded
from hyperform.training.translation.plan import TranslationPlan
from hyperform.training.translation.translator import Translator, bleu

_log = logging.getLogger("hyperform")

Pieces = tuple[list[int], list[int]]
COLUMNS = ["run", "id", "split", "source", "target", "prediction"]


class Translation:
    """The task. Each epoch is validated by greedy decoding, which is quicker than the final search."""

    higher_is_better = True

    def __init__(self, translator: Translator, train: list[Pieces], val: list[Pair], device: torch.device) -> None:
        self.translator, self.train, self.val, self.device = translator, train, val, device
        self.options: Any = translator.options
        _, sources, translations = zip(*val, strict=True)
        sides = zip(*map(translator.vocabulary.encode, (translator.cased(sources), translations)), strict=True)
        self._val_pieces = [(a[: self.options.max_length], b[: self.options.max_length]) for a, b in sides]

    def _batches(self, pairs: list[Pieces], shuffle: bool) -> list[list[Pieces]]:
        lengths = np.array([[len(side) + 1 for side in pair] for pair in pairs])
        return [[pairs[row] for row in rows] for rows in by_tokens(lengths, self.options.batch_size, shuffle)]

    def batches(self) -> Sequence[list[Pieces]]:
        return self._batches(self.train, shuffle=True)

    def loss(self, network: Any, batch: list[Pieces]) -> Tensor:
        own = [batch[row] for row in teams.current().own(np.arange(len(batch)))]
        return self._summed(network, own) / _tokens(batch) if own else torch.zeros(())

    def _summed(self, network: Any, pairs: list[Pieces]) -> Tensor:
        source = padded(([*pieces, END] for pieces, _ in pairs), self.device)
        target = padded(([START, *pieces, END] for _, pieces in pairs), self.device)
        return network.loss(source, target, self.options.label_smoothing)

    def validate(self, network: Any) -> tuple[float, float]:
        sums = teams.current().each(lambda pairs: self._summed(network, pairs), self._batches(self._val_pieces, False))
        if not math.isfinite(loss := float(sum(sums)) / _tokens(self._val_pieces)):
            return math.nan, math.nan
        found = replace(self.translator, network=network).translate([pair.source for pair in self.val], beam=1)
        return bleu(found, [pair.translation for pair in self.val], self.options.bleu_tokenizer)[0], loss


def _tokens(pairs: list[Pieces]) -> int:
    return sum(len(pieces) + 1 for _, pieces in pairs)


@dataclass
class Translated:
    """All that the run folder holds."""

    translator: Translator
    source: dict[str, Any]
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    history: pd.DataFrame
    sample: None = None  # the report draws no points

    @classmethod
    def unscored(cls, translator: Translator, source: dict[str, Any], history: list[Epoch]) -> "Translated":
        best, model = best_of(history, higher_is_better=True), translator.options.model
        metrics = {
            **{"task": "translation", "model": model, "label": model, "metric": "bleu", "higher_is_better": True},
            **{"val": [best.val], "test": [None], "test_mean": None, "test_std": None, "best_epoch": [best.epoch]},
            **{"parameters": sum(weight.numel() for weight in translator.network.parameters()), "finished": False},
        }
        epochs = pd.DataFrame([(0, 0, *epoch) for epoch in history], columns=["run", "network", *Epoch._fields])
        return cls(translator, source, metrics, pd.DataFrame(columns=COLUMNS), epochs)


def conduct(plan: TranslationPlan, progress: Progress, journal: Journal | None = None) -> Translated:
    options: Any = plan.options
    device = find_device(options.device)
    # Adam moves a vector by the rate in each coordinate, and Riemannian Adam a point by the rate in all.
    schedule = Schedule.of(options, point_factor=math.sqrt(options.hidden) / 2)
    _log.info("Model: %s", options.model)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(options.seed)
        translator = Translator.new(options, plan.vocabulary, source := plan.source())
        translator.network.to(device)
        task = Translation(translator, plan.train, plan.corpus.parts["val"], device)
        with (
            journal.next({"run": 0}) if journal else nullcontext() as keeper,
            progress.epochs("Translation", options.epochs, None) as report,
        ):
            _, history = train(translator.network, task, schedule, report, keeper)
    results, rows = Translated.unscored(translator, source, history), []
    for part in ("val", "test"):
        lines, sources, references = zip(*plan.corpus.parts[part], strict=True)
        found = translator.translate(sources, options.beam)
        score, signature = bleu(found, references, options.bleu_tokenizer)
        results.metrics[part] = [score]
        rows += [(0, str(line), part, *texts) for line, *texts in zip(lines, sources, references, found, strict=True)]
    _log.info("BLEU: validation %.2f, test %.2f (%s)", results.metrics["val"][0], score, signature)
    results.metrics |= {"test_mean": score, "signature": signature, "finished": True}
    return replace(results, predictions=pd.DataFrame(rows, columns=COLUMNS))
