"""The default metric of links, the degree baseline beside it, and the sizes of the split."""

import json
import tomllib

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform.workflows.tune import pruning

REGULAR = nx.to_pandas_edgelist(nx.random_regular_graph(4, 400, seed=0))
SMALL = nx.to_pandas_edgelist(nx.random_geometric_graph(60, 0.25, seed=0))
QUICK = {"task": "link", "model": "hkn", "epochs": 1, "hidden": 4, "share": 0.5}
HEURISTIC = {"task": "link", "model": "heuristic"}


def test_on_a_random_regular_graph_the_model_has_no_lead_over_the_degree_baseline():
    run = hyperform.fit(edges=REGULAR, task="link")
    assert run.metrics["metric"] == "mrr"
    model, baseline = run.metrics["scores"], run.metrics["degree_baseline"]["scores"]
    for name, tolerance in {"auroc": 0.03, "mrr": 0.025, "recall@20": 0.08}.items():
        assert model[name]["test"][0] < baseline[name]["test"][0] + tolerance
    assert min(model["auroc"]["test"][0], baseline["auroc"]["test"][0]) > 0.8
    mrr, heuristic = baseline["mrr"]["test"][0], run.metrics["heuristic"]["scores"]["mrr"]["test"][0]
    assert str(run).splitlines()[-1] == (
        f"ranker: test mrr {run.metrics['test_mean']:.4f} (best heuristic {heuristic:.4f}, degree baseline {mrr:.4f})"
    )


@pytest.mark.parametrize("kind", [None, "directed", "bipartite"])
def test_the_heuristic_learns_that_held_out_links_join_nodes_of_low_degree(kind):
    random = np.random.default_rng(0)
    ends = [(source, target) for _ in range(4) for source, target in enumerate(random.permutation(400))]
    edges = pd.DataFrame(ends, columns=["source", "target"]) if kind else REGULAR
    run = hyperform.fit(edges=edges, metric="auroc", **HEURISTIC, **({kind: True} if kind else {}))
    assert run.metrics["test_mean"] > 0.8
    assert run.metrics["heuristic"]["name"] == ["degrees"]
    assert str(run).endswith(
        f"test auroc {run.metrics['test_mean']:.4f} (degree baseline {run.metrics['test_mean']:.4f})"
    )


def test_the_degree_baseline_also_learns_that_hubs_attract_links():
    edges = nx.to_pandas_edgelist(nx.barabasi_albert_graph(400, 4, seed=0))
    metrics = hyperform.fit(edges=edges, **HEURISTIC).metrics
    assert metrics["degree_baseline"]["scores"]["mrr"]["test"][0] > 0.04  # Chance is about 0.017.


def test_compare_goes_by_a_ranking_metric():
    result = hyperform.compare(edges=SMALL, models="hkn,heuristic", splits=2, **QUICK | {"model": None})
    assert result.heading.startswith("mrr")
    assert result.table.test.tolist() == pytest.approx(result.table.mrr.tolist())


@pytest.mark.parametrize(("given", "metric"), [(None, "mrr"), ("auroc", "auroc")])
def test_a_study_chooses_and_prunes_by_its_own_metric_only(tmp_path, monkeypatch, given, metric):
    watched = []
    monkeypatch.setattr(pruning.Pruner, "after_epoch", lambda self, epoch: watched.append(epoch))
    options = QUICK | {"edges": SMALL, "out": tmp_path}
    assert hyperform.tune(trials=1, metric=given, **options)["metric"] == metric
    hyperform.tune(trials=2, **options)
    assert tomllib.loads((tmp_path / "best.toml").read_text())["metric"] == metric
    assert bool(watched) == (metric == "auroc")


def test_the_ranker_is_tuned_and_its_best_settings_train(tmp_path):
    best = hyperform.tune(edges=SMALL, task="link", model="ranker", trials=2, out=tmp_path)
    assert {"lr", "weight_decay"} <= best.keys()
    assert hyperform.fit(edges=SMALL, config=tmp_path / "best.toml").metrics["model"] == "ranker"


def test_the_report_counts_links_and_judges_by_the_best_baseline(tmp_path, reports):
    run = hyperform.fit(edges=REGULAR, heuristic="common-neighbours", out=tmp_path / "run", **HEURISTIC)
    page = (run.path / "report.html").read_text("utf-8")
    assert "680 training, 40 validation and 80 test links." in page
    assert "The model does no better than the degree baseline by mrr." in page
    assert "<th>Test<th>Best heuristic<th>Degree baseline" in page


def test_reproduce_keeps_the_metric_of_the_paper(tmp_path):
    hyperform.reproduce("links", tmp_path, quick=True, rows="gcn")
    assert [json.loads(cell.read_text())["metric"] for cell in tmp_path.rglob("cells/*")] == ["auroc"]


def test_the_sizes_of_the_split_count_each_link_once():
    both_ways = pd.concat([REGULAR, REGULAR.rename(columns={"source": "target", "target": "source"})])
    assert hyperform.inspect(edges=both_ways, task="link")["parts"] == {"train": 680, "val": 40, "test": 80}
