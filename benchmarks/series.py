"""Time series and meshes: rkf and nkf beside MiniRocket. It needs aeon: python benchmarks/series.py [PART ...]

The parts are ucr, uea, default, growth, head, many, shrec, subdivided and novelty. All are run unless some are named.
The part ucr reads the folder ucr under HYPERFORM_DATA, which has a folder for each set of the archive.
"""

import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import hyperform
from hyperform.data.dataset import Split
from hyperform.data.inputs import Inputs
from hyperform.data.named.object_sets import UEA_SETS
from hyperform.data.read import read
from hyperform.estimators import FormClassifier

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


def _ucr_part(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(next(folder.glob(f"*_{part}.tsv*")), sep="\t", header=None).to_numpy()
    return table[:, None, 1:], table[:, 0].astype(str)


def ucr() -> None:
    """One seed on one thread. MiniRocket needs equal lengths, so a padded set is left out of the mean."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    models = {"rkf": FormClassifier(n_jobs=1), "MiniRocket": MiniRocketClassifier(random_state=0)}
    folders = sorted(path for path in Path(os.environ["HYPERFORM_DATA"], "ucr").iterdir() if path.is_dir())
    for model in models.values():
        # This compiles the kernels.
        model.fit(*_ucr_part(folders[1], "TRAIN")).predict(_ucr_part(folders[1], "TRAIN")[0])
    rows: dict[str, dict[str, float]] = {}
    for folder in folders:
        (train, train_labels), (test, test_labels) = _ucr_part(folder, "TRAIN"), _ucr_part(folder, "TEST")
        row = rows[folder.name] = {}
        for name in ["rkf"] if np.isnan(train).any() else models:
            with threadpool_limits(1):
                start = time.perf_counter()
                predicted = models[name].fit(train, train_labels).predict(test)
            row |= {name: 100 * np.mean(predicted == test_labels), f"{name} s": time.perf_counter() - start}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.dropna().mean()
    print(table.assign(ratio=table["rkf s"] / table["MiniRocket s"]).round(2).to_string())


def uea() -> None:
    """MiniRocket needs equal lengths, so it gets Japanese vowels padded with zeros."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    rows, threads = {}, torch.get_num_threads()
    for name in UEA_SETS:
        cases, labels, split = arrays(name)
        longest = max(case.shape[1] for case in cases)
        padded = np.stack([np.pad(case, ((0, 0), (0, longest - case.shape[1]))) for case in cases])
        ours = scored(lambda seed: FormClassifier(random_state=seed, n_jobs=threads), cases, labels, split)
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


def head() -> None:
    cases, _ = _walks(3000, 128)
    numbers = np.arange(len(cases))
    for name, labels, groups in (
        ("6 classes, 20 groups", numbers % 6, numbers % 20),
        ("1,000 classes", numbers // 3, None),
    ):
        start = time.perf_counter()
        FormClassifier().fit(cases, labels, groups)
        print(f"3,000 windows, {name}: {time.perf_counter() - start:.0f} s", flush=True)


def _shrec_files(part: str) -> list[Path]:
    return sorted(Path(os.environ["HYPERFORM_DATA"], "meshes", "shrec11").glob(f"*/{part}/*.obj"))


def subdivided() -> None:
    """Train on SHREC'11 as it is, and score its test meshes with each triangle divided into 4 and into 16."""
    import trimesh

    run = hyperform.fit("shrec11")
    print(f"500 faces: {run.metrics['test_mean']:.1%}")
    for rounds in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            for file in _shrec_files("test"):
                mesh = trimesh.load_mesh(file, process=False)
                for _ in range(rounds):
                    mesh = mesh.subdivide()
                Path(folder, file.parts[-3]).mkdir(exist_ok=True)
                mesh.export(Path(folder, file.parts[-3], file.name))
            print(f"{len(mesh.faces):,} faces: {run.evaluate(meshes=folder)['scores']['accuracy']:.1%}", flush=True)


def novelty() -> None:
    """Leave ten random classes of SHREC'11 out of training, and tell their test meshes from the others' by novelty."""
    classes = sorted({file.parts[-3] for file in _shrec_files("test")})
    unknown = np.random.default_rng(0).permutation(classes)[:10]
    with tempfile.TemporaryDirectory() as folder:
        for part in ("train", "test"):
            for file in _shrec_files(part):
                if part == "test" or file.parts[-3] not in unknown:
                    Path(folder, part, file.parts[-3]).mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, Path(folder, part, file.parts[-3]))
        rows = hyperform.fit(meshes=Path(folder, "train")).predict(meshes=Path(folder, "test"))
    is_unknown = rows.id.str.split("/").str[0].isin(unknown)
    print(f"AUROC {roc_auc_score(is_unknown, rows.novelty):.3f}\n{rows.novelty.groupby(is_unknown).mean()}")


def many() -> None:
    cases, labels = _walks(100_000, 50)
    start = time.perf_counter()
    run = hyperform.fit(paths=(cases, labels), model="rkf")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"100,000 paths of 50 points: {run}, {time.perf_counter() - start:.0f} s, {peak:.1f} GB")


def shrec() -> None:
    print(hyperform.compare("shrec11", models=["rkf", "forest"], splits=1))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (many, ucr, uea, default, growth, head, shrec, subdivided, novelty)}
    for name in sys.argv[1:] or parts:
        parts[name]()
