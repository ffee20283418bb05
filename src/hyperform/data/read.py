"""From whatever the user gave to a `Dataset`."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from hyperform import limits
from hyperform.data import labels, measurements
from hyperform.data.dataset import Dataset, Graph, Layout
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import NAMED, TABLE, Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.graphs.objects import holds_edges
from hyperform.data.kinds.registry import KINDS, find_kind
from hyperform.errors import InputError, listing
from hyperform.io.table import respelled
from hyperform.options import flag

_log = logging.getLogger("hyperform")

_MOST_NAMED = 10
# Files that add to an input, and are none by themselves.
_EXTRAS = {"feature_matrix", "test_paths"}


def read(data: Any, inputs: Inputs, purpose: Purpose | None = None) -> Dataset:
    """Read the one input that is given: the files in `inputs`, or `data`, a name or an object in memory."""
    purpose = purpose or Purpose()
    purpose = replace(purpose, edition=(purpose.layout or purpose).edition)
    if holds_edges(data) and inputs.edges is None:
        data, inputs = None, inputs.changed(edges=data)
    readers = [name for name in KINDS if (inputs.files() - _EXTRAS) & {*Inputs.in_group(name)}]
    # One kind may take another's file beside its own.
    borrowed = {flag for name in readers for flag in find_kind(name).flags}
    readers = [name for name in readers if (inputs.files() - _EXTRAS - borrowed) & {*Inputs.in_group(name)}]
    if len(readers) + (inputs.dataset is not None) + (data is not None) != 1:
        firsts = (Inputs.in_group(name)[0] for name in KINDS)
        ways = ["dataset", *(name for name in firsts if name in Inputs.of_new_input() or purpose.layout is None)]
        raise InputError(f"Give exactly one input: {listing(map(flag, ways)).replace('nodes', 'nodes with --edges')}.")
    dataset = _from_files(readers[0], inputs, purpose) if readers else _ready_made(data, inputs)
    if dataset.owner is not None and len(sizes := np.bincount(dataset.owner)):
        limits.check(f"{dataset.name}, {dataset.ids[sizes.argmax()]!r}", sizes.max(), "nodes", limits.OBJECT_NODES)
    directed = inputs.directed or dataset.layout.directed
    dataset.layout = replace(dataset.layout, directed=directed, edition=purpose.edition)
    dataset = find_kind(dataset.layout.kind).finish(dataset, inputs, purpose.layout)
    return dataset if purpose.layout is None else _conformed(dataset, purpose.layout)


def _refuse_others(inputs: Inputs, taken: Collection[str], what: str) -> None:
    if others := sorted(inputs.given() - {*taken, *NAMED}):
        raise InputError(f"{flag(others[0])} does not apply to {what}.")


def _from_files(name: str, inputs: Inputs, purpose: Purpose) -> Dataset:
    kind, own = find_kind(name), Inputs.in_group(name)
    _refuse_others(inputs, [*kind.flags, *own], flag(next(option for option in own if option in inputs.files())))
    if purpose.edges_are_targets and (columns := sorted(inputs.given() & {"target", "group_column", "censored"})):
        raise InputError(f"{flag(columns[0])} does not apply to links, which are their own target. See --ignore.")
    if purpose.layout is not None:
        if kind.objects:
            _check_kind(name, purpose.layout)
        purpose = replace(purpose, per_graph=find_kind(purpose.layout.kind).objects)
    if purpose.targets:
        inputs = inputs.changed(target=inputs.target or purpose.targets.names, features=[])
        purpose = replace(purpose, objective="classification" if purpose.targets.classes else "regression")
    censored = inputs.censored or (purpose.layout.censored if purpose.layout else None)
    purpose = replace(purpose, censored=censored)
    dataset = kind.read(inputs.changed(censored=None), purpose)
    if censored and dataset.targets is not None:
        dataset.targets, notes = measurements.with_censored_cells_resolved(dataset.targets, censored)
        dataset.layout = replace(dataset.layout, censored=censored)
        dataset.notes += notes
    return (
        _respelled(dataset, purpose, inputs.exact_labels) if purpose.edition > 1 and "target" in kind.flags else dataset
    )


def _respelled(dataset: Dataset, purpose: Purpose, exact_labels: bool) -> Dataset:
    """Give each of a user's categories, groups and classes one spelling."""
    edges, items = (None if part is None else part.respelled() for part in (dataset.edges, dataset.items))
    groups = None if dataset.groups is None else respelled(dataset.groups)
    dataset = replace(dataset, nodes=dataset.nodes.respelled(), edges=edges, groups=groups)
    dataset = dataset if items is None else replace(dataset, items=items)
    if dataset.targets is not None and not exact_labels:
        known = purpose.targets.classes if purpose.targets else []
        dataset.targets, notes = labels.cleaned(dataset.targets, dataset.readable(), purpose.objective, known)
        dataset.notes += notes
    return dataset


