"""From whatever the user gave to a `Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch_geometric.data import Batch, Data
from torch_geometric.data import Dataset as Graphs

from hyperform import limits
from hyperform.data.dataset import Dataset, Layout
from hyperform.data.features import Columns, Features
from hyperform.data.graph_objects import as_tables, holds_edges
from hyperform.data.graph_tables import read_graph_tables
from hyperform.data.meshes import embedded, read_meshes
from hyperform.data.molecules import read_molecules
from hyperform.data.named import read_named
from hyperform.data.paths import read_paths
from hyperform.data.pyg import read_data, read_graphs
from hyperform.data.tu import read_tu
from hyperform.errors import InputError, listing
from hyperform.options import TEXTS, Inputs, flag

_TABLE = {
    "target",
    "features",
    "ignore",
    "categorical",
    "id_column",
    "split_column",
    "group_column",
    "skip_rows",
    "decimal",
}
# Each way to give input, and the other settings that it takes.
_SOURCES = {
    "dataset": {"directed", "coordinates"},
    "edges": _TABLE | {"nodes", "feature_matrix", "directed", "graph_column", "edge_weight", "edge_features"},
    "molecules": _TABLE | {"smiles_column"},
    "paths": _TABLE | {"time_column"},
    "meshes": {"coordinates"},
    "tu": {"directed"},
}


def read(
    data: Any,
    inputs: Inputs,
    layout: Layout | None = None,
    task: str | None = None,
    targets: list[str] | None = None,
    labelled: bool = True,
) -> Dataset:
    """The input for training; with a run's `layout` for prediction; and with its `targets` too for evaluation.

    `data` is a name, or an object of PyG, NetworkX or SciPy. Unless `labelled`, a table needs no target.
    """
    if holds_edges(data) and inputs.edges is None:
        data, inputs = None, replace(inputs, edges=data)
    given = inputs.given()
    if given & set(TEXTS):
        raise InputError("Text for translation is taken only by train.")
    sources = [name for name in _SOURCES if name in given or (name == "edges" and "nodes" in given)]
    sources += [] if data is None else ["dataset"]
    if len(sources) != 1:
        raise InputError(
            "Give exactly one input: --dataset, --nodes and --edges, --molecules, --paths, --meshes or --tu."
        )
    for name in sorted(given - _SOURCES[sources[0]] - {"data_root", *sources}):
        what = flag(sources[0]) if data is None else "this input, which has its features and target already"
        raise InputError(f"{flag(name)} does not apply to {what}.")
    if layout is not None and sources[0] in ("molecules", "paths", "meshes"):
        _check_kind(sources[0], layout)
    for name in sorted(given & {"target", "split_column", "group_column"}) if task == "link" else ():
        raise InputError(f"{flag(name)} does not apply to links, which are their own target. See --ignore.")
    if targets:
        inputs = replace(inputs, target=inputs.target or targets, features=[])

    match sources[0]:
        case "edges":
            dataset = read_graph_tables(as_tables(inputs, layout), layout, task, labelled)
        case "molecules":
            dataset = read_molecules(inputs, layout, labelled)
        case "paths":
            dataset = read_paths(inputs, layout, labelled)
        case "meshes":
            dataset = read_meshes(inputs.meshes, labelled=layout is None or bool(targets))
        case _:
            dataset = _ready_made(data, inputs)
    if dataset.owner is not None and len(sizes := np.bincount(dataset.owner)):
        limits.check(f"{dataset.name}, {dataset.ids[sizes.argmax()]!r}", sizes.max(), "nodes", limits.OBJECT_NODES)
    if dataset.layout.kind == "meshes":
        dataset = embedded(dataset, (layout or inputs).coordinates or dataset.layout.coordinates or "intrinsic")
    elif inputs.coordinates:
        raise InputError("--coordinates is for meshes.")
    return dataset if layout is None else _conformed(dataset, layout)


def _ready_made(data: Any, inputs: Inputs) -> Dataset:
    if isinstance(data, Graphs) and len(data) == 1:
        data = data[0]
    if isinstance(data, list | tuple | Graphs | Batch):
        return read_graphs(data.to_data_list() if isinstance(data, Batch) else data, inputs.directed)
    if isinstance(data, Data):
        return read_data(data, inputs.directed)
    if not (data is None or isinstance(data, str)):
        raise InputError(
            "data must be a data set's name, a sparse matrix, or graphs of PyG or NetworkX, "
            f"not a {type(data).__name__}. Give a table by its role, as in nodes=, molecules= or paths=."
        )
    dataset = read_tu(inputs.tu) if inputs.tu else read_named(data or inputs.dataset or "", inputs.data_root)
    if inputs.directed and dataset.layout.kind in ("molecules", "meshes"):
        raise InputError(f"--directed does not apply to {dataset.layout.kind}.")
    return replace(dataset, layout=replace(dataset.layout, directed=inputs.directed or dataset.layout.directed))


def _check_kind(kind: str, layout: Layout) -> None:
    if kind != layout.kind:
        raise InputError(f"The model was trained on {layout.kind}, but this input holds {kind}.")


def _conformed(dataset: Dataset, layout: Layout) -> Dataset:
    """The data set as a run reads it. Columns without names of their own are matched by position."""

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
    return replace(
        dataset,
        layout=layout,
        edges=dataset.edges if layout.edges else None,
        edge_weight=dataset.edge_weight if layout.edge_weight else None,
    )
