import csv
import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from hyperform.learners.auto import folds, learner, members
from hyperform.learners.defaults import DEFAULTS, Member
from hyperform.learners.registry import MODELS
from hyperform.learners.trees.boost import BoostedTrees
from tests.helpers import molecules, town, waves

NODES, EDGES = town(120)
QUICK = {
    "rkf": {"model": "rkf", "random_forms": 1024},
    "stump": {"model": "forest", "trees": 1, "leaf_size": 10**6},
    "nkf": {"model": "nkf", "epochs": 1, "forms": 1, "hidden": 2},
}
ON_NODES = {"mlp": {"model": "mlp", "epochs": 15, "share": 0.0, "bins": 0}, "boost": {"model": "boost", "trees": 5}}


def set_members(monkeypatch, kind, task, options):
    listed = {name: Member(values["model"], MODELS[task][values["model"]], values) for name, values in options.items()}
    monkeypatch.setitem(DEFAULTS, (kind, task), DEFAULTS[kind, task]._replace(members=listed))


def set_clock(monkeypatch, seconds_a_call):
    """Give auto a clock that moves on whenever it is read."""
    ticks = itertools.count()
    for module in (learner, members):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(ticks) * seconds_a_call))
    return ticks


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    set_members(monkeypatch, "paths", "graph", QUICK)
    set_members(monkeypatch, "nodes", "node", ON_NODES)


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


def test_with_minutes_it_keeps_its_time_and_says_what_it_skipped(monkeypatch, tmp_path):
    set_members(monkeypatch, "paths", "graph", QUICK | {"nkf": {"model": "nkf", "epochs": 10**6, "patience": 10**6}})
    ticks = set_clock(monkeypatch, 0.01)
    run = hyperform.fit(paths=waves(30, 8), model="auto", minutes=0.01, out=tmp_path)
    assert [row["skipped"] for row in run.metrics["leaderboard"][0]] == ["", "", "it would not finish in time"]
    assert next(ticks) < 70


def test_without_minutes_a_slow_machine_gives_the_same_result_and_costly_members_are_skipped(monkeypatch):
    endless = {"model": "nkf", "epochs": 10**6, "patience": 10**6}
    set_members(monkeypatch, "paths", "graph", {"endless": endless} | QUICK)
    runs = []
    for seconds_a_call in (0, 3600):
        set_clock(monkeypatch, seconds_a_call)
        runs.append(hyperform.fit(paths=waves(30, 8), model="auto"))
    pd.testing.assert_frame_equal(runs[0].predictions, runs[1].predictions)
    *fitted, last = runs[1].metrics["leaderboard"][0]
    assert not any(row["skipped"] for row in fitted)
    assert (last["model"], "--minutes can allow" in last["skipped"]) == ("endless", True)


def test_it_is_the_default_for_molecules_and_passes_options_to_the_members_that_have_them(monkeypatch):
    set_members(
        monkeypatch, "molecules", "graph", {"hkn": {"model": "hkn", "epochs": 60}, "forest": {"model": "forest"}}
    )
    fitted, load_or_fit = {}, members.MemberFitter.load_or_fit

    def recorded(fitter, name, options, *rest):
        fitted[name] = options.to_json()
        return load_or_fit(fitter, name, options, *rest)

    monkeypatch.setattr(members.MemberFitter, "load_or_fit", recorded)
    run = hyperform.fit(molecules=molecules(), target="size", epochs=1, trees=2, refit=True)
    assert run.metrics["model"] == "auto"
    assert (fitted["hkn"]["epochs"], fitted["forest"]["trees"], "epochs" in fitted["forest"]) == (1, 2, False)
    assert np.isfinite(run.predict(molecules=molecules()).high).all()
    with pytest.raises(InputError, match="--random-forms does not apply to the model auto"):
        hyperform.fit(molecules=molecules(), target="size", random_forms=8)


def test_it_resumes_after_the_last_model_that_it_finished(tmp_path, monkeypatch):
    options, attempt, tried = {"paths": waves(40, 8), "model": "auto"}, members.MemberFitter._attempt, []
    whole = hyperform.fit(**options)

    def stopping(fitter, name, *rest):
        tried.append(name)
        if len(tried) == 2:
            raise KeyboardInterrupt
        return attempt(fitter, name, *rest)

    monkeypatch.setattr(members.MemberFitter, "_attempt", stopping)
    with pytest.raises(KeyboardInterrupt):
        hyperform.fit(**options, out=tmp_path)
    with pytest.raises(InputError, match="--resume"):
        hyperform.load(tmp_path)
    resumed = hyperform.fit(**options, out=tmp_path, resume=True)
    assert (tried.count(tried[0]), len(tried)) == (1, 4)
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


def test_with_enough_borrowed_validation_items_there_is_one_fold_and_they_are_learned_too(monkeypatch):
    monkeypatch.setattr(folds, "ENOUGH_HELD_OUT", 10)
    cases, rates = waves(70, 16)
    run = hyperform.fit(paths=(cases[:50], rates[:50]), test_paths=(cases[50:], rates[50:]), model="auto")
    val = run.predictions.query("split == 'val'")
    seen = run.predict(paths=cases).prediction[val.index]
    assert (seen - val.target).abs().mean() < (val.prediction - val.target).abs().mean() / 2
    # Five items calibrate, which are too few for 90%.
    assert np.isinf(run.predictions.high).all()


def test_coverage_is_true_when_a_class_name_contains_the_separator():
    names = {"Oslo": "a", "Lima": "b", "São Paulo": "a|b"}
    run = hyperform.fit(nodes=NODES.replace(names), edges=EDGES, target="city", model="auto", coverage=0.3)
    test = run.predictions.query("split == 'test'")
    sets = [next(csv.reader([text], delimiter="|")) for text in test.set]
    assert all(prediction in classes for prediction, classes in zip(test.prediction, sets, strict=True))
    covered = np.mean([label in classes for label, classes in zip(test.target, sets, strict=True)])
    assert run.metrics["coverage"][0]["test"] == covered < 0.7


def test_the_items_that_calibrate_do_not_stop_any_training(monkeypatch):
    stopping, fit = set(), BoostedTrees.fit

    def watched(options, data, train, val, monitor):
        stopping.update(val)
        return fit(options, data, train, val, monitor)

    monkeypatch.setattr(BoostedTrees, "fit", watched)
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


@pytest.mark.parametrize("target", [["furan"], ["size", "only_furans"]])
def test_a_class_or_a_target_may_lie_in_one_scaffold(target):
    table = molecules().assign(part=np.resize(["train", "train", "val", "test", "train", "train"], 60))
    is_furan = table.ring == "c1ccoc1"
    table = table.assign(furan=np.where(is_furan, "yes", "no"), only_furans=table["size"].where(is_furan))
    options = {"split_column": "part", "group_column": "ring", "split": "published", "epochs": 1, "trees": 2}
    run = hyperform.fit(molecules=table, target=target, **options, random_forms=32)
    assert not any(row["skipped"] for row in run.metrics["leaderboard"][0])
    assert run.predictions.prediction.notna().all()