def _ready_made(data: Any, inputs: Inputs) -> Dataset:
    """Read a named set, or graphs of PyG. Neither has columns to choose from."""
    if columns := sorted(inputs.given() & {*TABLE}):
        raise InputError(f"{flag(columns[0])} does not apply to this input, which has its features and target already.")
    name = inputs.dataset if data is None else data
    if isinstance(name, str):
        from hyperform.data.named import read_named

        dataset = read_named(name, inputs.data_root)
    else:
        from hyperform.data.kinds.graphs.pyg import read_pyg

        dataset = read_pyg(data)
    _refuse_others(inputs, find_kind(dataset.layout.kind).named_flags, dataset.name)
    return dataset


def _check_kind(kind: str, layout: Layout) -> None:
    if kind != layout.kind:
        raise InputError(f"The model was trained on {layout.kind}, but this input holds {kind}.")


def _conformed(dataset: Dataset, layout: Layout) -> Dataset:
    """Check that a data set has the columns that a run was trained on. Unnamed columns are matched by position."""

    def check(features: Features | None, trained: Columns, what: str) -> None:
        given = features.columns if features is not None else Columns()
        if (len(given.numeric), given.categorical) != (len(trained.numeric), trained.categorical):
            names = trained.numeric + trained.categorical
            raise InputError(
                f"The model was trained on {len(names)} {what} features ({listing(names, 6) or 'none'}), "
                f"but {dataset.name} has {len(given.numeric + given.categorical)} others."
            )

    _check_kind(dataset.layout.kind, layout)
    check(dataset.nodes, layout.nodes, "node")
    check(dataset.items, layout.items, "further")
    if layout.edges:
        check(dataset.edges, layout.edges, "edge")
    if layout.edge_weight and dataset.edge_weight is None:
        raise InputError(f"The model was trained with edge weights, but {dataset.name} has none.")
    edges, weight = dataset.edges if layout.edges else None, dataset.edge_weight if layout.edge_weight else None
    return replace(dataset, layout=layout, edges=edges, edge_weight=weight)


def noted(dataset: Dataset) -> Dataset:
    """Add the notes of `with_notes` to a data set, and log all its notes as warnings."""
    for note in with_notes(dataset).notes:
        _log.warning("%s", note)
    return dataset


def with_notes(dataset: Dataset) -> Dataset:
    """Add notes to a data set on the values that are missing, and on the items that could not be read."""
    for features in (dataset.nodes, dataset.edges, dataset.items) if isinstance(dataset, Graph) else ():
        if features is not None and (missing := features.missing()):
            dataset.notes.append(f"{missing:,} missing feature values are filled with their training means.")
        if features is not None and (empty := sum(int((column == "").sum()) for column in features.categories)):
            dataset.notes.append(f"{empty:,} empty cells among categories count as a category of their own.")
    if errors := list(dataset.errors.values()):
        dataset.notes += [f"{dataset.name}, {error}" for error in errors[:_MOST_NAMED]]
        rest = ", and the column `error` of the predictions names each" if len(errors) > _MOST_NAMED else ""
        kind = "pairs" if dataset.pairs else dataset.layout.kind
        dataset.notes.append(f"{len(errors):,} of {len(dataset.ids):,} {kind} could not be read{rest}.")
    return dataset
