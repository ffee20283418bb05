"""Features as they were read, and the encoding that a split's training rows give them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform import limits
from hyperform.errors import listing
from hyperform.io import numerals
from hyperform.io.table import Table, respelled

if TYPE_CHECKING:
    from torch import Tensor

# Encoded features with fewer values than this share, in many columns, are passed to the model as sparse.
_SPARSE_BELOW, _SPARSE_WIDTH = 0.15, 100
# Scaled values are cut off here, so that a wild value at prediction cannot overflow.
_FARTHEST = 1e4
_CELLS_A_CHUNK = 2**22


@dataclass(frozen=True)
class Columns:
    """Which features a model reads."""

    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.numeric or self.categorical)

    def to_json(self) -> dict[str, Any]:
        return {"numeric": self.numeric, "categorical": self.categorical}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["numeric"], stored["categorical"])

    @classmethod
    def infer(cls, table: Table, names: Iterable[str], categorical: list[str]) -> Self:
        """A column in which most cells are numbers is numeric, unless the user has said otherwise."""
        texts = {name: name in categorical or numerals.share_of_numbers(table[name]) <= 0.5 for name in names}
        for name in (name for name, text in texts.items() if text):
            where, count = f"{table.name}, column {name!r}", len(pd.unique(table[name]))
            limits.check(where, count, "different texts", limits.CATEGORIES, "Leave it out with --ignore.")
        return cls([name for name in texts if not texts[name]], [name for name in texts if texts[name]])


@dataclass(frozen=True)
class Features:
    """One row for each node or edge."""

    columns: Columns
    numbers: Any  # [rows, numeric] with NaN for what is missing: an array, or a sparse matrix without NaN
    categories: list[np.ndarray] = field(default_factory=list)  # [rows] of str each, with "" for what is missing

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @classmethod
    def from_matrix(cls, matrix: Any) -> Self:
        return cls(Columns([f"x{column}" for column in range(matrix.shape[1])]), matrix)

    @classmethod
    def from_table(cls, table: Table, columns: Columns) -> Self:
        def found(name: str) -> str:
            return table.column(name, "the model reads it")

        numbers = np.empty((len(table), len(columns.numeric)), order="F")
        for place, name in enumerate(columns.numeric):
            cure = "Mend or empty the cell, or in training name the column in --categorical or --ignore."
            numbers[:, place] = table.numbers(found(name), cure)
        return cls(columns, numbers, [table[found(name)] for name in columns.categorical])

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows], categories=[column[rows] for column in self.categories])

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[Self]:
        """These rows or all, a few at a time: the numbers may be a mapped file that is larger than the memory."""
        rows = np.arange(len(self)) if rows is None else rows
        # The size of a sparse matrix is the count of what it stores.
        cells = self.numbers.size * len(rows) // max(1, len(self))
        return map(self.take, np.array_split(rows, 1 + cells // _CELLS_A_CHUNK))

    def respelled(self) -> Self:
        return replace(self, categories=list(map(respelled, self.categories)))

    def missing(self) -> int:
        return 0 if sparse.issparse(self.numbers) else sum(int(np.isnan(c.numbers).sum()) for c in self.chunks())


@dataclass(frozen=True)
class Encoding:
    """Turns features into a matrix: numbers scaled, gaps filled with the mean, and categories one-hot."""

    fill: list[float]
    shift: list[float]
    scale: list[float]
    vocabularies: list[list[str]]
    knots: list[list[float]]  # for each numeric column the edges of its bins, if any column has bins
    total: float | None = None  # what the absolute values of each encoded row are made to sum to

    @property
    def width(self) -> int:
        return len(self.scale) + sum(map(len, self.vocabularies)) + sum(len(edges[1:]) for edges in self.knots)

    def to_json(self) -> dict[str, Any]:
        numbers = {"fill": self.fill, "shift": self.shift, "scale": self.scale}
        return numbers | {"vocabularies": self.vocabularies, "knots": self.knots, "total": self.total}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(*(stored[key] for key in ("fill", "shift", "scale", "vocabularies", "knots", "total")))

    @classmethod
    def fit(cls, features: Features, rows: np.ndarray, bins: int = 0) -> Self:
        """Learn from the given rows alone.

        Flags of 0 and 1 are kept. A column that is mostly 0, such as a word's count, keeps its zeros and is
        scaled by its other values. The rest are standardised. A category must be seen twice: one seen once
        could only be learned by heart. With `bins`, a column of many values also gives a ramp between each two
        of its quantiles (Gorishniy et al., 2022), from which a sharp threshold is easy to learn.
        """
        count = _summed(features, rows, lambda values, _: values == values).clip(1)
        mean = _summed(features, rows, lambda values, _: values) / count
        unit = magnitude(_summed(features, rows, lambda values, _: np.abs(values)) / count)

        def spread(centre: np.ndarray, among: np.ndarray) -> np.ndarray:
            squares = _summed(features, rows, lambda values, own: ((values - centre[own]) / unit[own]) ** 2)
            return np.sqrt(squares / among) * unit

        deviation = spread(mean, count)
        nonzero = _summed(features, rows, lambda values, _: np.abs(values) > 0)
        flags, rare = _summed(features, rows, lambda values, _: values == 1) == nonzero, nonzero <= count / 2
        size = np.where(nonzero, spread(0 * mean, nonzero.clip(1)), 1)
        varies = deviation > 1e-12 * np.abs(mean)
        scale = np.where(flags | rare, size, np.where(varies, deviation, np.maximum(np.abs(mean), 1)))
        counts = (pd.Series(column[rows], dtype=object).value_counts() for column in features.categories)
        vocabularies = [sorted(count.index[count > 1]) for count in counts]
        knots = []
        if bins:
            sample = features.numbers[rows[:: 1 + len(rows) * len(mean) // (4 * _CELLS_A_CHUNK)]]
            knots = [_knots(_column(sample, place), bins) for place in range(len(mean))]
        return cls(mean.tolist(), np.where(flags | rare, 0, mean).tolist(), scale.tolist(), vocabularies, knots)

    def isotropic(self, features: Features, rows: np.ndarray) -> Self:
        """With the numbers centred, and on one scale, so that angles and turns keep their meaning."""
        unit = magnitude(np.nanmax(np.abs(centred := features.numbers[rows] - self.fill)))
        scale = float(np.sqrt(np.nanmean(np.square(centred / unit))) * unit) or 1.0
        return replace(self, shift=self.fill, scale=[scale] * len(self.scale))

    def normalised(self, features: Features, rows: np.ndarray) -> Self:
        """With each row scaled to these rows' mean total. A total of 1 would call for another weight decay."""
        total = sum(float(self(chunk).abs().sum()) for chunk in features.chunks(rows))
        return replace(self, total=total / len(rows))

    def unknown(self, features: Features) -> Iterator[str]:
        """A note for each column with categories that the model has not learned."""
        for name, column, known in zip(
            features.columns.categorical, features.categories, self.vocabularies, strict=True
        ):
            if known and len(new := column[~pd.Index(column, dtype=object).isin(known)]):
                cause = f"{len(new):,} of {len(column):,} cells of {name!r} hold a category that training did not have"
                yield f"{cause} twice, and tell the model nothing: {listing(map(repr, pd.unique(new)), 5)}."

    def __call__(self, features: Features) -> Tensor:
        """`[rows, width]` in float32, dense or sparse. A category that training did not have is all zeros."""
        import torch

        numbers, count, scale = features.numbers, len(features), np.array(self.scale)
        if sparse.issparse(numbers):
            # Only the columns that are shifted, which are mostly not 0 anyway, lose their zeros.
            shifts = sparse.csr_array(np.ones((count, 1))) @ sparse.csr_array([self.shift])
            blocks = [(sparse.csr_array(numbers, dtype=float) - shifts) @ sparse.diags_array(1 / scale)]
        else:
            numbers = np.where(np.isnan(numbers), self.fill, numbers) if np.isnan(numbers).any() else numbers
            blocks = [(numbers - self.shift) / scale]
        for place, edges in enumerate(self.knots):
            if edges:
                blocks.append(((_column(numbers, place)[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1) - 0.5)
        for column, vocabulary in zip(features.categories, self.vocabularies, strict=True):
            codes = pd.Index(vocabulary, dtype=object).get_indexer(column)
            rows = np.flatnonzero(codes >= 0)
            blocks.append(sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(column), len(vocabulary))))
        if self.total:
            totals = sum(abs(block).sum(1) for block in blocks)
            factors = sparse.diags_array(self.total / np.where(totals, totals, 1))
            blocks = [factors @ block for block in blocks]
        stored = (block.nnz if sparse.issparse(block) else np.count_nonzero(block) for block in blocks)
        if self.width < _SPARSE_WIDTH or sum(stored) > _SPARSE_BELOW * count * self.width:
            dense = np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])
            return torch.from_numpy(dense.clip(-_FARTHEST, _FARTHEST, out=dense).astype(np.float32, order="C"))
        matrix = sparse.hstack(list(map(sparse.csr_array, blocks)), format="coo")
        matrix.data = matrix.data.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        index = torch.from_numpy(np.stack([matrix.row, matrix.col])).long()
        return torch.sparse_coo_tensor(index, matrix.data, matrix.shape, check_invariants=False).coalesce()


