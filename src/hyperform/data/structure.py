"""The structure of a graph: its edges as a model takes them, structural features and statistics, and node pairs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from torch import Tensor


def edge_keys(
    edge_index: np.ndarray, nodes: int, directed: bool, edge_attr: Tensor | None, edge_weight: Tensor | None
) -> tuple[np.ndarray, Tensor | None, Tensor | None]:
    """Sort a graph's edges and merge duplicates, after adding the reverse of each edge unless `directed`.

    Returns:
        The ascending keys `target * nodes + source`, and the edges' features and weights, averaged over duplicates.
    """
    import torch

    # One row of keys for the edges as given, and for an undirected graph a second row for their reverses.
    keys = np.multiply(edge_index[1:] if directed else edge_index[::-1], nodes, dtype=np.int64, order="C")
    keys += edge_index[: len(keys)]
    keys = keys.ravel()
    if edge_attr is None and edge_weight is None:
        # Sorting in place takes a third of the memory.
        keys.sort()
        is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
        return keys[is_first], None, None
    distinct, inverse, counts = torch.unique(torch.from_numpy(keys), return_inverse=True, return_counts=True)

    def mean_over_duplicates(values: Tensor | None) -> Tensor | None:
        if values is None:
            return None
        values = values if directed else torch.cat([values, values])
        sums = values.new_zeros(len(distinct), *values.shape[1:]).index_add_(0, inverse, values)
        return sums / counts.view(-1, *[1] * (values.dim() - 1))

    return distinct.numpy(), mean_over_duplicates(edge_attr), mean_over_duplicates(edge_weight)


def simplified(
    edge_index: Tensor, nodes: int, directed: bool, edge_attr: Tensor | None, edge_weight: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The result of `edge_keys`, with a `[2, E]` edge index instead of the keys."""
    import torch

    keys, edge_attr, edge_weight = edge_keys(edge_index.numpy(), nodes, directed, edge_attr, edge_weight)
    index = np.empty((2, len(keys)), np.int64)
    np.divmod(keys, nodes, out=(index[1], index[0]))
    return torch.from_numpy(index), edge_attr, edge_weight


def adjacency(edge_index: np.ndarray, nodes: int) -> sparse.csr_array:
    """The symmetric boolean adjacency matrix."""
    graph = sparse.csr_array((np.ones(edge_index.shape[1], bool), tuple(edge_index.astype(np.int32))), (nodes, nodes))
    return graph + graph.T


def degree_profile(edge_index: Tensor, nodes: int) -> Tensor:
    """`[nodes, 5]`: log(1 + in-degree), log(1 + out-degree), and the former's mean, min and max over the neighbours."""
    import torch

    source, target = edge_index
    log_in_degree = target.bincount(minlength=nodes).double().log1p()
    log_out_degree = source.bincount(minlength=nodes).double().log1p()
    of_neighbours = [
        log_in_degree.new_zeros(nodes).scatter_reduce(0, target, log_in_degree[source], reduction, include_self=False)
        for reduction in ("mean", "amin", "amax")
    ]
    return torch.stack([log_in_degree, log_out_degree, *of_neighbours], 1)


def homophily(graph: sparse.csr_array, labels: np.ndarray, classes: bool) -> dict[str, float] | None:
    """Measure how much linked nodes agree in their labels, in which NaN is missing. None if the labels do not vary.

    Returns:
        `edges`, for classes only: the share of edges between labelled nodes that join two nodes of the same class.
        `adjusted`: Newman's assortativity, which is 0 by chance. For regression targets it is the correlation between
        the two ends of an edge.
    """
    end_labels = labels[np.stack(graph.nonzero())]
    first, second = end_labels[:, ~np.isnan(end_labels).any(0)]
    if len(np.unique(first)) < 2:
        return None
    if not classes:
        return {"adjusted": float(np.corrcoef(first, second)[0, 1])}
    observed = np.mean(first == second)
    by_chance = np.square(np.unique(first, return_counts=True)[1] / len(first)).sum()
    return {"edges": float(observed), "adjusted": float((observed - by_chance) / (1 - by_chance))}


def pair_numbers(index: np.ndarray) -> np.ndarray:
    """For `[2, P]` unordered pairs of different nodes, their ranks in the order (0, 1), (0, 2), (1, 2), (0, 3), ..."""
    low, high = np.sort(index.astype(np.int64), 0)
    return high * (high - 1) // 2 + low


def numbered_pairs(numbers: np.ndarray) -> np.ndarray:
    """The inverse of `pair_numbers`, with the smaller node first."""
    high = (0.5 + np.sqrt(0.25 + 2.0 * numbers)).astype(np.int64)
    # Rounding in the square root can make it one too large.
    high -= high * (high - 1) // 2 > numbers
    return np.stack([numbers - high * (high - 1) // 2, high])


def label_smoothness(graph: sparse.csr_array, nodes: np.ndarray, labels: np.ndarray) -> float:
    """The correlation between some nodes' labels and what label propagation predicts for them, in two folds.

    Unlike `homophily`, this needs no edge between two labelled nodes. It is 0 if fewer than 30 nodes are reached.

    Args:
        graph: The adjacency matrix.
        nodes: The indices of the labelled nodes.
        labels: `[len(nodes), classes]` one-hot labels, or `[len(nodes), 1]` regression targets.
    """
    labels = labels - labels.mean(0)
    in_first_fold = np.random.default_rng(0).permutation(len(nodes)) % 2 == 0
    neighbour_mean = sparse.diags_array(1 / graph.sum(1).clip(1)) @ graph
    predicted = np.zeros_like(labels)
    for is_seed in (in_first_fold, ~in_first_fold):
        # The last column propagates a weight of 1 from each seed, by which the other columns are normalised.
        seeds = np.zeros((graph.shape[0], labels.shape[1] + 1))
        seeds[nodes[is_seed]] = np.c_[labels[is_seed], np.ones(is_seed.sum())]
        propagated = seeds
        for _ in range(6):
            propagated = seeds + 0.8 * neighbour_mean @ propagated
        held_out = propagated[nodes[~is_seed]]
        predicted[~is_seed] = held_out[:, :-1] / held_out[:, -1:].clip(1e-300)
    is_reached = predicted.any(1)
    if is_reached.sum() < 30:
        return 0.0
    return float((predicted * labels).sum() / (np.linalg.norm(predicted) * np.linalg.norm(labels[is_reached])))


def summary_statistics(values: np.ndarray) -> dict[str, float]:
    """The minimum, median, mean and maximum of some numbers, or zeros if there are none."""
    if not len(values):
        values = np.zeros(1)
    return {
        "least": float(np.min(values)),
        "median": float(np.median(values)),
        "mean": float(np.mean(values)),
        "greatest": float(np.max(values)),
    }
