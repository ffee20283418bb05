"""Sums over the short walks from a node, by a local push whose work is bounded whatever the graph.

Each channel weighs the walks in its own way. A pair's sums are a row with all the channels of the first step, then of
the second and of the third, and then the first channel alone for each further step.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import helper, kernel

# All channels are followed for `WIDE_STEPS` steps, and the first channel for `STEPS`.
WIDE_STEPS, STEPS = 3, 6
# In a graph with more directed edges than this, each step follows at most its budget of edges, heaviest walks first.
_EXACT_UP_TO = 2**17
_BUDGETS = (2**31, 2**14, 2**12, 2**9, 2**9, 2**9)
# The heaviest walks are found by a histogram with so many buckets of weight, which is quicker than sorting.
_BUCKETS = 96


class Channels(NamedTuple):
    """A walk's weight in a channel is the product of the weights of its edges and of its inner nodes."""

    nodes: np.ndarray  # [N, C]. The first channel is 1 / degree, that of the random walk
    odd_edges: np.ndarray  # [E, C], for the first and the third step
    even_edges: np.ndarray  # [E, C], for the second step
    outgoing: int  # the channel whose first step follows just the links of which the node is the source


class _Scratch(NamedTuple):
    """One thread's memory. A node that the walks from the current source have reached has a slot."""

    slot_of_node: np.ndarray  # [N], or -1
    node_of_slot: np.ndarray
    sums: np.ndarray  # [slots, width]
    bucket_of_slot: np.ndarray
    histogram: np.ndarray  # [_BUCKETS]


