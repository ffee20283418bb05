import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import hyperform
from hyperform import InputError
from hyperform.geometry import PoincareBall
from hyperform.models import HKN
from hyperform.tasks.links import ranking
from tests.helpers import plan_of

GRAPH = networkx.random_geometric_graph(150, 0.15, seed=0)
NODES = pd.DataFrame([(f"n{node}", *place) for node, place in GRAPH.nodes("pos")], columns=["id", "x", "y"])
EDGES = networkx.to_pandas_edgelist(GRAPH).map("n{}".format)
TABLES = {"nodes": NODES, "edges": EDGES}
RANKER = {"task": "link", "metric": "auroc"}
QUICK = {"task": "link", "model": "hkn", "metric": "auroc", "epochs": 15, "hidden": 8, "share": 0.5}


def pairs_of(rows):
    return set(map(frozenset, zip(rows.iloc[:, 0], rows.iloc[:, 1], strict=True)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return hyperform.load(hyperform.fit(out=tmp_path_factory.mktemp("links"), splits=2, **TABLES, **RANKER).path)


def test_the_parts_and_the_scores(saved):
    rows = saved.predictions.query("run == 0")
    assert list(rows.columns[:7]) == ["run", "id", "source_id", "target_id", "split", "target", "prediction"]
    linked = rows.query("target == '1'")
    assert pairs_of(linked[["source_id", "target_id"]]) == pairs_of(EDGES)
    assert len(pairs_of(rows[["source_id", "target_id"]])) == len(rows) == 2 * len(EDGES)
    shares = linked.split.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"train": 0.85, "val": 0.05, "test": 0.1}, abs=0.005)
    test = rows.query("split == 'test'")
    assert saved.metrics["test"][0] == metrics.roc_auc_score(test.target == "1", test.p_1) > 0.95
    assert saved.metrics["scores"]["average_precision"]["test"][0] == metrics.average_precision_score(
        test.target == "1", test.p_1
    )


@pytest.mark.parametrize("hide", [0, 0.25])
def test_no_held_out_link_reaches_the_encoder(monkeypatch, hide):
    """The file lists links in both directions and twice, with weights, and the features are the degrees."""
    shown, embed = [], HKN.embed
    monkeypatch.setattr(HKN, "embed", lambda self, *graph: shown.append(graph) or embed(self, *graph))
    edges = pd.concat([EDGES, EDGES, EDGES.rename(columns={"source": "target", "target": "source"})]).assign(weight=2)
    run = hyperform.fit(nodes=NODES[["id"]], edges=edges, hide=hide, **QUICK | {"epochs": 2})
    trained = run.predictions.query("split == 'train' and target == '1'")[["source_id", "target_id"]]
    seen = [pairs_of(pd.DataFrame(NODES.id.to_numpy()[graph[1].T])) for graph in shown]
    assert set.union(*seen) == pairs_of(trained) < pairs_of(EDGES)
    assert min(map(len, seen)) == pytest.approx((1 - hide) * len(trained), abs=1)
    features = shown[0][0]
    run.predict(nodes=NODES[["id"]], edges=trained.assign(weight=2), top=1)
    assert shown[-1][0].equal(features)


