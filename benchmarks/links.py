"""Ranked links on public data: python benchmarks/links.py DATA [SET ...] [--validation] [--seeds N] [option=value ...]

HeaRT's splits are scored against its own negatives, and the other sets against all candidates.
`model=hkn` gives the paper's encoder, and `model=hkn decoder=ranker` the ranker with its distance.
The sets of users and items also get the Recall@20 of EASE, computed here on all items and by none of our code.
"""

import argparse
import ast
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hyperform
from hyperform.data.named import read_named

ENDS = ["source", "target"]
# Of 50, 100, 200, 400 and 800, this is the best on the validation links of both LastFM and Douban.
EASE_PENALTY = 100


def heart(data: Path, name: str, part: str, options: dict) -> dict[str, float]:
    folder = data / "links" / f"heart_{name}"
    links = {split: np.loadtxt(folder / f"{split}_pos.txt", dtype=int) for split in ("train", "valid", "test")}
    edges = pd.concat(pd.DataFrame(ends, columns=ENDS).assign(split=split) for split, ends in links.items())
    features = read_named(name, data).nodes.numbers
    graph = {"nodes": pd.DataFrame({"id": range(features.shape[0])}), "feature_matrix": features}
    start = time.process_time()
    run = hyperform.fit(**graph, edges=edges, split_column="split", task="link", **options)
    figures = {"CPU seconds": time.process_time() - start}
    part = "valid" if part == "val" else part

    def scores(pairs: np.ndarray) -> np.ndarray:
        asked = pd.DataFrame(pairs.reshape(-1, 2), columns=ENDS)
        rows = run.predict(**graph, edges=pd.DataFrame(links["train"], columns=ENDS), pairs=asked)
        return rows.score.to_numpy().reshape(pairs.shape[:-1])

    negatives = {"random": np.loadtxt(folder / f"{part}_neg.txt", dtype=int)[None]}
    if (folder / "hard_negatives.npz").exists():
        negatives["hard"] = np.load(folder / "hard_negatives.npz")[part].astype(int)
    of_links = scores(links[part])[:, None]
    for kind, pairs in negatives.items():
        # A negative with the same score counts as half a rank.
        ranks = 1 + (np.sign(scores(pairs) - of_links) + 1).sum(1) / 2
        figures[f"mrr, {kind} negatives"] = np.mean(1 / ranks)
    return figures


def inputs_of(data: Path, name: str, seed: int) -> dict:
    by_column = {"split_column": "split", "bipartite": True}
    if name == "lastfm":
        parts = [
            pd.read_csv(data / f"links/lastfm/{part}.tsv", sep="\t", names=[*ENDS, "weight"]).assign(split=part)
            for part in ("train", "test")
        ]
        return {"edges": pd.concat(parts), **by_column}
    if name == "douban":
        edges = pd.read_csv(data / "links/douban/ratings.csv.gz")[["user", "item"]].set_axis(ENDS, axis=1)
        parts = np.random.default_rng(seed).permutation(np.resize(["train"] * 8 + ["val", "test"], len(edges)))
        return {"edges": edges.assign(split=parts), **by_column}
    if name == "college":
        return {"edges": data / "links/college_messages/CollegeMsg.txt.gz", "time_column": "3", "directed": True}
    return {"dataset": name, "data_root": data}


def ease_test_recall(edges: pd.DataFrame, penalty: float) -> float:
    """Recall@20 of Steck's (2019) linear autoencoder. As in a run, validation links are no candidates."""
    train, val, test = np.zeros((3, *(edges[ENDS].max() + 1)), np.float32)
    for matrix, part in ((train, "train"), (val, "val"), (test, "test")):
        matrix[tuple(edges[edges.split == part][ENDS].to_numpy().T)] = 1
    inverse = np.linalg.inv(train.T @ train + penalty * np.eye(train.shape[1], dtype=np.float32))
    scores = np.where(train + val, -np.inf, -train @ (inverse / inverse.diagonal()))
    hits, is_tested = np.take_along_axis(test, (-scores).argsort(1)[:, :20], 1).sum(1), test.any(1)
    return float(np.mean(hits[is_tested] / test.sum(1)[is_tested]))


def against_all(data: Path, name: str, part: str, options: dict) -> dict[str, float]:
    inputs, start = inputs_of(data, name, options["seed"]), time.process_time()
    metrics = hyperform.fit(**inputs, task="link", **options).metrics
    figures = {"CPU seconds": time.process_time() - start, "auroc": metrics["scores"]["auroc"][part][0]}
    heuristic = metrics["heuristic"]
    rows = {"": metrics, f"heuristic {heuristic['name'][0]} ": heuristic, "degrees ": metrics["degree_baseline"]}
    for title, row in rows.items():
        figures |= {title + metric: row["scores"][metric][part][0] for metric in heuristic["scores"]}
    if inputs.get("bipartite") and part == "test":
        figures["full EASE recall@20"] = ease_test_recall(inputs["edges"], EASE_PENALTY)
    return figures


SETS = {
    **dict.fromkeys(("citeseer", "pubmed"), heart),
    **dict.fromkeys(("airport", "cora", "lastfm", "douban", "college"), against_all),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    pairs = (word.split("=") for word in given.words if "=" in word)
    settings = {name: text if text[0].isalpha() else ast.literal_eval(text) for name, text in pairs}
    for name in [word for word in given.words if "=" not in word] or SETS:
        start, part = time.process_time(), "val" if given.validation else "test"
        of_seeds = [SETS[name](given.data, name, part, settings | {"seed": seed}) for seed in range(given.seeds)]
        columns = pd.DataFrame(of_seeds).items()
        line = "; ".join(f"{metric} {values.mean():.4f} +- {values.std():.4f}" for metric, values in columns)
        print(f"{name}, {(time.process_time() - start) / given.seeds:.0f} CPU seconds in all: {line}", flush=True)