class Walks:
    """The walks on a symmetric adjacency matrix. Of the nodes that they reach, the `allowed` ones can be proposed."""

    def __init__(self, adjacency: sparse.csr_array, channels: Channels, allowed: np.ndarray) -> None:
        self.channels = channels
        self.width = WIDE_STEPS * channels.nodes.shape[1] + STEPS - WIDE_STEPS
        self._adjacency = adjacency
        self._allowed = allowed
        self._budgets = np.array(_BUDGETS if adjacency.nnz > _EXACT_UP_TO else [2**31] * STEPS)
        self._scratch_of_thread: dict[int, _Scratch] = {}

    def __call__(self, sources: np.ndarray, starts: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """`[len(targets), width]`: the sums from each source i to `targets[starts[i] : starts[i + 1]]`.

        Where a source's targets begin with -1, those entries are overwritten with proposals: the nodes that its walks
        reach with the most weight, and that it has no link to. If there are too few, some -1 remain.
        """
        sums = np.zeros((len(targets), self.width), np.float32)
        graph = self._adjacency.indptr, self._adjacency.indices, *self.channels, self._allowed, self._budgets

        def work(thread: int, first: int, last: int) -> None:
            _walk(*graph, sources[first:last], starts[first : last + 1], targets, sums, *self._scratch(thread))

        threads.run(work, len(sources), max(1, min(torch.get_num_threads(), len(sources) // 8)))
        return sums

    def column(self, steps: int, channel: int) -> int:
        """Where the sums have the walks of so many steps in a channel, which past `WIDE_STEPS` must be the first."""
        channels = self.channels.nodes.shape[1]
        return (steps - 1) * channels + channel if steps <= WIDE_STEPS else self.width - 1 - (STEPS - steps)

    def _scratch(self, thread: int) -> _Scratch:
        if thread not in self._scratch_of_thread:
            nodes = self._adjacency.shape[0]
            self._scratch_of_thread[thread] = _Scratch(
                slot_of_node=np.full(nodes, -1, np.int32),
                node_of_slot=np.empty(nodes, np.int32),
                sums=np.zeros((nodes, self.width), np.float32),
                bucket_of_slot=np.empty(nodes, np.int32),
                histogram=np.empty(_BUCKETS, np.int64),
            )
        return self._scratch_of_thread[thread]


@helper
def _bucket(weight: float) -> int:
    """Twice the number of halvings from 1 down to this weight, so that heavier walks have lower buckets."""
    return min(_BUCKETS - 1, max(0, int(-2 * math.log2(weight))))


@helper
def _first_column(step: int, channels: int) -> int:
    """The column of the first channel at a step, which counts from 0."""
    return step * channels if step < WIDE_STEPS else WIDE_STEPS * channels + step - WIDE_STEPS


@helper
def _cutoff(histogram: np.ndarray, budget: int) -> tuple[int, int]:
    """The first bucket that does not fit into the budget whole, and the budget that is left for it."""
    left = budget
    for bucket in range(_BUCKETS):
        if histogram[bucket] > left:
            return bucket, left
        left -= histogram[bucket]
    return _BUCKETS, left


@kernel
def _walk(
    indptr: np.ndarray,
    indices: np.ndarray,
    node_weights: np.ndarray,
    odd_edges: np.ndarray,
    even_edges: np.ndarray,
    outgoing: int,
    allowed: np.ndarray,
    budgets: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    out: np.ndarray,
    slot_of_node: np.ndarray,
    node_of_slot: np.ndarray,
    sums: np.ndarray,
    bucket_of_slot: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """For each source: push its walks out step by step, propose targets, copy their sums, and clear the slots."""
    channels = node_weights.shape[1]
    for row in range(len(sources)):
        source, slots = sources[row], 0
        for edge in range(indptr[source], indptr[source + 1]):
            slot_of_node[indices[edge]], node_of_slot[slots] = slots, indices[edge]
            for channel in range(channels):
                sums[slots, channel] = odd_edges[edge, channel]
            slots += 1
        for step in range(1, STEPS):
            previous, current = _first_column(step - 1, channels), _first_column(step, channels)
            edge_weights = even_edges if step % 2 else odd_edges
            frontier = slots
            # Count the edges that leave the frontier, by the weight of the walks that would follow them.
            histogram[:] = 0
            for slot in range(frontier):
                node, bucket_of_slot[slot] = node_of_slot[slot], _BUCKETS + 1
                if sums[slot, previous] > 0:
                    bucket_of_slot[slot] = _bucket(sums[slot, previous] * node_weights[node, 0])
                    histogram[bucket_of_slot[slot]] += indptr[node + 1] - indptr[node]
            last_bucket, left = _cutoff(histogram, budgets[step])
            for slot in range(frontier):
                node = node_of_slot[slot]
                if bucket_of_slot[slot] == last_bucket:
                    left -= indptr[node + 1] - indptr[node]
                if bucket_of_slot[slot] > last_bucket or (bucket_of_slot[slot] == last_bucket and left < 0):
                    continue
                # Numba does not check unsigned indices for counting from the end, which makes these loops quicker.
                first, stop = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
                weight = sums[slot, previous] * node_weights[node, 0]
                for edge in range(first, stop):
                    neighbour = np.uint32(indices[edge])
                    if slot_of_node[neighbour] < 0:
                        slot_of_node[neighbour], node_of_slot[slots] = slots, neighbour
                        slots += 1
                    sums[np.uint32(slot_of_node[neighbour]), np.uint32(current)] += weight
                for channel in range(1, channels if step < WIDE_STEPS else 0):
                    weight = sums[slot, previous + channel] * node_weights[node, channel]
                    for edge in range(first, stop if weight else first):
                        reached = np.uint32(slot_of_node[np.uint32(indices[edge])])
                        sums[reached, np.uint32(current + channel)] += weight * edge_weights[edge, np.uint32(channel)]
        of_source = targets[starts[row] : starts[row + 1]]
        _propose(source, channels, outgoing, allowed, node_of_slot[:slots], sums, bucket_of_slot, histogram, of_source)
        for pair in range(starts[row], starts[row + 1]):
            if targets[pair] >= 0 and slot_of_node[targets[pair]] >= 0:
                for column in range(out.shape[1]):
                    out[pair, column] = sums[slot_of_node[targets[pair]], column]
        for slot in range(slots):
            slot_of_node[node_of_slot[slot]] = -1
            sums[slot, :] = 0


@helper
def _propose(
    source: int,
    channels: int,
    outgoing: int,
    allowed: np.ndarray,
    node_of_slot: np.ndarray,
    sums: np.ndarray,
    bucket_of_slot: np.ndarray,
    histogram: np.ndarray,
    targets: np.ndarray,
) -> None:
    """Overwrite the leading -1 of `targets` with the unlinked nodes that a damped random walk reaches most."""
    wanted, filled = 0, 0
    while wanted < len(targets) and targets[wanted] < 0:
        wanted += 1
    if not wanted:
        return
    histogram[:] = 0
    for slot in range(len(node_of_slot)):
        node, weight, bucket_of_slot[slot] = node_of_slot[slot], 0.0, _BUCKETS + 1
        for step in range(STEPS - 1, 0, -1):
            weight = (weight + sums[slot, _first_column(step, channels)]) / 2
        if weight > 0 and allowed[node] and node != source and not sums[slot, outgoing]:
            # The sums can exceed 1, and all that do would share the first bucket.
            bucket_of_slot[slot] = _bucket(weight / 16)
            histogram[bucket_of_slot[slot]] += 1
    last_bucket, left = _cutoff(histogram, wanted)
    for slot in range(len(node_of_slot)):
        left -= bucket_of_slot[slot] == last_bucket
        if bucket_of_slot[slot] < last_bucket or (bucket_of_slot[slot] == last_bucket and left >= 0):
            targets[filled] = node_of_slot[slot]
            filled += 1
