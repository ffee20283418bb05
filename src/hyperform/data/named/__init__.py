"""Public and generated data sets, by name."""

import os
from collections.abc import Callable
from pathlib import Path

from hyperform.data.dataset import Dataset
from hyperform.data.named import generated, node_sets, object_sets
from hyperform.data.named.store import Published
from hyperform.errors import InputError, listing, suggestion
from hyperform.options import Source

GENERATED: dict[str, Callable[[], Dataset]] = {
    "disease-tree": generated.disease_tree,
    "paths": generated.paths,
    "surfaces": generated.surfaces,
}
PUBLISHED: dict[str, Published] = {**node_sets.SETS, **object_sets.SETS}


def read_named(name: str, root: Source) -> Dataset:
    key = name.strip().lower().replace("_", "-")
    if key in GENERATED:
        return GENERATED[key]()
    if key not in PUBLISHED:
        known = sorted([*GENERATED, *PUBLISHED])
        raise InputError(f"There is no data set {name!r}.{suggestion(key, known)} There are: {listing(known, 99)}.")
    root = root or os.environ.get("HYPERFORM_DATA")
    return PUBLISHED[key].load(key, Path(root).expanduser() if root else None)
