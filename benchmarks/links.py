"""Ranked links on public data: python benchmarks/links.py DATA [SET ...] [--validation] [--seeds N] [option=value ...]

HeaRT's splits are scored against its own negatives, and the other sets against all candidates.
`distance_weight=0` gives the ranker without the distance, and `model=gcn` the ranker with a Euclidean one.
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


def heart(data: Path, name: str, part: str, options: dict) -> dict[str, float]:
    folder = data / "links" / f"heart_{name}"
    links = {own: np.loadtxt(folder / f"{own}_pos.txt", dtype=int) for own in ("train", "valid", "test")}
    edges = pd.concat(pd.DataFrame(ends, columns=ENDS).assign(split=own) for own, ends in links.items())
    features = read_named(name, data).nodes.numbers
    graph = {"nodes": pd.DataFrame({"id": range(features.shape[0])}), "feature_matrix": features}
    run = hyperform.fit(**graph, edges=edges, split_column="split", task="link", **options)
    part = {"val": "valid"}.get(part, part)

    def scores(pairs: np.ndarray) -> np.ndarray:
        asked = pd.DataFrame(pairs.reshape(-1, 2), columns=ENDS)
        rows = run.predict(**graph, edges=pd.DataFrame(links["train"], columns=ENDS), pairs=asked)
        return rows.score.to_numpy().reshape(pairs.shape[:-1])

    negatives = {"random": np.loadtxt(folder / f"{part}_neg.txt", dtype=int)[None]}
    if (folder / "hard_negatives.npz").exists():
        negatives["hard"] = np.load(folder / "hard_negatives.npz")[part].astype(int)
    own = scores(links[part])[:, None]
    ranks = {kind: 1 + (np.sign(scores(pairs) - own) + 1).sum(1) / 2 for kind, pairs in negatives.items()}
    return {f"mrr, {kind} negatives": np.mean(1 / found) for kind, found in ranks.items()}


def inputs_of(data: Path, name: str) -> dict:
    if name == "lastfm":
        parts = {
            own: pd.read_csv(data / "links/lastfm" / f"{own}.tsv", sep="\t", names=[*ENDS, "weight"])
            for own in ("train", "test")
        }
        return {
            "edges": pd.concat(rows.assign(split=own) for own, rows in parts.items()),
            "split_column": "split",
            "bipartite": True,
        }
    if name == "college":
        return {"edges": data / "links/college_messages/CollegeMsg.txt.gz", "time_column": "3", "directed": True}
    return {"dataset": name, "data_root": data}


def ease(data: Path, *_: object) -> dict[str, float]:
    """Steck's (2019) linear autoencoder, with a penalty of 100, on LastFM's test links."""
    edges = inputs_of(data, "lastfm")["edges"]
    known, held = (np.zeros(edges[ENDS].max() + 1) for _ in range(2))
    for table, part in ((known, "train"), (held, "test")):
        table[tuple(edges[edges.split == part][ENDS].to_numpy().T)] = 1
    inverse = np.linalg.inv(known.T @ known + 100 * np.eye(known.shape[1]))
    scores = np.where(known, -np.inf, -known @ (inverse / inverse.diagonal()))
    found, users = np.take_along_axis(held, (-scores).argsort(1)[:, :20], 1).sum(1), held.any(1)
    return {"recall@20": np.mean(found[users] / held.sum(1)[users])}


def against_all(data: Path, name: str, part: str, options: dict) -> dict[str, float]:
    run = hyperform.fit(**inputs_of(data, name), task="link", **options)
    rule = run.metrics["heuristic"]
    own = {metric: run.metrics["scores"][metric][part][0] for metric in ("auroc", *rule["scores"])}
    for baseline in ("heuristic", "degree_baseline"):
        own |= {f"{baseline} {metric}": run.metrics[baseline]["scores"][metric][part][0] for metric in rule["scores"]}
    return own


SETS = dict.fromkeys(("citeseer", "pubmed"), heart) | dict.fromkeys(
    ("airport", "cora", "lastfm", "college"), against_all
)
SETS["ease"] = ease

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
        start, part = time.perf_counter(), "val" if given.validation else "test"
        found = pd.DataFrame(
            SETS[name](given.data, name, part, settings | {"seed": seed}) for seed in range(given.seeds)
        )
        figures = "; ".join(f"{metric} {own.mean():.4f} +- {own.std():.4f}" for metric, own in found.items())
        print(f"{name}, {(time.perf_counter() - start) / given.seeds:.0f} s: {figures}", flush=True)
