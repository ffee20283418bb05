import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from sklearn import metrics
from torch_geometric.data import Data

import hyperform
from hyperform import InputError
from tests.helpers import town

QUICK = {"epochs": 15, "hidden": 8}
NODES, EDGES = town()


def fit(nodes=NODES, edges=EDGES, **options):
    return hyperform.fit(nodes=nodes, edges=edges, **{"target": "club", **QUICK, **options})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return fit(out=tmp_path_factory.mktemp("runs") / "town", splits=3)


def test_scores_follow_from_the_predictions_file(saved):
    scores, rows = json.loads((saved.path / "metrics.json").read_text()), pd.read_csv(saved.path / "predictions.csv")
    assert list(rows.columns) == ["run", "id", "split", "target", "prediction", "p_chess", "p_rowing"]
    for part in ("val", "test"):
        runs = [run for _, run in rows[rows.split == part].groupby("run")]
        assert scores[part] == [(run.target == run.prediction).mean() for run in runs]
        assert scores["scores"]["auroc"][part] == [
            metrics.roc_auc_score(r.target == "rowing", r.p_rowing) for r in runs
        ]
    assert (scores["task"], scores["model"], scores["metric"], scores["higher_is_better"]) == (
        "node",
        "hkn",
        "accuracy",
        True,
    )
    assert scores["test_mean"] == pytest.approx(np.mean(scores["test"]))
    assert scores["test_std"] == pytest.approx(np.std(scores["test"], ddof=1))
    assert scores["test_mean"] > 0.9


def test_a_loaded_run_is_whole_and_predicts_as_in_training(saved):
    run = hyperform.load(saved.path)
    assert run.metrics == saved.metrics
    assert_frame_equal(run.predictions, saved.predictions, check_dtype=False)
    shuffled = NODES.drop(columns="club")[["city", "id", "age"]]
    each = [run.predict(nodes=shuffled, edges=EDGES, run=number) for number in range(3)]
    for number, rows in run.predictions.groupby("run"):
        assert_frame_equal(each[number], rows[each[number].columns].reset_index(drop=True), check_dtype=False)
    ensemble = run.predict(nodes=shuffled, edges=EDGES, ensemble=True)
    assert ensemble.p_chess.to_numpy() == pytest.approx(np.mean([rows.p_chess for rows in each], 0))


def test_predicts_on_another_graph(saved):
    nodes, edges = town(31, seed=1)
    nodes.loc[0, "city"], nodes.loc[1, "age"] = "Unseen", np.nan
    rows = saved.predict(nodes=nodes[::-1], edges=edges)
    assert rows.id.tolist() == nodes.id[::-1].tolist()
    assert (rows.prediction.to_numpy() == nodes.club[::-1].to_numpy()).mean() > 0.85
    with pytest.raises(InputError, match="no column 'age'"):
        saved.predict(nodes=nodes.drop(columns="age"), edges=edges)


@pytest.mark.parametrize(("target", "changed"), [("club", "a new class"), ("age", 1e6), ("age", None)])
def test_changing_the_test_labels_changes_no_prediction(target, changed):
    nodes = NODES.assign(part=["Train", "train", "train", "VALID", "test"] * 12)
    first = fit(nodes, target=target, split_column="part")
    nodes.loc[nodes.index[nodes.part == "test"][1:], target] = changed
    second = fit(nodes, target=target, split_column="part")
    assert first.metrics["test"] != second.metrics["test"]
    assert_frame_equal(
        *(run.predictions.drop(columns=["target", "split"]) for run in (first, second)), check_exact=True
    )


