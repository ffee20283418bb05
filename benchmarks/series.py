"""Time series and meshes: rkf and nkf beside MiniRocket. It needs aeon: python benchmarks/series.py [PART ...]

The parts are uea, default, growth, many and shrec. All are run unless some are named.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

import hyperform
from hyperform.data.dataset import Split
from hyperform.data.inputs import Inputs
from hyperform.data.named.object_sets import UEA_SETS
from hyperform.data.read import read
from hyperform.estimators import FormClassifier
from hyperform.runs.plan import make_plan
from hyperform.runs.train import train_splits
from hyperform.training.progress import Progress

SEEDS = range(5)


def arrays(name: str) -> tuple[list[np.ndarray], np.ndarray, Split]:
    dataset: Any = read(name, Inputs())
    cases = np.split(dataset.nodes.numbers, np.bincount(dataset.owner).cumsum()[:-1])
    return [case.T for case in cases], dataset.targets.cells[:, 0].astype(str), dataset.splits[0]


def scored(make: Callable[[int], Any], cases: Any, labels: np.ndarray, split: Split) -> tuple[float, float]:
    """The mean test accuracy over the seeds, and the median time to fit and predict, after one run to warm up."""
    train, test = cases[: len(split.train)], cases[len(split.train) :]
    scores, seconds = [], []
    for seed in (0, *SEEDS):
        start = time.perf_counter()
        predicted = make(seed).fit(train, labels[split.train]).predict(test)
        seconds.append(time.perf_counter() - start)
        scores.append(100 * np.mean(predicted == labels[split.test]))
    return statistics.fmean(scores[1:]), statistics.median(seconds[1:])


def uea() -> None:
    """MiniRocket needs equal lengths, so it gets Japanese vowels padded with zeros."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    rows, threads = {}, torch.get_num_threads()
    for name in UEA_SETS:
        cases, labels, split = arrays(name)
        longest = max(case.shape[1] for case in cases)
        padded = np.stack([np.pad(case, ((0, 0), (0, longest - case.shape[1]))) for case in cases])
        ours = scored(lambda seed: FormClassifier(random_state=seed), cases, labels, split)
        theirs = scored(lambda seed: MiniRocketClassifier(n_jobs=threads, random_state=seed), padded, labels, split)
        rows[name] = {"rkf": ours[0], "MiniRocket": theirs[0], "rkf s": ours[1], "MiniRocket s": theirs[1]}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(f"{threads} threads\n{table.assign(ratio=table['rkf s'] / table['MiniRocket s']).round(2)}")


def default() -> None:
    for name in (*UEA_SETS, "pendigits"):
        for model in ("rkf", "nkf"):
            start = time.perf_counter()
            run = hyperform.fit(name, model=model, splits=1 if name == "pendigits" else 3)
            seconds = (time.perf_counter() - start) / len(run.metrics["test"])
            score = f"{100 * run.metrics['test_mean']:.2f}"
            print(name, run.metrics["model"], score, f"{seconds:.1f} s", flush=True)


def _walks(count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    cases = np.random.default_rng(0).normal(size=(count, 3, length)).cumsum(2)
    return cases, cases[:, 0, -1] > cases[:, 1, -1]


def growth() -> None:
    for length in (1000, 1000, 10_000, 100_000):
        cases, labels = _walks(40, length)
        start = time.perf_counter()
        FormClassifier().fit(cases, labels).predict(cases)
        print(f"40 paths of {length:,} points: {(time.perf_counter() - start) / length / 40 * 1e6:.1f} us a point")


def many() -> None:
    cases, labels = _walks(100_000, 50)
    start = time.perf_counter()
    run = hyperform.fit(paths=(cases, labels), model="rkf")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"100,000 paths of 50 points: {run}, {time.perf_counter() - start:.0f} s, {peak:.1f} GB")


def shrec() -> None:
    """Three draws of ten training meshes a class. nkf validates on a fifth of those."""
    dataset: Any = read("shrec11", Inputs())
    classes, splits = pd.Series(dataset.targets.cells[:, 0]), []
    for seed in range(3):
        train = classes.groupby(classes).sample(10, random_state=seed).index.sort_values().to_numpy()
        splits.append(Split(train, train[:0], np.setdiff1d(classes.index, train)))
    for model in ("rkf", "nkf"):
        results = train_splits(make_plan(replace(dataset, splits=splits), {"model": model}), Progress(False))
        scores, seconds = 100 * np.array(results.metrics["test"]), statistics.fmean(results.seconds)
        print(f"{model}: {scores.round(1)}, mean {scores.mean():.1f}, {seconds:.1f} s a draw", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (many, uea, default, growth, shrec)}
    for name in sys.argv[1:] or parts:
        parts[name]()
