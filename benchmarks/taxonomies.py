"""Hierarchies: python benchmarks/taxonomies.py [PART ...], with the data in $HYPERFORM_DATA/hierarchies

The parts are reconstruction, gensim (which needs gensim), placing, releases, and text (which needs the extra text).
"""

import json
import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import distance

import hyperform
from hyperform.api import Run
from hyperform.data.inputs import Inputs
from hyperform.data.read import read

ROOT = Path(os.environ.get("HYPERFORM_DATA", ""), "hierarchies")
MAMMALS, NOUNS = ROOT / "wordnet/mammal_closure.tsv", ROOT / "wordnet/noun_hypernyms.tsv.gz"
ONTOLOGIES = ("so.obo.gz", "uat.skos.rdf.gz", "google_product_taxonomy.txt")
SEEDS = range(3)


def timed_fit(**options: object) -> tuple[Run, float]:
    """A run whose points keep ancestors, and the seconds that it took. maps.py measures those that keep distances."""
    start = time.perf_counter()
    return hyperform.fit(**options, preserve="ancestors"), time.perf_counter() - start


def compile_kernels() -> None:
    timed_fit(hierarchy=MAMMALS, epochs=1)


def mean_average_precision(ball: np.ndarray, ancestors: sparse.csr_array) -> float:
    """The reconstruction of up to 2,000 terms' ancestors from points of the Poincare ball, by the textbook formula."""
    conformal_factors = 1 - np.square(ball).sum(1)
    precisions = []
    for term in np.random.default_rng(0).permutation(np.flatnonzero(ancestors.sum(1)))[:2000]:
        # For a fixed term, the hyperbolic distance grows with this.
        gaps = distance.cdist(ball[[term]], ball, "sqeuclidean")[0] / conformal_factors
        gaps[term] = np.inf
        of_ancestors = np.sort(gaps[ancestors[[term]].indices])
        precisions.append(np.mean([rank / (gaps <= gap).sum() for rank, gap in enumerate(of_ancestors, 1)]))
    return float(np.mean(precisions))


def reconstruction() -> None:
    """Hyperbolic and Euclidean points for WordNet's mammals and nouns."""
    compile_kernels()
    for name, file in (("mammals", MAMMALS), ("nouns", NOUNS)):
        for hidden in (2, 5, 10):
            results = []
            for model in ("hyperbolic", "euclidean"):
                run, seconds = timed_fit(hierarchy=file, hidden=hidden, model=model)
                results.append(f"{model} {run.metrics['reconstruction']['map'][0]:.3f} in {seconds:.1f} s")
            print(f"{name}, {hidden} dimensions: {', '.join(results)}", flush=True)


def gensim() -> None:
    """gensim's points and ours for WordNet's mammals and animals. This script scores both."""
    from gensim.models.poincare import PoincareModel

    nouns = read(None, Inputs(hierarchy=NOUNS))
    compile_kernels()
    for root, hidden in (("mammal.n.01", 5), ("animal.n.01", 10)):
        is_descendant = nouns.tree.ancestors[:, [list(nouns.ids).index(root)]].toarray()[:, 0]
        terms = np.flatnonzero(is_descendant | (nouns.ids == root))
        ids, ancestors = nouns.ids[terms], nouns.tree.ancestors[terms][:, terms]
        pairs = pd.DataFrame(ids[np.stack(ancestors.nonzero(), 1)], columns=["child", "parent"])

        start = time.perf_counter()
        model = PoincareModel(list(pairs.itertuples(index=False)), size=hidden)
        model.train(epochs=50)
        gensim_seconds = time.perf_counter() - start
        score = mean_average_precision(model.kv[list(ids)], ancestors)
        print(f"{root}, {len(ids):,} terms, {hidden} dimensions: gensim {score:.3f} in {gensim_seconds:.1f} s")

        for options in ({"epochs": 1}, {}):
            run, seconds = timed_fit(hierarchy=pairs, hidden=hidden, **options)
            ball = run.embed(manifold="poincare").set_index("id").loc[ids].to_numpy()
            outcome = f"{mean_average_precision(ball, ancestors):.3f} in {seconds:.2f} s"
            print(f"  {options or 'the defaults'}: {outcome}, 1/{gensim_seconds / seconds:.0f} of that", flush=True)


