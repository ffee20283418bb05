"""Features as they were read, and the `Encoding` that is fitted on training rows to turn them into a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform import limits
from hyperform.errors import listing
from hyperform.io import numerals
from hyperform.io.table import Table, respelled
from hyperform.options import JsonObject

if TYPE_CHECKING:
    from torch import Tensor

# A two-dimensional NumPy array or SciPy sparse array. SciPy has no type annotations.
Matrix: TypeAlias = Any

# Encoded features are passed to the model as a sparse tensor if they have at least this many columns, and at most this
# share of them is nonzero.
_SPARSE_MIN_WIDTH = 100
_SPARSE_MAX_DENSITY = 0.15
# Scaled values are clipped to this size, so that an extreme value at prediction cannot overflow.
_MAX_SCALED_VALUE = 1e4
_CELLS_A_CHUNK = 2**22
_MAX_SAMPLE_ROWS = 5000
_MAX_SAMPLE_CELLS = 2**23


@dataclass(frozen=True)
class Columns:
    """The names of the feature columns that a model reads."""

    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.numeric or self.categorical)

    def to_json(self) -> JsonObject:
        return {"numeric": self.numeric, "categorical": self.categorical}

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(stored["numeric"], stored["categorical"])

    @classmethod
    def infer(cls, table: Table, names: Iterable[str], categorical: list[str]) -> Self:
        """Sort columns by type. One is numeric if most of its cells are numbers, unless it is in `categorical`."""
        columns = cls()
        for name in dict.fromkeys(names):
            if name in categorical or numerals.share_of_numbers(table[name]) <= 0.5:
                where = f"{table.name}, column {name!r}"
                count = len(pd.unique(table[name]))
                limits.check(where, count, "different texts", limits.CATEGORIES, "Leave it out with --ignore.")
                columns.categorical.append(name)
            else:
                columns.numeric.append(name)
        return columns


@dataclass(frozen=True)
class Features:
    """The unscaled features of some nodes, edges or objects, with one row for each."""

    columns: Columns
    numbers: Matrix  # [rows, numeric columns]. NaN is a missing value, which a sparse matrix never has
    categories: list[np.ndarray] = field(default_factory=list)  # [rows] of str for each column. "" is a missing value

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @classmethod
    def from_matrix(cls, matrix: Matrix) -> Self:
        """Numeric features whose columns are named x0, x1 and so on."""
        return cls(Columns([f"x{column}" for column in range(matrix.shape[1])]), matrix)

    @classmethod
    def from_table(cls, table: Table, columns: Columns) -> Self:
        """Read these columns of a table, and raise an error if one is absent or a number cannot be read."""

        def header_name(name: str) -> str:
            return table.column(name, "the model reads it")

        advice = "Fix or empty the cell, or in training name the column in --categorical or --ignore."
        numbers = np.empty((len(table), len(columns.numeric)), order="F")
        for index, name in enumerate(columns.numeric):
            numbers[:, index] = table.numbers(header_name(name), advice)
        return cls(columns, numbers, [table[header_name(name)] for name in columns.categorical])

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by their indices."""
        return replace(self, numbers=self.numbers[rows], categories=[column[rows] for column in self.categories])

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[Self]:
        """These rows, or all, in chunks. The numbers may be a memory-mapped file that is larger than the memory."""
        if rows is None:
            rows = np.arange(len(self))
        # The `size` of a sparse matrix is the number of its stored entries.
        cells = self.numbers.size * len(rows) // max(1, len(self))
        return map(self.take, np.array_split(rows, 1 + cells // _CELLS_A_CHUNK))

    @property
    def sample_size(self) -> int:
        """The most rows that a sample for statistics may have, so that it fits in the memory as a dense array."""
        return min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // max(1, self.numbers.shape[1]))

    def respelled(self) -> Self:
        """A copy with each category in its canonical spelling."""
        return replace(self, categories=list(map(respelled, self.categories)))

    def missing(self) -> int:
        """The number of missing numeric values."""
        if sparse.issparse(self.numbers):
            return 0
        return sum(int(np.isnan(chunk.numbers).sum()) for chunk in self.chunks())


@dataclass(frozen=True)
class Encoding:
    """Turns features into a matrix: numbers are imputed and scaled, and categories are one-hot encoded.

    Attributes:
        fill: For each numeric column its training mean, which replaces missing values.
        shift: For each numeric column, what is subtracted.
        scale: For each numeric column, what the result is divided by.
        vocabularies: For each categorical column, the categories that get an output column.
        knots: For each numeric column the edges of its bins, or an empty list if binning is off.
        total: If set, each encoded row is scaled to have this L1 norm.
    """

    fill: list[float]
    shift: list[float]
    scale: list[float]
    vocabularies: list[list[str]]
    knots: list[list[float]]
    total: float | None = None

    @property
    def width(self) -> int:
        """The number of output columns."""
        bin_count = sum(len(edges) - 1 for edges in self.knots if edges)
        return len(self.scale) + bin_count + sum(map(len, self.vocabularies))

    def to_json(self) -> JsonObject:
        return {
            "fill": self.fill,
            "shift": self.shift,
            "scale": self.scale,
            "vocabularies": self.vocabularies,
            "knots": self.knots,
            "total": self.total,
        }

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(*(stored[key] for key in ("fill", "shift", "scale", "vocabularies", "knots", "total")))

    @classmethod
    def fit(cls, features: Features, rows: np.ndarray, bins: int = 0) -> Self:
        """Fit an encoding on the given rows only.

        A category must occur at least twice, since one that occurs once could only be memorised. With `bins`, a numeric
        column with many distinct values also gets a piecewise linear encoding between its quantiles (Gorishniy et al.,
        2022), from which a sharp threshold is easy to learn.
        """
        mean, shift, scale = _fit_scaling(features, rows)
        category_counts = (pd.Series(column[rows], dtype=object).value_counts() for column in features.categories)
        vocabularies = [sorted(counts.index[counts > 1]) for counts in category_counts]
        knots = []
        if bins:
            stride = 1 + len(rows) * len(mean) // (4 * _CELLS_A_CHUNK)
            sample = features.numbers[rows[::stride]]
            knots = [_bin_edges(_dense_column(sample, index), bins) for index in range(len(mean))]
        return cls(mean.tolist(), shift.tolist(), scale.tolist(), vocabularies, knots)

    def isotropic(self, features: Features, rows: np.ndarray) -> Self:
        """A copy that centres every numeric column and gives them one scale, which preserves angles and rotations."""
        centred = features.numbers[rows] - self.fill
        unit = magnitude(np.nanmax(np.abs(centred)))
        scale = float(np.sqrt(np.nanmean(np.square(centred / unit))) * unit) or 1.0
        return replace(self, shift=self.fill, scale=[scale] * len(self.scale))

    def normalised(self, features: Features, rows: np.ndarray) -> Self:
        """A copy that scales each row to these rows' mean L1 norm. A norm of 1 would need another weight decay."""
        total = sum(float(self(chunk).abs().sum()) for chunk in features.chunks(rows))
        return replace(self, total=total / len(rows))

    def unknown(self, features: Features) -> Iterator[str]:
        """A note for each column that has categories outside its vocabulary."""
        columns = zip(features.columns.categorical, features.categories, self.vocabularies, strict=True)
        for name, cells, vocabulary in columns:
            if not vocabulary:
                continue
            unknown = cells[~pd.Index(cells, dtype=object).isin(vocabulary)]
            if len(unknown):
                yield (
                    f"{len(unknown):,} of {len(cells):,} cells of {name!r} have a category seen fewer than two times "
                    f"in training, which the model ignores: {listing(map(repr, pd.unique(unknown)), 5)}."
                )

    def __call__(self, features: Features) -> Tensor:
        """Encode features as a `[rows, width]` float32 tensor, dense or sparse. An unknown category is all zeros."""
        blocks = self._numeric_blocks(features.numbers)
        for cells, vocabulary in zip(features.categories, self.vocabularies, strict=True):
            blocks.append(_one_hot(cells, vocabulary))
        if self.total:
            norms = sum(abs(block).sum(1) for block in blocks)
            factors = sparse.diags_array(self.total / np.where(norms, norms, 1))
            blocks = [factors @ block for block in blocks]
        nonzero = (block.nnz if sparse.issparse(block) else np.count_nonzero(block) for block in blocks)
        if self.width < _SPARSE_MIN_WIDTH or sum(nonzero) > _SPARSE_MAX_DENSITY * len(features) * self.width:
            return _dense_tensor(blocks)
        return _sparse_tensor(blocks)

    def scaled(self, numbers: np.ndarray) -> np.ndarray:
        """Encode dense features that are all numeric as a float32 array. Unlike a call, this does not need torch."""
        return _dense_array(self._numeric_blocks(numbers))

    def _numeric_blocks(self, numbers: Matrix) -> list[Matrix]:
        """The scaled numbers, followed by the piecewise linear encoding of each column that has bins."""
        scale = np.array(self.scale)
        if sparse.issparse(numbers):
            # Only the shifted columns lose their sparsity, and those are mostly nonzero anyway.
            shifts = sparse.csr_array(np.ones((numbers.shape[0], 1))) @ sparse.csr_array([self.shift])
            blocks = [(sparse.csr_array(numbers, dtype=float) - shifts) @ sparse.diags_array(1 / scale)]
        else:
            if np.isnan(numbers).any():
                numbers = np.where(np.isnan(numbers), self.fill, numbers)
            blocks = [(numbers - self.shift) / scale]
        for index, edges in enumerate(self.knots):
            if edges:
                position_in_bin = (_dense_column(numbers, index)[:, None] - edges[:-1]) / np.diff(edges)
                blocks.append(position_in_bin.clip(0, 1) - 0.5)
        return blocks


def magnitude(sizes: np.ndarray) -> np.ndarray:
    """A power of two near each size. Dividing by it is exact, and keeps the square of 1e-170 from underflowing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _fit_scaling(features: Features, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, shift and scale of each numeric column.

    A binary column of 0 and 1 is left as it is. A column that is mostly 0, such as a word count, keeps its zeros and is
    divided by the root mean square of its other values. All other columns are standardised.
    """
    count = _column_sums(features, rows, lambda values, _: ~np.isnan(values)).clip(1)
    mean = _column_sums(features, rows, lambda values, _: values) / count
    unit = magnitude(_column_sums(features, rows, lambda values, _: np.abs(values)) / count)

    def root_mean_square(centre: np.ndarray, divisor: np.ndarray) -> np.ndarray:
        squares = _column_sums(features, rows, lambda values, column: ((values - centre[column]) / unit[column]) ** 2)
        return np.sqrt(squares / divisor) * unit

    deviation = root_mean_square(mean, count)
    varies = deviation > 1e-12 * np.abs(mean)
    standard_scale = np.where(varies, deviation, np.maximum(np.abs(mean), 1))

    nonzero_count = _column_sums(features, rows, lambda values, _: np.abs(values) > 0)
    is_binary = _column_sums(features, rows, lambda values, _: values == 1) == nonzero_count
    keeps_zeros = is_binary | (nonzero_count <= count / 2)
    nonzero_scale = np.where(nonzero_count, root_mean_square(np.zeros_like(mean), nonzero_count.clip(1)), 1)
    return mean, np.where(keeps_zeros, 0, mean), np.where(keeps_zeros, nonzero_scale, standard_scale)


def _column_sums(
    features: Features, rows: np.ndarray, term: Callable[[np.ndarray, np.ndarray | slice], np.ndarray]
) -> np.ndarray:
    """For each numeric column, the sum of `term(values, their column indices)` over the rows. NaN counts as 0."""
    width = features.numbers.shape[1]
    total = np.zeros(width)
    for chunk in Features(features.columns, features.numbers).chunks(rows):
        if sparse.issparse(chunk.numbers):
            entries = sparse.coo_array(chunk.numbers, dtype=float)
            zero_counts = len(chunk) - np.bincount(entries.col, minlength=width)
            total += np.bincount(entries.col, term(entries.data, entries.col), width)
            total += zero_counts * term(np.zeros(width), slice(None))
        else:
            total += np.nansum(term(np.asarray(chunk.numbers, float), slice(None)), 0)
    return total


def _dense_column(numbers: Matrix, index: int) -> np.ndarray:
    return np.asarray(numbers[:, [index]].toarray()[:, 0] if sparse.issparse(numbers) else numbers[:, index], float)


def _bin_edges(values: np.ndarray, bins: int) -> list[float]:
    """The distinct quantiles that divide the values into at most this many bins, or none if they make fewer than 3."""
    values = values[~np.isnan(values)]
    if not len(values):
        return []
    edges = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest"))
    return list(map(float, edges)) if len(edges) > 3 else []


def _one_hot(cells: np.ndarray, vocabulary: list[str]) -> sparse.csr_array:
    codes = pd.Index(vocabulary, dtype=object).get_indexer(cells)
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(cells), len(vocabulary)))


def _dense_array(blocks: list[Matrix]) -> np.ndarray:
    """Join blocks of columns into one clipped float32 array."""
    matrix = np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])
    matrix.clip(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE, out=matrix)
    return matrix.astype(np.float32, order="C")


def _dense_tensor(blocks: list[Matrix]) -> Tensor:
    import torch

    return torch.from_numpy(_dense_array(blocks))


def _sparse_tensor(blocks: list[Matrix]) -> Tensor:
    """Join blocks of columns into one clipped float32 tensor in the sparse COO layout."""
    import torch

    matrix = sparse.hstack(list(map(sparse.csr_array, blocks)), format="coo")
    values = matrix.data.clip(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE).astype(np.float32)
    index = torch.from_numpy(np.stack([matrix.row, matrix.col])).long()
    return torch.sparse_coo_tensor(index, values, matrix.shape, check_invariants=False).coalesce()
