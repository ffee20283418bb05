import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hyperform
from hyperform import InputError
from hyperform.learners.network import options as network_options
from hyperform.workflows.comparison import paired_interval
from hyperform.workflows.tune import search
from tests.helpers import town, trials_of

NODES, EDGES = town(100)
TOWN = {"nodes": NODES, "edges": EDGES, "target": "club"}
PARTS = {**TOWN, "nodes": NODES.assign(part=["train", "train", "train", "val", "test"] * 20), "split_column": "part"}


def test_the_interval_is_students_and_widens_for_shared_items():
    differences = np.array([0.02, 0.05, -0.01, 0.03, 0.01])
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_interval(differences, 0) == pytest.approx((low, high))
    assert np.ptp(paired_interval(differences, 0.6)) == pytest.approx(2 * (high - low))
    assert paired_interval(np.array([0.1]), 0, 0.01) == pytest.approx(stats.norm.interval(0.95, 0.1, 0.1))


def test_compare_says_when_a_baseline_wins(tmp_path):
    result = hyperform.compare(models="hkn,forest", out=tmp_path, epochs=1, lr=1e-6, trees=10, splits=20, **TOWN)
    ours, forest = (hyperform.load(tmp_path / name) for name in ("hkn", "forest"))
    assert ours.predictions.split.equals(forest.predictions.split)
    differences = np.subtract(forest.metrics["test"], ours.metrics["test"])
    row = pd.read_csv(tmp_path / "comparison.csv").iloc[1]
    assert (row.low, row.high) == pytest.approx(paired_interval(differences, 20 / 60))
    assert result.verdict[0] == f"The baseline forest beats hkn, by {differences.mean():.4f}."
    assert f"{ours.metrics['parameters']:,}" in str(result)


def test_lower_is_better_and_equal_models_are_noise(tmp_path):
    (tmp_path / "twin.toml").write_text('model = "forest"\nseed = 9\n')
    options = {**TOWN, "target": "age", "trees": 10, "epochs": 1, "lr": 1e-6}
    verdict = hyperform.compare(models=["forest", tmp_path / "twin.toml", "hkn"], **options).verdict
    assert verdict[0].endswith("twin is within noise.")
    assert verdict[1].startswith("The baseline forest beats hkn")
    assert "forest is best" in verdict[2]


