"""Reading node features that come as one matrix, because they are too large or too sparse for a table."""

import zipfile
from pathlib import Path

import numpy as np
from scipy import sparse

from hyperform.data.features import Features
from hyperform.errors import InputError
from hyperform.options import Source


def read_matrix(source: Source, rows: int, of: str) -> Features:
    """Read a feature matrix. Messages count its rows from 0.

    Args:
        source: A .npy file of NumPy, which is memory-mapped; a sparse .npz file of SciPy; or either in memory.
        rows: The number of rows that it must have.
        of: The name of the table of nodes that the rows belong to, for messages.
    """
    if isinstance(source, str | Path):
        name = str(source)
        matrix = _load(source)
    else:
        name = "the feature matrix"
        matrix = source
    if not (sparse.issparse(matrix) or isinstance(matrix, np.ndarray)) or matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array or a sparse matrix of numbers.")
    if matrix.ndim != 2 or matrix.shape[0] != rows:
        raise InputError(f"{name} has the shape {matrix.shape}, and needs a row for each of the {rows:,} in {of}.")
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    elif isinstance(matrix, np.matrix):
        matrix = np.asarray(matrix)
    features = Features.from_matrix(matrix)
    check_finite(features, name)
    return features


def check_finite(features: Features, name: str) -> None:
    """Raise an InputError if a feature is infinite, or NaN in a sparse matrix. In a dense one, NaN means missing."""
    if sparse.issparse(features.numbers):
        entries = features.numbers.tocoo()
        invalid = np.flatnonzero(~np.isfinite(entries.data))
        if len(invalid):
            first = invalid[0]
            raise InputError(
                f"{name} is {entries.data[first]} in row {entries.row[first]}, column {entries.col[first]}."
            )
        return
    start = 0
    for chunk in features.chunks():
        infinite = np.argwhere(np.isinf(chunk.numbers))
        if len(infinite):
            row, column = infinite[0]
            raise InputError(f"{name} is infinite in row {start + row}, column {column}.")
        start += len(chunk)


def _load(source: str | Path) -> "np.memmap | sparse.sparray":
    path = Path(source).expanduser().absolute()
    try:
        return sparse.load_npz(path) if path.suffix.lower() == ".npz" else np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}.") from error
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is not a matrix from numpy.save or scipy.sparse.save_npz: {error}") from error
