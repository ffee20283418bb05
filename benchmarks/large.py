"""From files to a run folder, with one sampled epoch: python benchmarks/large.py [NODES ...]"""

import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import hierarchy
from common import in_new_process, peak_gigabytes

import hyperform
from hyperform.tasks.supervised.objective import Supervised
from hyperform.tasks.supervised.predictor import SupervisedPredictor
from hyperform.training import loop
from hyperform.training.loaders.neighbourhoods import Neighbourhoods

EDGES_A_NODE = 20


def measure(folder: Path, nodes: int) -> str:
    seconds: dict[str, float] = defaultdict(float)

    def clock(owner: Any, name: str) -> None:
        function = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            start, drawing = time.perf_counter(), name != "hop" or len(arguments) > 2
            result = function(*arguments)
            seconds[name] += (time.perf_counter() - start) * drawing
            return result

        setattr(owner, name, timed)

    for part in (
        (Neighbourhoods, "hop"),
        (loop._Learner, "epoch"),
        (Supervised, "validate"),
        (SupervisedPredictor, "predict"),
    ):
        clock(*part)
    files = {"nodes": "nodes.parquet", "edges": "edges.parquet", "feature_matrix": "features.npy", "out": "run"}
    start, files = time.perf_counter(), {name: folder / file for name, file in files.items()}
    run = hyperform.fit(**files, target="branch", epochs=1, fanout=10, share=0.95, bins=0)
    total, training = time.perf_counter() - start, seconds["epoch"] - seconds["validate"]
    return (
        f"{nodes:,} nodes: {total:.0f} s in all, {peak_gigabytes():.1f} GB; "
        f"training {(run.predictions.split == 'train').sum() / training:,.0f} nodes a second, "
        f"of which sampling {seconds['hop'] / training:.0%}; "
        f"prediction {run.predictions.prediction.count() / seconds['predict']:,.0f} nodes a second; {run}"
    )


if __name__ == "__main__":
    for nodes in map(int, sys.argv[1:] or (200_000, 2_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(hierarchy.write, Path(folder), nodes, EDGES_A_NODE * nodes)
            print(in_new_process(measure, Path(folder), nodes), flush=True)
