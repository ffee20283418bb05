"""Each source's nearest targets among points, without comparing every pair."""

import numpy as np
import torch
from torch import Tensor

# Up to this many pairs are all compared. More are compared within the leaves of random trees.
_EXACT, _LEAF, _TREES = 2**26, 256, 4


def nearest(points: Tensor, sources: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """`[sources, count]` nodes, with -1 where too few were found. A source may be among its own, and repeats occur."""
    found = np.full((len(sources), count), -1, np.int32)

    def search(rows: np.ndarray, among: np.ndarray, out: np.ndarray) -> None:
        for part in np.array_split(rows, 1 + len(rows) * len(among) // 2**22):
            closest = torch.cdist(points[sources[part]], points[among]).topk(
                min(out.shape[1], len(among)), largest=False
            )
            out[part, : closest.indices.size(1)] = among[closest.indices.numpy()]

    if len(sources) * len(targets) <= _EXACT:
        search(np.arange(len(sources)), targets, found)
        return found
    random = np.random.default_rng(0)
    for out in np.array_split(found, _TREES, 1):
        parts = [(np.arange(len(sources)), targets)]
        while parts:
            rows, among = parts.pop()
            if len(among) <= _LEAF:
                search(rows, among, out)
            elif len(rows):
                # Halve the targets across the line through two of them.
                direction = torch.sub(*points[random.choice(among, 2)])
                own, other = ((points[nodes] @ direction).numpy() for nodes in (sources[rows], among))
                order, half = other.argsort(kind="stable"), len(among) // 2
                below = own < other[order[half]]
                parts += [(rows[below], among[order[:half]]), (rows[~below], among[order[half:]])]
    return found
