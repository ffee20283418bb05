"""A large labelled hierarchical graph, as a user's files: python benchmarks/hierarchy.py FOLDER NODES EDGES"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.io.writing import write_table

CLASSES, FEATURES, BRANCHES = 8, 16, 8


def write(folder: Path, nodes: int, edges: int) -> None:
    """The nodes are the leaves of a tree, in shuffled order, and a node's class is its branch at the top.

    An edge climbs from its source and comes down at random: each further level is taken with the chance 0.7. The
    features are the class's vector under noise, so that a node's neighbours tell more than it does.
    """
    random = np.random.default_rng(0)
    source = random.integers(nodes, size=edges)
    span = (float(BRANCHES) ** (1 + random.geometric(0.3, edges)).clip(max=12)).clip(max=nodes).astype(int)
    target = (source // span * span + random.integers(span)) % nodes
    ids, labels = random.permutation(nodes), np.empty(nodes, int)
    labels[ids] = np.arange(nodes) * CLASSES // nodes
    x = 0.2 * random.normal(size=(CLASSES, FEATURES))[labels] + random.normal(size=(nodes, FEATURES))
    write_table(pd.DataFrame({"id": np.arange(nodes), "branch": labels}), folder / "nodes.parquet")
    write_table(pd.DataFrame({"source": ids[source], "target": ids[target]}), folder / "edges.parquet")
    np.save(folder / "features.npy", x.astype(np.float32))


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
