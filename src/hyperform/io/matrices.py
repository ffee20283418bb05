"""Features that come as one matrix, too large or too sparse for a table."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hyperform.data.features import Features
from hyperform.errors import InputError
from hyperform.options import Source


def read_matrix(source: Source, rows: int, of: str) -> Features:
    """NumPy's .npy, which is mapped and not loaded; SciPy's sparse .npz; or either in memory. Rows count from 0."""
    named = isinstance(source, str | Path)
    name, matrix = (str(source), _opened(source)) if named else ("the feature matrix", source)
    if not (sparse.issparse(matrix) or isinstance(matrix, np.ndarray)) or matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array or a sparse matrix of numbers.")
    if matrix.ndim != 2 or matrix.shape[0] != rows:
        raise InputError(f"{name} has the shape {matrix.shape}, and needs a row for each of the {rows:,} in {of}.")
    if sparse.issparse(matrix):
        (matrix := sparse.csr_array(matrix, copy=True)).sum_duplicates()
    features = Features.from_matrix(np.asarray(matrix) if isinstance(matrix, np.matrix) else matrix)
    check_finite(features, name)
    return features


def check_finite(features: Features, name: str) -> None:
    """NaN is a missing value, but not in a sparse matrix."""
    if sparse.issparse(features.numbers):
        entries = features.numbers.tocoo()
        for place in np.flatnonzero(~np.isfinite(entries.data))[:1]:
            raise InputError(
                f"{name} is {entries.data[place]} in row {entries.row[place]}, column {entries.col[place]}."
            )
        return
    start = 0
    for chunk in features.chunks():
        for row, column in np.argwhere(np.isinf(chunk.numbers))[:1]:
            raise InputError(f"{name} is infinite in row {start + row}, column {column}.")
        start += len(chunk)


def _opened(source: str | Path) -> Any:
    path = Path(source).expanduser().absolute()
    try:
        return sparse.load_npz(path) if path.suffix.lower() == ".npz" else np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}.") from error
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is not a matrix from numpy.save or scipy.sparse.save_npz: {error}") from error
