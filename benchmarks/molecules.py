"""auto on MoleculeACE and TDC, with their own test sets: HYPERFORM_DATA=... python benchmarks/molecules.py [SET ...]

Each line has auto's test score and coverage, the test score of each model that it kept, and the weights.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import hyperform
from hyperform.options import parse
from hyperform.runs.plan import read_for

ROOT = Path(os.environ.get("HYPERFORM_DATA", ""))
POTENCY = [path.name.removesuffix(".csv.gz") for path in sorted(ROOT.glob("moleculeace/*.csv.gz"))]
ADMET = {"caco2_wang": "mae", "lipophilicity_astrazeneca": "mae"} | dict.fromkeys(
    ("hia_hou", "herg", "dili", "bbb_martins"), "auroc"
)


def inputs_of(name: str) -> dict[str, Any]:
    if name in POTENCY:
        table = pd.read_csv(ROOT / f"moleculeace/{name}.csv.gz")[["smiles", "y", "split"]]
        return {"molecules": table, "target": "y", "split_column": "split"}
    parts = {"train": "train_val", "test": "test"}
    table = pd.concat(
        pd.read_csv(ROOT / f"tdc_admet/{name}/{file}.csv.gz").assign(split=part) for part, file in parts.items()
    )
    table = table.reset_index()[["Drug", "Y", "split"]].rename(columns={"Drug": "smiles"})
    return {"molecules": table, "target": "Y", "split_column": "split", "metric": ADMET[name]}


def measure(name: str) -> None:
    options, start = inputs_of(name), time.perf_counter()
    run = hyperform.fit(**options, model="auto")
    seconds, blend, metrics = time.perf_counter() - start, run._results.predictors[0], run.metrics
    dataset, test = read_for(None, *parse(options)), np.flatnonzero(run.predictions.split == "test")
    alone: dict[str, list[np.ndarray]] = {}
    for _, member in blend.members:
        label = member.settings.recipe.name + "+descriptors" * member.settings.data.descriptors
        alone.setdefault(label, []).append(member.predict_each(dataset, test, torch.device("cpu"))[0])
    scores = {
        label: round(blend.scorer(dataset, np.mean(own, 0))(metrics["metric"], test), 3) for label, own in alone.items()
    }
    board = [
        (row["model"], row["skipped"] or round(row["score"], 3), round(row["weight"], 2), row["seconds"])
        for row in metrics["leaderboard"][0]
    ]
    print(f"{name}: {metrics['metric']} {metrics['test_mean']:.3f}, {metrics['coverage'][0]}, {seconds:.0f} s")
    print(f"  alone, on test: {scores}\n  held out, weight, seconds: {board}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or (*POTENCY, *ADMET):
        measure(name)
