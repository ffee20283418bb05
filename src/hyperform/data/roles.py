"""Which column of a user's main table is what."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hyperform.data.dataset import Split
from hyperform.data.features import Columns
from hyperform.data.table import Table
from hyperform.errors import InputError, listing
from hyperform.options import Inputs

_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "": -1}


@dataclass(frozen=True)
class Roles:
    """The columns that training is to use, in the header's spelling."""

    targets: list[str]
    split: str | None
    features: Columns

    @classmethod
    def assign(cls, table: Table, inputs: Inputs, reserved: list[str], by_default: bool = True) -> Self:
        """Features are those named, or `by_default` all columns that have no other role and are not `reserved`."""
        targets = table.columns(inputs.target, "--target")
        if not targets:
            raise InputError(f"Name the column to predict with --target. {table.name} has: {listing(table.header)}.")
        split = inputs.split_column and table.column(inputs.split_column, "--split-column")
        for name in set(targets) & {*reserved, split}:
            raise InputError(f"{table.name}: the column {name!r} cannot be the target, as it has another role.")
        ignored = table.columns(inputs.ignore, "--ignore")
        features = table.columns(inputs.features, "--features")
        for name in set(features) & {*targets, split}:
            raise InputError(f"{table.name}: the column {name!r} cannot be a feature, as it is the target or split.")
        if inputs.features is None and by_default:
            features = [name for name in table.header if name not in {*reserved, *targets, split}]
            if "" in features:
                features = [name for name in features if name]
                table.notes.append(f"{table.name}: a column without a name is not used.")
        features = [name for name in features if name not in ignored]
        return cls(targets, split, Columns.infer(table, features, table.columns(inputs.categorical, "--categorical")))

    def target_table(self, table: Table, rows: np.ndarray | slice = slice(None)) -> Table:
        """The targets alone, still knowing their file and rows."""
        cells = np.stack([table[name][rows] for name in self.targets], 1)
        return replace(table, header=self.targets, cells=cells, lines=table.lines[rows], decimal=table.mark())

    def splits(self, table: Table, rows: np.ndarray | slice = slice(None)) -> list[Split]:
        """The user's own split, if there is one."""
        if self.split is None:
            return []
        parts = np.array([_PARTS.get(cell.lower(), -2) for cell in table[self.split]])
        for row in np.flatnonzero(parts == -2)[:1]:
            raise table.mistake(row, self.split, f"{table[self.split][row]!r} is not train, val or test.")
        return [Split(*(np.flatnonzero(parts[rows] == part) for part in range(3)))]


def id_column(table: Table, named: str | None, trained: str | None) -> str:
    """The user's choice, else the column that training used, else `id`, else the first."""
    if named:
        return table.column(named, "--id-column")
    return table.find(*filter(None, [trained]), "id") or table.header[0]


def unique_ids(table: Table, column: str) -> np.ndarray:
    ids = table.filled(column, "id")
    for row in np.flatnonzero(pd.Index(ids, dtype=object).duplicated())[:1]:
        first = table.lines[np.argmax(ids == ids[row])]
        cure = "Give each its own id, or name the column of ids with --id-column."
        raise table.mistake(row, column, f"the id {ids[row]!r} is also in row {first}. {cure}")
    return ids
