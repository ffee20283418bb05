"""Approximate nearest neighbours, by a small forest of random projection trees."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

# Up to this many pairs are all compared. More are compared only within the leaves of the trees.
_EXACT_UP_TO = 2**26
_LEAF_SIZE, _TREES = 256, 4
_DISTANCES_PER_CHUNK = 2**22


def nearest(points: Tensor, sources: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """`[sources, count]`: targets whose points are near each source's, or -1 where too few were found.

    Each tree fills its share of the columns, so a target may be repeated. A source may be its own neighbour.
    """
    neighbours = np.full((len(sources), count), -1, np.int32)

    def search(rows: np.ndarray, among: np.ndarray, out: np.ndarray) -> None:
        for chunk in np.array_split(rows, 1 + len(rows) * len(among) // _DISTANCES_PER_CHUNK):
            distances = torch.cdist(points[sources[chunk]], points[among])
            closest = distances.topk(min(out.shape[1], len(among)), largest=False).indices.numpy()
            out[chunk, : closest.shape[1]] = among[closest]

    if len(sources) * len(targets) <= _EXACT_UP_TO:
        search(np.arange(len(sources)), targets, neighbours)
        return neighbours
    random = np.random.default_rng(0)
    for columns_of_tree in np.array_split(neighbours, _TREES, 1):
        for rows, among in _leaves(points, sources, targets, random):
            search(rows, among, columns_of_tree)
    return neighbours


def _leaves(
    points: Tensor, sources: np.ndarray, targets: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each leaf of one random tree: the positions of the sources that fall into it, and its targets."""
    cells = [(np.arange(len(sources)), targets)]
    while cells:
        rows, among = cells.pop()
        if len(among) <= _LEAF_SIZE:
            yield rows, among
        elif len(rows):
            # Halve the targets across the line through two of them.
            direction = torch.sub(*points[random.choice(among, 2)])
            of_sources, of_targets = (points[sources[rows]] @ direction).numpy(), (points[among] @ direction).numpy()
            order, half = of_targets.argsort(kind="stable"), len(among) // 2
            is_below = of_sources < of_targets[order[half]]
            cells += [(rows[is_below], among[order[:half]]), (rows[~is_below], among[order[half:]])]
