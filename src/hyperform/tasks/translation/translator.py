"""The predictor of translations: a network with its vocabulary, its loss and its score."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from hyperform.data.dataset import Split
from hyperform.data.kinds.sentences import Corpus, has_capitals
from hyperform.data.vocabulary import Vocabulary
from hyperform.errors import listing, require
from hyperform.models.beam import search
from hyperform.models.transformer import END, START, UNKNOWN
from hyperform.recipes.base import Settings, Shape
from hyperform.options import Values
from hyperform.tasks.base import Predictor, Scorer
from hyperform.training import processes
from hyperform.training.loaders.sentences import by_tokens, padded

Pieces = tuple[list[int], list[int]]
_log = logging.getLogger("hyperform")

VOCABULARY = "vocabulary.model"
_TOKENS_AT_ONCE = 8192  # of the sources, over all hypotheses


@dataclass
class Translation:
    """The objective: the cross entropy of each piece of a translation, given its source and the pieces before it."""

    train: list[Pieces]
    val: list[Pieces]
    score: Callable[[Any], float]  # a network's BLEU on the validation sentences
    batch_size: int
    label_smoothing: float
    device: torch.device
    higher_is_better: bool = True

    def _batches(self, pairs: list[Pieces], shuffle: bool) -> list[list[Pieces]]:
        lengths = np.array([[len(side) + 1 for side in pair] for pair in pairs])
        return [[pairs[row] for row in rows] for rows in by_tokens(lengths, self.batch_size, shuffle)]

    def batches(self) -> Sequence[list[Pieces]]:
        return self._batches(self.train, shuffle=True)

    def loss(self, network: Any, batch: list[Pieces]) -> Tensor:
        own = [batch[row] for row in processes.current().own(np.arange(len(batch)))]
        return self._summed(network, own) / _tokens(batch) if own else torch.zeros(())

    def _summed(self, network: Any, pairs: list[Pieces]) -> Tensor:
        source = padded(([*pieces, END] for pieces, _ in pairs), self.device)
        target = padded(([START, *pieces, END] for _, pieces in pairs), self.device)
        return network.loss(source, target, self.label_smoothing)

    def validate(self, network: Any) -> tuple[float, float]:
        sums = processes.current().map(lambda pairs: self._summed(network, pairs), self._batches(self.val, False))
        if not math.isfinite(loss := float(sum(sums)) / _tokens(self.val)):
            return math.nan, math.nan
        return self.score(network), loss


def _tokens(pairs: list[Pieces]) -> int:
    return sum(len(pieces) + 1 for _, pieces in pairs)


def bleu(translations: Sequence[str], references: Sequence[str], tokenizer: str) -> tuple[float, str]:
    """BLEU over all the sentences, from 0 to 100, and sacreBLEU's signature."""
    metric = require("sacrebleu", "translation").BLEU(tokenize=tokenizer, force=True)
    return metric.corpus_score(list(translations), [list(references)]).score, str(metric.get_signature())


def text_facts(corpus: Corpus, train: np.ndarray) -> dict[str, Any]:
    """Whether each language is in `lower_case`, and the `stretch`: how much longer a translation may be."""
    ratios = [(len(translation) + 1) / (len(source) + 1) for source, translation in corpus.pieces.values()]
    lower_case = [not has_capitals(side[train]) for side in (corpus.sources, corpus.translations)]
    return {"lower_case": lower_case, "stretch": max(2.0, np.quantile(ratios, 0.99).item())}


