"""Readouts, which reduce the integrals over an object's simplices to one vector for the object."""

from torch import Tensor

from hyperform.errors import check_choice
from hyperform.geometry.hyperboloid import safe_sqrt

READOUTS = ("sum", "l1", "l2", "squared")


def readout(matrix: Tensor, kind: str = "l1", batch: Tensor | None = None, size: int | None = None) -> Tensor:
    """Reduce each column of an integration matrix over the simplices of each object: `[S, L]` -> `[size, L]`.

    Args:
        matrix: Integrals, as `integrate` gives them.
        kind: "sum" is the integral over the whole chain, and needs an orientation, which paths and surfaces
            have. "l1", "l2" and "squared" are norms, which need no orientation and so suit a graph's edges.
        batch: `[S]`, the object of each simplex. Without it, all simplices belong to one object.
        size: The number of objects. An object without simplices gets zeros.

    >>> import torch
    >>> readout(torch.tensor([[3.0], [-4.0]]), "l2")
    tensor([[5.]])
    """
    check_choice("kind", kind, READOUTS)
    if kind == "sum":
        terms = matrix
    elif kind == "l1":
        terms = matrix.abs()
    else:
        terms = matrix.square()

    if batch is None:
        total = terms.sum(0, keepdim=True)
    else:
        if size is None:
            size = int(batch.max()) + 1 if batch.numel() else 0
        total = terms.new_zeros(size, terms.size(1)).index_add(0, batch, terms)
    return safe_sqrt(total) if kind == "l2" else total
