"""Public and generated data sets, which are loaded by name."""

import os
from collections.abc import Callable
from pathlib import Path

from hyperform.data.dataset import Dataset
from hyperform.data.named import corpora, node_sets, object_sets
from hyperform.data.named.generated import disease_tree, paths, surfaces
from hyperform.data.named.store import Published
from hyperform.errors import InputError, listing, suggestion
from hyperform.options import Source

GENERATED: dict[str, Callable[[], Dataset]] = {"disease-tree": disease_tree, "paths": paths, "surfaces": surfaces}
PUBLISHED: dict[str, Published[Dataset]] = {**node_sets.SETS, **object_sets.SETS, **corpora.SETS}


def read_named(name: str, root: Source) -> Dataset:
    """Generate or load a named data set. `root` is the value of --data-root, a folder with the user's copies."""
    check_named(name)
    key = _normalise(name)
    if key in GENERATED:
        return GENERATED[key]()
    return PUBLISHED[key].load(key, _data_root(root))


def files_under_root(name: str, root: Source) -> list[Path]:
    """Return the paths that a public set's files have under the data root. Without a data root, there are none."""
    published = PUBLISHED.get(_normalise(name))
    folder = _data_root(root)
    if published is None or folder is None:
        return []
    return [folder / published.folder / file for file in published.files]


def check_named(name: str) -> None:
    """Raise an InputError unless there is a data set with this name."""
    key = _normalise(name)
    known = sorted([*GENERATED, *PUBLISHED])
    if key not in known:
        raise InputError(f"There is no data set {name!r}.{suggestion(key, known)} There are: {listing(known, 99)}.")


def find_treebanks(root: Source) -> list[Path]:
    """Return the training, validation and test files of UD English EWT, which are downloaded if necessary."""
    return corpora.EWT.load("UD English EWT", _data_root(root))


def _normalise(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _data_root(root: Source) -> Path | None:
    """Return the folder that --data-root names, or else the one in HYPERFORM_DATA, or None."""
    folder = root or os.environ.get("HYPERFORM_DATA")
    return Path(str(folder)).expanduser() if folder else None