class Translator(Predictor):
    def __init__(self, settings: Settings, vocabulary: Vocabulary, facts: dict[str, Any]) -> None:
        super().__init__(settings)
        self.vocabulary, self.lower_case, self.stretch = vocabulary, facts["lower_case"], facts["stretch"]

    @classmethod
    def prepare(cls, dataset: Corpus, train: np.ndarray, val: np.ndarray, settings: Settings) -> Self:
        return cls(settings, dataset.vocabulary, text_facts(dataset, train))

    def to_json(self) -> dict[str, Any]:
        """Nothing: the run's record of its input holds the `text_facts`."""
        return {}

    @classmethod
    def from_json(cls, stored: Values, settings: Settings, source: Values, files: Values) -> Self:
        return cls(settings, Vocabulary.restore(files[VOCABULARY]), source)

    def stored_module(self) -> nn.Module:
        return self.networks[0]

    def build(self) -> nn.Module:
        return self.settings.recipe.build(self.settings.of_model, Shape(len(self.vocabulary)))

    def objective(self, dataset: Corpus, train: np.ndarray, val: np.ndarray, device: torch.device) -> Translation:
        """Each epoch is validated by greedy decoding, which is quicker than the final search."""
        own, texts = self.settings.of_task, (dataset.sources, dataset.translations)
        sources, references = (side[val].tolist() for side in texts)
        sides = zip(*map(self.vocabulary.encode, (self.cased(sources), references)), strict=True)
        held_out = [(source[: own.max_length], translation[: own.max_length]) for source, translation in sides]

        def score(network: Any) -> float:
            return bleu(self.translate(sources, 1, network), references, own.bleu_tokenizer)[0]

        pairs = [dataset.pieces[item] for item in train if item in dataset.pieces]
        return Translation(pairs, held_out, score, self.settings.data.batch_size, own.label_smoothing, device)

    def predict(self, dataset: Corpus, items: np.ndarray, device: torch.device) -> np.ndarray:
        self.networks.to(device)
        found = np.full(len(dataset.ids), "", dtype=object)
        found[items] = self.translate(dataset.sources[items].tolist(), self.settings.of_task.beam)
        return found

    def predict_split(self, dataset: Corpus, split: Split, device: torch.device) -> np.ndarray:
        return self.predict(dataset, split.val, device) + self.predict(dataset, split.test, device)

    def scorer(self, dataset: Corpus, predicted: np.ndarray) -> Scorer:
        tokenizer = self.settings.of_task.bleu_tokenizer
        return lambda _, items: bleu(predicted[items].tolist(), dataset.translations[items].tolist(), tokenizer)[0]

    def table(self, dataset: Corpus, split: Split, predicted: np.ndarray) -> pd.DataFrame:
        items, parts = np.concatenate(split[1:]), np.repeat(["val", "test"], [len(split.val), len(split.test)])
        texts = {"source": dataset.sources, "target": dataset.translations, "prediction": predicted}
        return pd.DataFrame({"id": dataset.ids[items], "split": parts} | {name: texts[name][items] for name in texts})

    def cased(self, sentences: Sequence[str]) -> list[str]:
        return [text.lower() if self.lower_case[0] else text for text in sentences]

    def parts(self, sentences: Sequence[str]) -> list[list[list[int]]]:
        """Each sentence's pieces, in as many parts as its length demands. An empty one has none."""
        most = self.settings.of_task.max_length
        return [self.vocabulary.parts(pieces, most) for pieces in self.vocabulary.encode(self.cased(sentences))]

    def translate(self, sentences: Sequence[str], beam: int, network: Any = None) -> list[str]:
        """Translate by beam search, with the trained network unless another is given."""
        network = (network or self.networks[0]).eval()
        parts, device = self.parts(sentences), next(network.parameters()).device
        sources, texts = [[*part, END] for own in parts for part in own], dict[int, str]()
        batches = by_tokens(np.array([len(source) for source in sources]).reshape(-1, 1), _TOKENS_AT_ONCE // beam)

        def found(batch: np.ndarray) -> torch.Tensor:
            return search(network, padded((sources[row] for row in batch), device), beam, self.stretch)

        for batch, tokens in zip(batches, processes.current().map(found, batches), strict=True):
            texts |= dict(zip(batch, map(self.vocabulary.decode, tokens.tolist()), strict=True))
        in_order = (texts[row] for row in range(len(sources)))
        return [" ".join(" ".join(islice(in_order, len(own))).split()) for own in parts]

    def warn(self, lines: list[str], name: str) -> None:
        """Say which lines the model does not take as they are."""
        if self.lower_case[0] and has_capitals(lines):
            _log.warning("%s is read in lower case, as the model has seen no capitals.", name)
        numbered = list(enumerate(self.parts(lines), 1))
        if long := [number for number, parts in numbered if len(parts) > 1]:
            _log.warning("%s, line %s: longer than --max-length, and translated in parts.", name, listing(long, 5))
        if strange := [number for number, parts in numbered if any(UNKNOWN in part for part in parts)]:
            _log.warning("%s, line %s: letters that training never saw, which are lost.", name, listing(strange, 5))
