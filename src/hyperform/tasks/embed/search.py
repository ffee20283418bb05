"""The compiled searches for shortest paths. They do not check their arguments.

`graph` is the row starts, the neighbours and the lengths of a sparse matrix, each of whose rows is sorted by length.
"""

import numpy as np

from hyperform.ops.cpu.jit import kernel

Adjacency = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def breadth_first(graph: Adjacency, sources: np.ndarray, queue: np.ndarray, distances: np.ndarray) -> None:
    """Fill in each node's distance from the nearest source, where all edges are equally long. They start as inf."""
    starts, neighbours, lengths = graph
    for end in range(len(sources)):
        queue[end] = sources[end]
        distances[sources[end]] = 0
    front, end = 0, len(sources)
    while front < end:
        node = queue[front]
        front += 1
        for edge in range(starts[node], starts[node + 1]):
            if distances[neighbours[edge]] == np.inf:
                distances[neighbours[edge]] = distances[node] + lengths[0]
                queue[end] = neighbours[edge]
                end += 1


@kernel
def nearest_nodes(graph: Adjacency, start: int, stop: int, nodes: np.ndarray, distances: np.ndarray) -> None:
    """For each source from `start` to `stop`, fill its rows with the nearest nodes in order, the source itself first.

    This is Dijkstra's search, whose queue is the part of the row that is not settled. The rows of `distances` start as
    inf, and those of `nodes` as the source.
    """
    starts, neighbours, lengths = graph
    last = nodes.shape[1] - 1
    for source in range(start, stop):
        distances[source, 0] = 0
        for settled in range(last):
            node = nodes[source, settled]
            first, degree = starts[node], starts[node + 1] - starts[node]
            if distances[source, settled] == np.inf or degree == 0:
                break
            # Each source begins elsewhere among equally near neighbours, so that a hub's are all drawn equally often.
            offset = source * 7919 % degree if lengths[first] == lengths[first + degree - 1] else 0
            for turn in range(degree):
                edge = first + (offset + turn) % degree
                distance = distances[source, settled] + lengths[edge]
                if distance >= distances[source, last]:
                    break
                place = 0
                while place < last and nodes[source, place] != neighbours[edge] and distances[source, place] < np.inf:
                    place += 1
                if distance >= distances[source, place]:
                    continue
                while distances[source, place - 1] > distance:
                    nodes[source, place] = nodes[source, place - 1]
                    distances[source, place] = distances[source, place - 1]
                    place -= 1
                nodes[source, place] = neighbours[edge]
                distances[source, place] = distance
