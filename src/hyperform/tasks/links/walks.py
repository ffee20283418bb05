"""Sums over the short walks from a node, by a local push whose work is bounded whatever the graph."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from hyperform.ops.cpu import threads
from hyperform.ops.cpu.jit import helper, kernel

# Every channel is followed for the first steps, and the first channel for all.
WIDE_STEPS, STEPS = 3, 6
# The most edges that each step follows, in a graph of more edges than `_EXACT`. The lightest walks end early.
_EXACT, _BUDGETS = 2**17, (2**31, 2**14, 2**12, 2**9, 2**9, 2**9)
_LEVELS = 96


class Channels(NamedTuple):
    """A walk's weight in a channel is the product of those of its edges and of its inner nodes."""

    nodes: np.ndarray  # [N, C]. The first channel is 1 / degree, that of the random walk
    odd: np.ndarray  # [E, C], for the first and third step
    even: np.ndarray
    linked: int  # the channel whose first step follows just the source's own links


class Walks:
    """The walks on a symmetric graph. Those of `allowed` nodes that they reach can be proposed as new links."""

    def __init__(self, graph: sparse.csr_array, channels: Channels, allowed: np.ndarray) -> None:
        self.graph, self.channels, self.allowed = graph, channels, allowed
        self.width = WIDE_STEPS * channels.nodes.shape[1] + STEPS - WIDE_STEPS
        self._budgets = np.array(_BUDGETS if graph.nnz > _EXACT else [2**31] * STEPS)
        self._scratch: dict[int, tuple[np.ndarray, ...]] = {}

    def __call__(self, sources: np.ndarray, starts: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """`[P, width]`: the sums from each source to its `targets[start:stop]`, step by step and channel by channel.

        Where a source's targets begin with -1, the likeliest nodes that it has no link to take those places.
        """
        out, graph = np.zeros((len(targets), self.width), np.float32), self.graph

        def work(share: int, first: int, last: int) -> None:
            if share not in self._scratch:
                count = graph.shape[0]
                places, reached = np.full(count, -1, np.int32), np.empty(count, np.int32)
                self._scratch[share] = (
                    places,
                    reached,
                    np.zeros((count, self.width), np.float32),
                    np.empty(count + _LEVELS),
                )
            own = sources[first:last], starts[first : last + 1], targets, out
            _walk(graph.indptr, graph.indices, *self.channels, self.allowed, self._budgets, *own, *self._scratch[share])

        threads.run(work, len(sources), max(1, min(torch.get_num_threads(), len(sources) // 8)))
        return out


@helper
def _level(weight: float) -> int:
    """Twice the number of halvings from 1 down to this weight."""
    return min(_LEVELS - 1, max(0, int(-2 * math.log2(weight))))


@helper
def _column(step: int, width: int) -> int:
    return step * width if step < WIDE_STEPS else WIDE_STEPS * width + step - WIDE_STEPS


@helper
def _last_level(counts: np.ndarray, budget: int) -> tuple[int, float]:
    """The first level whose counts do not all fit into the budget, and what is left for it."""
    left = float(budget)
    for level in range(_LEVELS):
        if counts[level] > left:
            return level, left
        left -= counts[level]
    return _LEVELS, left


@kernel
def _walk(
    indptr: np.ndarray,
    indices: np.ndarray,
    inner: np.ndarray,
    odd: np.ndarray,
    even: np.ndarray,
    linked: int,
    allowed: np.ndarray,
    budgets: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    out: np.ndarray,
    places: np.ndarray,
    reached: np.ndarray,
    sums: np.ndarray,
    spare: np.ndarray,
) -> None:
    width, counts, levels = inner.shape[1], spare[:_LEVELS], spare[_LEVELS:]
    for row in range(len(sources)):
        source, size = sources[row], 0
        for edge in range(indptr[source], indptr[source + 1]):
            places[indices[edge]], reached[size] = size, indices[edge]
            for channel in range(width):
                sums[size, channel] = odd[edge, channel]
            size += 1
        for step in range(1, STEPS):
            old, new, frontier = _column(step - 1, width), _column(step, width), size
            values = even if step % 2 else odd
            counts[:] = 0
            for place in range(frontier):
                node, levels[place] = reached[place], _LEVELS + 1
                if sums[place, old] > 0:
                    levels[place] = _level(sums[place, old] * inner[node, 0])
                    counts[int(levels[place])] += indptr[node + 1] - indptr[node]
            last, left = _last_level(counts, budgets[step])
            for place in range(frontier):
                node = reached[place]
                if levels[place] == last:
                    left -= indptr[node + 1] - indptr[node]
                if levels[place] > last or (levels[place] == last and left < 0):
                    continue
                # Unsigned indices are not checked for counting from the end.
                first, end = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
                weight = sums[place, old] * inner[node, 0]
                for edge in range(first, end):
                    other = np.uint32(indices[edge])
                    if places[other] < 0:
                        places[other], reached[size] = size, other
                        size += 1
                    sums[np.uint32(places[other]), np.uint32(new)] += weight
                for channel in range(1, width if step < WIDE_STEPS else 0):
                    weight = sums[place, old + channel] * inner[node, channel]
                    for edge in range(first, end if weight else first):
                        own = np.uint32(places[np.uint32(indices[edge])])
                        sums[own, np.uint32(new + channel)] += weight * values[edge, np.uint32(channel)]
        _propose(
            source, width, linked, allowed, reached[:size], sums, counts, levels, targets[starts[row] : starts[row + 1]]
        )
        for pair in range(starts[row], starts[row + 1]):
            if targets[pair] >= 0 and places[targets[pair]] >= 0:
                for column in range(out.shape[1]):
                    out[pair, column] = sums[places[targets[pair]], column]
        for place in range(size):
            places[reached[place]] = -1
            sums[place, :] = 0


@helper
def _propose(
    source: int,
    width: int,
    linked: int,
    allowed: np.ndarray,
    reached: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    levels: np.ndarray,
    targets: np.ndarray,
) -> None:
    wanted, filled = 0, 0
    while wanted < len(targets) and targets[wanted] < 0:
        wanted += 1
    if not wanted:
        return
    counts[:] = 0
    for place in range(len(reached)):
        weight, levels[place] = 0.0, _LEVELS + 1
        for step in range(STEPS - 1, 0, -1):
            weight = (weight + sums[place, _column(step, width)]) / 2
        if weight > 0 and allowed[reached[place]] and reached[place] != source and not sums[place, linked]:
            levels[place] = _level(weight / 16)
            counts[int(levels[place])] += 1
    last, left = _last_level(counts, wanted)
    for place in range(len(reached)):
        left -= levels[place] == last
        if levels[place] < last or (levels[place] == last and left >= 0):
            targets[filled] = reached[place]
            filled += 1
