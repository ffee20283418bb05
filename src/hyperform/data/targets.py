"""The columns to predict: whether they hold classes or regression targets, and their encoding as numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.features import magnitude
from hyperform.errors import InputError
from hyperform.io import numerals
from hyperform.io.table import Table, respelled
from hyperform.options import JsonObject

if TYPE_CHECKING:
    from torch import Tensor

ArrayT = TypeVar("ArrayT", np.ndarray, "Tensor")

# A column of integers with at most this many distinct values is taken to hold classes.
_MAX_INTEGER_CLASSES = 20

# The codes for an item without a label, and for one whose class did not occur in training.
MISSING = -1
UNSEEN = -2


def _is_numeric(cells: np.ndarray) -> bool:
    return numerals.share_of_numbers(cells) > 0.9


def labelled(table: Table) -> np.ndarray:
    """`[items, targets]` of bool: where there is a label. NA is missing among numbers, and a class among text."""
    columns = []
    for cells in table.cells.T:
        codes, texts = pd.factorize(cells)
        missing = numerals.MISSING if _is_numeric(cells) else {""}
        columns.append(np.array([text.lower() not in missing for text in texts], bool)[codes])
    return np.stack(columns, 1)


def few_enough_for_classes(distinct_count: int, item_count: int) -> bool:
    """Whether this many distinct integers among this many items are classes, as opposed to regression targets."""
    return distinct_count <= max(2, min(_MAX_INTEGER_CLASSES, item_count // 2))


def infer_objective(table: Table, rows: np.ndarray) -> str:
    """Infer "classification" if these rows hold text or a few distinct integers, and otherwise "regression"."""
    column_with_objective = {}
    for name in table.header:
        holds_classes = not _is_numeric(table[name][rows])
        if not holds_classes:
            values = table.numbers(name, "Fix the cell, or pass --objective classification.")[rows]
            values = values[~np.isnan(values)]
            holds_classes = (values % 1 == 0).all() and few_enough_for_classes(len(np.unique(values)), len(values))
        column_with_objective["classification" if holds_classes else "regression"] = name
    if len(column_with_objective) > 1:
        raise InputError(
            f"{table.name}: {column_with_objective['classification']!r} looks like classes, and "
            f"{column_with_objective['regression']!r} like a regression target. Train on them separately, or choose "
            "with --objective."
        )
    return next(iter(column_with_objective))


@dataclass(frozen=True)
class Targets:
    """The names of the targets, and for each its `classes`, or for regression its `mean` and `scale`."""

    names: list[str]
    classes: list[list[str]]
    mean: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, table: Table, objective: str, rows: np.ndarray) -> Self:
        """Find the classes, or the mean and standard deviation, of each target in the given rows only."""
        has_label = labelled(table)[rows]
        if unlabelled := np.array(table.header)[~has_label.any(0)].tolist():
            raise InputError(f"{table.name}, column {unlabelled[0]!r}: no item for training has a label.")
        if objective == "regression":
            values = np.stack([table.numbers(name)[rows] for name in table.header], 1)
            unit = magnitude(np.nanmax(np.abs(values), 0))
            deviation = np.nanstd(values / unit, 0) * unit
            return cls(table.header, [], np.nanmean(values, 0).tolist(), np.where(deviation > 0, deviation, 1).tolist())
        classes = [
            _sorted_classes(table[name][rows][mask], f"{table.name}, column {name!r}")
            for name, mask in zip(table.header, has_label.T, strict=True)
        ]
        return cls(table.header, classes, [], [])

    def to_json(self) -> JsonObject:
        return {"names": self.names, "classes": self.classes, "mean": self.mean, "scale": self.scale}

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(stored["names"], stored["classes"], stored["mean"], stored["scale"])

    @property
    def width(self) -> int:
        """The number of outputs that a model needs."""
        return len(self.names) * max(map(len, self.classes), default=1)

    def encode(self, table: Table) -> np.ndarray:
        """`[items, targets]`: regression targets with NaN where missing, or class indices, `MISSING` and `UNSEEN`."""
        if not self.classes:
            return np.stack([table.numbers(name) for name in self.names], 1)
        encoded = np.empty((len(table), len(self.names)), int)
        for target, (name, classes) in enumerate(zip(self.names, self.classes, strict=True)):
            codes, texts = pd.factorize(table[name])
            index_of = {label: index for index, label in enumerate(respelled(np.array(classes, dtype=object)))}
            encoded[:, target] = np.array([index_of.get(label, UNSEEN) for label in respelled(texts)])[codes]
        encoded[~labelled(table)] = MISSING
        return encoded

    def class_names(self, table: Table) -> np.ndarray:
        """`[items, targets]` class names as predictions spell them, with None where there is no label."""
        texts = np.empty_like(table.cells)
        for target, codes in enumerate(self.encode(table).T):
            # The negative codes index the two Nones.
            names = np.array([*self.classes[target], None, None], dtype=object)[codes]
            texts[:, target] = np.where(codes == UNSEEN, table.cells[:, target], names)
        return texts

    def standard(self, encoded: np.ndarray) -> np.ndarray:
        """From `encode`: class indices or standardised regression targets, with NaN for missing and unseen labels."""
        return np.where(encoded >= 0, encoded, np.nan) if self.classes else (encoded - self.mean) / self.scale

    def known(self, encoded: ArrayT) -> ArrayT:
        """A mask of the labels from `encode` that are neither missing nor of an unseen class."""
        # Only NaN differs from itself, in NumPy and torch alike.
        return encoded >= 0 if self.classes else encoded == encoded

    def balancing(self, encoded: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`[items, targets]` sample weights with which every class has the same total weight in the given rows."""
        weights = np.zeros(encoded.shape, np.float32)
        for target, (labels, classes) in enumerate(zip(encoded.T, self.classes, strict=True)):
            counts = np.bincount(labels[rows][labels[rows] >= 0], minlength=len(classes))
            class_weights = counts.sum() / len(classes) / counts.clip(1)
            weights[:, target] = class_weights[labels.clip(0)]
        return weights


def _sorted_classes(labels: np.ndarray, where: str) -> list[str]:
    """The distinct classes, sorted, and each in its first spelling."""
    last_to_first = pd.unique(labels)[::-1]
    names = list(dict(zip(respelled(last_to_first), last_to_first, strict=True)).values())
    if len(names) < 2:
        advice = "Label items of another class too, or name another --target."
        raise InputError(f"{where}: training has only the class {names[0]!r}. {advice}")
    advice = "If these are regression targets, pass --objective regression."
    limits.check(where, len(names), "classes", limits.CLASSES, advice)
    return sorted_names(names)


def sorted_names(names: list[str]) -> list[str]:
    """Sort the names of classes: numbers in numeric order, then text alphabetically."""
    numbers = pd.to_numeric(pd.Series(names), errors="coerce").fillna(np.inf)
    return [name for _, name in sorted(zip(numbers, names, strict=True))]
