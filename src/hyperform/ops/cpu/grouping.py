"""A counting sort of edges."""

import numpy as np

from hyperform.ops.cpu.jit import kernel

# Sources in a block: their rows stay in the last-level cache while the targets stream past.
_BLOCK = 8192
# A block is worth its pass over the targets when each has this many edges into it.
_EDGES_A_PASS = 4


def group_by_target(edge_index: np.ndarray, sources: int, targets: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The edges sorted stably by block of sources and then by target, their old places, and the largest degree."""
    count, shift = edge_index.shape[1], int(np.log2(_BLOCK))
    while (sources >> shift) * targets * _EDGES_A_PASS > count:
        shift += 1
    blocks = (sources >> shift) + 1
    starts, out_degree = np.zeros(blocks * targets + 1, np.int32), np.zeros(sources, np.int32)
    _count(edge_index, shift, targets, starts, out_degree)
    largest = max(out_degree.max(initial=0), starts[1:].reshape(blocks, targets).sum(0).max(initial=0))
    index, order = np.empty((2, count), np.int32), np.empty(count, np.int32)
    _place(edge_index, shift, targets, starts.cumsum(dtype=np.int32), index, order)
    return index, order, int(largest)


@kernel
def _count(edge_index: np.ndarray, shift: int, targets: int, sizes: np.ndarray, out_degree: np.ndarray) -> None:
    for edge in range(edge_index.shape[1]):
        source = edge_index[0, edge]
        sizes[(source >> shift) * targets + edge_index[1, edge] + 1] += 1
        out_degree[source] += 1


@kernel
def _place(
    edge_index: np.ndarray, shift: int, targets: int, starts: np.ndarray, index: np.ndarray, order: np.ndarray
) -> None:
    for edge in range(edge_index.shape[1]):
        source, target = edge_index[0, edge], edge_index[1, edge]
        group = (source >> shift) * targets + target
        place = starts[group]
        starts[group] = place + 1
        index[0, place], index[1, place], order[place] = source, target, edge
