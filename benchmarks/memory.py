"""The memory that `inspect` foretells, beside what a run takes: python benchmarks/memory.py"""

from typing import Any

import torch
from common import in_new_process, peak_gigabytes
from torch_geometric.data import Data

import hyperform

# A name, or a random graph's nodes, edges and features.
RUNS = [
    *[("cora", "hkn"), ("squirrel", "hkn"), ("squirrel", "gat"), ("bace", "hkn"), ("proteins", "gin")],
    *[((200_000, 2_000_000, 16), model) for model in ("hkn", "gcn", "sage", "gat", "mlp")],
    *[((50_000, 5_000_000, 16), "hkn"), ((400_000, 400_000, 64), "hkn")],
]


def measure(source: Any, model: str) -> tuple[float, float]:
    data, options = source, {"model": model, "epochs": 2, "splits": 1, "share": 0.95}
    if not isinstance(source, str):
        nodes, edges, features = source
        data = Data(torch.randn(nodes, features), torch.randint(nodes, (2, edges)), y=torch.randint(4, (nodes,)))
    hyperform.fit(data, **options)
    return peak_gigabytes(), hyperform.inspect(data, **options)["memory_gb"]


if __name__ == "__main__":
    for source, model in RUNS:
        taken, foretold = in_new_process(measure, source, model)
        print(f"{model} on {source}: {taken:.1f} GB, foretold {foretold:.1f} ({foretold / taken:.2f})", flush=True)