def test_the_seed_decides_all_and_the_callers_random_state_is_kept():
    state = torch.get_rng_state()
    first, again, other = (fit(seed=seed, epochs=3).predictions for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.split.equals(other.split)
    assert torch.get_rng_state().equal(state)


def test_regression_is_in_the_users_units():
    run = fit(NODES.assign(age=NODES.age * 1000 + 1e6), target="age", epochs=60)
    test = run.predictions.query("split == 'test'")
    assert (run.metrics["metric"], run.metrics["higher_is_better"], run.metrics["test_std"]) == ("rmse", False, None)
    assert run.metrics["test"] == [pytest.approx(metrics.root_mean_squared_error(test.target, test.prediction))]
    assert run.metrics["test_mean"] < 0.6 * test.target.std()


def test_unlabelled_nodes_are_predicted_and_not_scored():
    rows = fit(NODES.assign(club=NODES.club.where(NODES.index >= 10))).predictions
    assert rows.split.value_counts().to_dict() == {"train": 30, "val": 10, "test": 10, "unlabelled": 10}
    assert (rows.prediction[:10] == NODES.club[:10]).mean() >= 0.9


def test_without_features_the_structure_is_used():
    edges = pd.DataFrame({"source": np.arange(20, 80), "target": np.arange(60) // 3})
    nodes = pd.DataFrame({"id": range(80), "club": ["hub"] * 20 + ["leaf"] * 60})
    run = fit(nodes, edges, epochs=40)
    assert run.metrics["test"] == [1]
    new = run.predict(edges=pd.DataFrame({"source": ["a", "b", "c"], "target": "z"}))
    assert dict(zip(new.id, new.prediction, strict=True)) == {"a": "leaf", "z": "hub", "b": "leaf", "c": "leaf"}


@pytest.mark.parametrize("directed", [False, True])
def test_direction_matters_only_if_asked(directed):
    run, reversed_edges = (
        fit(directed=directed, epochs=2),
        EDGES.rename(columns={"source": "target", "target": "source"}),
    )
    assert run.predict(nodes=NODES, edges=EDGES).equals(run.predict(nodes=NODES, edges=reversed_edges)) != directed


def test_edge_weights_and_features_reach_the_model():
    edges = EDGES.assign(weight=np.arange(120) % 3, kind=["x", "y"] * 60)
    run = fit(edges=edges, edge_features="kind", epochs=2)
    for changed in (edges.assign(weight=1), edges.assign(kind="x")):
        assert not run.predict(nodes=NODES, edges=changed).equals(run.predict(nodes=NODES, edges=edges))


def test_pyg_data_with_its_own_masks():
    y = torch.arange(40) % 2
    masks = {f"{part}_mask": torch.arange(40) // 10 == place for place, part in enumerate(("train", "val", "test"))}
    data = Data(torch.randn(40, 3) + 5 * y[:, None], torch.randint(40, (2, 30)), y=y, **masks)
    run = hyperform.fit(data, splits=2, **QUICK)
    assert run.predictions.split.tolist() == [p for p in ("train", "val", "test", "unused") for _ in range(10)] * 2
    assert run.predict(Data(data.x, data.edge_index)).prediction.astype(int).tolist() == y.tolist()
    with pytest.raises(InputError, match="3 node features"):
        run.predict(Data(data.x[:, :2], data.edge_index))
    data.test_mask[0] = True
    with pytest.raises(InputError, match=r"not disjoint\. The item '0' is in training and test"):
        hyperform.fit(data)


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"model": "skn", "placement": "node", "halve_every": 2}, "skn (activation on nodes)"),
        (
            {"model": "lkn", "direct": True, "kernel": "random", "correlation": "point"},
            "lkn (direct, random kernel points)",
        ),
        ({"model": "bkn", "learn_curvature": True, "target": "age"}, "bkn"),
        ({"model": "bkn-iso", "curvature": 0.5}, "bkn-iso"),
    ],
)
def test_published_models_are_saved_and_labelled(tmp_path, options, label):
    run = fit(out=tmp_path, epochs=3, **options)
    assert run.metrics["label"] == label
    assert hyperform.load(tmp_path).predict(nodes=NODES, edges=EDGES).equals(run.predict(nodes=NODES, edges=EDGES))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "--epochs must be at least 1"),
        ({"lr": float("nan")}, "--lr must be"),
        ({"hidden": "wide"}, "--hidden must be a whole number"),
        ({"model": "resnet"}, "--model must be one of auto, hkn"),
        ({"model": "skn", "share": 0.5}, "--share does not apply"),
        ({"metric": "rmse"}, "does not apply to classification"),
        ({"split": "published"}, "comes with no split"),
        ({"device": "abacus"}, "--device abacus"),
        ({"dataset": "cora"}, "exactly one input"),
        ({"nodes": NODES.assign(club="chess")}, "only the class 'chess'"),
        ({"nodes": NODES.assign(club=["a", "b"] + [None] * 58)}, "no labelled item is left"),
        ({"objective": "regression"}, "column 'club'.*not a number"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)


def test_a_run_is_never_overwritten(saved):
    with pytest.raises(InputError, match="already exists"):
        fit(out=saved.path)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"format_version": 99}', "Upgrade"),
        ("config.json", '{"architectures": []}', "another program's"),
        ("config.json", "{", "damaged"),
        ("weights-1.safetensors", "cut", "damaged"),
    ],
)
def test_a_bad_run_folder_is_refused(saved, tmp_path, file, content, message):
    shutil.copytree(saved.path, tmp_path / "copy")
    (tmp_path / "copy" / file).write_text(content)
    with pytest.raises(InputError, match=message):
        hyperform.load(tmp_path / "copy")
