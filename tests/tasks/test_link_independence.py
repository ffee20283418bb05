"""No link's score or place in a list depends on what else the call asks for."""

import networkx as nx
import pandas as pd
import pytest

import hyperform
from hyperform.learners.links import top

GRAPH = nx.random_geometric_graph(170, 0.11, seed=0)
TABLES = {
    "nodes": pd.DataFrame([(node, *place) for node, place in GRAPH.nodes("pos")], columns=["id", "x", "y"]),
    "edges": nx.to_pandas_edgelist(GRAPH),
}
QUICK = {"model": "hkn", "epochs": 1, "hidden": 4, "share": 0.5}
MODELS = {
    "ranker": {},
    "ranker with EASE": {"directed": True, "ease_penalty": 10},
    "fermi-dirac": QUICK,
    "ranker with distance": QUICK | {"decoder": "ranker", "distance_weight": 1},
    **{name: {"model": "heuristic", "heuristic": name} for name in ("common-neighbours", "popularity", "degrees")},
}


@pytest.fixture(scope="module", params=MODELS)
def run(request):
    return hyperform.fit(task="link", **TABLES, **MODELS[request.param])


def test_the_score_of_a_pair_does_not_depend_on_the_other_pairs(run):
    pairs = pd.DataFrame({"source": [*range(40), 999, 3], "target": [*range(100, 140), 5, 103]})
    pairs = pd.concat([TABLES["edges"][:2], pairs], ignore_index=True)
    together = run.predict(**TABLES, pairs=pairs).drop(columns=["id", "error"])
    for rows in ([0], [5], [43, 20, 1]):
        alone = run.predict(**TABLES, pairs=pairs.loc[rows]).drop(columns="id").set_axis(rows)
        pd.testing.assert_frame_equal(alone, together.loc[rows], atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("large", [False, True])
def test_a_short_list_is_the_start_of_a_longer_one(run, monkeypatch, large):
    if large:
        for name, value in {"_EXACT_UP_TO": 0, "_PROPOSED": 4, "_NEAREST": 4, "_POPULAR": 2}.items():
            monkeypatch.setattr(top, name, value)
    columns = ["source_id", "target_id", "score"]
    longest = run.predict(**TABLES, top=30)[columns]
    assert not longest.duplicated(columns[:2]).any()
    assert longest.groupby("source_id").size().eq(30).all()
    for count in (1, 12):
        expected = longest.groupby("source_id").head(count).reset_index(drop=True)
        pd.testing.assert_frame_equal(run.predict(**TABLES, top=count)[columns], expected, check_exact=True)
