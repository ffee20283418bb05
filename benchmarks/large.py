"""From files to a run folder, with one sampled epoch: python benchmarks/large.py NODES [MODEL ...] [RELEASED]

The models draw the same samples. RELEASED is a worktree of a release, whose hkn stands beside them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import in_new_process, peak_gigabytes

import hyperform
from hyperform.training import loop

EDGES_A_NODE = 20


def measure(folder: Path, model: str) -> str:
    seconds, differentiate = [], loop.differentiate

    def timed(*arguments: object) -> float:
        start, loss = time.perf_counter(), differentiate(*arguments)
        seconds.append(time.perf_counter() - start)
        return loss

    loop.differentiate = timed
    files = {"nodes": "nodes.parquet", "edges": "edges.parquet", "feature_matrix": "features.npy"}
    start, files = time.perf_counter(), {name: folder / file for name, file in files.items()}
    options = {"model": model, "epochs": 1, "fanout": 10, "bins": 0} | (
        {"share": 0.95, "direct": False} if model == "hkn" else {}
    )
    with tempfile.TemporaryDirectory() as out:
        run = hyperform.fit(**files, **options, target="branch", out=Path(out, "run"))
    rate = (run.predictions.split == "train").sum() / sum(seconds)
    return f"{run}; {rate:,.0f} nodes a second; {time.perf_counter() - start:.0f} s in all; {peak_gigabytes():.1f} GB"


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        raise SystemExit(print(measure(Path(sys.argv[2]), sys.argv[3]), flush=True))
    import hierarchy

    with tempfile.TemporaryDirectory() as folder:
        in_new_process(hierarchy.write, Path(folder), nodes := int(sys.argv[1]), EDGES_A_NODE * nodes)
        for name in sys.argv[2:] or ["hkn"]:
            release = {"PYTHONPATH": str(Path(name, "src").resolve())} if Path(name).is_dir() else {}
            print("Released " if release else "", end="", flush=True)
            command = [sys.executable, __file__, "--measure", folder, "hkn" if release else name]
            subprocess.run(command, env=os.environ | release, check=True)
