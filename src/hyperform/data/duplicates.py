"""Finding the items of a data set that are duplicates of one another, so that a split can keep them together."""

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.features import Features

# What more than this share of the items have in common is a usual value, such as the recording of a sensor at rest.
_MAX_SHARE = 0.1


def duplicate_groups(keys: np.ndarray) -> np.ndarray | None:
    """A number for each item that only its duplicates share, or None if no item has any. Duplicates have equal keys."""
    codes, _ = pd.factorize(keys)
    counts = np.bincount(codes)[codes]
    is_duplicate = (counts >= 2) & (counts <= max(2, _MAX_SHARE * len(keys)))
    if not is_duplicate.any():
        return None
    return np.where(is_duplicate, codes, len(keys) + np.arange(len(keys)))


def row_keys(features: Features, pairs: float) -> np.ndarray | None:
    """A hash of each row of features, or None if among so many pairs of rows some would be equal by chance."""
    if sparse.issparse(features.numbers) or not features.columns:
        return None
    if _chance_of_equal_rows(features) * pairs > 1:
        return None
    chunks = []
    for rows in map(_as_frame, features.chunks()):
        is_blank = rows.fillna(0).isin([0, ""]).all(axis=1)
        chunks.append(np.where(is_blank, 0, pd.util.hash_pandas_object(rows, index=False)))
    keys = np.concatenate(chunks)
    # Rows that are empty or all zeros are equal without being duplicates, so each gets its index as its key.
    return np.where(keys, keys, np.arange(len(keys), dtype=np.uint64))


def _chance_of_equal_rows(features: Features) -> float:
    """The probability that two rows would be equal if the columns were independent."""
    evenly_spaced = np.linspace(0, len(features) - 1, min(len(features), features.sample_size)).astype(int)
    sample = _as_frame(features.take(evenly_spaced)).drop_duplicates()
    chance = 1.0
    for _, column in sample.items():
        chance *= np.square(column.value_counts(normalize=True, dropna=False)).sum()
    return chance


def _as_frame(features: Features) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate([*features.numbers.T, *features.categories])))
