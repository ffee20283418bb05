"""From a row for each simplex to a row for each object."""

from torch import Tensor

from hyperform.errors import check_choice
from hyperform.geometry.hyperboloid import safe_sqrt

READOUTS = ("sum", "l1", "l2", "squared")


def readout(matrix: Tensor, kind: str = "l1", batch: Tensor | None = None, size: int | None = None) -> Tensor:
    """Each column of an integration matrix, reduced over the simplices of each object: `[S, L]` -> `[size, L]`.

    Args:
        matrix: Integrals, as `integrate` gives them.
        kind: "sum" is the integral over the whole chain, and needs an orientation, which paths and surfaces
            have. "l1", "l2" and "squared" are norms, which need none, and so suit a graph's edges.
        batch: `[S]`, the object of each simplex. Without it, all are in one.
        size: The number of objects. One without simplices gets zeros.

    >>> import torch
    >>> readout(torch.tensor([[3.0], [-4.0]]), "l2")
    tensor([[5.]])
    """
    check_choice("kind", kind, READOUTS)
    terms = matrix if kind == "sum" else matrix.abs() if kind == "l1" else matrix.square()
    if batch is None:
        total = terms.sum(0, keepdim=True)
    else:
        objects = size if size is not None else int(batch.max()) + 1 if batch.numel() else 0
        total = terms.new_zeros(objects, terms.size(1)).index_add(0, batch, terms)
    return safe_sqrt(total) if kind == "l2" else total
