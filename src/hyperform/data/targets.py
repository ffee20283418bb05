"""The columns to predict: whether they hold classes or amounts, and their encoding as numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.features import magnitude
from hyperform.errors import InputError
from hyperform.io import numerals
from hyperform.io.table import Table, respelled

# Whole numbers with at most this many values are taken as classes.
_FEW = 20

MISSING, UNSEEN = -1, -2


def _is_numeric(cells: np.ndarray) -> bool:
    return numerals.share_of_numbers(cells) > 0.9


def labelled(table: Table) -> np.ndarray:
    """`[items, targets]`: where there is a label. NA is none among numbers, but a class among names."""
    columns = []
    for cells in table.cells.T:
        codes, texts = pd.factorize(cells)
        absent = numerals.MISSING if _is_numeric(cells) else {""}
        columns.append(np.array([text.lower() not in absent for text in texts], bool)[codes])
    return np.stack(columns, 1)


def are_few(distinct: int, items: int) -> bool:
    """Whether so many different whole numbers among so many items are classes."""
    return distinct <= max(2, min(_FEW, items // 2))


def infer_objective(table: Table, rows: np.ndarray) -> str:
    """Classification for names and for a few whole numbers, judging by the given rows."""
    kinds = {}
    for name in table.header:
        classes = not _is_numeric(table[name][rows])
        if not classes:
            values = table.numbers(name, "Mend the cell, or pass --objective classification.")[rows]
            values = values[~np.isnan(values)]
            classes = (values % 1 == 0).all() and are_few(len(np.unique(values)), len(values))
        kinds["classification" if classes else "regression"] = name
    if len(kinds) > 1:
        raise InputError(
            f"{table.name}: {kinds['classification']!r} looks like classes, and {kinds['regression']!r} like "
            "amounts. Train on them apart, or settle it with --objective."
        )
    return next(iter(kinds))


@dataclass(frozen=True)
class Targets:
    """The classes of each target, or for regression its `mean` and `scale`."""

    names: list[str]
    classes: list[list[str]]
    mean: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, table: Table, objective: str, rows: np.ndarray) -> Self:
        """Learn from the given rows alone."""
        present = labelled(table)[rows]
        if empty := np.array(table.header)[~present.any(0)].tolist():
            raise InputError(f"{table.name}, column {empty[0]!r}: no item for training has a label.")
        if objective == "regression":
            values = np.stack([table.numbers(name)[rows] for name in table.header], 1)
            size = magnitude(np.nanmax(np.abs(values), 0))
            deviation = np.nanstd(values / size, 0) * size
            return cls(table.header, [], np.nanmean(values, 0).tolist(), np.where(deviation > 0, deviation, 1).tolist())
        classes = []
        for name, known in zip(table.header, present.T, strict=True):
            texts = pd.unique(table[name][rows][known])
            names = list(dict(zip(respelled(texts[::-1]), texts[::-1], strict=True)).values())
            if len(names) < 2:
                cure = "Label items of another class too, or name another --target."
                raise InputError(f"{table.name}, column {name!r}: training has only the class {names[0]!r}. {cure}")
            cure = "If these are amounts, pass --objective regression."
            limits.check(f"{table.name}, column {name!r}", len(names), "classes", limits.CLASSES, cure)
            numbers = pd.to_numeric(pd.Series(names), errors="coerce").fillna(np.inf)
            classes.append([text for _, text in sorted(zip(numbers, names, strict=True))])
        return cls(table.header, classes, [], [])

    def to_json(self) -> dict[str, Any]:
        return {"names": self.names, "classes": self.classes, "mean": self.mean, "scale": self.scale}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["names"], stored["classes"], stored["mean"], stored["scale"])

    @property
    def width(self) -> int:
        """How many outputs a model needs."""
        return len(self.names) * max(map(len, self.classes), default=1)

    def encode(self, table: Table) -> np.ndarray:
        """`[items, targets]`: numbers with NaN, or class positions with `MISSING` and `UNSEEN`."""
        if not self.classes:
            return np.stack([table.numbers(name) for name in self.names], 1)
        encoded = np.empty((len(table), len(self.names)), int)
        for target, (name, classes) in enumerate(zip(self.names, self.classes, strict=True)):
            codes, texts = pd.factorize(table[name])
            place = {key: position for position, key in enumerate(respelled(np.array(classes, dtype=object)))}
            encoded[:, target] = np.array([place.get(key, UNSEEN) for key in respelled(texts)])[codes]
        encoded[~labelled(table)] = MISSING
        return encoded

    def spelled(self, table: Table) -> np.ndarray:
        """`[items, targets]` class names as predictions spell them, with None where there is no label."""
        texts = np.empty_like(table.cells)
        for target, codes in enumerate(self.encode(table).T):
            known = np.array([*self.classes[target], None, None], dtype=object)[codes]
            texts[:, target] = np.where(codes == UNSEEN, table.cells[:, target], known)
        return texts

    def standard(self, encoded: np.ndarray) -> np.ndarray:
        """Classes' positions or standardised amounts, with NaN for any label that the model cannot give."""
        return np.where(encoded >= 0, encoded, np.nan) if self.classes else (encoded - self.mean) / self.scale

    def known(self, encoded: Any) -> Any:
        """Where an array or a tensor from `encode` has a label that the model can give."""
        return encoded >= 0 if self.classes else encoded == encoded

    def balancing(self, encoded: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`[items, targets]` weights under which each class counts the same in the given rows."""
        weights = np.zeros(encoded.shape, np.float32)
        for target, (labels, classes) in enumerate(zip(encoded.T, self.classes, strict=True)):
            counts = np.bincount(labels[rows][labels[rows] >= 0], minlength=len(classes))
            weights[:, target] = (counts.sum() / len(classes) / counts.clip(1))[labels.clip(0)]
        return weights
