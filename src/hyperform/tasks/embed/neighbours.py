"""The graph of nearest neighbours through which a table of vectors is mapped."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import distance

NEIGHBOURS = 20
Vectors: TypeAlias = np.ndarray | sparse.csr_array


def neighbour_graph(vectors: Vectors, neighbours: int = NEIGHBOURS) -> tuple[np.ndarray, np.ndarray]:
    """The `[2, E]` edges from each row to its nearest rows, and their Euclidean lengths.

    Clusters that those edges leave apart are joined by further edges, so that all rows have a distance.
    """
    from sklearn.neighbors import NearestNeighbors

    count = vectors.shape[0]
    lengths, nearest = NearestNeighbors(n_neighbors=min(neighbours, count - 1)).fit(vectors).kneighbors()
    edges = np.stack([np.arange(count).repeat(nearest.shape[1]), nearest.ravel()])
    adjacency = sparse.csr_array((np.ones(edges.shape[1], bool), tuple(edges)), (count, count))
    bridges, bridge_lengths = _bridges(vectors, csgraph.connected_components(adjacency, directed=False)[1])
    return np.hstack([edges, bridges]), np.concatenate([lengths.ravel(), bridge_lengths])


def spanning_graph(distances: np.ndarray, neighbours: int) -> tuple[np.ndarray, np.ndarray]:
    """From a matrix of distances, the edges to each row's nearest rows and of a minimum spanning tree, with lengths."""
    count = len(distances)
    nearest = np.argpartition(distances, min(neighbours, count - 1), axis=1)[:, : neighbours + 1]
    # Adding a constant changes no spanning tree, and keeps a distance of 0 from counting as no edge.
    tree = csgraph.minimum_spanning_tree(distances + (distances.max() or 1))
    edges = np.hstack([[np.arange(count).repeat(nearest.shape[1]), nearest.ravel()], np.stack(tree.nonzero())])
    return edges, distances[tuple(edges)]


def _bridges(vectors: Vectors, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An edge between two facing rows for each edge of the minimum spanning tree of the components' means."""
    from sklearn.metrics import pairwise_distances_argmin_min as nearest_row

    members = np.split(components.argsort(kind="stable"), np.bincount(components).cumsum()[:-1])
    means = np.stack([vectors[rows].mean(0) for rows in members])
    # Adding 1 changes no spanning tree, and keeps two equal means from counting as having no edge.
    tree = csgraph.minimum_spanning_tree(distance.squareform(distance.pdist(means) + 1))
    edges, lengths = [], []
    for one, other in zip(*tree.nonzero(), strict=True):
        start = members[one][nearest_row(means[[other]], vectors[members[one]])[0][0]]
        (end,), (length,) = nearest_row(vectors[[start]], vectors[members[other]])
        edges.append((start, members[other][end]))
        lengths.append(length)
    return np.array(edges, int).reshape(-1, 2).T, np.array(lengths)
