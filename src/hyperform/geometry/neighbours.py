"""Nearest neighbours by geodesic distance."""

import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.spaces import Space, as_space

_PAIRS_A_CHUNK = 2**22


@torch.no_grad()
def knn_graph(
    x: Tensor, k: int, batch: Tensor | None = None, loop: bool = False, manifold: str | Space = "lorentz"
) -> Tensor:
    """`[2, E]` edges to each point from its k nearest, nearest first. No N x N matrix is formed.

    Args:
        x: `[N, n]` points.
        k: The number of neighbours. A point in a smaller graph gets all that there are.
        batch: `[N]`, the graph of each point, in any order. Edges stay within a graph.
        loop: Count a point among its own neighbours.
        manifold: A space, or the name of a model.

    >>> knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), 1)
    tensor([[1, 0, 1],
            [0, 1, 2]])
    """
    if k < 1 or x.dim() != 2 or (batch is not None and batch.shape != x.shape[:1]):
        raise ValueError(f"knn_graph needs k >= 1, [N, n] points and an [N] batch, not k = {k} and {list(x.shape)}.")
    graphs, order = (x.new_zeros(len(x), dtype=torch.long) if batch is None else batch).sort(stable=True)
    points = hyperboloid.ambient(as_space(manifold).lift(x))[order]
    mirrored = torch.cat([points[:, :1], -points[:, 1:]], 1)
    starts, stops = (torch.searchsorted(graphs, graphs, right=right).tolist() for right in (False, True))
    largest = max((stop - start for start, stop in zip(starts, stops, strict=True)), default=1)
    edges, rows = [order.new_empty(2, 0)], max(1, min(512, _PAIRS_A_CHUNK // largest))
    for first in range(0, len(x), rows):
        targets = torch.arange(first, min(first + rows, len(x)), device=x.device)
        start, stop = starts[first], stops[first + len(targets) - 1]
        cosh = (mirrored[targets] @ points[start:stop].T).masked_fill_(
            graphs[targets, None] != graphs[start:stop], torch.inf
        )
        cosh[targets - first, targets - start] = 0 if loop else torch.inf
        nearest, sources = cosh.topk(min(k, stop - start), largest=False)
        edges.append(torch.stack([sources + start, targets[:, None].expand_as(sources)])[:, nearest.isfinite()])
    found = order[torch.cat(edges, 1)]
    return found[:, found[1].argsort(stable=True)]