def test_a_random_graph_cannot_be_predicted():
    edges = networkx.to_pandas_edgelist(networkx.gnm_random_graph(600, 6000, seed=0))
    assert hyperform.fit(edges=edges, **RANKER).metrics["test_mean"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("options", [{}, {"model": "hkn", "epochs": 15, "share": 0.95}])
def test_without_features_communities_are_found(options):
    edges = networkx.to_pandas_edgelist(networkx.planted_partition_graph(12, 15, 0.5, 0.002, seed=0))
    run = hyperform.fit(edges=edges[["source", "target"]], task="link", **options)
    assert run.metrics["scores"]["auroc"]["test"][0] > 0.9


# skn sees only relative positions, and so forgets much of where a node is.
@pytest.mark.parametrize(
    ("options", "floor"),
    [
        ({"decoder": "margin"}, 0.9),
        ({"decoder": "ranker"}, 0.9),
        ({"fanout": 5, "batch_size": 200}, 0.9),
        ({"model": "gcn"}, 0.9),
        ({"model": "skn", "share": None}, 0.6),
    ],
)
def test_other_decoders_and_encoders_learn(options, floor):
    assert hyperform.fit(**TABLES, **QUICK | options).metrics["test_mean"] > floor


@pytest.mark.parametrize("ensemble", [False, True])
def test_the_top_links_are_the_best_of_all_new_pairs(saved, monkeypatch, ensemble):
    monkeypatch.setattr(ranking, "PAIRS_PER_CHUNK", 1000)
    new = networkx.to_pandas_edgelist(networkx.complement(GRAPH).to_directed()).map("n{}".format)
    scored = saved.predict(**TABLES, pairs=new, ensemble=ensemble).sort_values("score", ascending=False)
    top = saved.predict(**TABLES, top=3, ensemble=ensemble)
    assert top.source_id.tolist() == NODES.id.repeat(3).tolist()
    assert (
        top.groupby("source_id")
        .target_id.agg(list)
        .equals(scored.groupby("source_id").head(3).groupby("source_id").target_id.agg(list))
    )
    assert len(saved.predict(**TABLES, top=10**9)) == len(new)


def test_a_links_probability_follows_from_the_embedding():
    saved = hyperform.fit(**TABLES, **QUICK)
    pairs = pd.DataFrame({"source": ["n3", "n9", "nobody", "n3"], "target": ["n9", "n3", "n1", "n4"]})
    rows, network = saved.predict(**TABLES, pairs=pairs), saved.networks[0]
    points = torch.tensor(saved.embed(**TABLES, manifold="poincare").drop(columns="id").to_numpy())
    logits = (network.r - PoincareBall().dist(points[3], points[[9, 9, 4]]) ** 2) / network.log_t.exp()
    assert rows.p_1[[0, 1, 3]].tolist() == pytest.approx(logits.sigmoid().tolist(), rel=1e-4)
    assert rows.distance[3] == pytest.approx(float(PoincareBall().dist(points[3], points[4])), rel=1e-4)
    assert rows.error.notna().tolist() == rows.p_1.isna().tolist() == [False, False, True, False]
    assert "'nobody' is not a node" in rows.error[2]


def test_evaluate_hides_the_links_that_it_scores(saved):
    rows = saved.predictions.query("run == 0 and split != 'train'")
    pairs = rows[["target_id", "source_id", "target"]].set_axis(["from", "to", "link"], axis=1)
    result = saved.evaluate(**TABLES, pairs=pairs)
    assert result["new_items"] == (rows.split == "test").sum()
    assert result["new_scores"]["auroc"] == pytest.approx(saved.metrics["test"][0])
    assert 0.5 < result["scores"]["mrr"] < result["scores"]["hits@10"]
    with pytest.raises(InputError, match="'2' is neither"):
        saved.evaluate(**TABLES, pairs=pairs.assign(link=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"directed": True, "decoder": "margin"}, "no direction"),
        ({"time_column": "source", "split_column": "target"}, "one of them"),
        ({"bipartite": True}, "both a source and a target"),
        ({"task": "node", "target": "x", "time_column": "source"}, "--task link"),
        ({"target": "x"}, "--target does not apply to links"),
        ({"model": "forest"}, "forest is for the task node or graph"),
        ({"distance_weight": 1}, "is for --decoder ranker"),
        ({"model": "ranker"}, "--epochs does not apply"),
        ({"heuristic": "ease"}, "needs --bipartite or --directed"),
        ({"balance": True}, "--balance does not apply"),
        ({"edges": EDGES[:19]}, "needs 20 of each"),
        ({"edges": None}, "needs --edges"),
        ({"split": "scaffold"}, "is for molecules"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        hyperform.fit(**TABLES | QUICK | options)


def test_the_default_model_is_the_ranker_and_has_no_points(saved):
    assert (saved.metrics["model"], len(saved.history)) == ("ranker", 0)
    assert "distance" not in saved.predict(**TABLES, top=1)
    for command in (lambda: saved.embed(**TABLES), lambda: saved.nearest("n1"), saved.explore):
        with pytest.raises(InputError, match="train with --model hkn"):
            command()


@pytest.mark.parametrize(
    "options",
    [RANKER, RANKER | {"model": "heuristic"}, QUICK | {"epochs": 2}, QUICK | {"epochs": 2, "decoder": "ranker"}],
)
def test_a_refitted_ensemble_predicts_the_same_after_loading(options, tmp_path):
    run = hyperform.fit(**TABLES, **options, ensemble=2, refit=True, out=tmp_path / "run")
    assert run.metrics["test_mean"] > 0.8
    for number in (0, None):
        loaded = hyperform.load(run.path).predict(**TABLES, top=2, run=number)
        pd.testing.assert_frame_equal(loaded, run.predict(**TABLES, top=2, run=number))


def test_the_ensemble_of_the_splits_has_their_mean_probability(saved):
    pairs = pd.DataFrame({"source": NODES.id[:20].to_numpy(), "target": NODES.id[20:40].to_numpy()})
    of_splits = [saved.predict(**TABLES, pairs=pairs, run=number).p_1 for number in (0, 1)]
    assert saved.predict(**TABLES, pairs=pairs, ensemble=True).p_1.to_numpy() == pytest.approx(np.mean(of_splits, 0))


def test_pairs_of_unknown_nodes_alone_keep_their_rows(saved):
    rows = saved.predict(**TABLES, pairs=pd.DataFrame({"source": ["nobody"], "target": ["n1"]}))
    assert rows.p_1.isna().tolist() == rows.error.notna().tolist() == [True]


def test_an_id_that_may_have_been_rounded_is_refused_in_pairs(saved):
    with pytest.raises(InputError, match="may have lost digits"):
        saved.predict(**TABLES, pairs=pd.DataFrame({"source": ["1.2345678901234567e+18"], "target": ["n1"]}))


@pytest.mark.parametrize("layout", [{}, {"directed": True}, {"bipartite": True}])
@pytest.mark.parametrize("model", ["ranker", "heuristic", "hkn", "gcn"])
def test_passing_an_option_at_its_default_changes_nothing(model, layout):
    base = {"edges": EDGES, "task": "link", "model": model, **layout}
    defaults = plan_of(**base).options.to_json()
    for name, value in defaults.items():
        assert plan_of(**base | {name: value}).options.to_json() == defaults, name


def test_disease_is_for_links(data_root):
    run = hyperform.fit("disease", data_root=data_root, model="heuristic")
    assert (run.metrics["task"], np.sum(run.predictions.target == "1")) == ("link", 2664)
