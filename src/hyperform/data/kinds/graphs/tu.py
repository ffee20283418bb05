"""Graphs in the format of the TU collection (Morris et al., 2020)."""

from pathlib import Path

import numpy as np

from hyperform.data.dataset import Dataset, Layout, Objects, numbered
from hyperform.data.features import Columns, Features
from hyperform.errors import InputError
from hyperform.io import read_table
from hyperform.io.table import Table
from hyperform.options import Source


def read_tu(source: Source) -> Dataset:
    """A folder with NAME_A.txt and its companions, or with those in raw/. Ids are the graphs' numbers, from 1."""
    folder = Path(source).expanduser()
    found = sorted(folder.glob("[!.]*_A.txt")) or sorted(folder.glob("raw/[!.]*_A.txt"))
    if len(found) != 1:
        raise InputError(f"{source} must hold one file NAME_A.txt, but has {len(found)}.")
    prefix = str(found[0]).removesuffix("A.txt")

    indicator, links = _table(f"{prefix}graph_indicator.txt", "graph"), _table(found[0], "node")
    if len(links.header) != 2:
        raise InputError(f"{links.name} must have two numbers in each row, not {len(links.header)}.")
    owner, ends = _places(indicator, len(indicator))[0], _places(links, len(indicator))
    for row in np.flatnonzero(np.not_equal(*owner[ends]))[:1]:
        raise links.mistake(row, links.header[1], "the edge joins two graphs.")
    count, order = owner.max() + 1, owner.argsort(kind="stable")
    nodes, edges = _features(f"{prefix}node", order), _features(f"{prefix}edge", np.arange(len(links)))

    classes = _optional(f"{prefix}graph_labels.txt", "class", count)
    targets = classes if classes is not None else _optional(f"{prefix}graph_attributes.txt", "y", count)
    layout, ids = Layout(nodes.columns, edges.columns, kind="graphs"), numbered(count + 1)[1:]
    graph = nodes, order.argsort()[ends], edges if edges.columns else None
    defaults = {"objective": "regression" if classes is None else "classification"}
    return Objects(str(source), layout, ids, *graph, targets=targets, defaults=defaults, owner=owner[order])


def _table(path: Source, stem: str) -> Table:
    table = read_table(path, stem, skip_rows=0, decimal=".")
    width = len(table.header)
    return table.with_header_as_row([stem] if width == 1 else [f"{stem}{place}" for place in range(width)])


def _optional(path: str, stem: str, rows: int) -> Table | None:
    if not Path(path).exists():
        return None
    if len(table := _table(path, stem)) != rows:
        raise InputError(f"{path} has {len(table):,} rows, and should have {rows:,}.")
    return table


def _places(table: Table, most: int) -> np.ndarray:
    """`[columns, rows]`: numbers that count from 1, as positions."""
    values = np.stack([table.numbers(name) for name in table.header])
    for column, row in np.argwhere(~((values >= 1) & (values <= most) & (values % 1 == 0)))[:1]:
        cause = f"{table.cells[row, column]!r} is not a whole number from 1 to {most:,}."
        raise table.mistake(row, table.header[column], cause)
    return values.astype(np.int64) - 1


def _features(prefix: str, order: np.ndarray) -> Features:
    """Attributes are numbers, and labels are categories."""
    attributes = _optional(f"{prefix}_attributes.txt", "attribute", len(order))
    labels = _optional(f"{prefix}_labels.txt", "label", len(order))
    numbers = [attributes.numbers(name) for name in attributes.header] if attributes else []
    columns = Columns(attributes.header if attributes else [], labels.header if labels else [])
    categories = list(labels.cells[order].T) if labels else []
    return Features(columns, np.reshape(numbers, (len(numbers), len(order))).T[order], categories)
