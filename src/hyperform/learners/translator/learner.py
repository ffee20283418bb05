"""The learner of translation: a transformer with its vocabulary."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.data.kinds.sentences import Corpus, has_capitals
from hyperform.errors import InputError, listing
from hyperform.io.writing import opening
from hyperform.learners.base import Learner, State
from hyperform.learners.translator.batches import padded, token_batches
from hyperform.learners.translator.objective import Pair, TranslationObjective
from hyperform.learners.translator.options import TranslatorOptions
from hyperform.learners.translator.vocabulary import Vocabulary
from hyperform.models.beam import search
from hyperform.models.transformer import END, Transformer
from hyperform.options import JsonObject
from hyperform.tasks.translation.metrics import bleu
from hyperform.training import processes, selection
from hyperform.training.monitor import Monitor

_log = logging.getLogger("hyperform")

VOCABULARY_FILE = "vocabulary.model"
# A batch of the beam search has at most so many tokens of the sources, counted once for each hypothesis.
_TOKENS_AT_ONCE = 8192
# A translation may be this many times as long as its source, or more if that is needed for 99% of the training pairs.
_LEAST_LENGTH_RATIO = 2.0


class Languages(NamedTuple):
    """What a translator has learned of its training text, apart from its network.

    Attributes:
        lower_case: Whether the sources, and whether the translations, had no capitals.
        length_ratio: How many times as many pieces as its source a translation may have.
    """

    vocabulary: Vocabulary
    lower_case: tuple[bool, bool]
    length_ratio: float

    def encode_sources(self, sentences: Sequence[str]) -> list[list[int]]:
        """The pieces of each sentence, which is read in lower case if training had no capitals."""
        return self.vocabulary.encode([text.lower() for text in sentences] if self.lower_case[0] else sentences)

    def source_segments(self, sentences: Sequence[str], max_length: int) -> list[list[list[int]]]:
        """The pieces of each sentence, in as many segments as its length needs. An empty sentence has none."""
        return [self.vocabulary.segments(pieces, max_length) for pieces in self.encode_sources(sentences)]

    def translate(self, network: Transformer, sentences: Sequence[str], beam: int, max_length: int) -> list[str]:
        """Translate each segment by beam search, and join those of each sentence."""
        of_sentences = self.source_segments(sentences, max_length)
        sources = [[*segment, END] for segments in of_sentences for segment in segments]
        batches = token_batches(np.array([len(source) for source in sources], int), _TOKENS_AT_ONCE // beam)
        device = next(network.eval().parameters()).device

        def decoded(rows: np.ndarray) -> Tensor:
            return search(network, padded([sources[row] for row in rows], device), beam, self.length_ratio)

        texts = [""] * len(sources)
        for rows, tokens in zip(batches, processes.current().map(decoded, batches), strict=True):
            for row, pieces in zip(rows, tokens.tolist(), strict=True):
                texts[row] = self.vocabulary.decode(pieces)
        remaining = iter(texts)
        joined = [" ".join(islice(remaining, len(segments))) for segments in of_sentences]
        return [" ".join(text.split()) for text in joined]


class Translator(Learner[TranslatorOptions, Corpus, list[str]]):
    """An encoder-decoder, with one vocabulary for both languages."""

    def __init__(self, options: TranslatorOptions, languages: Languages) -> None:
        super().__init__(options)
        self.languages = languages
        self.network = options.build(len(languages.vocabulary))
        self.networks = [self.network]

    @classmethod
    def fit(
        cls, options: TranslatorOptions, data: Corpus, train: np.ndarray, val: np.ndarray, monitor: Monitor
    ) -> Self:
        languages, objective = prepare_training(options, data, train, val, monitor)

        def build() -> tuple[Self, nn.Module, JsonObject]:
            learner = cls(options, languages)
            return learner, learner.network, learner.record()

        schedule = options.schedule(validated=len(val) > 0)
        training = selection.Training[Self](build, objective, schedule, options.seed, objective.device, monitor).train()
        training.owner.history = training.history
        training.owner.details = {"skipped_pairs": len(train) - len(objective.train)}
        return training.owner

    def predict(self, data: Corpus, items: np.ndarray, device: torch.device) -> list[str]:
        return self.translate(data.sources[items].tolist(), self.options.beam, device)

    def translate(self, sentences: Sequence[str], beam: int, device: torch.device) -> list[str]:
        """Translate any sentences, with a beam of this width."""
        return self.languages.translate(self.network.to(device), sentences, beam, self.options.max_length)

    def state(self) -> State:
        config = {"lower_case": list(self.languages.lower_case), "length_ratio": self.languages.length_ratio}
        return State(config, self.network.state_dict(), files={VOCABULARY_FILE: self.languages.vocabulary.content})

    @classmethod
    def from_state(cls, options: TranslatorOptions, state: State) -> Self:
        content = state.files[VOCABULARY_FILE]
        assert isinstance(content, bytes)
        of_sources, of_translations = state.config["lower_case"]
        learner = cls(
            options, Languages(Vocabulary(content), (of_sources, of_translations), state.config["length_ratio"])
        )
        learner.network.load_state_dict(state.tensors)
        return learner


def prepare_training(
    options: TranslatorOptions, corpus: Corpus, train: np.ndarray, val: np.ndarray, monitor: Monitor
) -> tuple[Languages, TranslationObjective]:
    """Learn the vocabulary from the training pairs, and encode those and the validation pairs with it."""
    vocabulary = _vocabulary(corpus, train, options.vocabulary, monitor)
    _log.info("Vocabulary: %s pieces for both languages", f"{len(vocabulary):,}")
    pairs = _training_pairs(corpus, train, vocabulary, options.max_length)
    ratios = [(len(pair.translation) + 1) / (len(pair.source) + 1) for pair in pairs]
    lower_case = not has_capitals(corpus.sources[train]), not has_capitals(corpus.translations[train])
    languages = Languages(vocabulary, lower_case, max(_LEAST_LENGTH_RATIO, np.quantile(ratios, 0.99).item()))

    sources, references = corpus.sources[val].tolist(), corpus.translations[val].tolist()
    val_pairs = [
        Pair(source[: options.max_length], reference[: options.max_length])
        for source, reference in zip(languages.encode_sources(sources), vocabulary.encode(references), strict=True)
    ]

    def greedy_bleu(network: Transformer) -> float:
        """Each epoch is validated by greedy decoding, which is quicker than the final beam search."""
        translations = languages.translate(network, sources, beam=1, max_length=options.max_length)
        return bleu(translations, references, options.bleu_tokenizer).score

    device = processes.find_device(options.device)
    objective = TranslationObjective(pairs, val_pairs, greedy_bleu, options.batch_size, options.label_smoothing, device)
    return languages, objective


def _vocabulary(corpus: Corpus, train: np.ndarray, size: int, monitor: Monitor) -> Vocabulary:
    """Learn a vocabulary. A resumed run keeps its own, as another release of SentencePiece might learn another."""

    def learn() -> bytes:
        sentences = np.column_stack([corpus.sources[train], corpus.translations[train]]).ravel().tolist()
        return Vocabulary.fit(sentences, size).content

    content = monitor.checkpoints.load_or_make(VOCABULARY_FILE, learn) if monitor.checkpoints else learn()
    with opening(Path(VOCABULARY_FILE)):
        # Only the first process has the checkpoints.
        return Vocabulary(processes.current().broadcast(content))


def _training_pairs(corpus: Corpus, train: np.ndarray, vocabulary: Vocabulary, max_length: int) -> list[Pair]:
    """The pieces of the training pairs, without the pairs that are too long."""
    pairs = list(map(Pair, vocabulary.encode(corpus.sources[train]), vocabulary.encode(corpus.translations[train])))
    fits = np.array([max(map(len, pair)) <= max_length for pair in pairs])
    if not fits.any():
        raise InputError(f"{corpus.name}: every pair has more than {max_length} pieces. Give one sentence a line.")
    if not fits.all():
        _log.warning(
            "%s, line %s: not trained on, for having more than --max-length %d pieces.",
            corpus.name,
            listing(corpus.ids[train[~fits]], 5),
            max_length,
        )
    return [pair for pair, is_short in zip(pairs, fits, strict=True) if is_short]
