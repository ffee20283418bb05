"""A graph's edges as a model takes them, what they say of each node, and the numbering of pairs of nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from torch import Tensor


def edge_keys(
    edge_index: np.ndarray, nodes: int, directed: bool, edge_attr: Tensor | None, edge_weight: Tensor | None
) -> tuple[np.ndarray, Tensor | None, Tensor | None]:
    """target * nodes + source, ascending, once for each edge in each direction. Repeats get their values' mean."""
    import torch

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
    import torch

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
    import torch

    source, target = edge_index
    incoming, outgoing = (ends.bincount(minlength=nodes).double().log1p() for ends in (target, source))
    around = [
        incoming.new_zeros(nodes).scatter_reduce(0, target, incoming[source], how, include_self=False)
        for how in ("mean", "amin", "amax")
    ]
    return torch.stack([incoming, outgoing, *around], 1)


def homophily(graph: sparse.csr_array, labels: np.ndarray, classes: bool) -> dict[str, float] | None:
    """The share of labelled edges that stay within a class, and that share `adjusted` so that chance gives 0.

    The latter is Newman's assortativity, which for amounts is the correlation between an edge's two ends.
    """
    ends = labels[np.stack(graph.nonzero())]
    first, second = ends[:, ~np.isnan(ends).any(0)]
    if len(np.unique(first)) < 2:
        return None
    if not classes:
        return {"adjusted": float(np.corrcoef(first, second)[0, 1])}
    same, chance = np.mean(first == second), np.square(np.unique(first, return_counts=True)[1] / len(first)).sum()
    return {"edges": float(same), "adjusted": float((same - chance) / (1 - chance))}


def pair_numbers(index: np.ndarray) -> np.ndarray:
    """For `[2, P]` pairs of different nodes: their places in the order (0, 1), (0, 2), (1, 2), (0, 3), ..."""
    low, high = np.sort(index.astype(np.int64), 0)
    return high * (high - 1) // 2 + low


def numbered_pairs(numbers: np.ndarray) -> np.ndarray:
    """The inverse of `pair_numbers`, with the lesser node first."""
    high = (0.5 + np.sqrt(0.25 + 2.0 * numbers)).astype(np.int64)
    high -= high * (high - 1) // 2 > numbers
    return np.stack([numbers - high * (high - 1) // 2, high])


def label_smoothness(graph: sparse.csr_array, nodes: np.ndarray, labels: np.ndarray) -> float:
    """How well the labels of half of these nodes, spread over the graph, tell those of the others: a correlation.

    Unlike `homophily` it needs no edge between two labelled nodes. `labels` is `[nodes, classes or 1]`. With fewer
    than 30 nodes that any other reaches, it is 0.
    """
    labels, halves = labels - labels.mean(0), np.random.default_rng(0).permutation(len(nodes)) % 2 == 0
    mean, told = sparse.diags_array(1 / graph.sum(1).clip(1)) @ graph, np.zeros_like(labels)
    for half in (halves, ~halves):
        sources = np.zeros((graph.shape[0], labels.shape[1] + 1))
        sources[nodes[half]] = np.c_[labels[half], np.ones(half.sum())]
        spread = sources
        for _ in range(6):
            spread = sources + 0.8 * mean @ spread
        told[~half] = spread[nodes[~half], :-1] / spread[nodes[~half], -1:].clip(1e-300)
    if (reached := told.any(1)).sum() < 30:
        return 0.0
    return float((told * labels).sum() / (np.linalg.norm(told) * np.linalg.norm(labels[reached])))


def summary_statistics(values: np.ndarray) -> dict[str, float]:
    """The least, median, mean and greatest of some numbers, or zeros if there are none."""
    values = values if len(values) else np.zeros(1)
    statistics = np.min(values), np.median(values), np.mean(values), np.max(values)
    return dict(zip(("least", "median", "mean", "greatest"), map(float, statistics), strict=True))
