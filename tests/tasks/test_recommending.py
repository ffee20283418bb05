"""Runs that rank links: with a heuristic, with direction, between two sets, by time, and on the user's own split."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from hyperform.learners.link_ranker import examples
from hyperform.learners.links import top
from hyperform.learners.links.graph import LinkGraph
from tests.helpers import plan_of, read_as

GRAPH = nx.relabel_nodes(nx.random_geometric_graph(120, 0.18, seed=0), str)
EDGES = nx.to_pandas_edgelist(GRAPH)
RANKER = {"task": "link"}
ENCODER = {"task": "link", "model": "hkn", "epochs": 3, "hidden": 4, "share": 0.5}
HEURISTIC = {"task": "link", "model": "heuristic"}


def links_of(run, *parts):
    rows = run.predictions.query("run == 0 and target == '1' and split in @parts")
    return rows[["source_id", "target_id"]].set_axis(["source", "target"], axis=1)


def purchases():
    """Users and items share their numbers. A user buys within one of five tastes."""
    pairs = np.argwhere(
        (np.arange(60)[:, None] % 5 == np.arange(50) // 10) & (np.random.RandomState(0).rand(60, 50) < 0.6)
    )
    return pd.DataFrame(pairs, columns=["user", "item"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return hyperform.load(hyperform.fit(out=tmp_path_factory.mktemp("links"), edges=EDGES, metric="mrr", **RANKER).path)


def test_the_stored_ranking_follows_from_the_scores_of_all_pairs(saved):
    graph = {"nodes": pd.DataFrame({"id": list(GRAPH)}), "edges": links_of(saved, "train")}
    pairs = graph["nodes"].merge(graph["nodes"], "cross").set_axis(["source", "target"], axis=1)
    scores = saved.predict(**graph, pairs=pairs).pivot_table("score", "source_id", "target_id")
    ranks = [
        1 + sum(scores.loc[source, other] > scores.loc[source, target] for other in nx.non_neighbors(GRAPH, source))
        for pair in links_of(saved, "test").to_numpy()
        for source, target in (pair, pair[::-1])
    ]
    assert saved.metrics["test"][0] == pytest.approx(np.mean(1 / np.array(ranks)), abs=0.005)
    assert saved.metrics["test"][0] > saved.metrics["heuristic"]["scores"]["mrr"]["test"][0] > 0.4


def test_the_console_and_the_report_lead_with_the_ranking(saved, reports):
    name = saved.metrics["heuristic"]["name"][0]
    assert "hits@10" in str(saved).splitlines()[0]
    assert name in str(saved).splitlines()[1]
    page = saved.report().read_text("utf-8")
    assert page.index("<h2>Ranking") < page.index(name) < page.index("<h2>Against random pairs")


def test_the_heuristic_beside_a_run_is_the_model_heuristic(saved, tmp_path, reports):
    run = hyperform.load(hyperform.fit(edges=EDGES, metric="mrr", out=tmp_path / "run", **HEURISTIC).path)
    assert run.metrics["heuristic"] == saved.metrics["heuristic"]
    assert run.metrics["test"] == saved.metrics["heuristic"]["scores"]["mrr"]["test"]
    others = [
        hyperform.fit(edges=EDGES, metric="mrr", heuristic=name, **HEURISTIC) for name in ("paths", "adamic-adar")
    ]
    assert run.metrics["val"][0] >= max(other.metrics["val"][0] for other in others)


def test_a_recommendation_says_why(saved):
    for row in saved.predict(edges=EDGES, top=2).itertuples():
        common = nx.common_neighbors(GRAPH, row.source_id, row.target_id)
        assert row.common_neighbours == len(common)
        named = row.via.split("; ") if row.via else []
        assert set(named) <= common
        assert [GRAPH.degree[node] for node in named] == sorted(GRAPH.degree[node] for node in common)[:3]


def test_candidates_find_the_best_links_without_comparing_all(saved, monkeypatch):
    exact = saved.predict(edges=EDGES, top=3)
    for name, value in {"_EXACT_UP_TO": 0, "_PROPOSED": 12, "_NEAREST": 4, "_POPULAR": 2}.items():
        monkeypatch.setattr(top, name, value)
    found = saved.predict(edges=EDGES, top=3)
    assert len(found) == len(exact)
    assert not any(GRAPH.has_edge(*pair) for pair in found[["source_id", "target_id"]].to_numpy())
    assert len(found.merge(exact, on=["source_id", "target_id"])) > 0.95 * len(exact)


def test_probabilities_are_for_the_stated_rate(saved):
    val = saved.predictions.query("split == 'val'")
    assert val.p_1.mean() == pytest.approx(0.5, abs=0.02)
    assert (saved.predictions.query("split == 'train' and target == '1'").prediction == "1").all()
    even, rare = (
        hyperform.fit(edges=EDGES, link_rate=rate, **HEURISTIC).predictions.query("split == 'test'")
        for rate in (0.5, 0.1)
    )
    assert (rare.p_1 / rare.p_0).tolist() == pytest.approx((even.p_1 / even.p_0 / 9).tolist())


def test_no_link_sees_itself_in_the_examples_of_the_ranker():
    graph = read_as("link", edges=EDGES)
    lists = examples.training_lists(LinkGraph(graph), ease_penalty=0)
    # A link is a positive from both ends, and in both halves of a list.
    # The first feature is the logarithm of the walks of one step, plus a floor.
    assert (len(lists.positives), lists.positives[:, 0].max()) == (4 * len(EDGES), pytest.approx(np.log(1e-4)))


@pytest.mark.parametrize("options", [RANKER, ENCODER])
def test_direction_is_learned(options):
    """Every link leads from a lesser node to a greater."""
    edges = nx.to_pandas_edgelist(nx.DiGraph((a, b) for a in range(80) for b in range(a + 1, min(80, a + 7))))
    run = hyperform.fit(edges=edges, directed=True, **options)
    test, graph = links_of(run, "test"), links_of(run, "train")
    along, against = (
        run.predict(edges=graph, pairs=test.set_axis(names, axis=1)) for names in (test.columns, test.columns[::-1])
    )
    assert (along.score > against.score).mean() > 0.9


@pytest.mark.parametrize("options", [RANKER, HEURISTIC, HEURISTIC | {"heuristic": "ease"}, ENCODER])
def test_only_items_are_recommended_to_users(options, tmp_path):
    edges = purchases()
    run = hyperform.load(hyperform.fit(edges=edges, bipartite=True, out=tmp_path / "run", **options).path)
    assert run.predictions.target_id.astype(int).max() < 50
    assert len(links_of(run, "train", "val", "test")) == len(edges)
    found = run.predict(edges=edges, top=1)[["source_id", "target_id"]].astype(int).set_axis(edges.columns, axis=1)
    assert found.user.tolist() == list(range(60))
    assert found.merge(edges).empty
    assert options is ENCODER or (found.user % 5 == found.item // 10).mean() > 0.9
    asked = run.predict(edges=edges, pairs=pd.DataFrame({"item": [1], "user": [7]}))
    assert (asked.source_id[0], asked.target_id[0]) == ("7", "1")
    assert "'55' is not a target" in run.predict(edges=edges, pairs=pd.DataFrame({"user": [55], "item": [55]})).error[0]
    if options is ENCODER:
        assert run.embed(edges=edges).side.value_counts().to_dict() == {"source": 60, "target": 50}


def test_a_split_by_time_shows_nothing_of_the_future():
    order = EDGES.sample(frac=1, random_state=0).assign(when=pd.date_range("2024", periods=len(EDGES), freq="h"))
    repeats = order[:50].assign(when=order.when.max())
    edges = pd.concat([repeats, order])
    run = hyperform.fit(edges=edges, time_column="when", heuristic="common-neighbours", **HEURISTIC)
    for part, earlier_parts, share in (("val", ["train"], 0.85), ("test", ["train", "val"], 0.9)):
        count = len(links_of(run, *earlier_parts))
        assert count == pytest.approx(share * len(EDGES), abs=1)
        earlier = nx.from_pandas_edgelist(order[:count])
        earlier.add_nodes_from(GRAPH)
        rows = run.predictions[run.predictions.split == part]
        pairs = zip(rows.source_id, rows.target_id, strict=True)
        assert rows.score.tolist() == [len(nx.common_neighbors(earlier, *pair)) for pair in pairs]
    run = hyperform.fit(edges=order, time_column="when", refit=True, **RANKER)
    assert len(run.predict(edges=order, top=1)) == len(GRAPH)
    with pytest.raises(InputError, match="no column 'when'"):
        run.predict(edges=EDGES)


@pytest.mark.parametrize("parts", [["train"] * 8 + ["val", "test"], ["train"] * 9 + ["test"]])
def test_the_users_own_split(parts):
    edges = EDGES.assign(part=np.resize(parts, len(EDGES)))
    run = hyperform.fit(edges=edges, split_column="part", heuristic="common-neighbours", **HEURISTIC)
    test = run.predictions.query("split == 'test' and target == '1'")
    assert (
        nx.Graph(test[["source_id", "target_id"]].to_numpy().tolist()).edges
        == nx.from_pandas_edgelist(edges.query("part == 'test'")).edges
    )
    known = nx.from_pandas_edgelist(edges.query("part == 'train'"))
    known.add_nodes_from(GRAPH)
    assert test.score.tolist() == [
        len(nx.common_neighbors(known, *pair)) for pair in zip(test.source_id, test.target_id, strict=True)
    ]


@pytest.mark.parametrize(
    ("edges", "note"),
    [
        (purchases(), "--bipartite"),
        (nx.to_pandas_edgelist(nx.convert_node_labels_to_integers(nx.grid_2d_graph(9, 9))), "--bipartite"),
        (nx.to_pandas_edgelist(nx.balanced_tree(3, 4)), "cuts nodes off"),
        (EDGES, None),
    ],
)
def test_warnings(edges, note):
    notes = [text for text in hyperform.inspect(edges=edges, task="link")["notes"] if "took" not in text]
    assert [note in text for text in notes] == [True] * bool(note)


def test_names_are_no_features():
    nodes = pd.DataFrame({"id": list(GRAPH), "name": [f"Dr {node}" for node in GRAPH]})
    plan = plan_of(nodes=nodes, edges=EDGES, **ENCODER)
    assert (bool(plan.problem.dataset.layout.nodes), plan.options.signatures) == (False, 64)


def test_compare_sets_a_model_against_the_heuristic():
    result = hyperform.compare(edges=EDGES, models="ranker,heuristic", splits=2, **RANKER)
    assert result.table.model.tolist() == ["ranker", "heuristic"]
    assert (result.table["hits@10"] > 0.8).all()
    assert "hits@10" in str(result)


def test_nodes_that_only_the_future_has_are_not_found():
    edges = pd.DataFrame(
        {"user": np.random.RandomState(0).randint(30, size=200), "item": [0, *range(199)], "t": range(200)}
    )
    run = hyperform.fit(edges=edges, bipartite=True, time_column="t", **RANKER)
    assert run.metrics["scores"]["recall@20"]["test"] == [0]


@pytest.mark.parametrize("moments", [3, 12])
def test_links_may_share_their_times(moments):
    edges = EDGES.sample(frac=1, random_state=0).assign(t=np.arange(len(EDGES)) * moments // len(EDGES))
    run, graph = hyperform.fit(edges=edges, time_column="t", **RANKER), {"nodes": pd.DataFrame({"id": list(GRAPH)})}
    assert run.metrics["scores"]["auroc"]["test"][0] > 0.8
    first, second = (run.predict(**graph, edges=own, top=1).score for own in (edges, edges[::-1]))
    assert first.tolist() == pytest.approx(second.tolist(), abs=1e-3)
    assert run.evaluate(edges=edges, pairs=edges[::9].assign(link=1))["scores"]["hits@10"] > 0.9


def test_a_test_row_of_a_training_link_adds_no_weight():
    edges = EDGES.assign(part=np.resize(["train"] * 9 + ["test"], len(EDGES)), weight=1)
    edges = pd.concat([edges, edges.query("part == 'train'").assign(part="test", weight=1000)])
    assert plan_of(edges=edges, split_column="part", task="link").problem.dataset.edge_weight.max() == 1


def test_a_link_that_is_listed_both_ways_is_one(saved):
    pairs = links_of(saved, "test").assign(link=1)
    both = pd.concat([pairs, pairs.rename(columns={"source": "target", "target": "source"})])
    assert saved.evaluate(edges=EDGES, pairs=both)["scores"] == saved.evaluate(edges=EDGES, pairs=pairs)["scores"]
    assert "leave out --directed" in str(hyperform.inspect(GRAPH, task="link", directed=True)["notes"])


def test_networkx_says_which_side_a_node_is_on():
    graph = nx.Graph()
    graph.add_nodes_from((node, {"bipartite": node % 2}) for node in range(6))
    graph.add_edges_from([(0, 1), (1, 2), (3, 4), (4, 5)])
    assert read_as("link", edges=graph, bipartite=True).sides.tolist() == [0, 1] * 3
