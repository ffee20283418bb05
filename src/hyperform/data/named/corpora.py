"""Public parallel text."""

from dataclasses import replace
from pathlib import Path

from hyperform.data.named.store import plain_files
from hyperform.data.parallel import Corpus, read_corpus

_MULTI30K = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/tok/"
_STEMS = {"train": "train.lc.norm.tok", "val": "val.lc.norm.tok", "test": "test_2016_flickr.lc.norm.tok"}


def _multi30k(name: str, folder: Path) -> Corpus:
    corpus = read_corpus({part: (folder / f"{stem}.en", folder / f"{stem}.de") for part, stem in _STEMS.items()})
    return replace(corpus, name=name, defaults={"bleu_tokenizer": "none"})


_URLS = [f"{_MULTI30K}{stem}.{language}" for stem in _STEMS.values() for language in ("en", "de")]
SETS = {"multi30k": plain_files("translation/multi30k/tok", _URLS, _multi30k)}
