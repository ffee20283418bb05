"""Hashes that recognise an item or a data set, whatever file it comes from. Runs store them: they must not change."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Dataset, Split
from hyperform.data.features import Features

_ROUNDS = 3
_HASHED_AT_ONCE = 2**20


def node_keys(dataset: Dataset, strict: bool = False) -> np.ndarray:
    """A 64-bit key for each node of one graph: from its id, and if `strict` or that is a number, its features too."""
    numbered = np.array([strict or name.isdigit() for name in dataset.node_ids])
    return _mixed(_of_texts(dataset.node_ids) + _of_features(dataset) * numbered)


def object_keys(dataset: Dataset) -> np.ndarray:
    """A key, as text, for each of many graphs: the Weisfeiler-Leman hash of its features and edges."""
    assert dataset.owner is not None
    # Heat-kernel signatures, which have positions beside them, are known to few digits.
    coarse = dataset.layout.edition == 1 or dataset.positions is not None or sparse.issparse(dataset.nodes.numbers)
    keys, edges = _of_features(dataset) if coarse else _of_shapes(dataset.nodes, dataset.owner), dataset.edge_index
    source, target = np.unique(edges if dataset.layout.directed else np.hstack([edges, edges[::-1]]), axis=1)
    for _ in range(_ROUNDS):
        keys = _mixed(keys + _sums(_mixed(keys)[source], target, len(keys)))
    return spelled(_sums(keys, dataset.owner, len(dataset.ids)))


def spelled(keys: np.ndarray) -> np.ndarray:
    return np.array([f"{key:016x}" for key in keys.tolist()], dtype=object)


def digest(dataset: Dataset, splits: list[Split]) -> str:
    """A hash of all that training sees: the data, their columns and the splits, but no test label."""
    assert dataset.targets is not None
    known = np.concatenate([part for split in splits for part in split[:2]])
    arrays = [dataset.ids, dataset.targets.cells[known], dataset.edge_index, dataset.edge_weight, dataset.owner]
    arrays += [
        dataset.sides,
        dataset.edge_time,
        dataset.times,
        dataset.faces,
        *(part for split in splits for part in split),
    ]
    for features in (dataset.nodes, dataset.edges, dataset.items):
        # Heat-kernel signatures come from an eigensolver, whose last digits differ between machines.
        numbers = None if features is None else features.numbers if dataset.positions is None else dataset.positions
        arrays += sparse.find(numbers) if sparse.issparse(numbers) else [numbers]
        arrays += [] if features is None else features.categories
    hashed = hashlib.sha256(json.dumps([dataset.layout.directed, dataset.layout.nodes.to_json()]).encode())
    for array in (array for array in arrays if array is not None):
        for start in range(0, array.size, _HASHED_AT_ONCE):
            part = array.flat[start : start + _HASHED_AT_ONCE]
            hashed.update(json.dumps(part.tolist()).encode() if part.dtype == object else part.astype("<f8").data)
    return hashed.hexdigest()


def signatures(ids: np.ndarray, width: int) -> np.ndarray:
    """`[ids, width]` random-looking features of -1 and 1, which depend on the ids alone."""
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


def _of_features(dataset: Dataset) -> np.ndarray:
    return np.concatenate([_of_rows(chunk) for chunk in dataset.nodes.chunks()])


def _of_shapes(features: Features, owner: np.ndarray) -> np.ndarray:
    """Each number is rounded to 2^-13 of its object's extent: the digits that a GPS track's points share say little."""
    keys = _of_rows(replace(features, numbers=features.numbers[:, :0]))
    for column in features.numbers.T:
        values = pd.Series(column, dtype=float)
        extent = values.groupby(owner).transform("max") - values.groupby(owner).transform("min")
        exponent = np.frexp(np.where(extent > 0, extent, values / 2**8))[1] - 13
        rounded = np.ldexp(np.round(np.ldexp(values.to_numpy(), -exponent)), exponent) + 0.0
        keys = _mixed(keys) + _mixed(np.nan_to_num(rounded, nan=np.inf).view(np.uint64))
    return keys


def _of_rows(features: Features) -> np.ndarray:
    entries = sparse.coo_array(features.numbers.astype(np.float32))
    entries.eliminate_zeros()
    # Three digits of each number, so that saving a file again changes few keys.
    digits = (np.nan_to_num(entries.data, nan=np.inf).view(np.uint32) + np.uint64(2**11)) >> np.uint64(12)
    keys = _sums(_mixed(_mixed(entries.col.astype(np.uint64)) + digits), entries.row, len(features))
    for column in features.categories:
        keys = _mixed(keys) + _of_texts(column)
    return keys
