"""Global pooling of hyperbolic points."""

import torch
from torch import Tensor

from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space


def centroid_pool(
    x: Tensor,
    batch: Tensor | None = None,
    size: int | None = None,
    manifold: str | Space = "lorentz",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the `[size, n]` centroids of each graph's points. This is the analogue of PyG's `global_mean_pool`.

    Args:
        x: `[N, n]` points.
        batch: `[N]`, the graph of each point. Without it, all points are in one graph.
        size: The number of graphs. A graph without points, or without weight, gets the origin.
        manifold: A space, or the name of a model.
        weight: `[N]` non-negative weights.

    >>> centroid_pool(torch.tensor([[1.0, 0.0], [-1.0, 0.0], [0.0, 2.0]]), torch.tensor([0, 0, 1]))
    tensor([[0., 0.],
            [0., 2.]])
    """
    space = as_space(manifold)
    if batch is None:
        batch = x.new_zeros(x.size(0), dtype=torch.long)
        size = size or 1
    if size is None:
        size = int(batch.max()) + 1 if batch.numel() else 0
    lifted = space.lift(x)
    centres = space.formulas.centroid(
        lifted,
        torch.ones_like(lifted[:, :1]) if weight is None else widen(weight).unsqueeze(1),
        reduce=lambda terms: terms.new_zeros(size, terms.size(1)).index_add(0, batch, terms),
        broadcast=lambda estimate: estimate.index_select(0, batch),
    )
    return space.lower(centres, result_type(x))
