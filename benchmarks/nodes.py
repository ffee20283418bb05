"""Models on nodes, with the defaults: HYPERFORM_DATA=... python benchmarks/nodes.py SPLITS MODEL,... SET [SET ...]"""

import sys
import time

import numpy as np

import hyperform

if __name__ == "__main__":
    splits, models, *names = sys.argv[1:]
    for name in names:
        for model in models.split(","):
            start, metric = time.perf_counter(), "auroc" if name == "minesweeper" else None
            found = hyperform.fit(name, model=model, splits=int(splits), metric=metric).metrics
            scores = f"{100 * found['test_mean']:.1f} +- {100 * (found['test_std'] or 0):.1f}"
            seconds = (time.perf_counter() - start) / int(splits)
            print(
                f"{name}, {model}: {scores}; validation {100 * np.mean(found['val']):.1f}; {seconds:.0f} s a split",
                flush=True,
            )
            for board, coverage in zip(found.get("leaderboard", ()), found.get("coverage", ()), strict=True):
                weights = {
                    row["model"]: row["skipped"] or round(row["weight"], 2)
                    for row in board
                    if row["weight"] or row["skipped"]
                }
                print(f"  coverage {coverage['test']:.2f}, {weights}", flush=True)
