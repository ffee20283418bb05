"""Public data for translation: the parallel corpus Multi30k, and the treebank UD English EWT."""

import gzip
from dataclasses import replace
from pathlib import Path

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.sentences import read_corpus
from hyperform.data.named.store import Published, download, plain_files
from hyperform.options import Source

_MULTI30K = (
    "https://raw.githubusercontent.com/multi30k/dataset/7bee46bc74186b4b6254603143610f730d40bf66/data/task1/tok/"
)
_EWT = "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.16/"
_EWT_FILES = ("en_ewt-ud-train.conllu.gz", "en_ewt-ud-dev.conllu", "en_ewt-ud-test.conllu")
_MULTI30K_STEMS = {"train": "train.lc.norm.tok", "val": "val.lc.norm.tok", "test": "test_2016_flickr.lc.norm.tok"}


def _read_multi30k(name: str, folder: Path) -> Dataset:
    """Read English to German. The files are already tokenised, so BLEU must not tokenise them again."""
    files: dict[str, tuple[Source, Source]] = {
        part: (folder / f"{stem}.en", folder / f"{stem}.de") for part, stem in _MULTI30K_STEMS.items()
    }
    return replace(read_corpus(files), name=name, defaults={"bleu_tokenizer": "none"})


def _fetch_ewt(into: Path) -> None:
    """Download the treebank, and gzip the file that is kept compressed."""
    for name in _EWT_FILES:
        path = into / name
        download(_EWT + name.removesuffix(".gz"), path)
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(path.read_bytes()))


def _ewt_paths(name: str, folder: Path) -> list[Path]:
    return [folder / file for file in _EWT_FILES]


EWT = Published("ud_english_ewt", _EWT_FILES, _fetch_ewt, _ewt_paths)
_MULTI30K_URLS = [f"{_MULTI30K}{stem}.{language}" for stem in _MULTI30K_STEMS.values() for language in ("en", "de")]
SETS = {"multi30k": plain_files("translation/multi30k/tok", _MULTI30K_URLS, _read_multi30k)}
