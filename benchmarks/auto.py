"""auto beside each single model: HYPERFORM_DATA=... python benchmarks/auto.py OUT [SET ...]

The runs are kept in OUT, so the script goes on where it was stopped. It ends with tables of all that OUT holds.
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

import hyperform

ROOT = Path(os.environ.get("HYPERFORM_DATA", ""))
ON_NODES, ON_MOLECULES = "auto,hkn,mlp,gcn,sage,appnp,boost,forest", "auto,hkn,tanimoto,boost,forest"
# Small sets get several splits. On one, the interval comes from resampling the test items.
NODES = dict.fromkeys(("cornell", "texas", "wisconsin"), 5) | {"chameleon-filtered": 3, "squirrel-filtered": 2}
NODES |= dict.fromkeys(("actor", "minesweeper", "cora", "citeseer", "pubmed", "airport", "disease-tree"), 1)
POTENCY = [path.name.removesuffix(".csv.gz") for path in sorted(ROOT.glob("moleculeace/*.csv.gz"))]
ADMET = dict.fromkeys(("caco2_wang", "lipophilicity_astrazeneca"), "mae")
ADMET |= dict.fromkeys(("hia_hou", "herg", "dili", "bbb_martins"), "auroc")


def options_of(name: str) -> dict[str, Any]:
    if name in NODES:
        metric = "auroc" if name == "minesweeper" else None
        return {"data": name, "models": ON_NODES, "splits": NODES[name], "metric": metric}
    common = {"models": ON_MOLECULES, "splits": 1}
    if name in POTENCY:
        table = pd.read_csv(ROOT / f"moleculeace/{name}.csv.gz")[["smiles", "y", "split"]]
        return common | {"molecules": table, "target": "y", "split_column": "split"}
    if name in ADMET:
        files = {"train": "train_val.csv.gz", "test": "test.csv.gz"}
        parts = [pd.read_csv(ROOT / "tdc_admet" / name / file).assign(split=part) for part, file in files.items()]
        table = pd.concat(parts, ignore_index=True)[["Drug", "Y", "split"]].rename(columns={"Drug": "smiles"})
        return common | {"molecules": table, "target": "Y", "split_column": "split", "metric": ADMET[name]}
    return common | {"data": name}


def summarised(folder: Path) -> dict[str, Any]:
    """Each model's test score and rank, the best single model's difference from auto, and auto's weights."""
    table = pd.read_csv(folder / "comparison.csv", index_col="model")
    metrics = json.loads((folder / "auto/metrics.json").read_text())
    ranks, weights = table.test.round(6).rank(ascending=not metrics["higher_is_better"]), Counter[str]()
    for board in metrics["leaderboard"]:
        for row in board:
            weights[row["model"].split(",")[0]] += row["weight"] / len(metrics["leaderboard"])
    best = table.loc[ranks.drop("auto").idxmin(), ["difference", "low", "high"]]
    coverage = pd.DataFrame(metrics["coverage"]).test.mean()
    return {"test": table.test, "rank": ranks, "seconds": table.seconds, "weight": pd.Series(weights)} | {
        "the best single model less auto, and auto's coverage": pd.Series({**best, "coverage": coverage})
    }


if __name__ == "__main__":
    out, *names = sys.argv[1:]
    for name in names or (*NODES, *POTENCY, *ADMET, "bace", "bbbp"):
        if not (Path(out) / name / "comparison.csv").exists():
            print(name, hyperform.compare(**options_of(name), out=Path(out) / name, resume=True), flush=True)
    found = {path.parent.name: summarised(path.parent) for path in sorted(Path(out).glob("*/comparison.csv"))}
    for sets in filter(None, ([name for name in found if (name in NODES) == nodes] for nodes in (True, False))):
        for what in found[sets[0]]:
            table = pd.DataFrame({name: found[name][what] for name in sets}).T
            print(f"\n{what}\n{pd.concat([table, table.mean().to_frame('mean').T]).round(3).to_string()}")
