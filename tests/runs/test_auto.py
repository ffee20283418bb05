import csv
import time

import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from hyperform.data.kinds.graphs import Nodes
from hyperform.data.kinds.paths import Paths
from hyperform.runs import auto, fitting
from tests.helpers import town, waves

NODES, EDGES = town(120)
QUICK = {
    "rkf": {"model": "rkf", "random_forms": 1024},
    "stump": {"model": "forest", "trees": 1, "leaf_size": 10**6},
    "nkf": {"model": "nkf", "epochs": 1, "forms": 1, "hidden": 2},
}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(Paths, "portfolio", QUICK)
    on_nodes = {"mlp": {"model": "mlp", "epochs": 15, "share": 0.0, "bins": 0}, "boost": {"model": "boost", "trees": 5}}
    monkeypatch.setattr(Nodes, "portfolio", on_nodes)


def test_the_weights_follow_held_out_errors_and_intervals_cover(tmp_path, reports):
    cases, rates = waves(900, 16)
    run = hyperform.fit(
        paths=(cases[:300], rates[:300]),
        test_paths=(cases[300:], rates[300:]),
        model="auto",
        coverage=0.8,
        out=tmp_path,
    )
    board = pd.DataFrame(run.metrics["leaderboard"][0]).set_index("model")
    assert board.weight["rkf"] > 0.9
    assert board.score["stump"] == pytest.approx(rates[:300].std(), rel=0.03)
    rows = hyperform.load(tmp_path).predict(paths=cases[300:])
    assert rows.prediction.tolist() == pytest.approx(run.predictions.prediction[300:].tolist())
    assert run.metrics["coverage"][0]["test"] == np.mean((rows.low <= rates[300:]) & (rates[300:] <= rows.high))
    assert run.metrics["coverage"][0]["test"] == pytest.approx(0.8, abs=0.07)
    assert run.metrics["val"][0] > 0.7 * run.metrics["test_mean"]
    assert "promise 80%" in repr(run)
    assert 'id="leaderboard"' in (tmp_path / "report.html").read_text("utf-8")
    assert len(run.embed(paths=cases[:2])) == len(run.nearest("0", 2)) == 2


def test_no_test_label_touches_anything_and_a_set_holds_the_prediction(tmp_path):
    nodes = NODES.assign(part=np.resize(["train", "train", "val", "test", "train"], 120))
    other = nodes.assign(city=nodes.city.mask(nodes.part == "test", "Rome"))
    options = {"edges": EDGES, "target": "city", "split_column": "part", "model": "auto"}
    hyperform.fit(nodes=other, out=tmp_path, **options)
    rows = hyperform.fit(nodes=nodes, **options).predict(nodes=nodes, edges=EDGES)
    pd.testing.assert_frame_equal(hyperform.load(tmp_path).predict(nodes=nodes, edges=EDGES), rows)
    assert all(own in listed.split("|") for own, listed in zip(rows.prediction, rows.set, strict=True))
    # The cities are random, so nine in ten can be covered only by naming most of them.
    assert rows.set.str.count(r"\|").mean() > 1


def test_it_keeps_its_time_and_says_what_it_skipped(monkeypatch):
    monkeypatch.setattr(
        Paths, "portfolio", QUICK | {"nkf": {"model": "nkf", "epochs": 10**6, "patience": 10**6}, "last": QUICK["rkf"]}
    )
    clock = iter(np.arange(10**6) / 100)
    monkeypatch.setattr(auto, "time", type(time)("time"))
    auto.time.monotonic = lambda: next(clock)
    run = hyperform.fit(paths=waves(30, 8), model="auto", minutes=0.01)
    assert [row["skipped"] for row in run.metrics["leaderboard"][0]][:3] == ["", "", "it would not finish in time"]
    assert next(clock) < 0.7


def test_it_resumes_after_the_last_model_that_it_finished(tmp_path, monkeypatch):
    options, attempt, tried = {"paths": waves(40, 8), "model": "auto"}, auto._Search.attempt, []
    whole = hyperform.fit(**options)

    def stopping(search, name, *rest):
        tried.append(name)
        if tried == ["rkf", "stump"]:
            raise KeyboardInterrupt
        return attempt(search, name, *rest)

    monkeypatch.setattr(auto._Search, "attempt", stopping)
    with pytest.raises(KeyboardInterrupt):
        hyperform.fit(**options, out=tmp_path)
    with pytest.raises(InputError, match="--resume"):
        hyperform.load(tmp_path)
    resumed = hyperform.fit(**options, out=tmp_path, resume=True)
    assert tried[:4] == ["rkf", "stump", "stump", "nkf"]
    pd.testing.assert_frame_equal(resumed.predictions, whole.predictions)


