"""The triangles of a graph, so that 2-forms apply to it."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform import limits
from hyperform.forms.chain import each_edge_once

_CANDIDATES_A_CHUNK = 2**22


def triangles(edge_index: Tensor, num_nodes: int | None = None) -> Tensor:
    """`[3, T]`: each set of three nodes that are joined in pairs, once, in ascending order.

    That order is no orientation, so read their integrals out by a norm.

    >>> triangles(torch.tensor([[0, 1, 2, 2], [1, 2, 0, 3]])).T
    tensor([[0, 1, 2]])
    """
    nodes = num_nodes if num_nodes is not None else int(edge_index.max()) + 1 if edge_index.numel() else 0
    edges = each_edge_once(edge_index, nodes)[0]
    # With nodes ranked by degree, even a hub has few neighbours above it.
    order = edges.flatten().bincount(minlength=nodes).argsort(stable=True)
    low, high = each_edge_once(order.argsort()[edges], nodes)[0]
    keys, places = low * nodes + high, torch.arange(len(low), device=low.device)
    later = torch.searchsorted(low, low, right=True) - places - 1
    if later.sum() > limits.TRIANGLES:
        triangle_counts(edges.cpu().numpy(), nodes)
    found = [edges.new_empty(3, 0)]
    for chunk in places.split(
        (later.cumsum(0) // _CANDIDATES_A_CHUNK).unique_consecutive(return_counts=True)[1].tolist()
    ):
        first = chunk.repeat_interleave(later[chunk])
        second = first + 1 + torch.arange(len(first), device=low.device) - torch.searchsorted(first, first)
        closing = high[first] * nodes + high[second]
        closed = keys[torch.searchsorted(keys, closing).clamp_max(len(keys) - 1)] == closing
        found.append(torch.stack([low[first], high[first], high[second]])[:, closed])
    faces = order[torch.cat(found, 1)].sort(0).values
    return faces[:, faces[0].argsort(stable=True)]


def triangle_counts(edge_index: np.ndarray, nodes: int) -> np.ndarray:
    """`[nodes]`: the triangles, each counted at one of its corners. Too many are refused, and none is listed."""
    rank = np.bincount(edge_index.ravel(), minlength=nodes).argsort(kind="stable").argsort()
    low, high = np.sort(rank[edge_index[:, edge_index[0] != edge_index[1]]], 0)
    above = sparse.csr_array((np.ones(len(low), bool), (low, high)), (nodes, nodes)).astype(np.int64)
    chunk = (above @ np.diff(above.indptr)).cumsum() // _CANDIDATES_A_CHUNK
    counts, total = np.zeros(nodes, np.int64), 0
    for rows in np.split(np.arange(nodes), np.flatnonzero(np.diff(chunk)) + 1):
        counts[rows] = ((above[rows] @ above) * above[rows]).sum(1)
        total += counts[rows].sum()
        limits.check("The graph", total, "triangles or more", limits.TRIANGLES, "Use no 2-forms.")
    return counts[rank]
