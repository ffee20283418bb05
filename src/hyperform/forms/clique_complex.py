"""The triangles of a graph (the 2-simplices of its clique complex), over which 2-forms are integrated."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform import limits
from hyperform.forms.chain import undirected_edges

_CANDIDATES_PER_CHUNK = 2**22


def triangles(edge_index: Tensor, num_nodes: int | None = None) -> Tensor:
    """Return the `[3, T]` triangles of a graph: each clique of three nodes once, with its nodes in ascending order.

    That order is not a meaningful orientation, so use a norm as the readout of their integrals.

    >>> triangles(torch.tensor([[0, 1, 2, 2], [1, 2, 0, 3]])).T
    tensor([[0, 1, 2]])
    """
    if num_nodes is None:
        num_nodes = int(edge_index.max()) + 1 if edge_index.numel() else 0
    edges, _ = undirected_edges(edge_index, num_nodes)

    # Renumber the nodes by ascending degree, so that even a hub has few neighbours with a higher number.
    nodes_by_degree = edges.flatten().bincount(minlength=num_nodes).argsort(stable=True)
    rank = nodes_by_degree.argsort()
    (low, high), _ = undirected_edges(rank[edges], num_nodes)
    edge_keys = low * num_nodes + high

    # A candidate is a pair of edges with the same lower node. Each edge is paired with the later edges of that node.
    edge_ids = torch.arange(len(low), device=low.device)
    num_candidates = torch.searchsorted(low, low, right=True) - edge_ids - 1
    if num_candidates.sum() > limits.TRIANGLES:
        # This raises if there are too many triangles, before any are stored.
        triangle_counts(edges.cpu().numpy(), num_nodes)
    chunk_of_edge = num_candidates.cumsum(0) // _CANDIDATES_PER_CHUNK
    _, chunk_sizes = chunk_of_edge.unique_consecutive(return_counts=True)

    face_chunks = [edges.new_empty(3, 0)]
    for chunk in edge_ids.split(chunk_sizes.tolist()):
        first = chunk.repeat_interleave(num_candidates[chunk])
        offset = torch.arange(len(first), device=low.device) - torch.searchsorted(first, first)
        second = first + 1 + offset
        # A candidate is a triangle if an edge joins the higher nodes of its two edges.
        closing_keys = high[first] * num_nodes + high[second]
        positions = torch.searchsorted(edge_keys, closing_keys).clamp_max(len(edge_keys) - 1)
        is_triangle = edge_keys[positions] == closing_keys
        face_chunks.append(torch.stack([low[first], high[first], high[second]])[:, is_triangle])

    faces = nodes_by_degree[torch.cat(face_chunks, 1)].sort(0).values
    return faces[:, faces[0].argsort(stable=True)]


def triangle_counts(edge_index: np.ndarray, nodes: int) -> np.ndarray:
    """Count a graph's triangles without listing them, and raise if there are more than `limits.TRIANGLES`.

    Returns:
        A count for each of the `nodes` nodes. A triangle is counted once, at its corner of the lowest degree.
    """
    rank = np.bincount(edge_index.ravel(), minlength=nodes).argsort(kind="stable").argsort()
    not_loop = edge_index[0] != edge_index[1]
    low, high = np.sort(rank[edge_index[:, not_loop]], 0)
    # The adjacency matrix of the edges from a lower to a higher rank.
    upper = sparse.csr_array((np.ones(len(low), bool), (low, high)), (nodes, nodes)).astype(np.int64)
    two_step_paths = upper @ np.diff(upper.indptr)
    chunk_of_node = two_step_paths.cumsum() // _CANDIDATES_PER_CHUNK

    counts = np.zeros(nodes, np.int64)
    total = 0
    for rows in np.split(np.arange(nodes), np.flatnonzero(np.diff(chunk_of_node)) + 1):
        counts[rows] = ((upper[rows] @ upper) * upper[rows]).sum(1)
        total += counts[rows].sum()
        limits.check("The graph", total, "triangles or more", limits.TRIANGLES, "Use no 2-forms.")
    return counts[rank]
