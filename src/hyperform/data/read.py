"""From whatever the user gave to a `Dataset`."""

from dataclasses import fields, replace
from typing import Any

from torch_geometric.data import Data

from hyperform.data.dataset import Dataset, Layout
from hyperform.data.features import Columns, Features
from hyperform.data.graph_tables import read_graph_tables
from hyperform.data.named import read_named
from hyperform.data.pyg import read_data
from hyperform.errors import InputError, listing
from hyperform.options import Inputs, flag

_NOT_ABOUT_COLUMNS = {"dataset", "data_root", "directed"}


def read(data: Any, inputs: Inputs, layout: Layout | None = None) -> Dataset:
    """The input for training, or with a run's `layout` for prediction. `data` is a name or a PyG object."""
    tables = inputs.edges is not None or inputs.nodes is not None
    if [data is not None, inputs.dataset is not None, tables].count(True) != 1:
        raise InputError("Give exactly one input: --dataset NAME, or --edges FILE with --nodes FILE.")
    if tables:
        return read_graph_tables(inputs, layout)

    for name in (setting.name for setting in fields(inputs) if setting.name not in _NOT_ABOUT_COLUMNS):
        if getattr(inputs, name) is not None:
            raise InputError(f"{flag(name)} is for your own tables. This input has its features and target already.")
    if data is None or isinstance(data, str):
        dataset = read_named(data or inputs.dataset or "", inputs.data_root)
        dataset.layout = replace(dataset.layout, directed=inputs.directed)
    elif isinstance(data, Data):
        dataset = read_data(data, inputs.directed)
    else:
        raise InputError(f"data must be a data set's name or a PyG Data, not a {type(data).__name__}.")
    return dataset if layout is None else _conformed(dataset, layout)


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

    check(dataset.nodes, layout.nodes, "node")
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
