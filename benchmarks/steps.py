"""The task steps: python benchmarks/steps.py hapt, or python benchmarks/steps.py long POINTS

hapt sets the default beside a random forest on statistics of windows, on hapt/recordings.csv.gz under HYPERFORM_DATA.
long gives the time and the peak memory for one generated recording.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score

import hyperform

CHANNELS = ["ax", "ay", "az", "gx", "gy", "gz"]
WINDOW = 128


def hapt() -> None:
    file = Path(os.environ["HYPERFORM_DATA"], "hapt", "recordings.csv.gz")
    start = time.perf_counter()
    scores = hyperform.fit(paths=file, target="activity", split_column="part").metrics["scores"]
    seconds = time.perf_counter() - start
    print(f"rkf: accuracy {scores['accuracy']['test'][0]:.3f}, macro F1 {scores['f1']['test'][0]:.3f}, {seconds:.0f} s")

    table = pd.read_csv(file)
    values = pd.concat([table[CHANNELS], table.groupby("id")[CHANNELS].diff().add_suffix(" change")], axis=1)
    windows = values.groupby(table.id, sort=False).rolling(WINDOW, min_periods=1, center=True)
    statistics = [getattr(windows, name)().droplevel(0).sort_index() for name in ("mean", "std", "min", "max")]
    features = np.hstack(statistics)
    train, test = (np.flatnonzero((table.part == part) & table.activity.notna()) for part in ("train", "test"))
    forest = RandomForestClassifier(200, random_state=0).fit(features[train[::16]], table.activity[train[::16]])
    true, predicted = table.activity[test], forest.predict(features[test])
    macro_f1 = f1_score(true, predicted, average="macro")
    print(f"forest: accuracy {accuracy_score(true, predicted):.3f}, macro F1 {macro_f1:.3f}")


def long(points: str) -> None:
    random = np.random.default_rng(0)
    states = random.integers(4, size=int(points) // 1000).repeat(1000)
    channels = np.sin(np.arange(len(states)) * (1 + states) / 10)[:, None] + random.normal(size=(len(states), 3))
    table = pd.DataFrame(channels.round(3), columns=["x", "y", "z"]).assign(state=states)
    del channels
    start = time.perf_counter()
    run = hyperform.fit(paths=table, target="state")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{len(table):,} points: {run}, {time.perf_counter() - start:.0f} s, {peak:.1f} GB")


if __name__ == "__main__":
    {"hapt": hapt, "long": long}[sys.argv[1]](*sys.argv[2:])
