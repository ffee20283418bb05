"""Nearest neighbours by geodesic distance."""

import torch
from torch import Tensor

from hyperform.geometry.spaces import Space, as_space

_PAIRS_PER_CHUNK = 2**22


@torch.no_grad()
def knn_graph(
    x: Tensor, k: int, batch: Tensor | None = None, loop: bool = False, manifold: str | Space = "lorentz"
) -> Tensor:
    """Return the `[2, E]` edges to each point from its k nearest neighbours, with the nearest first.

    The distances are computed in chunks, so no N x N matrix is formed.

    Args:
        x: `[N, n]` points.
        k: The number of neighbours. In a graph with too few points, each point is joined to all the others.
        batch: `[N]`, the graph of each point, in any order. Edges stay within a graph.
        loop: Whether a point counts as its own nearest neighbour.
        manifold: A space, or the name of a model.

    >>> knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), 1)
    tensor([[1, 0, 1],
            [0, 1, 2]])
    """
    if k < 1 or x.dim() != 2 or (batch is not None and batch.shape != x.shape[:1]):
        raise ValueError(f"knn_graph needs k >= 1, [N, n] points and an [N] batch, not k = {k} and {list(x.shape)}.")
    if batch is None:
        batch = x.new_zeros(len(x), dtype=torch.long)

    # Sort the points by graph, so that each point's candidates are the rows from its start to its stop.
    graphs, order = batch.sort(stable=True)
    starts = torch.searchsorted(graphs, graphs).tolist()
    stops = torch.searchsorted(graphs, graphs, right=True).tolist()
    space = as_space(manifold)
    queries, keys = space.formulas.ranking_vectors(space.lift(x)[order])

    largest_graph = max((stop - start for start, stop in zip(starts, stops, strict=True)), default=1)
    chunk_size = max(1, min(512, _PAIRS_PER_CHUNK // largest_graph))
    edge_chunks = [order.new_empty(2, 0)]
    for first in range(0, len(x), chunk_size):
        targets = torch.arange(first, min(first + chunk_size, len(x)), device=x.device)
        start = starts[first]
        stop = stops[first + len(targets) - 1]
        products = queries[targets] @ keys[start:stop].T
        products.masked_fill_(graphs[targets, None] != graphs[start:stop], torch.inf)
        products[targets - first, targets - start] = torch.finfo(products.dtype).min if loop else torch.inf
        nearest_products, sources = products.topk(min(k, stop - start), largest=False)
        candidates = torch.stack([sources + start, targets[:, None].expand_as(sources)])
        edge_chunks.append(candidates[:, nearest_products.isfinite()])

    edge_index = order[torch.cat(edge_chunks, 1)]
    return edge_index[:, edge_index[1].argsort(stable=True)]
