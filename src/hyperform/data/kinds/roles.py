"""A user's main table: how it is read, and the roles of its columns: id, target, split, group and features."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hyperform.data import measurements
from hyperform.data.dataset import Dataset, Layout, Split
from hyperform.data.features import Columns
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.labels import is_regression_target
from hyperform.errors import InputError, listing
from hyperform.io import numerals, read_table
from hyperform.io.table import Table
from hyperform.options import Source

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}
_UNNAMED = re.compile(r"(Unnamed: 0(\.\d+)?|\.\.\.1)?")


@dataclass(frozen=True)
class Roles:
    """The columns that training is to use, in the header's spelling."""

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
        """Features are those named, or `by_default` all columns that have no other role and are not `reserved`."""
        targets = table.columns(inputs.target, "--target")
        if purpose.needs_target and not purpose.edges_are_targets and not targets:
            raise InputError(f"Name the column to predict with --target. {table.name} has: {listing(table.header)}.")
        split = inputs.split_column and table.column(inputs.split_column, "--split-column")
        group = inputs.group_column and table.column(inputs.group_column, "--group-column")
        if taken := [name for name in targets if name in (*reserved, split)]:
            raise InputError(f"{table.name}: the column {taken[0]!r} cannot be the target, as it has another role.")
        ignored = table.columns(inputs.ignore, "--ignore")
        ignored += filter(None, map(table.find, purpose.layout.ignored_columns if purpose.layout else ()))
        features = table.columns(inputs.features, "--features")
        if taken := [name for name in features if name in (*targets, split)]:
            raise InputError(f"{table.name}: the column {taken[0]!r} cannot be a feature: it is the target or split.")
        if inputs.features is None and by_default:
            features = [name for name in table.header if name not in {*reserved, *targets, split, group}]
            if unnamed := [
                name for name in features if not name or (purpose.edition > 1 and numbers_rows(table, name))
            ]:
                features = [name for name in features if name not in unnamed]
                table.notes.append(f"{table.name}: a column without a name is not used.")
            if purpose.censored:
                # As a feature, a column of signs such as > would give away the targets that it marks.
                signs = {name for y in targets for name in measurements.relation_columns(table, y, targets, ignored)}
                features = [name for name in features if name not in signs]
        features = [name for name in features if name not in ignored]
        categorical = table.columns(inputs.categorical, "--categorical")
        if purpose.edges_are_targets and purpose.edition > 1 and inputs.features is None:
            names = [name for name in features if name not in categorical and _names_rows(table[name])]
            features = [name for name in features if name not in names]
            table.notes += [f"{table.name}: {name!r} names the nodes, and is no feature." for name in names]
        return cls(targets, split, group, Columns.infer(table, features, categorical), table.header, ignored, purpose)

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
        return self._qualified(replace(dataset, splits=self._splits(items), groups=groups), targets, items)

    def _qualified(self, dataset: Dataset, targets: Table, items: Table) -> Dataset:
        """Give the data set its targets, after applying the columns of relations and of units beside them."""
        purpose, notes, units = self.purpose, list(dataset.notes), dict[str, str]()
        trained_units = purpose.layout.target_units if purpose.layout else {}
        for name in self.targets:
            regression = purpose.objective == "regression" if purpose.objective else is_regression_target(items[name])
            if not regression and numerals.share_of_numbers(items[name]) <= 0.5:
                continue
            for relation in measurements.relation_columns(items, name, self.targets, self.ignored):
                # A few whole numbers, such as a series of dilutions, are classes, but may still be censored.
                if regression or purpose.censored or measurements.is_named_after(relation, name):
                    targets, said = measurements.with_relation_resolved(
                        targets, name, items, relation, purpose.censored
                    )
                    notes += said
            unit, doubts = measurements.checked_unit(
                targets, name, items, self.ignored, trained_units.get(name), regression
            )
            notes += doubts
            units |= {name: unit} if unit else {}
        layout = replace(dataset.layout, target_units=units, ignored_columns=self.ignored)
        return replace(dataset, layout=layout, targets=targets, notes=list(dict.fromkeys(notes)))

    def _splits(self, table: Table) -> list[Split]:
        if self.split is None:
            return []
        parts = parts_of(table, self.split)
        return [Split(*(np.flatnonzero(parts == part) for part in range(3)))]


def parts_of(table: Table, column: str) -> np.ndarray:
    """0 for training, 1 for validation, 2 for test, and -1 for an empty cell."""
    parts = np.array([PARTS.get(cell.lower(), -2) if cell else -1 for cell in table[column]])
    for row in np.flatnonzero(parts == -2)[:1]:
        raise table.mistake(row, column, f"{table[column][row]!r} is not train, val or test.")
    return parts


def _names_rows(cells: np.ndarray) -> bool:
    filled = cells[cells != ""]
    return 2 * len(pd.unique(filled)) > max(len(filled), 10) and numerals.share_of_numbers(cells) <= 0.5


def recalled(source: Source, role: str, inputs: Inputs, layout: Layout | None) -> Table:
    """Read a table by the user's flags, or else as training did, unless it is plainly of another form."""
    trained = layout.tables.get(role, {}) if layout else {}
    skipped, decimal = inputs.skip_rows, inputs.decimal or trained.get("decimal")
    columns = layout.columns_of(role) if layout else Columns()
    table = None
    if skipped is None and trained.get("skip_rows") is not None:
        assert layout is not None
        needed = trained.get("ends") or [layout.id_column, layout.key_column]
        with suppress(InputError):
            table = read_table(source, role, trained["skip_rows"], decimal)
            # A table without a header cannot show that its first lines are to be passed over.
            if trained.get("no_header"):
                table.notes.append(f"{table.name} is read with --skip-rows {trained['skip_rows']}, as in training.")
            elif not all(map(table.find, filter(None, needed + columns.numeric + columns.categorical))):
                table = None
            skipped = None if table is None else trained["skip_rows"]
    table = read_table(source, role, skipped, decimal) if table is None else table
    if decimal and not inputs.decimal:
        texts = {text for name in map(table.find, columns.numeric) if name for text in table[name][:10_000]}
        if (shown := numerals.shown_mark(texts)) not in (None, decimal):
            table = read_table(source, role, skipped, shown)
    if not layout:
        decimal = decimal or ("," if table.mark() == "," else None)
    table.settings |= {
        name: value for name, value in (("skip_rows", skipped), ("decimal", decimal)) if value is not None
    }
    return table


def numbers_rows(table: Table, column: str) -> bool:
    """Whether this is the column without a name in which R and pandas write the numbers of rows."""
    return bool(_UNNAMED.fullmatch(column)) and all(
        map(numerals.is_whole, table.cells[:1000, table.header.index(column)])
    )


def id_column(table: Table, named: str | None, layout: Layout | None, besides: Collection[str | None] = ()) -> str:
    """Find the column of ids: the user's choice, else the one that training used, else `id`, else the first."""
    if named:
        return table.column(named, "--id-column")
    trained = layout.id_column if layout else None
    if (found := table.find(trained, "id")) is not None or (trained == "" and "" in table.header):
        return found or ""
    first = next((name for name in table.header if name not in besides), table.header[0])
    if layout:
        features = map(str.casefold, layout.nodes.numeric + layout.nodes.categorical)
        # Edges are checked against the ids, so a graph may have its own name for the usual column.
        usual = not trained or (trained == "id" and layout.kind != "paths" and not layout.edgeless)
        if not usual or first.casefold() in features:
            return table.column(trained or "id", "the ids in training; --id-column names another")
    return first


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
