"""What share of new items auto's 90% intervals cover, on simulated regression with few labelled items.

    python benchmarks/intervals.py [DATA_SETS] [LABELLED_ITEMS]

Each data set is a random graph whose nodes' target depends on their own and their neighbours' features, plus noise.
The labelled nodes are a random sample, and the coverage is measured on 200 other nodes.
"""

import sys

import networkx as nx
import numpy as np
import pandas as pd

import hyperform

NEW_ITEMS = 200


def coverage(seed: int, labelled: int) -> float:
    random, count = np.random.default_rng(seed), labelled + NEW_ITEMS
    graph, x = nx.random_regular_graph(4, count, seed=seed), random.normal(size=(count, 8))
    of_neighbours = nx.to_scipy_sparse_array(graph, range(count)) @ x[:, 1] / 4
    y = x @ random.normal(0, 0.4, 8) + np.sin(2 * x[:, 0]) + of_neighbours + random.normal(size=count)
    nodes = pd.DataFrame(x).add_prefix("x").assign(id=range(count), y=np.where(np.arange(count) < labelled, y, np.nan))
    run = hyperform.fit(nodes=nodes, edges=nx.to_pandas_edgelist(graph), target="y", model="auto")
    return float(((run.predictions.low <= y) & (y <= run.predictions.high))[labelled:].mean())


if __name__ == "__main__":
    data_sets, labelled = [*map(int, sys.argv[1:]), *(50, 60)[len(sys.argv) - 1 :]]
    shares = []
    for seed in range(data_sets):
        shares.append(coverage(seed, labelled))
        print(f"data set {seed}: {shares[-1]:.3f}", flush=True)
    print(f"Mean coverage {np.mean(shares):.3f}, standard error {np.std(shares, ddof=1) / len(shares) ** 0.5:.3f}")
