"""A counting sort of edges."""

import numpy as np

from hyperform.ops.cpu.jit import kernel

# Sources in a block: their rows stay in the last-level cache while the targets stream past.
_BLOCK = 8192
# A block is worth its pass over the targets when each has this many edges into it.
_EDGES_A_PASS = 4


@kernel
def group_by_target(edge_index: np.ndarray, sources: int, targets: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The edges sorted stably by block of sources and then by target, their old places, and the largest degree."""
    count = edge_index.shape[1]
    shift = int(np.log2(_BLOCK))
    while (sources >> shift) * targets * _EDGES_A_PASS > count:
        shift += 1
    blocks = (sources >> shift) + 1
    starts, out_degree = np.zeros(blocks * targets + 1, np.int32), np.zeros(sources + 1, np.int32)
    for edge in range(count):
        source = edge_index[0, edge]
        starts[(source >> shift) * targets + edge_index[1, edge] + 1] += 1
        out_degree[source] += 1

    largest = out_degree.max()
    for target in range(targets):
        largest = max(largest, starts[target + 1 :: targets].sum())
    for group in range(blocks * targets):
        starts[group + 1] += starts[group]

    index, order = np.empty((2, count), np.int32), np.empty(count, np.int32)
    for edge in range(count):
        source, target = edge_index[0, edge], edge_index[1, edge]
        group = (source >> shift) * targets + target
        place = starts[group]
        starts[group] = place + 1
        index[0, place], index[1, place], order[place] = source, target, edge
    return index, order, largest
