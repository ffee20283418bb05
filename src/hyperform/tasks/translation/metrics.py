"""BLEU, as sacreBLEU computes it."""

from collections.abc import Iterable
from typing import NamedTuple

from hyperform.errors import require


class Bleu(NamedTuple):
    score: float  # from 0 to 100
    signature: str  # sacreBLEU's record of its version and settings


def bleu(translations: Iterable[str], references: Iterable[str], tokenizer: str) -> Bleu:
    """The corpus-level BLEU of some translations, each of which has one reference."""
    metric = require("sacrebleu", "translation").BLEU(tokenize=tokenizer, force=True)
    score = metric.corpus_score(list(translations), [list(references)]).score
    return Bleu(score, str(metric.get_signature()))
