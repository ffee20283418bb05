"""Public and generated data sets, by name."""

import os
from collections.abc import Callable
from pathlib import Path

from hyperform.data.dataset import Dataset
from hyperform.data.named import corpora, generated, node_sets, object_sets
from hyperform.data.named.store import Published
from hyperform.data.parallel import Corpus
from hyperform.errors import InputError, listing, suggestion
from hyperform.options import Source

GENERATED: dict[str, Callable[[], Dataset]] = {
    "disease-tree": generated.disease_tree,
    "paths": generated.paths,
    "surfaces": generated.surfaces,
}
PUBLISHED: dict[str, Published[Dataset]] = {**node_sets.SETS, **object_sets.SETS}


def read_named(name: str, root: Source) -> Dataset:
    check_named(name)
    return GENERATED[key]() if (key := _key(name)) in GENERATED else PUBLISHED[key].load(key, _root(root))


def check_named(name: str) -> None:
    """Raise unless `read_named` knows the name."""
    if is_corpus(key := _key(name)):
        raise InputError(f"{key} is text for translation, which only train takes.")
    if key not in GENERATED.keys() | PUBLISHED.keys():
        known = sorted([*GENERATED, *PUBLISHED, *corpora.SETS])
        raise InputError(f"There is no data set {name!r}.{suggestion(key, known)} There are: {listing(known, 99)}.")


def is_corpus(name: str) -> bool:
    return _key(name) in corpora.SETS


def read_corpus(name: str, root: Source) -> Corpus:
    return corpora.SETS[_key(name)].load(_key(name), _root(root))


def find_treebanks(root: Source) -> list[Path]:
    """The training, validation and test files of UD English EWT."""
    return corpora.EWT.load("UD English EWT", _root(root))


def _key(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _root(root: Source) -> Path | None:
    root = root or os.environ.get("HYPERFORM_DATA")
    return Path(root).expanduser() if root else None
