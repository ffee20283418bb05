"""The labels of a graph's training nodes, as features of their neighbours."""

import logging
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.data.dataset import Dataset
from hyperform.data.identity import node_keys, signatures

_log = logging.getLogger("hyperform")

_SKETCH_WIDTH = 16
# Nodes with the training nodes' ids are those nodes if they differ from them by less than this share of what they
# differ from random training nodes.
_SAME_NODES_BELOW = 2 / 3


class NodeIdentities:
    """What recognises the nodes of one graph in another file.

    Args:
        dataset: The graph.
        features: Its nodes' encoded features.
        neighbours: Its adjacency matrix, with a row for each target and without self-loops.
    """

    def __init__(self, dataset: Dataset, features: sparse.csr_array, neighbours: sparse.csr_array) -> None:
        self.dataset, self.features, self.neighbours = dataset, features, neighbours

    @cached_property
    def id_hashes(self) -> np.ndarray:
        bits = signatures(self.dataset.node_ids, 64) > 0
        return np.packbits(bits, axis=1).view("<i8")[:, 0]

    @cached_property
    def exact_hashes(self) -> np.ndarray:
        """Hashes of the id and the features together."""
        return node_keys(self.dataset, strict=True).view(np.int64)

    @cached_property
    def sketches(self) -> np.ndarray:
        """`[2, nodes, width]`: random projections of each node's features, and of its set of neighbours' ids."""
        columns = np.arange(self.features.shape[1]).astype(str)
        # Without features of the user's, the encoded features are only statistics of the degrees.
        of_features = self.features @ signatures(columns, _SKETCH_WIDTH) * bool(self.dataset.layout.nodes)
        degrees = np.diff(self.neighbours.indptr).clip(1)[:, None]
        of_neighbours = self.neighbours @ signatures(self.dataset.node_ids, _SKETCH_WIDTH) / np.sqrt(degrees)
        return np.stack([of_features, of_neighbours]).astype(np.float32)


def remember(graph: NodeIdentities, train: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The keys, labels and sketches of the training nodes, sorted by key. `labels` has a row for each of `train`."""
    order = graph.id_hashes[train].argsort()
    nodes = train[order]
    arrays = graph.id_hashes[nodes], labels[order].astype(np.float32), graph.sketches[:, nodes]
    keys, sorted_labels, sketches = (torch.from_numpy(np.ascontiguousarray(array)) for array in arrays)
    return keys, sorted_labels, sketches


def recognise(graph: NodeIdentities, keys: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """For each node of a graph, its position among the remembered training nodes, or -1.

    A node is recognised by its id, unless the graph only reuses the ids for other nodes, as two graphs numbered from
    0 do. A model without sketches has keys that are `exact_hashes`.
    """
    hashes = graph.id_hashes if sketches.size else graph.exact_hashes
    positions = keys.searchsorted(hashes).clip(max=len(keys) - 1)
    matched = keys[positions] == hashes
    if matched.any() and (not sketches.size or _are_same(graph.sketches[:, matched], sketches, positions[matched])):
        return np.where(matched, positions, -1)
    cause = "the nodes that have their ids have other features or neighbours" if matched.any() else "none is in it"
    note = (
        f"{graph.dataset.name} is not the graph of the training nodes: {cause}. boost cannot use their labels, so "
        "its score and the coverage of any sets or intervals do not hold here."
    )
    if note not in graph.dataset.notes:
        graph.dataset.notes.append(note)
        _log.warning("%s", note)
    return np.full(len(hashes), -1)


def _are_same(new: np.ndarray, remembered: np.ndarray, positions: np.ndarray) -> bool:
    """Compare the features, or the neighbours where all training nodes have the same features."""
    for sketch, stored in zip(new, remembered, strict=True):
        if (stored != stored[0]).any():
            difference = np.square(sketch - stored[positions]).sum(1)
            # The training nodes are sorted by a hash, so the one before each is a random one.
            by_chance = np.square(sketch - stored[positions - 1]).sum(1)
            # The cap keeps a few edited nodes from deciding for all.
            cap = 4 * stored.var(0).sum()
            return difference.clip(max=cap).mean() < _SAME_NODES_BELOW * by_chance.clip(max=cap).mean()
    return True
