"""A vocabulary of subwords, or pieces, which SentencePiece learns."""

import io
import random
from collections.abc import Iterable, Sequence
from typing import Self

from hyperform.errors import InputError, require
from hyperform.models.transformer import END, PAD, START, UNKNOWN

# The vocabulary is learned from a sample of at most so many sentences.
_MOST_SENTENCES = 1_000_000
# Sentences are cut to this length for learning, since SentencePiece skips one of over 4,192 bytes.
_MOST_CHARACTERS = 1000
_SPECIAL_PIECES = {"pad_id": PAD, "unk_id": UNKNOWN, "bos_id": START, "eos_id": END}
# SentencePiece starts the first piece of each word with this.
_WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"


class Vocabulary:
    """Converts between sentences and the numbers of their pieces.

    Args:
        content: A SentencePiece model file. A damaged one raises a ValueError or a RuntimeError.
    """

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._model = require("sentencepiece", "translation").SentencePieceProcessor(model_proto=content)
        if not content or not len(self):
            raise ValueError("its vocabulary is empty")

    @classmethod
    def fit(cls, sentences: Sequence[str], size: int) -> Self:
        """Learn at most `size` pieces by byte-pair encoding. Every character of the text is one of them."""
        if len(sentences) > _MOST_SENTENCES:
            sentences = random.Random(0).sample(sentences, _MOST_SENTENCES)
        needed = len(set(" ").union(*sentences)) + len(_SPECIAL_PIECES)
        if size < needed:
            raise InputError(f"--vocabulary is {size:,}, but the text's letters alone need {needed:,} pieces.")
        file = io.BytesIO()
        require("sentencepiece", "translation").SentencePieceTrainer.train(
            sentence_iterator=(sentence[:_MOST_CHARACTERS] for sentence in sentences),
            model_writer=file,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            minloglevel=2,
            num_threads=1,
            **_SPECIAL_PIECES,
        )
        return cls(file.getvalue())

    def __len__(self) -> int:
        return len(self._model)

    def encode(self, sentences: Iterable[str]) -> list[list[int]]:
        return self._model.encode(list(sentences))

    def decode(self, pieces: list[int]) -> str:
        return self._model.decode(pieces)

    def segments(self, pieces: list[int], most: int) -> list[list[int]]:
        """Cut a sentence into segments of at most so many pieces, between words where that is possible."""
        segments, start = [], 0
        while start < len(pieces):
            stop = start + most
            if stop < len(pieces):
                word_starts = (cut for cut in range(stop, start, -1) if self._starts_word(pieces[cut]))
                stop = next(word_starts, stop)
            segments.append(pieces[start:stop])
            start = stop
        return segments

    def _starts_word(self, piece: int) -> bool:
        return self._model.id_to_piece(piece).startswith(_WORD_START)
