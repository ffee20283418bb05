"""The labels of a graph's training nodes, as features of their neighbours."""

import logging
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch_geometric.utils import scatter

from hyperform.data.dataset import Graph
from hyperform.data.identity import node_keys, signatures
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.training.loaders.rows import Rows, node_blocks, to_csr

_log = logging.getLogger("hyperform")

# With more features, as in a bag of words, their extremes over the neighbours say little and would fill the memory.
_MOST_FOR_EXTREMES = 256
_SKETCH_WIDTH = 16
# Nodes with the training nodes' ids are those nodes if they differ from them by less than this share of what they
# differ from random training nodes.
_SAME_NODES_BELOW = 2 / 3


class TrainingLabels(NamedTuple):
    """What a model keeps of its training nodes, sorted by key.

    Without sketches, as in runs of format 2, a key is a hash of a node's id and features together.
    """

    keys: np.ndarray  # [nodes]: hashes of the ids
    labels: np.ndarray  # [nodes, outputs]: one-hot classes, or standardised values
    sketches: np.ndarray  # [2, nodes, width]: see `NeighbourRows.sketches`


class NeighbourRows(Rows):
    """The rows of one graph's nodes, with the least and the greatest of their neighbours' features too."""

    def __init__(self, dataset: Graph, preparation: Preparation) -> None:
        graph = preparation(dataset)
        count = len(graph.x)
        source, target = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]
        blocks = node_blocks(graph)
        if graph.x.size(1) <= _MOST_FOR_EXTREMES:
            columns = graph.x.to_dense().T
            for reduction in ("min", "max"):
                extremes = [scatter(column[source], target, 0, count, reduction) for column in columns]
                blocks.append(to_csr(torch.stack(extremes, 1)))
        self.matrix = sparse.hstack(blocks, "csr", np.float32)
        self._dataset = dataset
        self._features = blocks[0]
        self._neighbours = sparse.csr_array((np.ones(len(source), bool), (target, source)), (count, count))

    @cached_property
    def _id_hashes(self) -> np.ndarray:
        bits = signatures(self._dataset.node_ids, 64) > 0
        return np.packbits(bits, axis=1).view("<i8")[:, 0]

    @cached_property
    def sketches(self) -> np.ndarray:
        """`[2, nodes, width]`: random projections of each node's features, and of its set of neighbours' ids."""
        columns = np.arange(self._features.shape[1]).astype(str)
        of_features = self._features @ signatures(columns, _SKETCH_WIDTH)
        if not self._dataset.layout.nodes:
            # Without features of the user's, the encoded features are only statistics of the degrees.
            of_features[:] = 0
        degrees = np.diff(self._neighbours.indptr).clip(1)[:, None]
        of_neighbours = self._neighbours @ signatures(self._dataset.node_ids, _SKETCH_WIDTH) / np.sqrt(degrees)
        return np.stack([of_features, of_neighbours]).astype(np.float32)

    def training_labels(self, train: np.ndarray, labels: np.ndarray) -> TrainingLabels:
        """What to keep of these nodes. `labels` has a row for each."""
        order = self._id_hashes[train].argsort()
        nodes = train[order]
        return TrainingLabels(self._id_hashes[nodes], labels[order].astype(np.float32), self.sketches[:, nodes])

    def add_labels(self, training: TrainingLabels) -> None:
        """Append to each row the mean label, and the number, of the node's neighbours that are training nodes."""
        positions = self._recognise(training)
        recognised = np.flatnonzero(positions >= 0)
        neighbours = self._neighbours[:, recognised].astype(np.float32)
        counts = np.diff(neighbours.indptr)[:, None].astype(np.float32)
        means = neighbours @ training.labels[positions[recognised]] / counts.clip(1)
        self.matrix = sparse.hstack([self.matrix, sparse.csr_array(means), sparse.csr_array(counts)], "csr", np.float32)

    def _recognise(self, training: TrainingLabels) -> np.ndarray:
        """For each node, its position among the training nodes, or -1.

        A node is recognised by its id, unless this graph only reuses the ids for other nodes, as two graphs that are
        numbered from 0 do.
        """
        has_sketches = training.sketches.size > 0
        hashes = self._id_hashes if has_sketches else node_keys(self._dataset, strict=True).view(np.int64)
        positions = training.keys.searchsorted(hashes).clip(max=len(training.keys) - 1)
        matched = training.keys[positions] == hashes
        if not matched.any():
            self._warn("none of them is in it" if has_sketches else "no node has the id and the features of one")
        elif has_sketches and not _are_same(self.sketches[:, matched], training.sketches, positions[matched]):
            self._warn("the nodes that have their ids have other features or neighbours")
            matched[:] = False
        return np.where(matched, positions, -1)

    def _warn(self, cause: str) -> None:
        note = (
            f"{self._dataset.name} is not the graph of the training nodes: {cause}. boost cannot use their labels, so "
            "its score and the coverage of any sets or intervals do not hold here."
        )
        if note not in self._dataset.notes:
            self._dataset.notes.append(note)
            _log.warning("%s", note)


def _are_same(new: np.ndarray, remembered: np.ndarray, positions: np.ndarray) -> bool:
    """Whether nodes with the `new` sketches are the training nodes at these positions.

    Their features decide, or their neighbours where all training nodes have the same features.
    """
    for sketch, stored in zip(new, remembered, strict=True):
        if (stored != stored[0]).any():
            difference = np.square(sketch - stored[positions]).sum(1)
            # The training nodes are sorted by a hash, so the one before each is a random one.
            by_chance = np.square(sketch - stored[positions - 1]).sum(1)
            # The cap keeps a few edited nodes from deciding for all.
            cap = 4 * stored.var(0).sum()
            return bool(difference.clip(max=cap).mean() < _SAME_NODES_BELOW * by_chance.clip(max=cap).mean())
    return True
