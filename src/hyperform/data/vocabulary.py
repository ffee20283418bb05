"""A vocabulary of subwords, or pieces, learned by SentencePiece."""

import io
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hyperform.errors import InputError, require

_MOST_SENTENCES = 1_000_000
_MOST_LETTERS = 1000  # SentencePiece would skip a sentence of over 4,192 bytes
_WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"


@dataclass(frozen=True)
class Vocabulary:
    """A set of subwords. The first four are padding, the unknown letter, and a sentence's start and end."""

    content: bytes  # a SentencePiece model file

    @classmethod
    def fit(cls, sentences: Sequence[str], size: int) -> "Vocabulary":
        """At most `size` pieces by byte-pair encoding, with one for each letter."""
        sentences = random.Random(0).sample(sentences, _MOST_SENTENCES) if sentences[_MOST_SENTENCES:] else sentences
        if size < (needed := len(set().union(*sentences, " ")) + 4):
            raise InputError(f"--vocabulary is {size:,}, but the text's letters alone need {needed:,} pieces.")
        require("sentencepiece", "translation").SentencePieceTrainer.train(
            sentence_iterator=(sentence[:_MOST_LETTERS] for sentence in sentences),
            model_writer=(file := io.BytesIO()),
            **{"model_type": "bpe", "vocab_size": size, "hard_vocab_limit": False, "character_coverage": 1.0},
            **{"pad_id": 0, "unk_id": 1, "bos_id": 2, "eos_id": 3},
            **{"normalization_rule_name": "identity", "minloglevel": 2, "num_threads": 1},
        )
        return cls(file.getvalue())

    @classmethod
    def restore(cls, content: bytes) -> "Vocabulary":
        """Open a stored model, and raise at once if it is damaged."""
        if not content or not len(vocabulary := cls(content)):
            raise ValueError("its vocabulary is empty")
        return vocabulary

    @cached_property
    def _model(self) -> Any:
        return require("sentencepiece", "translation").SentencePieceProcessor(model_proto=self.content)

    def __len__(self) -> int:
        return len(self._model)

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return self._model.encode(list(sentences))

    def decode(self, pieces: list[int]) -> str:
        return self._model.decode(pieces)

    def parts(self, pieces: list[int], most: int) -> list[list[int]]:
        """A sentence in parts of at most so many pieces, cut between words where there are any."""
        parts, start = [], 0
        while start < len(pieces):
            stop = start + most
            cuts = range(stop, start, -1) if stop < len(pieces) else ()
            stop = next((cut for cut in cuts if self._model.id_to_piece(pieces[cut]).startswith(_WORD_START)), stop)
            parts.append(pieces[start:stop])
            start = stop
        return parts
