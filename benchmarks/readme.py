"""The README's jobs as whole commands, with their seconds: python benchmarks/readme.py DATA

DATA is the folder of the data sets. The commands use the hyperform that this Python has installed.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

DATA = Path(sys.argv[1]).resolve()
AIRPORT = DATA / "hgcn" / "airport"
NODES = ["--nodes", AIRPORT / "nodes.csv", "--edges", AIRPORT / "edges.csv"]
POTENCY = ["--molecules", next(DATA.glob("moleculeace/CHEMBL231_*")), "--features", "", "--split-column", "split"]
JOBS = {
    "hierarchy": ["train", "--hierarchy", next(DATA.glob("hierarchies/ontologies/so.obo*")), "--out", "terms"],
    "map": ["train", "--edges", next(DATA.glob("distances/phylo_tree*")), "--task", "embed"],
    "links": ["train", "--dataset", "cora", "--task", "link", "--out", "links"],
    "nodes": ["train", *NODES, "--target", "label", "--ignore", "label_source,original_id"],
    "molecules": ["train", *POTENCY, "--target", "y"],
    "series": ["train", "--paths", "Libras_TRAIN.ts"],
    "steps": ["train", "--paths", DATA / "hapt/recordings.csv.gz", "--target", "activity", "--split-column", "part"],
    "meshes": ["train", "--meshes", DATA / "meshes" / "shrec11"],
    "explore": ["explore", "terms"],
    "recommend": ["predict", "links", "--dataset", "cora", "--top", "10", "--out", "links.csv"],
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for file in DATA.glob("uea/Libras/*.ts.gz"):
            Path(file.stem).write_bytes(gzip.decompress(file.read_bytes()))
        for name in sys.argv[2:] or JOBS:
            command = [sys.executable, "-m", "hyperform", *map(str, JOBS[name])]
            start = time.perf_counter()
            done = subprocess.run(
                command, env=os.environ | {"HYPERFORM_DATA": str(DATA)}, capture_output=True, text=True
            )
            if done.returncode:
                raise SystemExit(done.stderr)
            last_lines = " ".join(done.stdout.splitlines()[-2:])
            print(f"{name:10}{time.perf_counter() - start:5.0f} s   {last_lines[:110]}", flush=True)
