"""A parallel counting sort of edges, into an order with good cache locality."""

import numpy as np

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import kernel

# The sources are divided into blocks of at least this many, whose rows stay in the last-level cache while the
# targets are streamed.
_MIN_BLOCK_SIZE = 8192
# Each block costs a pass over the targets, which pays off if a target has this many edges from the block on average.
_MIN_EDGES_PER_GROUP = 8


def group_by_target(edge_index: np.ndarray, num_sources: int, num_targets: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Sort edges stably by the block of their source, and then by their target. Each such pair is a group.

    Returns:
        The sorted `[2, E]` edges, the `[E]` original position of each, and the largest in-degree or out-degree.
    """
    num_edges = edge_index.shape[1]
    # A source's block is `source >> block_bits`.
    block_bits = int(np.log2(_MIN_BLOCK_SIZE))
    while (num_sources >> block_bits) * num_targets * _MIN_EDGES_PER_GROUP > num_edges:
        block_bits += 1
    num_blocks = (num_sources >> block_bits) + 1
    num_groups = num_blocks * num_targets
    # An edge here costs a twentieth of an edge of HKConv.
    num_threads = threads.count_for(num_edges // 20, num_groups // 20)

    group_sizes = np.zeros((num_threads, num_groups), np.int32)
    out_degrees = np.zeros((num_threads, num_sources), np.int32)

    def count_share(thread: int, start: int, stop: int) -> None:
        _count_groups(edge_index, block_bits, num_targets, group_sizes[thread], out_degrees[thread], start, stop)

    threads.run(count_share, num_edges, num_threads)
    in_degree = group_sizes.reshape(num_threads * num_blocks, num_targets).sum(0)
    largest_degree = max(out_degrees.sum(0).max(initial=0), in_degree.max(initial=0))
    _sizes_to_positions(group_sizes)

    # An edge's three numbers are stored side by side, so that writing them misses the cache only once.
    rows = np.empty((num_edges, 3), np.int32)

    def scatter_share(thread: int, start: int, stop: int) -> None:
        _scatter_edges(edge_index, block_bits, num_targets, group_sizes[thread], rows, start, stop)

    threads.run(scatter_share, num_edges, num_threads)
    return rows[:, :2].T.copy(), rows[:, 2].copy(), int(largest_degree)


@kernel
def _count_groups(
    edge_index: np.ndarray,
    block_bits: int,
    num_targets: int,
    group_sizes: np.ndarray,
    out_degree: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Count the edges from `start` to `stop` in each group, and for each source."""
    for edge in range(start, stop):
        source = edge_index[0, edge]
        group_sizes[(source >> block_bits) * num_targets + edge_index[1, edge]] += 1
        out_degree[source] += 1


@kernel
def _sizes_to_positions(group_sizes: np.ndarray) -> None:
    """Replace each thread's size of each group with the sorted position of the first of those edges."""
    position = 0
    for group in range(group_sizes.shape[1]):
        for thread in range(group_sizes.shape[0]):
            size = group_sizes[thread, group]
            group_sizes[thread, group] = position
            position += size


@kernel
def _scatter_edges(
    edge_index: np.ndarray,
    block_bits: int,
    num_targets: int,
    next_position: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write each edge's source, target and original position to its sorted position in `rows`."""
    for edge in range(start, stop):
        source = edge_index[0, edge]
        target = edge_index[1, edge]
        group = (source >> block_bits) * num_targets + target
        position = next_position[group]
        next_position[group] = position + 1
        rows[position, 0] = source
        rows[position, 1] = target
        rows[position, 2] = edge
