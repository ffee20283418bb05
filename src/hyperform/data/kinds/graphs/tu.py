"""Graphs in the format of the TU collection (Morris et al., 2020)."""

from pathlib import Path

import numpy as np

from hyperform.data.dataset import Layout, Objects, numbered
from hyperform.data.features import Columns, Features
from hyperform.errors import InputError
from hyperform.io import read_table
from hyperform.io.table import Table
from hyperform.options import Source


def read_tu(source: Source) -> Objects:
    """Read a folder that has NAME_A.txt and its companion files, or has them in raw/. The ids count from 1."""
    if not isinstance(source, str | Path):
        raise InputError(f"--tu takes the name of a folder, not a {type(source).__name__}.")
    folder = Path(source).expanduser()
    edge_files = sorted(folder.glob("[!.]*_A.txt")) or sorted(folder.glob("raw/[!.]*_A.txt"))
    if len(edge_files) != 1:
        raise InputError(f"{source} must hold one file NAME_A.txt, but has {len(edge_files)}.")
    prefix = str(edge_files[0]).removesuffix("A.txt")

    indicator = _read_file(f"{prefix}graph_indicator.txt", "graph")
    edge_table = _read_file(edge_files[0], "node")
    if len(edge_table.header) != 2:
        raise InputError(f"{edge_table.name} must have two numbers in each row, not {len(edge_table.header)}.")
    owner = _zero_based(indicator, len(indicator))[0]
    edge_index = _zero_based(edge_table, len(indicator))
    crossing = np.flatnonzero(np.not_equal(*owner[edge_index]))
    if len(crossing):
        raise edge_table.cell_error(crossing[0], edge_table.header[1], "the edge joins two graphs.")

    graph_count = owner.max() + 1
    node_order = owner.argsort(kind="stable")
    nodes = _read_features(f"{prefix}node", node_order)
    edges = _read_features(f"{prefix}edge", np.arange(len(edge_table)))
    classes = _read_optional(f"{prefix}graph_labels.txt", "class", graph_count)
    targets = classes if classes is not None else _read_optional(f"{prefix}graph_attributes.txt", "y", graph_count)
    return Objects(
        str(source),
        Layout(nodes.columns, edges.columns, kind="graphs"),
        ids=numbered(graph_count + 1)[1:],
        nodes=nodes,
        edge_index=node_order.argsort()[edge_index],
        edges=edges if edges.columns else None,
        targets=targets,
        defaults={"objective": "regression" if classes is None else "classification"},
        owner=owner[node_order],
    )


def _read_file(path: Source, stem: str) -> Table:
    """Read a file without a header. Its column is named `stem`, or if it has several, stem0, stem1 and so on."""
    table = read_table(path, stem, skip_rows=0, decimal=".")
    width = len(table.header)
    return table.with_header_as_row([stem] if width == 1 else [f"{stem}{index}" for index in range(width)])


def _read_optional(path: str, stem: str, row_count: int) -> Table | None:
    """Read a file if it exists, and check its number of rows."""
    if not Path(path).exists():
        return None
    table = _read_file(path, stem)
    if len(table) != row_count:
        raise InputError(f"{path} has {len(table):,} rows, and should have {row_count:,}.")
    return table


def _zero_based(table: Table, maximum: int) -> np.ndarray:
    """Convert a table of integers from 1 to `maximum` to `[columns, rows]` indices from 0."""
    values = np.stack([table.numbers(name) for name in table.header])
    invalid = np.argwhere(~((values >= 1) & (values <= maximum) & (values % 1 == 0)))
    if len(invalid):
        column, row = invalid[0]
        cause = f"{table.cells[row, column]!r} is not a whole number from 1 to {maximum:,}."
        raise table.cell_error(row, table.header[column], cause)
    return values.astype(np.int64) - 1


def _read_features(prefix: str, order: np.ndarray) -> Features:
    """Read the features of the nodes or of the edges, in this order. TU's attributes are numeric, its labels not."""
    attributes = _read_optional(f"{prefix}_attributes.txt", "attribute", len(order))
    labels = _read_optional(f"{prefix}_labels.txt", "label", len(order))
    numbers = [attributes.numbers(name) for name in attributes.header] if attributes else []
    columns = Columns(attributes.header if attributes else [], labels.header if labels else [])
    categories = list(labels.cells[order].T) if labels else []
    return Features(columns, np.reshape(numbers, (len(numbers), len(order))).T[order], categories)
