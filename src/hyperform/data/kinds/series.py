"""Paths that come as whole series, in a .ts file or an array; and a set's own test part."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Layout, Paths, Split, numbered, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.errors import InputError
from hyperform.io.access import suffix
from hyperform.io.series import Series, from_arrays, held, read_series
from hyperform.io.table import Table
from hyperform.options import Source, flag

_FLAGS = {"paths", "test_paths", "target", "exact_labels", "data_root"}


def holds_series(source: Source, target: list[str] | None = None) -> bool:
    """A DataFrame has a series in each row only if `target` gives a label for each, and names no column."""
    if isinstance(source, pd.DataFrame) and target:
        return len(target) == len(source) > 1 and not set(target) & set(map(str, source.columns))
    return suffix(source) == ".ts" or not isinstance(source, str | Path | pd.DataFrame | Table)


def steps(owner: np.ndarray) -> np.ndarray:
    """`[2, E]`: from each point to the next of its path."""
    start = np.flatnonzero(owner[1:] == owner[:-1])
    return np.stack([start, start + 1])


def from_series(name: str, series: Series, axes: list[str] | None = None, target: list[str] | None = None) -> Dataset:
    """The ids count from 0, and the channels are x0, x1 and so on."""
    owner = np.repeat(np.arange(len(series.sizes)), series.sizes)
    points = Features.from_matrix(held(series.points, owner))
    points = replace(points, columns=Columns(axes)) if axes else points
    layout = Layout(points.columns, directed=True, kind="paths")
    dataset = Paths(name, layout, numbered(len(series.sizes)), points, steps(owner), owner=owner)
    if gaps := int(np.isnan(series.points).sum()) - points.missing():
        dataset.notes.append(f"{name}: {gaps:,} missing values repeat those of the point next to them.")
    if series.labels is not None:
        usual = {"classification": ["class"], "regression": ["target"]}.get(series.objective or "")
        dataset.targets = target_table(name, series.labels, target or usual)
        dataset.defaults = {"objective": series.objective} if series.objective else {}
    return dataset


def read_whole(inputs: Inputs, purpose: Purpose) -> Dataset:
    """Read a .ts file, an array with its labels in `target`, or a pair of an array and its labels."""
    source, names = inputs.paths, purpose.targets.names if purpose.targets else None
    in_file = isinstance(source, str | Path)
    name = str(source) if in_file else "the array of paths"
    if others := [option for option in sorted(inputs.given() - _FLAGS) if getattr(inputs, option) != []]:
        raise InputError(f"{flag(others[0])} does not apply to {name}, which has no columns.")
    if in_file:
        series = read_series(source)
        if inputs.target not in (None, names, ["class"], ["target"]):
            raise InputError(f"--target does not apply to {name}, whose label is at the end of each line.")
    else:
        labels = None if inputs.target == names else inputs.target
        cases, labels = source if _is_pair(source) else (source, labels)
        series = from_arrays(cases, name)
        if labels is not None:
            labels = np.asarray(labels, object)
            if labels.ndim not in (1, 2) or len(labels) != len(series.sizes):
                raise InputError(f"{name} has {len(series.sizes):,} cases, but {labels.size:,} labels are given.")
            series = series._replace(labels=np.where(pd.isna(labels), "", labels))
    if series.labels is None and (names or (purpose.layout is None and purpose.needs_target)):
        cure = "Its header needs @classLabel true, or @targetLabel true." if in_file else "Give paths=(X, y)."
        raise InputError(f"{name} has no labels. {cure}")
    alike = names and series.labels is not None and len(names) * len(series.labels) == series.labels.size
    return from_series(name, series, target=names if alike else None)


def _is_pair(source: Any) -> bool:
    """Whether this is cases and their labels, and not two cases."""
    if not (isinstance(source, tuple) and len(source) == 2 and all(hasattr(part, "__len__") for part in source)):
        return False
    return np.asarray(source[1], object).ndim == 1 or len(source[0]) == len(source[1]) > 2


def beside(source: Source) -> Path | None:
    """The file NAME_TEST.ts, where the source is NAME_TRAIN.ts and it lies beside that."""
    if suffix(source) != ".ts" or not (found := re.fullmatch(r"(.*)(TRAIN|train)(\.[\w.]+)", Path(source).name)):
        return None
    test = Path(source).expanduser().with_name(found[1] + ("TEST" if found[2].isupper() else "test") + found[3])
    return test if test.is_file() else None


def with_test(train: Any, test: Any) -> Dataset:
    """Two labelled data sets as one, with that split. If they share an id, the test set's begin with "test/"."""
    ours, theirs = train.nodes, test.nodes
    if (count := theirs.numbers.shape[1]) != ours.numbers.shape[1]:
        raise InputError(f"{test.name} has {count} channels, and {train.name} has {ours.numbers.shape[1]}.")
    if train.targets.cells.shape[1] != test.targets.cells.shape[1]:
        raise InputError(f"{test.name} and {train.name} differ in the number of their targets.")

    def both(first: Any, second: Any) -> Any:
        return None if first is None or second is None else np.concatenate([first, second])

    ids = both(train.ids, "test/" + test.ids if pd.Index(test.ids).isin(train.ids).any() else test.ids)
    categories = list(map(both, ours.categories, theirs.categories))
    nodes = Features(ours.columns, both(ours.numbers, theirs.numbers), categories)
    cells, lines = both(train.targets.cells, test.targets.cells), both(train.targets.lines, test.targets.lines)
    first, second = np.split(np.arange(len(ids)), [len(train.ids)])
    owner = both(train.owner, test.owner + len(first))
    joined = replace(train, ids=ids, nodes=nodes, edge_index=steps(owner), owner=owner, notes=train.notes + test.notes)
    joined.targets, joined.splits = replace(train.targets, cells=cells, lines=lines), [Split(first, first[:0], second)]
    joined.times, joined.groups = both(train.times, test.times), both(train.groups, test.groups)
    return joined
