"""Maps: python benchmarks/maps.py [PART ...], with the data in $HYPERFORM_DATA

The parts are distortion, siblings, cells, scaling, network, audit, alignment, and gensim (which needs gensim). This
script scores the exported points itself, in float32, against SciPy's shortest paths.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse import csgraph
from scipy.spatial import distance
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.neighbors import kneighbors_graph

import hyperform
from hyperform.api import Run
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.data.read import read
from hyperform.estimators import HyperbolicMDS

ROOT = Path(os.environ.get("HYPERFORM_DATA", ""))
HIERARCHIES = {
    "mammals": ROOT / "hierarchies/wordnet/mammal_closure.tsv",
    "Sequence Ontology": ROOT / "hierarchies/ontologies/so.obo.gz",
    "Google's taxonomy": ROOT / "hierarchies/ontologies/google_product_taxonomy.txt",
    "nouns": ROOT / "hierarchies/wordnet/noun_hypernyms.tsv.gz",
}
GRAPHS = ("phylo_tree", "bio-diseasome", "ca-CSphd", "grqc")
SOURCES, PLANTED = 1000, 50


def hierarchy_of(name: str) -> Hierarchy:
    return read(None, Inputs(hierarchy=HIERARCHIES[name]))


def links_of(name: str) -> pd.DataFrame:
    if name in GRAPHS:
        return pd.read_csv(ROOT / f"distances/{name}.edges", sep=r"\s+", names=["source", "target"], dtype=str)
    hierarchy = hierarchy_of(name)
    return pd.DataFrame(hierarchy.ids[hierarchy.tree.links.T], columns=["child", "parent"])


def timed_map(links: pd.DataFrame, **options: object) -> tuple[Run, float]:
    data = {"hierarchy": links, "text_model": "none"} if "child" in links else {"edges": links, "task": "embed"}
    start = time.perf_counter()
    return hyperform.fit(**data, **options), time.perf_counter() - start


def exported(run: Run, **options: object) -> pd.DataFrame:
    return run.embed(**options).set_index("id").astype(np.float32).astype(float)


def adjacency(links: pd.DataFrame, ids: pd.Index) -> sparse.csr_array:
    ends = tuple(ids.get_indexer(links[column]) for column in links)
    return sparse.csr_array((np.ones(len(links)), ends), (len(ids), len(ids)))


def ball_distances(ball: np.ndarray, rows: np.ndarray) -> np.ndarray:
    factors = 1 - np.square(ball).sum(1)
    return np.arccosh(1 + 2 * distance.cdist(ball[rows], ball, "sqeuclidean") / np.outer(factors[rows], factors))


def distortion_of(points: pd.DataFrame, links: pd.DataFrame, is_hyperbolic: bool = True) -> float:
    """The mean of |d / (s D) - 1| over the pairs of up to a thousand nodes with all others, at the best scale s."""
    values = points.to_numpy()
    rows = np.random.default_rng(0).permutation(len(points))[: min(SOURCES, 10**7 // len(points))]
    lengths = csgraph.shortest_path(adjacency(links, points.index), directed=False, unweighted=True, indices=rows)
    distances = ball_distances(values, rows) if is_hyperbolic else distance.cdist(values[rows], values)
    is_pair = np.isfinite(lengths) & (lengths > 0)
    ratios = np.sort(distances[is_pair] / lengths[is_pair])
    best_scale = ratios[ratios.cumsum().searchsorted(ratios.sum() / 2)]
    return float(np.abs(ratios / best_scale - 1).mean())


def distortion() -> None:
    timed_map(links_of("phylo_tree"), epochs=1)
    for name in ("mammals", "Sequence Ontology", "Google's taxonomy", *GRAPHS):
        links, results = links_of(name), []
        for hidden in (2, 10):
            for model in ("hyperbolic", "euclidean"):
                run, seconds = timed_map(links, hidden=hidden, model=model)
                score = distortion_of(exported(run), links, model == "hyperbolic")
                results.append(f"{model} in {hidden}: {score:.4f} ({seconds:.1f} s)")
        print(f"{name}, {len(run.embed()):,} nodes: {', '.join(results)}", flush=True)


def siblings() -> None:
    """The share of the terms with a sibling that have one among their ten nearest."""
    for name in ("Sequence Ontology", "Google's taxonomy"):
        links = links_of(name)
        for preserve in ("distances", "ancestors"):
            points = timed_map(links, preserve=preserve)[0].embed().set_index("id")
            parents = adjacency(links, points.index)
            is_sibling = (parents @ parents.T).toarray().astype(bool) & ~np.eye(len(points), dtype=bool)
            nearest = ball_distances(points.to_numpy(), np.arange(len(points))).argpartition(10)[:, :11]
            share = np.take_along_axis(is_sibling, nearest, 1).any(1)[is_sibling.any(1)].mean()
            print(f"{name}, --preserve {preserve}: {share:.3f}", flush=True)


def cells() -> None:
    """Olsson's cells by their first 20 principal components."""
    table = pd.read_csv(ROOT / "distances/Olsson.csv.gz").iloc[:, :-1]
    rows, every = PCA(20, random_state=0).fit_transform(table), np.arange(len(table))
    nearest = kneighbors_graph(rows, 10).toarray()
    lengths = csgraph.shortest_path(kneighbors_graph(rows, 20, mode="distance"), directed=False)

    def report(name: str, distances: np.ndarray, seconds: float) -> None:
        kept = (kneighbors_graph(distances, 10, metric="precomputed").toarray() * nearest).sum() / nearest.sum()
        pairs = np.triu_indices(len(rows), 1)
        correlation = stats.spearmanr(distances[pairs], lengths[pairs]).statistic
        print(f"{name}: keeps {kept:.3f} of the ten nearest, correlation {correlation:.3f}, {seconds:.2f} s")

    HyperbolicMDS().fit(rows[:50])
    for estimator in (HyperbolicMDS(random_state=0), TSNE(random_state=0)):
        start = time.perf_counter()
        points = estimator.fit_transform(rows)
        seconds = time.perf_counter() - start
        distances = distance.cdist(points, points) if isinstance(estimator, TSNE) else ball_distances(points, every)
        report(type(estimator).__name__, distances, seconds)
    authors = np.loadtxt(ROOT / "distances/Olsson_poincare_map.csv", delimiter=",")
    report("The authors' Poincare map", ball_distances(authors, every), np.nan)


