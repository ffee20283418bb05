"""Hierarchies: python benchmarks/taxonomies.py [PART ...], with the data in $HYPERFORM_DATA/hierarchies

The parts are reconstruction, gensim (which needs gensim), placing, and text (which needs the extra text).
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import distance

import hyperform
from hyperform.data.inputs import Inputs
from hyperform.data.read import read

ROOT = Path(os.environ.get("HYPERFORM_DATA", ""), "hierarchies")
MAMMALS, NOUNS = ROOT / "wordnet/mammal_closure.tsv", ROOT / "wordnet/noun_hypernyms.tsv.gz"
SEEDS = range(3)


def timed(**options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return hyperform.fit(**options), time.perf_counter() - start


def mean_average_precision(ball: np.ndarray, ancestors: Any) -> float:
    """From points of the Poincare ball, by the textbook formula, on up to 2,000 terms."""
    room, scores = 1 - np.square(ball).sum(1), []
    for term in np.random.default_rng(0).permutation(np.flatnonzero(ancestors.sum(1)))[:2000]:
        apart = distance.cdist(ball[[term]], ball, "sqeuclidean")[0] / room
        apart[term] = np.inf
        own = np.sort(apart[ancestors[[term]].indices])
        scores.append(np.mean([(place + 1) / (apart <= limit).sum() for place, limit in enumerate(own)]))
    return float(np.mean(scores))


def reconstruction() -> None:
    timed(hierarchy=MAMMALS, epochs=1)
    for name, file in (("mammals", MAMMALS), ("nouns", NOUNS)):
        for hidden in (2, 5, 10):
            runs = [timed(hierarchy=file, hidden=hidden, model=model) for model in (None, "euclidean")]
            scores = ", ".join(
                f"{run.metrics['model']} {run.metrics['reconstruction']['map'][0]:.3f} in {seconds:.1f} s"
                for run, seconds in runs
            )
            print(f"{name}, {hidden} dimensions: {scores}", flush=True)


def gensim() -> None:
    """On the mammals, and on the 3,999 terms from animal down. Both are scored by this script, and ours is warm."""
    from gensim.models.poincare import PoincareModel

    nouns: Any = read(None, Inputs(hierarchy=NOUNS))
    timed(hierarchy=MAMMALS, epochs=1)
    for root, hidden in (("mammal.n.01", 5), ("animal.n.01", 10)):
        under = np.flatnonzero(
            nouns.tree.ancestors[:, [list(nouns.ids).index(root)]].toarray()[:, 0] | (nouns.ids == root)
        )
        ids, closure = nouns.ids[under], nouns.tree.ancestors[under][:, under]
        pairs, start = (
            pd.DataFrame(ids[np.stack(closure.nonzero(), 1)], columns=["child", "parent"]),
            time.perf_counter(),
        )
        (model := PoincareModel(list(pairs.itertuples(index=False)), size=hidden)).train(epochs=50)
        theirs, score = time.perf_counter() - start, mean_average_precision(model.kv[list(ids)], closure)
        print(f"{root}, {len(ids):,} terms, {hidden} dimensions: gensim {score:.3f} in {theirs:.1f} s")
        for options in ({"epochs": 1}, {}):
            run, ours = timed(hierarchy=pairs, hidden=hidden, **options)
            score = mean_average_precision(run.embed(manifold="poincare").set_index("id").loc[ids].to_numpy(), closure)
            print(
                f"  {options or 'the defaults'}: {score:.3f} in {ours:.2f} s, 1/{theirs / ours:.0f} of that", flush=True
            )


def placing(text_model: str = "tfidf") -> None:
    """SemEval-2016's test terms, among all the terms of training."""
    definitions = json.loads((ROOT / "semeval/definitions.json").read_text("utf-8"))

    def described(names: Any) -> pd.DataFrame:
        return pd.DataFrame({"name": names, "definition": [(definitions.get(name) or [""])[0] for name in names]})

    for name in ("science", "food"):
        links = pd.read_csv(ROOT / f"semeval/{name}/{name}_train.taxo", sep="\t", names=["parent", "child"])
        known = described(sorted({*links.parent, *links.child}))
        new, truth = (
            (ROOT / f"semeval/{name}/{name}_eval.{part}").read_text().splitlines() for part in ("terms", "gt")
        )
        terms = described(new).assign(id=[f"new {number}" for number in range(len(new))])
        for no_distance in (False, True):
            ranks, seconds = [], []
            for seed in SEEDS:
                options = {"text_model": text_model, "no_distance": no_distance, "seed": seed}
                run, taken = timed(hierarchy=links, nodes=known.assign(id=known.name), **options)
                rows = run.place(terms, top=len(known))
                right = rows[rows.parent == rows.id.map(dict(zip(terms.id, truth, strict=True)))]
                ranks, seconds = (
                    [*ranks, right.set_index("id")["rank"].reindex(terms.id).fillna(np.inf)],
                    [*seconds, taken],
                )
            each = [round(float((1 / own).mean()), 3) for own in ranks]
            scores = f"accuracy {np.mean(np.equal(ranks, 1)):.3f}, MRR {np.mean(each):.3f} {each}"
            print(
                f"{name}, {text_model}, no_distance={no_distance}: {scores}, {np.median(seconds):.0f} s",
                flush=True,
            )


def text() -> None:
    placing("sentence-transformers/all-MiniLM-L6-v2")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reconstruction, gensim, placing, text)}
    for name in sys.argv[1:] or parts:
        parts[name]()
