"""Public parallel text, and a treebank."""

import gzip
from dataclasses import replace
from pathlib import Path

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.sentences import read_corpus
from hyperform.data.named.store import Published, download, plain_files

_MULTI30K = (
    "https://raw.githubusercontent.com/multi30k/dataset/7bee46bc74186b4b6254603143610f730d40bf66/data/task1/tok/"
)
_EWT = "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.16/"
_TREES = ("en_ewt-ud-train.conllu.gz", "en_ewt-ud-dev.conllu", "en_ewt-ud-test.conllu")
_STEMS = {"train": "train.lc.norm.tok", "val": "val.lc.norm.tok", "test": "test_2016_flickr.lc.norm.tok"}


def _multi30k(name: str, folder: Path) -> Dataset:
    corpus = read_corpus({part: (folder / f"{stem}.en", folder / f"{stem}.de") for part, stem in _STEMS.items()})
    return replace(corpus, name=name, defaults={"bleu_tokenizer": "none"})


def _fetch_ewt(into: Path) -> None:
    for name in _TREES:
        download(_EWT + name.removesuffix(".gz"), path := into / name)
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(path.read_bytes()))


EWT = Published("ud_english_ewt", _TREES, _fetch_ewt, lambda _, folder: [folder / name for name in _TREES])
_URLS = [f"{_MULTI30K}{stem}.{language}" for stem in _STEMS.values() for language in ("en", "de")]
SETS = {"multi30k": plain_files("translation/multi30k/tok", _URLS, _multi30k)}
