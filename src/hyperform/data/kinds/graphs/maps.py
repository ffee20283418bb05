"""What only a map reads from the tables of a graph: the lengths of its edges, and a column to colour its nodes by."""

import numpy as np

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.errors import InputError
from hyperform.io.table import Table
from hyperform.options import flag

_OF_MAPS = {"edge_length", "colour"}
_OF_LABELS = {"target", "split_column", "group_column", "censored", "exact_labels"}


def check_options(inputs: Inputs, purpose: Purpose) -> None:
    """Refuse the options of a map elsewhere, and those about labels for a map."""
    if not purpose.is_map:
        if refused := sorted(inputs.given() & _OF_MAPS):
            raise InputError(f"{flag(refused[0])} is for --task embed, or for a --hierarchy.")
    elif refused := sorted(inputs.given() & _OF_LABELS):
        raise InputError(f"{flag(refused[0])} does not apply to --task embed, which uses no labels. See --colour.")
    elif inputs.directed:
        raise InputError("--directed does not apply to --task embed, as a distance is the same in both directions.")
    elif inputs.edge_length and inputs.edges is None:
        raise InputError("--edge-length names a column of --edges.")


def read_lengths(edges: Table, column: str) -> np.ndarray:
    """Read a column of edge lengths, none of which may be negative or missing."""
    lengths = edges.numbers(column)
    invalid = np.flatnonzero(~(lengths >= 0) | np.isinf(lengths))
    if len(invalid):
        raise edges.cell_error(invalid[0], column, f"a length must be 0 or more, not {edges[column][invalid[0]]!r}.")
    return lengths.astype(float)
