"""Paths that come as whole time series, in a .ts file or an array, and the joining of a training and a test set."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout, Paths, Split, numbered, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.errors import InputError
from hyperform.io.access import suffix
from hyperform.io.series import Series, filled_along_paths, from_arrays, read_series
from hyperform.io.table import Table
from hyperform.options import Source, flag

_APPLICABLE_OPTIONS = {"paths", "test_paths", "target", "exact_labels", "data_root"}


def holds_series(source: Source, target: list[str] | None = None) -> bool:
    """Whether a source holds whole series, as opposed to being a table with a row for each point.

    A DataFrame has a series in each row only if `target` gives a label for each row, and names no column.
    """
    if isinstance(source, pd.DataFrame) and target:
        return len(target) == len(source) > 1 and not set(target) & set(map(str, source.columns))
    return suffix(source) == ".ts" or not isinstance(source, str | Path | pd.DataFrame | Table)


def path_edges(owner: np.ndarray) -> np.ndarray:
    """The `[2, E]` edges from each point to the next point of its path."""
    start = np.flatnonzero(owner[1:] == owner[:-1])
    return np.stack([start, start + 1])


def from_series(name: str, series: Series, axes: list[str] | None = None, target: list[str] | None = None) -> Paths:
    """Make a data set whose ids count from 0. Without `axes`, the channels are named x0, x1 and so on."""
    owner = np.repeat(np.arange(len(series.sizes)), series.sizes)
    points = Features.from_matrix(filled_along_paths(series.points, owner))
    if axes:
        points = replace(points, columns=Columns(axes))
    layout = Layout(points.columns, directed=True, kind="paths")
    dataset = Paths(name, layout, numbered(len(series.sizes)), points, path_edges(owner), owner=owner)
    if filled_count := int(np.isnan(series.points).sum()) - points.missing():
        dataset.notes.append(f"{name}: {filled_count:,} missing values repeat those of the point next to them.")
    if series.labels is not None:
        default_header = {"classification": ["class"], "regression": ["target"]}.get(series.objective or "")
        dataset.targets = target_table(name, series.labels, target or default_header)
        dataset.defaults = {"objective": series.objective} if series.objective else {}
    return dataset


def read_whole_series(inputs: Inputs, purpose: Purpose) -> Paths:
    """Read a .ts file, an array whose labels are in `target`, or a pair of an array and its labels."""
    source = inputs.paths
    target_names = purpose.targets.names if purpose.targets else None
    is_file = isinstance(source, str | Path)
    name = str(source) if is_file else "the array of paths"
    inapplicable = [option for option in sorted(inputs.given() - _APPLICABLE_OPTIONS) if getattr(inputs, option) != []]
    if inapplicable:
        raise InputError(f"{flag(inapplicable[0])} does not apply to {name}, which has no columns.")

    if is_file:
        series = read_series(source)
        if inputs.target not in (None, target_names, ["class"], ["target"]):
            raise InputError(f"--target does not apply to {name}, whose label is at the end of each line.")
    elif _is_cases_and_labels(source):
        series = _labelled_series(source[0], source[1], name, purpose.layout)
    else:
        series = _labelled_series(
            source, None if inputs.target == target_names else inputs.target, name, purpose.layout
        )

    if purpose.layout is None and series.sizes.max() == 1:
        raise InputError(f"{name}: every case has a single point. A case must be [channels, time], or [time].")
    if series.labels is None:
        if target_names or (purpose.layout is None and purpose.requires_labels):
            advice = "Its header needs @classLabel true, or @targetLabel true." if is_file else "Give paths=(X, y)."
            raise InputError(f"{name} has no labels. {advice}")
        return from_series(name, series)
    names_fit = target_names and len(target_names) * len(series.labels) == series.labels.size
    dataset = from_series(name, series, target=target_names if names_fit else None)
    if not is_file and purpose.layout is None and series.points.shape[1] > series.sizes.max():
        cause = f"{series.points.shape[1]:,} channels of at most {series.sizes.max():,} time steps"
        dataset.notes.append(f"{name} is read as {cause}. If it is [cases, time, channels], pass X.swapaxes(1, 2).")
    return dataset


def _labelled_series(cases: Source, labels: object, name: str, layout: Layout | None) -> Series:
    """Convert arrays in memory, and their labels unless those are None."""
    series = from_arrays(cases, name, len(layout.nodes.numeric) if layout else None)
    if labels is None:
        return series
    array = np.asarray(labels, object)
    if array.ndim not in (1, 2) or len(array) != len(series.sizes):
        raise InputError(f"{name} has {len(series.sizes):,} cases, but {array.size:,} labels are given.")
    return series._replace(labels=np.where(pd.isna(array), "", array))


def _is_cases_and_labels(source: Source) -> TypeGuard[tuple[Source, object]]:
    """Whether this is a pair of cases and their labels, as opposed to a tuple of two cases."""
    if not (isinstance(source, tuple) and len(source) == 2 and all(hasattr(part, "__len__") for part in source)):
        return False
    return np.asarray(source[1], object).ndim == 1 or len(source[0]) == len(source[1]) > 2


def matching_test_file(source: Source) -> Path | None:
    """The file NAME_TEST, if the source is NAME_TRAIN with the same suffix and the two are in the same folder."""
    if not isinstance(source, str | Path) or not (suffix(source) == ".ts" or "_TRAIN" in Path(source).name):
        return None
    match = re.fullmatch(r"(.*)(TRAIN|train)(\.[\w.]+|)", Path(source).name)
    if not match:
        return None
    stem, part, extension = match.groups()
    test = Path(source).expanduser().with_name(stem + ("TEST" if part.isupper() else "test") + extension)
    return test if test.is_file() else None


def with_test(train: Paths, test: Paths) -> Paths:
    """Join two labelled data sets into one that has them as its split.

    If they have an id in common, all the ids of the test set get the prefix "test/".
    """
    assert train.targets is not None
    assert test.targets is not None
    train_channels = train.nodes.numbers.shape[1]
    test_channels = test.nodes.numbers.shape[1]
    if train_channels != test_channels:
        raise InputError(f"{test.name} has {test_channels} channels, and {train.name} has {train_channels}.")
    if train.targets.cells.shape[1] != test.targets.cells.shape[1]:
        raise InputError(f"{test.name} and {train.name} differ in the number of their targets.")

    test_ids = "test/" + test.ids if pd.Index(test.ids).isin(train.ids).any() else test.ids
    ids = np.concatenate([train.ids, test_ids])
    numbers = np.concatenate([train.nodes.numbers, test.nodes.numbers])
    categories = [np.concatenate(pair) for pair in zip(train.nodes.categories, test.nodes.categories, strict=False)]
    owner = np.concatenate([train.owner, test.owner + len(train.ids)])
    cells = np.concatenate([train.targets.cells, test.targets.cells])
    lines = np.concatenate([train.targets.lines, test.targets.lines])
    train_items, test_items = np.split(np.arange(len(ids)), [len(train.ids)])
    return replace(
        train,
        ids=ids,
        nodes=Features(train.nodes.columns, numbers, categories),
        edge_index=path_edges(owner),
        owner=owner,
        notes=train.notes + test.notes,
        targets=replace(train.targets, cells=cells, lines=lines),
        splits=[Split(train_items, train_items[:0], test_items)],
        times=_concatenate_if_both(train.times, test.times),
        groups=_concatenate_if_both(train.groups, test.groups),
    )


def _concatenate_if_both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return None if first is None or second is None else np.concatenate([first, second])
