"""A large labelled hierarchical graph, as a user's files: python benchmarks/hierarchy.py FOLDER NODES EDGES"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.io.writing import write_table

CLASSES, FEATURES, BRANCHES = 8, 16, 8


def write(folder: Path, nodes: int, edges: int) -> None:
    """The nodes are the leaves of a tree, in shuffled order, and a node's class is its branch at the top.

    An edge goes up the tree from its source, each further level with the probability 0.7, and comes down at random. The
    features are the class's vector plus noise, so a node's neighbours say more about its class than the node does.
    """
    random = np.random.default_rng(0)
    source = random.integers(nodes, size=edges)
    levels = (1 + random.geometric(0.3, edges)).clip(max=12)
    # The number of leaves under the ancestor at which each edge turns.
    subtree_sizes = (float(BRANCHES) ** levels).clip(max=nodes).astype(int)
    target = (source // subtree_sizes * subtree_sizes + random.integers(subtree_sizes)) % nodes
    ids, labels = random.permutation(nodes), np.empty(nodes, int)
    labels[ids] = np.arange(nodes) * CLASSES // nodes
    x = 0.2 * random.normal(size=(CLASSES, FEATURES))[labels] + random.normal(size=(nodes, FEATURES))
    write_table(pd.DataFrame({"id": np.arange(nodes), "branch": labels}), folder / "nodes.parquet")
    write_table(pd.DataFrame({"source": ids[source], "target": ids[target]}), folder / "edges.parquet")
    np.save(folder / "features.npy", x.astype(np.float32))


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