def test_on_a_fixed_split_the_test_items_are_resampled(tmp_path):
    result = hyperform.compare(models="forest,mlp", out=tmp_path, splits=1, epochs=1, lr=1e-6, trees=10, **PARTS)
    forest, mlp = (hyperform.load(tmp_path / name).predictions.query("split == 'test'") for name in result.table.model)
    gains = (mlp.prediction == mlp.target).astype(int) - (forest.prediction == forest.target)
    reach = 1.96 * gains.std(ddof=0) / len(gains) ** 0.5
    assert result.table.high[1] - result.table.difference[1] == pytest.approx(reach, rel=0.15)
    assert reach > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "hkn"}, "two models or more"),
        ({"models": "hkn,hkn"}, "twice"),
        ({"models": "hkn,resnet"}, "must be one of"),
        ({"models": "gcn,mlp", "kernel_size": 3}, "applies to none of gcn, mlp"),
        ({"models": "hkn,nkf"}, "nkf is for the task graph"),
    ],
)
def test_mistakes_come_before_any_training(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        hyperform.compare(out=tmp_path / "out", **TOWN, **options)
    assert not (tmp_path / "out").exists()


SEARCH = {"epochs": 3, "hidden": 4, "layers": 1, "kernel_size": 2}


def test_the_best_settings_train_to_the_best_trials_score(tmp_path):
    best = hyperform.tune(out=tmp_path, trials=5, **PARTS | {"target": "age"}, **SEARCH)
    assert tomllib.loads((tmp_path / "best.toml").read_text()) == best
    trials = trials_of(tmp_path)
    assert not SEARCH.keys() & trials[0].params.keys()
    assert len({trial.value for trial in trials}) == 5
    run = hyperform.fit(config=tmp_path / "best.toml", **PARTS | {"target": "age"})
    assert run.metrics["val"] == [pytest.approx(min(trial.value for trial in trials))]


def test_a_resumed_study_is_the_unbroken_one_whatever_the_test_labels(tmp_path, monkeypatch):
    hyperform.tune(out=tmp_path / "whole", trials=7, **PARTS, **SEARCH)
    nodes = PARTS["nodes"]
    changed = PARTS | {"nodes": nodes.assign(club=nodes.club.where(nodes.part != "test", "chess"))}
    hyperform.tune(out=tmp_path / "parts", trials=4, **changed, **SEARCH)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(search, "fit_split", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        hyperform.tune(out=tmp_path / "parts", trials=7, **changed, **SEARCH)
    hyperform.tune(out=tmp_path / "parts", trials=7, **changed, **SEARCH)
    whole, parts = ([(t.params, t.value) for t in trials_of(tmp_path / name) if t.value] for name in ("whole", "parts"))
    assert whole == parts
    for other, message in [({"epochs": 4}, "epochs = 3"), ({"target": "city"}, "other data"), ({"lr": 0.1}, "lr")]:
        with pytest.raises(InputError, match=message):
            hyperform.tune(out=tmp_path / "parts", trials=8, **PARTS | SEARCH | other)


def test_three_trials_in_four_change_two_settings_of_the_best_so_far(tmp_path):
    hyperform.tune(out=tmp_path, trials=12, **PARTS, **SEARCH)
    trials = trials_of(tmp_path)
    for number in (8, 9, 10):
        best = max(trials[:number], key=lambda trial: trial.value)
        assert sum(value != best.params[name] for name, value in trials[number].params.items()) == 2
    assert "fixed_params" not in trials[11].system_attrs


def test_a_search_on_nodes_starts_from_several_settings_and_keeps_what_is_given(tmp_path):
    for name, given in {"free": {}, "given": {"direct": False, "base": "centroid"}}.items():
        hyperform.tune(out=tmp_path / name, trials=5, **PARTS, epochs=1, bins=0, **given)
    free, given = ([trial.params for trial in trials_of(tmp_path / name)] for name in ("free", "given"))
    assert [(params["share"], params["direct"], params["base"], params["layers"]) for params in free] == [
        (0, True, "centroid", 2),
        (0.95, True, "centroid", 2),
        (0, True, "centroid", 2),
        (0.95, True, "sum", 2),
        (0, True, "centroid", 8),
    ]
    assert given[-1]["layers"] == 8
    assert not any(params.keys() & {"direct", "base"} for params in given)


def test_a_trial_that_lags_is_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr(network_options, "SEARCH_SPACE", {"lr": [0.01, 1e-9], "bins": [0, 16]})
    hyperform.tune(
        out=tmp_path, trials=10, model="mlp", epochs=25, share=0, bins=0, metric="rmse", **TOWN | {"target": "age"}
    )
    pruned = [trial for trial in trials_of(tmp_path) if trial.state.name == "PRUNED"]
    assert {(trial.params["lr"], trial.last_step) for trial in pruned} == {(1e-9, 20)}


@pytest.mark.parametrize("task", [{"metric": "rmse", "target": "age"}, {"metric": "auroc"}])
def test_with_many_splits_a_trial_is_pruned_by_whole_splits(tmp_path, monkeypatch, task):
    monkeypatch.setattr(network_options, "SEARCH_SPACE", {"lr": [0.01, 1e-9], "bins": [0, 16]})
    hyperform.tune(out=tmp_path, trials=2, model="mlp", epochs=25, share=0, bins=0, splits=6, **TOWN | task)
    learner, idler = trials_of(tmp_path)
    assert learner.value == pytest.approx(np.mean([learner.intermediate_values[split] for split in range(6)]))
    assert (idler.params["lr"], idler.state.name) == (1e-9, "PRUNED")
    assert 2 <= idler.last_step < 5
