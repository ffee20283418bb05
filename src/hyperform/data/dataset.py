"""What every reader returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from hyperform.data.features import Columns, Features
from hyperform.data.table import Table


class Split(NamedTuple):
    """The positions of the items in each part."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Layout:
    """How training read its input. A run keeps it, and reads new input in the same way."""

    nodes: Columns
    edges: Columns = field(default_factory=Columns)
    edge_weight: str | None = None
    id_column: str | None = None
    directed: bool = False

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        columns: dict[str, Any] = {part: Columns(**stored[part]) for part in ("nodes", "edges")}
        return cls(**stored | columns)


@dataclass
class Dataset:
    """A graph, and the items in it that have targets: its nodes."""

    name: str
    layout: Layout
    ids: np.ndarray  # [items] of str
    nodes: Features
    edge_index: np.ndarray  # [2, E], as given
    edges: Features | None = None
    edge_weight: np.ndarray | None = None
    targets: Table | None = None  # a column for each target, a row for each item
    splits: list[Split] = field(default_factory=list)  # those that come with the data
    defaults: dict[str, Any] = field(default_factory=dict)  # facts of the data, as options: the objective, say
    notes: list[str] = field(default_factory=list)


def numbered(count: int) -> np.ndarray:
    """Ids for items that have none: their positions."""
    return np.arange(count).astype(str).astype(object)


def target_table(name: str, values: np.ndarray, header: list[str] | None = None) -> Table:
    """Targets from an array, `[items]` or `[items, targets]`, in which NaN is missing."""
    values = values.reshape(len(values), -1)
    cells = np.where(values != values, "", values.astype(str)).astype(object)
    header = header or (["y"] if values.shape[1] == 1 else [f"y{column}" for column in range(values.shape[1])])
    return Table(name, header, cells, np.arange(len(values)), decimal=".")