def magnitude(sizes: np.ndarray) -> np.ndarray:
    """A power of two near each size. Dividing by it changes no digit, and keeps the square of 1e-170 from being 0."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _summed(features: Features, rows: np.ndarray, term: Callable[[np.ndarray, Any], np.ndarray]) -> np.ndarray:
    """For each numeric column, the sum over the rows of a function of values and their columns. NaN counts as 0."""
    width = features.numbers.shape[1]
    total = np.zeros(width)
    for chunk in Features(features.columns, features.numbers).chunks(rows):
        if sparse.issparse(chunk.numbers):
            entries = sparse.coo_array(chunk.numbers, dtype=float)
            zeros = len(chunk) - np.bincount(entries.col, minlength=width)
            total += np.bincount(entries.col, term(entries.data, entries.col), width)
            total += zeros * term(np.zeros(width), slice(None))
        else:
            total += np.nansum(term(np.asarray(chunk.numbers, float), slice(None)), 0)
    return total


def _column(numbers: Any, place: int) -> np.ndarray:
    return np.asarray(numbers[:, [place]].toarray()[:, 0] if sparse.issparse(numbers) else numbers[:, place], float)


def _knots(values: np.ndarray, bins: int) -> list[float]:
    values = values[~np.isnan(values)]
    edges = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest") if len(values) else values)
    return list(map(float, edges)) if len(edges) > 3 else []
