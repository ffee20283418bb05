"""The memory that `inspect` foretells, beside what a run takes: python benchmarks/memory.py"""

from typing import Any

import numpy as np
import pandas as pd
import torch
from common import in_new_process, peak_gigabytes
from torch_geometric.data import Data

import hyperform


def named(name: str) -> dict[str, Any]:
    return {"data": name}


def graph(nodes: int, edges: int, features: int) -> dict[str, Any]:
    return {"data": Data(torch.randn(nodes, features), torch.randint(nodes, (2, edges)), y=torch.randint(4, (nodes,)))}


def cliques(count: int, nodes: int, first: int = 0) -> dict[str, Any]:
    """So many cliques of so many nodes, of which the `first` may have another size."""
    sizes = enumerate([first or nodes] + [nodes] * (count - 1))
    return {"data": [Data(torch.randn(n, 4), torch.triu_indices(n, n, 1), y=torch.tensor([i % 2])) for i, n in sizes]}


def paths(count: int, points: int) -> dict[str, Any]:
    owner = np.arange(count).repeat(points)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(owner), 2)).cumsum(0), columns=["x", "y"])
    return {"paths": table.assign(id=owner, kind=owner % 2), "target": "kind"}


# What makes the input, its arguments, and the options.
RUNS: list[tuple[Any, tuple[Any, ...], dict[str, Any]]] = [
    *[(named, (name,), {}) for name in ("cora", "squirrel", "bace")],
    (named, ("squirrel",), {"model": "gat"}),
    (named, ("proteins",), {"model": "gin"}),
    *[(graph, (200_000, 2_000_000, 16), {"model": model}) for model in ("hkn", "gcn", "sage", "gat", "mlp")],
    (graph, (50_000, 5_000_000, 16), {}),
    (graph, (400_000, 400_000, 64), {}),
    (graph, (300_000, 600_000, 500), {"fanout": 5, "batch_size": 4096}),
    (named, ("disease-tree",), {"model": "mlp", "hidden": 4096, "bins": 0}),
    (named, ("disease-tree",), {"hidden": 2048, "bins": 0}),
    (cliques, (60, 10), {"model": "nkf", "forms": 10_000}),
    (cliques, (60, 40), {}),
    (cliques, (60, 40), {"k": "2"}),
    (cliques, (60, 5, 150), {"k": "2"}),
    (cliques, (60, 5, 150), {"k": "2", "seed": 1, "epochs": 1}),
    (cliques, (40, 25), {"k": "0,1,2", "hidden": 64, "epochs": 1}),
    (cliques, (60, 50), {"k": "2", "model": "nkf"}),
    (cliques, (800, 40), {"k": "2", "model": "nkf", "forms": 4, "hidden": 8, "degree": 1}),
    (paths, (40, 20_000), {"model": "nkf"}),
    (paths, (400, 3000), {"model": "nkf"}),
    (paths, (40, 10_000), {"model": "hkn"}),
]


def measure(make: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[float, float]:
    torch.manual_seed(0)
    share = {} if options.get("model") == "nkf" else {"share": 0.95}
    given = make(*arguments) | {"model": "hkn", "epochs": 2, "splits": 1} | share | options
    given |= {"direct": False} if given["model"] == "hkn" else {}
    hyperform.fit(**given)
    return peak_gigabytes(), hyperform.inspect(**given)["memory_gb"]


if __name__ == "__main__":
    for make, arguments, options in RUNS:
        taken, foretold = in_new_process(measure, make, arguments, options)
        found = f"{taken:.2f} GB, foretold {foretold:.1f} ({foretold / taken:.2f})"
        print(f"{make.__name__}{arguments} {options}: {found}", flush=True)