def scaling() -> None:
    """WordNet's nouns, and the tenth of them that is nearest to the root."""
    nouns, links = hierarchy_of("nouns"), links_of("nouns")
    tenth = nouns.ids[np.argsort(nouns.tree.depths, kind="stable")[: len(nouns.ids) // 10]]
    timed_map(links[links.child.isin(tenth[:100])], epochs=1)
    for part in (links[links.child.isin(tenth)], links):
        run, seconds = timed_map(part)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        flat = run.metrics["euclidean"]["distortion"]["test"][0]
        scores = f"distortion {run.metrics['test'][0]:.4f}, Euclidean {flat:.4f}"
        print(f"{len(run.embed()):,} terms: {seconds:.1f} s, peak {peak:.2f} GB, {scores}", flush=True)


def network() -> None:
    """hkn's points for nodes that it has not seen, beside its flat twin's."""
    cells = pd.read_csv(ROOT / "distances/Olsson.csv.gz").iloc[:, :-1]
    airports = {"nodes": ROOT / "hgcn/airport/nodes.csv", "edges": ROOT / "hgcn/airport/edges.csv"}
    problems = {
        "Disease": {"data": "disease"},
        "Airport": airports | {"ignore": "label,label_source,original_id"},
        "Olsson's cells": {"nodes": pd.DataFrame(PCA(20, random_state=0).fit_transform(cells)).add_prefix("x")},
    }
    for name, data in problems.items():
        metrics = hyperform.fit(**data, task="embed", model="hkn").metrics
        print(f"{name}: {metrics['test'][0]:.3f}, flat twin {metrics['euclidean']['distortion']['test'][0]:.3f}")


def audit() -> None:
    """How many of 50 random wrong parents in the Sequence Ontology are among audit's first 50 rows."""
    ontology, links = hierarchy_of("Sequence Ontology"), links_of("Sequence Ontology")
    terms = pd.DataFrame(ontology.terms).assign(id=ontology.ids, synonyms=lambda rows: rows.synonyms.str.join("|"))
    for seed in (10, 11, 12):
        random = np.random.default_rng(seed)
        # A leaf can move under any term that stays, without making a cycle.
        moved = links[~links.child.isin(links.parent)].drop_duplicates("child").sample(PLANTED, random_state=seed)
        moved["parent"] = random.choice(ontology.ids[~np.isin(ontology.ids, moved.child)], PLANTED)
        run = hyperform.fit(hierarchy=pd.concat([links.drop(moved.index), moved]), nodes=terms, epochs=1)
        print(f"Seed {seed}: {len(run.audit(PLANTED).merge(moved))} of {PLANTED}", flush=True)


def alignment() -> None:
    """A classifier of the Sequence Ontology's branches, trained on a release without a tenth of its leaves."""
    ontology, links = hierarchy_of("Sequence Ontology"), links_of("Sequence Ontology")
    branches = pd.Series(ontology.tree.branches(), ontology.ids)
    branches = branches[branches.map(branches.value_counts()).ge(50) & (branches >= 0)]
    leaves = links[~links.child.isin(links.parent)]
    earlier, later = timed_map(links.drop(leaves.sample(frac=0.1, random_state=0).index))[0], timed_map(links)[0]
    training = exported(earlier).join(branches.rename("branch"), how="inner").sample(frac=0.5, random_state=0)
    classifier = LogisticRegression(max_iter=1000).fit(training.drop(columns="branch"), training.branch)
    releases = {"earlier": exported(earlier), "later": exported(later), "aligned": exported(later, align_to=earlier)}
    for name, points in releases.items():
        test = points.index.intersection(branches.index).difference(training.index)
        print(
            f"{branches.nunique()} branches, {name}: accuracy {classifier.score(points.loc[test], branches[test]):.3f}"
        )


def gensim() -> None:
    """gensim's points for the mammals in 10 dimensions, trained on the transitive closure as its manual does."""
    from gensim.models.poincare import PoincareModel

    closure = pd.read_csv(HIERARCHIES["mammals"], sep="\t", header=None)
    start = time.perf_counter()
    model = PoincareModel(list(closure.itertuples(index=False)), size=10)
    model.train(epochs=50)
    seconds = time.perf_counter() - start
    points = pd.DataFrame(model.kv.vectors, model.kv.index_to_key)
    print(f"gensim: distortion {distortion_of(points, links_of('mammals')):.3f} in {seconds:.0f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (distortion, siblings, cells, scaling, network, audit, alignment, gensim)}
    for name in sys.argv[1:] or parts:
        parts[name]()
