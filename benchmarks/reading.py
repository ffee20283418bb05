"""Reading large edge lists with string ids, and the wait for help: python benchmarks/reading.py

It needs pyarrow.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, milliseconds, peak_gigabytes

from hyperform.data.inputs import Inputs
from hyperform.data.read import read


def write(folder: Path, edges: int) -> None:
    random = np.random.default_rng(0)
    ids = np.array([f"user-{number:08x}" for number in random.permutation(edges // 10)], object)
    columns = {"id": ids, "age": random.integers(18, 90, len(ids)), "label": random.choice(["a", "b"], len(ids))}
    pd.DataFrame(columns).to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame(random.choice(ids, (edges, 2)), columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)


def measure(folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    read(None, Inputs(edges=folder / "edges.csv", nodes=folder / "nodes.csv", target=["label"]))
    return time.perf_counter() - start, peak_gigabytes()


def by_pyarrow(folder: Path) -> tuple[float, float]:
    """The least that any reader must do: parse the edges, and number the ids of both ends together."""
    import pyarrow
    from pyarrow import csv

    start = time.perf_counter()
    table = csv.read_csv(folder / "edges.csv")
    pyarrow.chunked_array(table["source"].chunks + table["target"].chunks).dictionary_encode()
    return time.perf_counter() - start, peak_gigabytes()


if __name__ == "__main__":
    for edges in (10**6, 10**7):
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write, Path(folder), edges)
            ours, theirs = (min(in_new_process(way, Path(folder)) for _ in range(2)) for way in (measure, by_pyarrow))
        print(f"{edges:,} edges: {ours[0]:.1f} s, {ours[1]:.2f} GB; {ours[0] / theirs[0]:.2f} of pyarrow's time")
    command = [sys.executable, "-m", "hyperform", "--help"]
    print(f"--help: {milliseconds({0: lambda: subprocess.run(command, capture_output=True, check=True)}, 1)[0]:.0f} ms")