def test_compare_resumes_and_takes_more_models(tmp_path, monkeypatch):
    nodes = NODES.assign(part=np.resize(["train", "train", "val", "test", "train"], 120))
    options = {"nodes": nodes, "edges": EDGES, "target": "club", "split_column": "part", "splits": 2, "trees": 3}
    whole = hyperform.compare(models="forest,boost,mlp", epochs=2, **options).table
    hyperform.compare(models="forest,boost", out=tmp_path, **options)
    written = (tmp_path / "forest" / "config.json").stat().st_mtime_ns
    again = hyperform.compare(models="forest,boost,mlp", epochs=2, out=tmp_path, resume=True, **options)
    pd.testing.assert_frame_equal(again.table.drop(columns="seconds"), whole.drop(columns="seconds"))
    assert ((tmp_path / "forest" / "config.json").stat().st_mtime_ns, "nan" in repr(again)) == (written, False)
    with pytest.raises(InputError, match="began with --trees 3"):
        hyperform.compare(models="forest,boost", out=tmp_path, resume=True, **options | {"trees": 4})
    with pytest.raises(InputError, match="began with --halve-every 1"):  # noqa: PT012
        for given in ({"halve_every": 1}, {}):
            hyperform.compare(models="forest,gcn", epochs=1, out=tmp_path, resume=True, **options, **given)


def test_enough_validation_items_need_no_folds_and_are_learned_too(monkeypatch):
    monkeypatch.setattr(auto, "_ENOUGH", 10)
    sizes, fit, (cases, rates) = [], fitting.fit_predictor, waves(70, 8)
    monkeypatch.setattr(fitting, "fit_predictor", lambda *given: sizes.append(len(given[1])) or fit(*given))
    hyperform.fit(paths=(cases[:50], rates[:50]), test_paths=(cases[50:], rates[50:]), model="auto")
    assert sizes[1:] == [40, 50, 40, 50, 40]


def test_coverage_is_true_when_a_class_name_contains_the_separator():
    names = {"Oslo": "a", "Lima": "b", "São Paulo": "a|b"}
    run = hyperform.fit(nodes=NODES.replace(names), edges=EDGES, target="city", model="auto", coverage=0.3)
    test = run.predictions.query("split == 'test'")
    sets = [next(csv.reader([text], delimiter="|")) for text in test.set]
    assert all(prediction in classes for prediction, classes in zip(test.prediction, sets, strict=True))
    covered = np.mean([label in classes for label, classes in zip(test.target, sets, strict=True)])
    assert run.metrics["coverage"][0]["test"] == covered < 0.7


def test_the_items_that_calibrate_do_not_stop_any_training(monkeypatch):
    stopping, fit = set(), fitting.fit_predictor

    def watched(dataset, train, val, settings, *rest):
        stopping.update(val if settings.recipe.name != "auto" else [])
        return fit(dataset, train, val, settings, *rest)

    monkeypatch.setattr(fitting, "fit_predictor", watched)
    # A coverage of 0.985 needs 66 calibration items, and half of the 96 held-out items cannot give it.
    rows = hyperform.fit(nodes=NODES, edges=EDGES, target="age", model="auto", coverage=0.985).predictions
    assert len(stopping) == pytest.approx(48, abs=3)
    assert np.isinf(rows.high).all()


def test_a_class_that_only_one_held_out_item_has_is_known_to_every_model():
    nodes = NODES.assign(part=np.resize(["train", "train", "val", "test", "train"], 120))
    nodes.loc[[2, 7, 12, 17], "club"] = ["go", "polo", "judo", "golf"]
    run = hyperform.fit(nodes=nodes, edges=EDGES, target="club", split_column="part", model="auto")
    np.testing.assert_allclose(run.predictions.filter(like="p_").sum(axis=1), 1)
    assert run.metrics["test_mean"] > 0.9
