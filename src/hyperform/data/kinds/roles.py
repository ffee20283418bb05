"""How a user's main table is read, and which of its columns are the id, targets, split, group and features."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hyperform.data import measurements
from hyperform.data.columns.rule import is_row_number_column
from hyperform.data.dataset import DatasetT, Layout, Split
from hyperform.data.features import Columns
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.labels import is_regression_target
from hyperform.errors import InputError, listing
from hyperform.io import numerals, read_table
from hyperform.io.table import Table
from hyperform.options import Source

# The names of the parts of a split, with their indices in `Split`.
PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}
_NO_PART, _UNKNOWN_PART = -1, -2


@dataclass(frozen=True)
class Roles:
    """The role of each column of a table. Columns are named as the header spells them."""

    targets: list[str]
    split: str | None
    group: str | None
    features: Columns
    header: list[str]
    ignored: list[str]
    purpose: Purpose

    @classmethod
    def assign(
        cls, table: Table, inputs: Inputs, purpose: Purpose, reserved: list[str], by_default: bool = True
    ) -> Self:
        """Give the columns the roles that the user's options ask for.

        Args:
            table: The main table.
            inputs: The user's options.
            purpose: What the table is read for.
            reserved: Columns that already have a role, such as the id.
            by_default: Whether, without --features, every column that has no other role is a feature.
        """
        targets = table.columns(inputs.target, "--target")
        if purpose.needs_target and not purpose.edges_are_targets and not targets:
            raise InputError(
                f"Name the column to predict with --target. {table.name} has: {listing(table.header)}."
                + (" For a map without labels, pass --task embed." if inputs.nodes is not None else "")
            )
        split = inputs.split_column and table.column(inputs.split_column, "--split-column")
        group = inputs.group_column and table.column(inputs.group_column, "--group-column")
        if conflicts := [name for name in targets if name in (*reserved, split)]:
            raise InputError(f"{table.name}: the column {conflicts[0]!r} cannot be the target, as it has another role.")

        ignored = table.columns(inputs.ignore, "--ignore")
        if purpose.layout:
            ignored += filter(None, map(table.find, purpose.layout.ignored_columns))

        features = table.columns(inputs.features, "--features")
        if conflicts := [name for name in features if name in (*targets, split)]:
            raise InputError(
                f"{table.name}: the column {conflicts[0]!r} cannot be a feature: it is the target or split."
            )
        if inputs.features is None and by_default:
            features = _default_features(table, {*reserved, *targets, split, group})
            if purpose.censored:
                # As a feature, a column of relations such as > would leak the targets that it marks as censored.
                for target in targets:
                    relations = measurements.relation_columns(table, target, targets, ignored)
                    features = [name for name in features if name not in relations]
        features = [name for name in features if name not in ignored]

        categorical = table.columns(inputs.categorical, "--categorical")
        if (purpose.edges_are_targets or purpose.is_map) and inputs.features is None:
            name_columns = [name for name in features if name not in categorical and _holds_names(table[name])]
            features = [name for name in features if name not in name_columns]
            table.notes += [f"{table.name}: {name!r} names the nodes, and is not a feature." for name in name_columns]
        return cls(targets, split, group, Columns.infer(table, features, categorical), table.header, ignored, purpose)

    @property
    def item_columns(self) -> list[str]:
        """The columns that describe an item as a whole: its targets, its part of the split, and its group."""
        return [*self.targets, *filter(None, [self.split, self.group])]

    def label(self, dataset: DatasetT, items: Table) -> DatasetT:
        """Add the targets, split and groups to a data set, from a table with one row for each item."""
        remaining = [name for name in self.header if name not in self.item_columns]
        other_columns = {"split": [self.split or ""], "group": [self.group or ""], "not used": remaining}
        dataset = replace(dataset, other_columns=other_columns)
        if not self.targets:
            return dataset
        cells = np.stack([items[name] for name in self.targets], 1)
        targets = replace(items, header=self.targets, cells=cells, decimal=items.mark())
        groups = items.filled(self.group, "group") if self.group else None
        dataset = replace(dataset, splits=self._splits(items), groups=groups)
        return self._with_targets(dataset, targets, items)

    def _with_targets(self, dataset: DatasetT, targets: Table, items: Table) -> DatasetT:
        """Add the targets to a data set, after applying any columns of relations (such as >) and of units."""
        purpose = self.purpose
        notes = list(dataset.notes)
        units: dict[str, str] = {}
        trained_units = purpose.layout.target_units if purpose.layout else {}
        for name in self.targets:
            regression = purpose.objective == "regression" if purpose.objective else is_regression_target(items[name])
            if not regression and numerals.share_of_numbers(items[name]) <= 0.5:
                continue
            for relation in measurements.relation_columns(items, name, self.targets, self.ignored):
                # A few distinct integers, such as a series of dilutions, are classes, but may still be censored.
                if regression or purpose.censored or measurements.is_named_after(relation, name):
                    targets, relation_notes = measurements.with_relation_resolved(
                        targets, name, items, relation, purpose.censored
                    )
                    notes += relation_notes
            unit, unit_notes = measurements.checked_unit(
                targets, name, items, self.ignored, trained_units.get(name), regression
            )
            notes += unit_notes
            if unit:
                units[name] = unit
        layout = replace(dataset.layout, target_units=units, ignored_columns=self.ignored)
        return replace(dataset, layout=layout, targets=targets, notes=list(dict.fromkeys(notes)))

    def _splits(self, table: Table) -> list[Split]:
        if self.split is None:
            return []
        parts = read_split_column(table, self.split)
        return [Split(*(np.flatnonzero(parts == part) for part in range(3)))]


def _default_features(table: Table, with_role: Collection[str | None]) -> list[str]:
    """Every column that has a name and no other role."""
    features = [name for name in table.header if name not in with_role]
    unnamed = [name for name in features if not name or is_row_number_column(table, name)]
    if unnamed:
        table.notes.append(f"{table.name}: a column without a name is not used.")
    return [name for name in features if name not in unnamed]


def _holds_names(cells: np.ndarray) -> bool:
    """Whether a column is text that mostly differs from row to row, as names do and categories do not."""
    filled = cells[cells != ""]
    return 2 * len(pd.unique(filled)) > max(len(filled), 10) and numerals.share_of_numbers(cells) <= 0.5


def read_split_column(table: Table, column: str) -> np.ndarray:
    """For each row: 0 for training, 1 for validation, 2 for test, or -1 for an empty cell."""
    parts = np.array([PARTS.get(cell.lower(), _UNKNOWN_PART) if cell else _NO_PART for cell in table[column]])
    unknown = np.flatnonzero(parts == _UNKNOWN_PART)
    if len(unknown):
        raise table.cell_error(unknown[0], column, f"{table[column][unknown[0]]!r} is not train, val or test.")
    return parts


def read_input_table(source: Source, role: str, inputs: Inputs, layout: Layout | None) -> Table:
    """Read a table, and record in its `settings` which --skip-rows, --decimal and --delimiter were used.

    The user's flags come first. Without them, the table is read as training read the table with this role, unless it
    is clearly in another form.
    """
    trained = layout.settings_of(role) if layout else {}
    skip_rows = inputs.skip_rows
    decimal = inputs.decimal or trained.get("decimal")
    delimiter = inputs.delimiter or trained.get("delimiter")
    table = None
    if layout and skip_rows is None and trained.get("skip_rows") is not None:
        table = _read_with_trained_skip_rows(source, role, layout, decimal, delimiter)
        if table is not None:
            skip_rows = trained["skip_rows"]
    if table is None:
        table = read_table(source, role, skip_rows, decimal, delimiter)

    if layout and decimal and not inputs.decimal:
        # The decimal mark is that of training, but the numbers in this table may show another.
        numeric = filter(None, map(table.find, layout.columns_of(role).numeric))
        evident_mark = numerals.shown_mark({text for name in numeric for text in table[name][:10_000]})
        if evident_mark not in (None, decimal):
            table = read_table(source, role, skip_rows, evident_mark, delimiter)
    if not layout and not decimal and table.mark() == ",":
        decimal = ","

    used = {"skip_rows": skip_rows, "decimal": decimal, "delimiter": delimiter}
    table.settings |= {name: value for name, value in used.items() if value is not None}
    return table


def _read_with_trained_skip_rows(
    source: Source, role: str, layout: Layout, decimal: str | None, delimiter: str | None
) -> Table | None:
    """Read a table with training's --skip-rows, or return None if that does not give the columns of training."""
    trained = layout.settings_of(role)
    try:
        table = read_table(source, role, trained["skip_rows"], decimal, delimiter)
    except InputError:
        return None
    if trained.get("no_header"):
        # Without a header, nothing shows whether skipping the first lines was right.
        table.notes.append(f"{table.name} is read with --skip-rows {trained['skip_rows']}, as in training.")
        return table
    features = layout.columns_of(role)
    keys = trained.get("ends") or [layout.id_column, layout.key_column]
    needed = filter(None, keys + features.numeric + features.categorical)
    return table if all(map(table.find, needed)) else None


def scoped_ids(table: Table, column: str, scope: str | None) -> np.ndarray:
    """A column of ids. With `scope`, a column of graph ids, each id is prefixed by that of its graph."""
    ids = table.filled(column, "id")
    return table.filled(scope, "graph") + "\x1f" + ids if scope else ids


def unique_ids(table: Table, column: str, scope: str | None = None) -> np.ndarray:
    """The `scoped_ids` of a column, after checking that none occurs twice."""
    ids = scoped_ids(table, column, scope)
    duplicates = np.flatnonzero(pd.Index(ids, dtype=object).duplicated())
    if len(duplicates):
        row = duplicates[0]
        first_line = table.lines[np.argmax(ids == ids[row])]
        advice = "Give each its own id, or name the column of ids with --id-column."
        raise table.cell_error(row, column, f"the id {table[column][row]!r} is also in row {first_line}. {advice}")
    return ids
