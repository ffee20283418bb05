"""The entry point for reading: it turns whatever the user gave into a `Dataset`."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hyperform import limits
from hyperform.data import labels, measurements
from hyperform.data.dataset import Dataset, Graph, Layout, Links, Objects, item_features_of
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import NAMED, TABLE, Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.graphs.objects import is_graph_in_memory
from hyperform.data.kinds.registry import KINDS, find_kind
from hyperform.errors import InputError, listing
from hyperform.io.table import respelled
from hyperform.options import Source, flag

_log = logging.getLogger("hyperform")

_MAX_ERRORS_SHOWN = 10
# Files that add to an input, but are not an input by themselves.
_SUPPLEMENTARY_FILES = {"feature_matrix", "test_paths"}


def read(data: Source, inputs: Inputs, purpose: Purpose | None = None) -> Dataset:
    """Read the one input that is given: either the files in `inputs`, or `data`, a name or an object in memory."""
    purpose = purpose or Purpose()
    if is_graph_in_memory(data) and inputs.edges is None:
        inputs = inputs.changed(edges=data)
        data = None
    kinds = _kinds_with_files(inputs)
    if len(kinds) + (inputs.dataset is not None) + (data is not None) != 1:
        raise InputError(f"Give exactly one input: {_input_flags(purpose)}.")
    dataset = _read_files(kinds[0], inputs, purpose) if kinds else _read_named_or_pyg(data, inputs)
    if isinstance(dataset, Objects) and len(dataset.owner):
        sizes = np.bincount(dataset.owner)
        limits.check(f"{dataset.name}, {dataset.ids[sizes.argmax()]!r}", sizes.max(), "nodes", limits.OBJECT_NODES)
    dataset.layout = replace(dataset.layout, directed=inputs.directed or dataset.layout.directed)
    dataset = find_kind(dataset.layout.kind).finish(dataset, inputs, purpose.layout)
    return dataset if purpose.layout is None else _conform_to_layout(dataset, purpose.layout)


def _kinds_with_files(inputs: Inputs) -> list[str]:
    """The names of the kinds of input for which a file is given."""
    files = inputs.files() - _SUPPLEMENTARY_FILES
    kinds = [name for name in KINDS if files.intersection(Inputs.in_group(name))]
    # One kind may also take a file of another kind, as a hierarchy takes --nodes. That is not a second input.
    files -= {option for name in kinds for option in find_kind(name).flags}
    return [name for name in kinds if files.intersection(Inputs.in_group(name))]


def _input_flags(purpose: Purpose) -> str:
    """List the flags that can give an input for this purpose, for an error message."""
    names = [Inputs.in_group(kind)[0] for kind in KINDS if not find_kind(kind).read_as]
    if purpose.layout is not None:
        names = [name for name in names if name in Inputs.of_new_input()]
    return listing(map(flag, ["dataset", *names])).replace("nodes", "nodes with --edges")


def _refuse_inapplicable(inputs: Inputs, applicable: Collection[str], input_name: str) -> None:
    if inapplicable := sorted(inputs.given() - {*applicable, *NAMED}):
        raise InputError(f"{flag(inapplicable[0])} does not apply to {input_name}.")


def _read_files(kind_name: str, inputs: Inputs, purpose: Purpose) -> Dataset:
    """Read the user's files with the reader of one kind of input, and clean their labels and categories."""
    kind = find_kind(kind_name)
    kind_options = Inputs.in_group(kind_name)
    main_file = next(option for option in kind_options if option in inputs.files())
    _refuse_inapplicable(inputs, [*kind.flags, *kind_options], flag(main_file))
    target_options = sorted(inputs.given() & {"target", "group_column", "censored"})
    if purpose.edges_are_targets and target_options:
        raise InputError(
            f"{flag(target_options[0])} does not apply to links, which are their own target. See --ignore."
        )

    if purpose.layout is not None:
        if kind.objects:
            _check_kind(kind_name, purpose.layout)
        trained_kind = find_kind(purpose.layout.kind)
        purpose = replace(purpose, per_graph=trained_kind.objects, per_step="steps" in trained_kind.tasks)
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
    if purpose.unify_spellings and "target" in kind.flags and isinstance(dataset, Graph):
        _unify_spellings(dataset, purpose, inputs.exact_labels)
    return dataset


