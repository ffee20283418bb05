"""A counting sort of edges."""

import numpy as np

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import kernel

# Sources in a block: their rows stay in the last-level cache while the targets stream past.
_BLOCK = 8192
# A block is worth its pass over the targets when each has this many edges into it.
_EDGES_A_PASS = 8


def group_by_target(edge_index: np.ndarray, sources: int, targets: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The edges sorted stably by block of sources and then by target, their old places, and the largest degree."""
    count, shift = edge_index.shape[1], int(np.log2(_BLOCK))
    while (sources >> shift) * targets * _EDGES_A_PASS > count:
        shift += 1
    blocks = (sources >> shift) + 1
    # An edge here costs a twentieth of one of HKConv.
    shares = threads.count_for(count // 20, blocks * targets // 20)
    sizes, out_degree = np.zeros((shares, blocks * targets), np.int32), np.zeros((shares, sources), np.int32)
    threads.run(lambda n, *share: _count(edge_index, shift, targets, sizes[n], out_degree[n], *share), count, shares)
    in_degree = sizes.reshape(shares * blocks, targets).sum(0)
    _accumulate(sizes)

    # An edge's three numbers are written side by side, so that placing it misses the cache once.
    rows = np.empty((count, 3), np.int32)
    threads.run(lambda n, *share: _place(edge_index, shift, targets, sizes[n], rows, *share), count, shares)
    index, order = rows[:, :2].T.copy(), rows[:, 2].copy()
    return index, order, int(max(out_degree.sum(0).max(initial=0), in_degree.max(initial=0)))


@kernel
def _count(
    edge_index: np.ndarray, shift: int, targets: int, sizes: np.ndarray, out_degree: np.ndarray, start: int, stop: int
) -> None:
    for edge in range(start, stop):
        source = edge_index[0, edge]
        sizes[(source >> shift) * targets + edge_index[1, edge]] += 1
        out_degree[source] += 1


@kernel
def _accumulate(sizes: np.ndarray) -> None:
    """Turn each share's size of each group into the place of its first edge."""
    place = 0
    for group in range(sizes.shape[1]):
        for share in range(sizes.shape[0]):
            sizes[share, group], place = place, place + sizes[share, group]


@kernel
def _place(
    edge_index: np.ndarray, shift: int, targets: int, places: np.ndarray, rows: np.ndarray, start: int, stop: int
) -> None:
    for edge in range(start, stop):
        source, target = edge_index[0, edge], edge_index[1, edge]
        group = (source >> shift) * targets + target
        place = places[group]
        places[group] = place + 1
        rows[place, 0], rows[place, 1], rows[place, 2] = source, target, edge
