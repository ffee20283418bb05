"""Numbers that follow from what an item is, and not from its place in a file. Runs store them: they must not change."""

import hashlib

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Dataset
from hyperform.data.features import Features

_ROUNDS = 3


def item_keys(dataset: Dataset) -> np.ndarray:
    """`[items]` of str, equal for one item in two inputs.

    A molecule is its canonical SMILES. A node is its id, and where that is a mere number also its features. A link is
    its two nodes. Other objects are their features and edges, by the Weisfeiler-Leman hash.
    """
    if dataset.structures is not None:
        return dataset.structures
    keys = np.concatenate([_of_rows(chunk) for chunk in dataset.nodes.chunks()])
    if dataset.owner is None:
        keys = _mixed(_of_texts(dataset.node_ids) + keys * np.array([name.isdigit() for name in dataset.node_ids]))
        keys = keys if dataset.pairs is None else keys[dataset.pairs.ends].sum(0)
    else:
        edges = dataset.edge_index
        source, target = np.unique(edges if dataset.layout.directed else np.hstack([edges, edges[::-1]]), axis=1)
        for _ in range(_ROUNDS):
            keys = _mixed(keys + _sums(_mixed(keys)[source], target, len(keys)))
        keys = _sums(keys, dataset.owner, len(dataset.ids))
    return np.array([f"{key:016x}" for key in keys.tolist()], dtype=object)


def signatures(ids: np.ndarray, width: int) -> np.ndarray:
    """`[ids, width]` of -1 and 1, as good as random."""
    digests = b"".join(hashlib.shake_128(name.encode()).digest(width) for name in ids)
    return (np.frombuffer(digests, np.uint8).reshape(len(ids), width) & 1) * np.float32(2) - 1


def _mixed(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's step."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys


def _sums(keys: np.ndarray, owner: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, owner, keys)
    return sums


def _of_texts(texts: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return np.frombuffer(b"".join(hashlib.shake_128(text.encode()).digest(8) for text in distinct), "<u8")[codes]


def _of_rows(features: Features) -> np.ndarray:
    entries = sparse.coo_array(features.numbers.astype(np.float32))
    entries.eliminate_zeros()
    # Three digits of each number, so that saving a file again changes few keys.
    digits = (np.nan_to_num(entries.data, nan=np.inf).view(np.uint32) + np.uint64(2**11)) >> np.uint64(12)
    keys = _sums(_mixed(_mixed(entries.col.astype(np.uint64)) + digits), entries.row, len(features))
    for column in features.categories:
        keys = _mixed(keys) + _of_texts(column)
    return keys