def semeval(name: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """A taxonomy of SemEval-2016: its links, its terms, the test terms, and each test term's true parent by id."""
    definitions = json.loads((ROOT / "semeval/definitions.json").read_text("utf-8"))

    def described(names: list[str], ids: list[str]) -> pd.DataFrame:
        texts = [(definitions.get(term) or [""])[0] for term in names]
        return pd.DataFrame({"name": names, "definition": texts, "id": ids})

    folder = ROOT / "semeval" / name
    links = pd.read_csv(folder / f"{name}_train.taxo", sep="\t", names=["parent", "child"])
    known = sorted({*links.parent, *links.child})
    new, parents = ((folder / f"{name}_eval.{suffix}").read_text().splitlines() for suffix in ("terms", "gt"))
    new_ids = [f"new {number}" for number in range(len(new))]
    return links, described(known, known), described(new, new_ids), dict(zip(new_ids, parents, strict=True))


def placing(text_model: str = "tfidf") -> None:
    """SemEval-2016's test terms, placed among all the training terms, without and with the encoder's distance."""
    for name in ("science", "food"):
        links, terms, new_terms, true_parents = semeval(name)
        for with_distance in (False, True):
            ranks, times = [], []
            for seed in SEEDS:
                options = {"text_model": text_model, "distance": with_distance, "seed": seed}
                run, seconds = timed_fit(hierarchy=links, nodes=terms, **options)
                rows = run.place(new_terms, top=len(terms))
                of_true_parents = rows[rows.parent == rows.id.map(true_parents)]
                ranks.append(of_true_parents.set_index("id")["rank"].reindex(new_terms.id).fillna(np.inf))
                times.append(seconds)
            mrrs = [round(float((1 / of_seed).mean()), 3) for of_seed in ranks]
            scores = f"accuracy {np.mean(np.equal(ranks, 1)):.3f}, MRR {np.mean(mrrs):.3f} {mrrs}"
            print(f"{name}, {text_model}, distance={with_distance}: {scores}, {np.median(times):.0f} s", flush=True)


def releases() -> None:
    """The held-out score of a hierarchy without the tenth of its terms with the highest ids, and the score on those.

    The ids are about in the order in which terms were added. A later term's true parents are its nearest earlier ones.
    """
    for file in ONTOLOGIES:
        hierarchy = read(None, Inputs(hierarchy=ROOT / "ontologies" / file))
        terms = pd.DataFrame(hierarchy.terms).assign(id=hierarchy.ids, synonyms=lambda t: t.synonyms.str.join("|"))
        numbers = terms.id.map(lambda key: int(re.findall(r"\d+", key)[-1]))
        later = terms[numbers > numbers.quantile(0.9)]
        links = pd.DataFrame(hierarchy.ids[hierarchy.tree.links.T], columns=["child", "parent"])
        while (is_through_later := links.parent.isin(later.id)).any():
            skipping = links[is_through_later].merge(links, left_on="parent", right_on="child", suffixes=("", "_up"))
            links = pd.concat([links[~is_through_later], skipping.assign(parent=skipping.parent_up)[links.columns]])
        earlier, true_links = links[~links.child.isin(later.id)], links[links.child.isin(later.id)]
        data = {"hierarchy": earlier, "nodes": terms[terms.id.isin(earlier.stack())], "epochs": 1}
        runs = {rule: timed_fit(**data, split=rule)[0] for rule in ("random", "group")}
        placed = runs["group"].place(later, top=100).merge(true_links.rename(columns={"child": "id"}))
        mrr = (1 / placed.groupby("id")["rank"].min()).sum() / true_links.child.nunique()
        estimates = ", ".join(f"--split {rule} {run.metrics['test_mean']:.2f}" for rule, run in runs.items())
        print(f"{file}: MRR of {true_links.child.nunique()} later terms {mrr:.2f}; {estimates}", flush=True)


def text() -> None:
    """The same with a pretrained text model."""
    placing("sentence-transformers/all-MiniLM-L6-v2")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reconstruction, gensim, placing, releases, text)}
    for name in sys.argv[1:] or parts:
        parts[name]()
