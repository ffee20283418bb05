"""Recordings whose points are the items, each with its own label. They are read from --paths."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.dataset import Paths, Steps
from hyperform.io import numerals
from hyperform.io.table import Table, canonical

# Without --task, a target is taken to be one for each step if it changes along at least this share of the paths.
_MIN_SHARE_OF_PATHS = 0.1


def changes_along_paths(labels: np.ndarray, owner: np.ndarray) -> bool:
    """Whether a column of labels changes along paths in more places than a few wrong cells would explain."""
    codes, texts = pd.factorize(labels)
    spellings = [None if text.lower() in numerals.MISSING else canonical(text).casefold() for text in texts]
    classes = pd.factorize(np.array(spellings, object))[0][codes]
    counts = pd.Series(classes[classes >= 0]).groupby(owner[classes >= 0]).value_counts().groupby(level=0)
    rows_in_minority = counts.sum() - counts.max()
    return bool((rows_in_minority > 1).sum() >= _MIN_SHARE_OF_PATHS * (owner.max() + 1))


def as_steps(paths: Paths, sorted_table: Table, order: np.ndarray, time_columns: list[str]) -> Steps:
    """Make the points of paths the items, in the order of the user's table, which `order` has sorted."""
    position_of_row = np.argsort(order)
    return Steps(
        paths.name,
        replace(paths.layout, kind="steps"),
        paths.ids[paths.owner][position_of_row],
        paths.nodes.take(position_of_row),
        np.empty((2, 0), int),
        order=order,
        owner=paths.owner,
        times=paths.times,
        stamps=_stamps(sorted_table, paths.owner, time_columns)[position_of_row],
        notes=paths.notes,
    )


def _stamps(table: Table, owner: np.ndarray, time_columns: list[str]) -> np.ndarray:
    """Each point's time as the user gave it, or without times its position in its recording."""
    if not time_columns:
        return np.arange(len(owner)) - owner.searchsorted(owner)
    if len(time_columns) > 1:
        return table[time_columns[0]] + " " + table[time_columns[1]]
    cells = table[time_columns[0]]
    if numerals.share_of_numbers(cells) < 1:
        return cells
    # Whole numbers stay exact, as a time in nanoseconds has more digits than a float.
    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers if numbers.dtype.kind in "iu" else table.numbers(time_columns[0])
