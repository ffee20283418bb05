"""Hashes that identify an item or a data set, whatever file it comes from. Runs store them, so they must not change."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Graph, Meshes, Objects, Paths, Split, Steps, item_features_of
from hyperform.data.features import Features

_WEISFEILER_LEMAN_ROUNDS = 3
_VALUES_PER_CHUNK = 2**20


def node_keys(dataset: Graph, strict: bool = False) -> np.ndarray:
    """A 64-bit key for each node of one graph.

    The key depends on the node's id. It also depends on the node's features if `strict`, or if the id is a number.
    """
    uses_features = np.array([strict or name.isdigit() for name in dataset.node_ids])
    return _mix(_hash_texts(dataset.node_ids) + _hash_features(dataset.nodes) * uses_features)


def object_keys(dataset: Objects) -> np.ndarray:
    """A hexadecimal key for each of many graphs: the Weisfeiler-Leman hash of its node features and edges."""
    # The features of a mesh may be heat-kernel signatures, which are accurate to only a few digits.
    is_precise = dataset.layout.precise_item_keys and _mesh_positions(dataset) is None
    if is_precise and not sparse.issparse(dataset.nodes.numbers):
        keys = _hash_features_within_objects(dataset.nodes, dataset.owner)
    else:
        keys = _hash_features(dataset.nodes)
    edges = dataset.edge_index
    source, target = (edges if dataset.layout.directed else np.hstack([edges, edges[::-1]])).astype(np.int64)
    source, target = np.divmod(pd.unique(source * len(keys) + target), max(1, len(keys)))
    for _ in range(_WEISFEILER_LEMAN_ROUNDS):
        keys = _mix(keys + _sum_by_group(_mix(keys)[source], target, len(keys)))
    return as_hexadecimal(_sum_by_group(keys, dataset.owner, len(dataset.ids)))


def step_keys(dataset: Steps) -> np.ndarray:
    """A hexadecimal key for each point of some recordings, from its time and its features."""
    times = pd.util.hash_array(dataset.stamps if dataset.stamps.dtype == object else dataset.stamps.astype(float))
    return as_hexadecimal(_mix(_mix(times) + _hash_features(dataset.nodes)))


def as_hexadecimal(keys: np.ndarray) -> np.ndarray:
    """Write 64-bit keys as hexadecimal text."""
    return np.array([f"{key:016x}" for key in keys.tolist()], dtype=object)


def digest(dataset: Graph, splits: list[Split]) -> str:
    """A hash of everything that training sees: the data, their column names and the splits, but no test label."""
    hashed = hashlib.sha256(json.dumps([dataset.layout.directed, dataset.layout.nodes.to_json()]).encode())
    for array in _digested_arrays(dataset, splits):
        if array is None:
            continue
        for start in range(0, array.size, _VALUES_PER_CHUNK):
            chunk = array.flat[start : start + _VALUES_PER_CHUNK]
            hashed.update(json.dumps(chunk.tolist()).encode() if chunk.dtype == object else chunk.astype("<f8").data)
    return hashed.hexdigest()


def _digested_arrays(dataset: Graph, splits: list[Split]) -> Iterator[np.ndarray | None]:
    """The arrays that `digest` hashes. Stored digests depend on this order."""
    assert dataset.targets is not None
    train_and_val = np.concatenate([part for split in splits for part in (split.train, split.val)])
    yield from (dataset.ids, dataset.targets.cells[train_and_val], dataset.edge_index, dataset.edge_weight)
    if isinstance(dataset, Objects):
        yield dataset.owner
    yield from (dataset.sides, dataset.edge_time)
    if isinstance(dataset, Paths | Steps):
        yield dataset.times
    if isinstance(dataset, Meshes):
        yield dataset.faces
    for split in splits:
        yield from split
    positions = _mesh_positions(dataset)
    for features in (dataset.nodes, dataset.edges, item_features_of(dataset)):
        if features is None:
            continue
        # Heat-kernel signatures come from an eigensolver, whose last digits differ between machines.
        numbers = features.numbers if positions is None else positions
        yield from sparse.find(numbers) if sparse.issparse(numbers) else [numbers]
        yield from features.categories


def signatures(ids: np.ndarray, width: int) -> np.ndarray:
    """`[ids, width]` pseudo-random features of -1 and 1, which depend only on the ids."""
    digests = b"".join(hashlib.shake_128(name.encode()).digest(width) for name in ids)
    bits = np.frombuffer(digests, np.uint8).reshape(len(ids), width) & 1
    return bits * np.float32(2) - 1


def _mesh_positions(dataset: Graph) -> np.ndarray | None:
    return dataset.positions if isinstance(dataset, Meshes) else None


def _mix(keys: np.ndarray) -> np.ndarray:
    """Scramble the bits of each key by one step of SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys


def _sum_by_group(keys: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Add up the keys of each group modulo 2^64, which does not depend on their order."""
    sums = np.zeros(group_count, np.uint64)
    np.add.at(sums, groups, keys)
    return sums


def _hash_texts(texts: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    digests = b"".join(hashlib.shake_128(text.encode()).digest(8) for text in distinct)
    return np.frombuffer(digests, "<u8")[codes]


def _hash_features(features: Features) -> np.ndarray:
    """`_hash_rows` in chunks, for features that may be larger than the memory."""
    return np.concatenate([_hash_rows(chunk) for chunk in features.chunks()])


def _hash_features_within_objects(features: Features, owner: np.ndarray) -> np.ndarray:
    """A key for each row, with each number rounded to 2^-13 of its column's range within the row's object.

    A fixed number of digits would not do: all the points of a GPS track share their leading digits.
    """
    keys = _hash_rows(replace(features, numbers=features.numbers[:, :0]))
    for column in features.numbers.T:
        values = pd.Series(column, dtype=float)
        extent = values.groupby(owner).transform("max") - values.groupby(owner).transform("min")
        exponent = np.frexp(np.where(extent > 0, extent, values / 2**8))[1] - 13
        # Adding 0.0 turns -0.0 into 0.0.
        rounded = np.ldexp(np.round(np.ldexp(values.to_numpy(), -exponent)), exponent) + 0.0
        keys = _mix(keys) + _mix(np.nan_to_num(rounded, nan=np.inf).view(np.uint64))
    return keys


def _hash_rows(features: Features) -> np.ndarray:
    """A key for each row, from its categories and about three significant digits of each number.

    With so few digits, saving a file again changes few keys.
    """
    entries = sparse.coo_array(features.numbers.astype(np.float32))
    entries.eliminate_zeros()
    bits = np.nan_to_num(entries.data, nan=np.inf).view(np.uint32)
    rounded = (bits + np.uint64(2**11)) >> np.uint64(12)
    keys = _sum_by_group(_mix(_mix(entries.col.astype(np.uint64)) + rounded), entries.row, len(features))
    for column in features.categories:
        keys = _mix(keys) + _hash_texts(column)
    return keys
