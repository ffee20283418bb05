"""The roles of the columns in a user's main table: id, target, split, group and features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.data.features import Columns
from hyperform.data.files.table import Table
from hyperform.data.inputs import Inputs
from hyperform.errors import InputError, listing

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


@dataclass(frozen=True)
class Roles:
    """The columns that training is to use, in the header's spelling."""

    targets: list[str]
    split: str | None
    group: str | None
    features: Columns
    header: list[str]

    @classmethod
    def assign(
        cls, table: Table, inputs: Inputs, reserved: list[str], by_default: bool = True, needs_target: bool = True
    ) -> Self:
        """Features are those named, or `by_default` all columns that have no other role and are not `reserved`."""
        targets = table.columns(inputs.target, "--target")
        if needs_target and not targets:
            raise InputError(f"Name the column to predict with --target. {table.name} has: {listing(table.header)}.")
        split = inputs.split_column and table.column(inputs.split_column, "--split-column")
        group = inputs.group_column and table.column(inputs.group_column, "--group-column")
        if taken := [name for name in targets if name in (*reserved, split)]:
            raise InputError(f"{table.name}: the column {taken[0]!r} cannot be the target, as it has another role.")
        ignored = table.columns(inputs.ignore, "--ignore")
        features = table.columns(inputs.features, "--features")
        if taken := [name for name in features if name in (*targets, split)]:
            raise InputError(f"{table.name}: the column {taken[0]!r} cannot be a feature: it is the target or split.")
        if inputs.features is None and by_default:
            features = [name for name in table.header if name not in {*reserved, *targets, split, group}]
            if "" in features:
                features = [name for name in features if name]
                table.notes.append(f"{table.name}: a column without a name is not used.")
        features = [name for name in features if name not in ignored]
        categorical = table.columns(inputs.categorical, "--categorical")
        return cls(targets, split, group, Columns.infer(table, features, categorical), table.header)

    @property
    def of_items(self) -> list[str]:
        """The columns that say something of an item as a whole."""
        return [*self.targets, *filter(None, [self.split, self.group])]

    def label(self, dataset: Dataset, items: Table) -> Dataset:
        """The data set with its targets, split and groups, from a table with a row for each item."""
        rest = [name for name in self.header if name not in self.of_items]
        others = {"split": [self.split or ""], "group": [self.group or ""], "not used": rest}
        dataset = replace(dataset, other_columns=others)
        if not self.targets:
            return dataset
        cells = np.stack([items[name] for name in self.targets], 1)
        targets = replace(items, header=self.targets, cells=cells, decimal=items.mark())
        groups = items.filled(self.group, "group") if self.group else None
        return replace(dataset, targets=targets, splits=self._splits(items), groups=groups)

    def _splits(self, table: Table) -> list[Split]:
        if self.split is None:
            return []
        parts = np.array([PARTS.get(cell.lower(), -2) if cell else -1 for cell in table[self.split]])
        for row in np.flatnonzero(parts == -2)[:1]:
            raise table.mistake(row, self.split, f"{table[self.split][row]!r} is not train, val or test.")
        return [Split(*(np.flatnonzero(parts == part) for part in range(3)))]


def id_column(table: Table, named: str | None, trained: str | None, besides: str | None = None) -> str:
    """Find the column of ids: the user's choice, else the one that training used, else `id`, else the first."""
    if named:
        return table.column(named, "--id-column")
    first = next((name for name in table.header if name != besides), table.header[0])
    return table.find(trained, "id") or first


def scoped(table: Table, column: str, scope: str | None) -> np.ndarray:
    """A column of ids, made distinct between the values of the column `scope`."""
    ids = table.filled(column, "id")
    return table.filled(scope, "graph") + "\x1f" + ids if scope else ids


def unique_ids(table: Table, column: str, scope: str | None = None) -> np.ndarray:
    ids = scoped(table, column, scope)
    for row in np.flatnonzero(pd.Index(ids, dtype=object).duplicated())[:1]:
        first = table.lines[np.argmax(ids == ids[row])]
        cure = "Give each its own id, or name the column of ids with --id-column."
        raise table.mistake(row, column, f"the id {table[column][row]!r} is also in row {first}. {cure}")
    return ids
