"""Public and generated data sets, by name."""

import os
from pathlib import Path
from typing import Any

from hyperform.data.dataset import Dataset
from hyperform.data.named import corpora, node_sets, object_sets
from hyperform.data.named.generated import disease_tree, paths, surfaces
from hyperform.data.named.store import Published
from hyperform.errors import InputError, listing, suggestion
from hyperform.options import Source

GENERATED: dict[str, Any] = {"disease-tree": disease_tree, "paths": paths, "surfaces": surfaces}
PUBLISHED: dict[str, Published[Dataset]] = {**node_sets.SETS, **object_sets.SETS, **corpora.SETS}


def read_named(name: str, root: Source) -> Dataset:
    check_named(name)
    return GENERATED[key]() if (key := _key(name)) in GENERATED else PUBLISHED[key].load(key, _root(root))


def files_under_root(name: str, root: Source) -> list[Path]:
    """Where the user's own copy of a named set has its files, if there is a data root."""
    published, folder = PUBLISHED.get(_key(name)), _root(root)
    return [folder / published.folder / file for file in published.files] if published and folder else []


def check_named(name: str) -> None:
    """Raise unless `read_named` knows the name."""
    if (key := _key(name)) not in GENERATED.keys() | PUBLISHED.keys():
        known = sorted([*GENERATED, *PUBLISHED])
        raise InputError(f"There is no data set {name!r}.{suggestion(key, known)} There are: {listing(known, 99)}.")


def find_treebanks(root: Source) -> list[Path]:
    """The training, validation and test files of UD English EWT."""
    return corpora.EWT.load("UD English EWT", _root(root))


def _key(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _root(root: Source) -> Path | None:
    root = root or os.environ.get("HYPERFORM_DATA")
    return Path(root).expanduser() if root else None
