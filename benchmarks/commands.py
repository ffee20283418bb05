"""Whole commands, from the shell's prompt to their end: python benchmarks/commands.py DATA [PART ...]

DATA holds hgcn/airport and the named sets.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from itertools import count
from pathlib import Path

DATA = Path(sys.argv[1]).resolve()
NODES, EDGES = (DATA / "hgcn" / "airport" / f"{name}.csv" for name in ("nodes", "edges"))
GRAPH = "--nodes", NODES, "--edges", EDGES
COLUMNS = "--target", "label", "--ignore", "label_source,original_id"

Job = Callable[[], str]
folders = (f"folder-{number}" for number in count())


def python(*arguments: object, **environment: str) -> str:
    """The last line of a program's output. Its bytecode is kept, as that of an installed package is."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "HYPERFORM_DATA": str(DATA)} | environment
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout.strip().rpartition("\n")[2]


def train(*arguments: object, **environment: str) -> str:
    python("-m", "hyperform", "train", *arguments, "--out", out := next(folders), **environment)
    metrics = json.loads(Path(out, "metrics.json").read_text())
    return f"validation {metrics['val'][0]:.4f}, test {metrics['test_mean']:.4f}"


def timed(jobs: dict[str, Job], rounds: int) -> list[float]:
    """Print and return each job's least time. The jobs take turns."""
    times, said = {name: [] for name in jobs}, {}
    for name in [*jobs] * rounds:
        start, said[name] = time.perf_counter(), jobs[name]()
        times[name].append(time.perf_counter() - start)
    least = [min(own) for own in times.values()]
    for name, seconds in zip(jobs, least, strict=True):
        print(f"{name:32}{seconds:7.1f} s{seconds / least[0]:6.2f}   {said[name][:50]}", flush=True)
    return least


def airport() -> None:
    train(*GRAPH, *COLUMNS, "--epochs", 1)
    script = Path(__file__).with_name("gcn_script.py")
    timed({"A GCN script": lambda: python(script, NODES, EDGES), "train": lambda: train(*GRAPH, *COLUMNS)}, 3)


def bace() -> None:
    hkn = "--dataset", "bace", "--model", "hkn"
    train(*hkn, "--epochs", 1)
    timed({"BACE": lambda: train(*hkn)}, 1)


def reading() -> None:
    python("-m", "hyperform", "train", *GRAPH, *COLUMNS, "--epochs", 1, "--out", "run")
    for package, command in {
        "torch": ["inspect", *GRAPH, *COLUMNS],
        "torch_geometric": ["predict", "run", *GRAPH, "--out", "predictions.csv"],
    }.items():

        def ours(command: list = command) -> str:
            Path("predictions.csv").unlink(missing_ok=True)
            return python("-m", "hyperform", *command)[:0]

        timed({f"import {package}": partial(python, "-c", f"import {package}"), command[0]: ours}, 5)


def compiling() -> None:
    """The first run, whose cache of kernels is empty, less a later one."""

    def job(first: bool) -> Job:
        return lambda: train(*GRAPH, *COLUMNS, "--epochs", 1, NUMBA_CACHE_DIR=next(folders) if first else "")[:0]

    later, first = timed({"Later": job(False), "First": job(True)}, 2)
    print(f"Compiling takes {first - later:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (airport, reading, compiling, bace)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[2:] or parts:
            parts[name]()