def _unify_spellings(graph: Graph, purpose: Purpose, exact_labels: bool) -> None:
    """Give each category, group and class one spelling, in place."""
    graph.nodes = graph.nodes.respelled()
    if graph.edges is not None:
        graph.edges = graph.edges.respelled()
    if isinstance(graph, Objects) and graph.items is not None:
        graph.items = graph.items.respelled()
    if graph.groups is not None:
        graph.groups = respelled(graph.groups)
    if graph.targets is not None and not exact_labels:
        known_classes = purpose.targets.classes if purpose.targets else []
        graph.targets, notes = labels.cleaned(graph.targets, graph.readable(), purpose.objective, known_classes)
        graph.notes += notes


def _read_named_or_pyg(data: Source, inputs: Inputs) -> Dataset:
    """Read a named data set, or graphs of PyG. Neither has columns to choose from."""
    if column_options := sorted(inputs.given().intersection(TABLE)):
        raise InputError(
            f"{flag(column_options[0])} does not apply to this input, which has its features and target already."
        )
    name = inputs.dataset if data is None else data
    if isinstance(name, str):
        from hyperform.data.named import read_named

        dataset = read_named(name, inputs.data_root)
    else:
        # This import loads torch, which reading a table must not.
        from hyperform.data.kinds.graphs.pyg import read_pyg

        dataset = read_pyg(data)
    _refuse_inapplicable(inputs, find_kind(dataset.layout.kind).named_flags, dataset.name)
    return dataset


def _check_kind(kind: str, layout: Layout) -> None:
    if kind not in (layout.kind, find_kind(layout.kind).read_as):
        raise InputError(f"The model was trained on {layout.kind}, but this input holds {kind}.")


def _conform_to_layout(dataset: Dataset, layout: Layout) -> Dataset:
    """Check that new input has the features that a run was trained on, and drop edge data that the run does not use.

    Numeric columns without names are matched by position.
    """

    def check(features: Features | None, trained: Columns, description: str) -> None:
        given = features.columns if features is not None else Columns()
        if len(given.numeric) != len(trained.numeric) or given.categorical != trained.categorical:
            names = trained.numeric + trained.categorical
            raise InputError(
                f"The model was trained on {len(names)} {description} features ({listing(names, 6) or 'none'}), "
                f"but {dataset.name} has {len(given.numeric + given.categorical)} others."
            )

    _check_kind(dataset.layout.kind, layout)
    if not isinstance(dataset, Graph):
        return replace(dataset, layout=layout)
    check(dataset.nodes, layout.nodes, "node")
    check(item_features_of(dataset), layout.items, "further")
    if layout.edges:
        check(dataset.edges, layout.edges, "edge")
    if layout.edge_weight and dataset.edge_weight is None:
        raise InputError(f"The model was trained with edge weights, but {dataset.name} has none.")
    edges = dataset.edges if layout.edges else None
    edge_weight = dataset.edge_weight if layout.edge_weight else None
    return replace(dataset, layout=layout, edges=edges, edge_weight=edge_weight)


def log_notes(dataset: Dataset) -> Dataset:
    """Add the notes of `with_notes` to a data set, and log all its notes as warnings."""
    for note in with_notes(dataset).notes:
        _log.warning("%s", note)
    return dataset


def with_notes(dataset: Dataset) -> Dataset:
    """Add notes to a data set about its missing values, and about the items that could not be read."""
    if isinstance(dataset, Graph):
        for features in (dataset.nodes, dataset.edges, item_features_of(dataset)):
            if features is not None:
                dataset.notes += _missing_value_notes(features)
    if errors := list(dataset.errors.values()):
        dataset.notes += [f"{dataset.name}, {error}" for error in errors[:_MAX_ERRORS_SHOWN]]
        hint = ", and the column `error` of the predictions names each" if len(errors) > _MAX_ERRORS_SHOWN else ""
        items = "pairs" if isinstance(dataset, Links) else dataset.layout.kind
        dataset.notes.append(f"{len(errors):,} of {len(dataset.ids):,} {items} could not be read{hint}.")
    return dataset


def _missing_value_notes(features: Features) -> list[str]:
    notes = []
    if missing := features.missing():
        notes.append(f"{missing:,} missing feature values are filled with their training means.")
    if empty := sum(int((column == "").sum()) for column in features.categories):
        notes.append(f"{empty:,} empty cells among categories count as a category of their own.")
    return notes
