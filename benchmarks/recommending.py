"""predict --top 10 for every node of a graph, and of a tenth of it: python benchmarks/recommending.py [NODES]"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import hierarchy
from common import in_new_process, peak_gigabytes

import hyperform
from hyperform.io.writing import write_table

EDGES_A_NODE = 12


def train(edges: Path, out: Path) -> str:
    logging.disable(logging.WARNING)
    start, run = time.process_time(), hyperform.fit(edges=edges, task="link", out=out)
    return f"{run}\nTrained in {time.process_time() - start:.0f} CPU seconds and {peak_gigabytes():.1f} GB"


def recommend(edges: Path, out: Path) -> tuple[int, float, float]:
    """The rows, CPU seconds and gigabytes, from opening the run to the written file."""
    load, start = hyperform.load, time.process_time()
    write_table(rows := load(out).predict(edges=edges, top=10), edges.with_name("links.csv"))
    return len(rows), time.process_time() - start, peak_gigabytes()


if __name__ == "__main__":
    most, times = int(sys.argv[1]) if sys.argv[1:] else 200_000, []
    with tempfile.TemporaryDirectory() as folder:
        edges, out = Path(folder, "edges.parquet"), Path(folder, "run")
        for nodes in (most // 10, most):
            in_new_process(hierarchy.write, Path(folder), nodes, EDGES_A_NODE * nodes)
            if not out.exists():
                print(in_new_process(train, edges, out), flush=True)
                in_new_process(recommend, edges, out)
            rows, seconds, peak = in_new_process(recommend, edges, out)
            times.append(seconds)
            links = hyperform.inspect(edges=edges)["edges"]
            print(
                f"{nodes:,} nodes, {links:,} links: {rows:,} rows, {seconds:.1f} CPU seconds, {peak:.1f} GB", flush=True
            )
    print(f"Ten times the graph takes {times[1] / times[0]:.1f} times as long")
