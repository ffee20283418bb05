"""A graph's edges as a model takes them, and what they say of each node."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


def edge_keys(
    edge_index: np.ndarray, nodes: int, directed: bool, edge_attr: Tensor | None, edge_weight: Tensor | None
) -> tuple[np.ndarray, Tensor | None, Tensor | None]:
    """target * nodes + source, ascending, once for each edge in each direction. Repeats get their values' mean."""
    keys = np.multiply(edge_index[1:] if directed else edge_index[::-1], nodes, dtype=np.int64, order="C")
    keys += edge_index[: len(keys)]
    keys = keys.ravel()
    if edge_attr is None and edge_weight is None:
        # In place, which takes a third of the memory.
        keys.sort()
        return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]], None, None
    distinct, place, repeats = torch.unique(torch.from_numpy(keys), return_inverse=True, return_counts=True)

    def mean(values: Tensor | None) -> Tensor | None:
        if values is None:
            return None
        values = values if directed else torch.cat([values, values])
        sums = values.new_zeros(len(distinct), *values.shape[1:]).index_add_(0, place, values)
        return sums / repeats.view(-1, *[1] * (values.dim() - 1))

    return distinct.numpy(), mean(edge_attr), mean(edge_weight)


def simplified(
    edge_index: Tensor, nodes: int, directed: bool, edge_attr: Tensor | None, edge_weight: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The same edges as a `[2, E]` list."""
    keys, edge_attr, edge_weight = edge_keys(edge_index.numpy(), nodes, directed, edge_attr, edge_weight)
    index = np.empty((2, len(keys)), np.int64)
    np.divmod(keys, nodes, out=(index[1], index[0]))
    return torch.from_numpy(index), edge_attr, edge_weight


def adjacency(edge_index: np.ndarray, nodes: int) -> sparse.csr_array:
    """Which pairs an edge joins, in either direction."""
    graph = sparse.csr_array((np.ones(edge_index.shape[1], bool), tuple(edge_index.astype(np.int32))), (nodes, nodes))
    return graph + graph.T


def degree_profile(edge_index: Tensor, nodes: int) -> Tensor:
    """`[nodes, 5]`: log(1 + degree) in and out, and its mean, least and greatest over a node's neighbours."""
    source, target = edge_index
    incoming, outgoing = (ends.bincount(minlength=nodes).double().log1p() for ends in (target, source))
    around = [
        incoming.new_zeros(nodes).scatter_reduce(0, target, incoming[source], how, include_self=False)
        for how in ("mean", "amin", "amax")
    ]
    return torch.stack([incoming, outgoing, *around], 1)
