"""The memory of a run shaped like molpcba: HYPERFORM_DATA=... python benchmarks/many_targets.py [MOLECULES]

The stand-in has HIV's molecules, repeated, and 128 random assays with as many labels missing as molpcba's.
"""

import gzip
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, peak_gigabytes

import hyperform


def write_stand_in(root: Path, count: int) -> None:
    smiles = pd.read_csv(Path(os.environ["HYPERFORM_DATA"], "ogbg_molhiv/mapping/mol.csv.gz")).smiles
    labels = np.random.default_rng(0).choice(np.array(["", "0.0", "1.0"], object), (count, 128), p=[0.39, 0.6, 0.01])
    for part in ("mapping", "split/scaffold"):
        (root / "ogbg_molpcba" / part).mkdir(parents=True)
    with gzip.open(root / "ogbg_molpcba/mapping/mol.csv.gz", "wt", 1) as file:
        pd.DataFrame(labels).add_prefix("PCBA-").assign(smiles=np.resize(smiles, count)).to_csv(file, index=False)
    parts = np.split(np.arange(count), [count * 8 // 10, count * 9 // 10])
    for name, rows in zip(("train", "valid", "test"), parts, strict=True):
        np.savetxt(root / f"ogbg_molpcba/split/scaffold/{name}.csv.gz", rows, "%d")


def train(root: Path) -> float:
    hyperform.fit("molpcba", data_root=root, model="hkn", epochs=1, out=root / "run")
    return peak_gigabytes()


def load(root: Path) -> float:
    hyperform.load(root / "run")
    return peak_gigabytes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_stand_in, Path(folder), int(sys.argv[1]) if sys.argv[1:] else 437_929)
        for step in (train, load):
            start, peak = time.perf_counter(), in_new_process(step, Path(folder))
            print(f"{step.__name__}: {peak:.1f} GB, {time.perf_counter() - start:.0f} s", flush=True)
