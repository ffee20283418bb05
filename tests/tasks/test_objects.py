"""Training and predicting where an item is a whole graph, molecule, path or mesh."""

import numpy as np
import pandas as pd
import pytest
import torch
import trimesh
from hypothesis import given
from pandas.testing import assert_frame_equal
from sklearn import metrics
from torch_geometric.data import Data

import hyperform
from hyperform import InputError
from hyperform.data.splits import Splitter
from hyperform.training.loaders.objects import _randomly_rotated
from tests.helpers import assert_near, molecules, plan_of, seeds, strokes, written

MOLECULES, STROKES = molecules(), strokes()
QUICK = {"model": "hkn", "epochs": 3, "hidden": 8}


def fit(table=MOLECULES, **options):
    return hyperform.fit(molecules=table, **{"target": "amine", **QUICK, **options})


@pytest.mark.parametrize("model", ["hkn", "nkf", "skn", "bkn-iso"])
def test_a_molecules_prediction_is_saved_and_owes_nothing_to_its_batch_or_spelling(tmp_path, model):
    run = fit(out=tmp_path, model=model)
    assert (run.metrics["task"], run.metrics["metric"]) == ("graph", "auroc")
    loaded = hyperform.load(tmp_path)
    again = loaded.predict(molecules=MOLECULES[["id", "smiles"]]).drop(columns=["smiles", "nearest", "similarity"])
    assert_frame_equal(again, run.predictions[again.columns], check_dtype=False)
    smiles = ["NCc1ccccc1", "C", "C1CC", "[Na+].[Cl-]", "c1cc(CN)ccc1"]
    rows = loaded.predict(molecules=pd.DataFrame({"Smiles": smiles}))
    assert (rows.id.tolist(), rows.p_yes.isna().tolist()) == (smiles, [False, False, True, False, False])
    assert rows.error.notna().tolist() == rows.prediction.isna().tolist() == rows.p_yes.isna().tolist()
    assert "'C1CC' is not valid SMILES" in rows.error[2]
    assert rows.p_yes[0] == pytest.approx(rows.p_yes[4], abs=1e-5)
    for row in range(3):
        alone = loaded.predict(molecules=pd.DataFrame({"smiles": [smiles[row]]}))
        assert alone.p_yes[0] == pytest.approx(rows.p_yes[row], abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("model", ["hkn", "nkf"])
def test_it_learns(model):
    assert fit(model=model, epochs=25, hidden=16, batch_size=8).metrics["test_mean"] > 0.95


def test_a_bad_smiles_is_named_counted_and_not_scored(tmp_path, caplog):
    run = fit(MOLECULES.assign(smiles=MOLECULES.smiles.mask(MOLECULES.index == 5, "C1CC")), out=tmp_path)
    assert "row 5: 'C1CC' is not valid SMILES" in caplog.text
    assert f"1 of {len(MOLECULES)} molecules could not be read" in caplog.text
    assert run.predictions.query("split == 'unreadable'").id.tolist() == ["m5"]
    assert_frame_equal(hyperform.load(tmp_path).predictions, run.predictions, check_dtype=False)


@pytest.mark.parametrize(("options", "together"), [({}, "ring"), ({"group_column": "tail"}, "tail")])
def test_scaffolds_and_groups_stay_on_one_side(options, together):
    rows = fit(splits=2, epochs=1, target="size", **options).predictions.merge(MOLECULES, on="id")
    assert rows.groupby(["run", together]).split.nunique().max() == 1


@pytest.mark.parametrize("split", ["random", "kfold"])
def test_equal_structures_stay_on_one_side_and_conflicts_are_counted(caplog, split):
    twins = MOLECULES.assign(id=MOLECULES.id + "'", smiles="[H]" + MOLECULES.smiles)
    twins.loc[:2, "amine"] = twins.amine[:3].map({"yes": "no", "no": "yes"})
    rows = fit(pd.concat([MOLECULES, twins]), split=split, splits=3, epochs=1).predictions
    assert rows.groupby([rows.run, rows.id.str.rstrip("'")]).split.nunique().max() == 1
    assert f"{len(MOLECULES)} structures occur more than once, 3 of them with conflicting labels" in caplog.text
    assert split == "random" or sorted(rows.query("split == 'test'").id) == sorted(set(rows.id))


def test_a_given_split_that_leaks_is_reported(caplog):
    table = pd.concat([MOLECULES.assign(part="train"), MOLECULES[:4].assign(part="test", id=[*"abcd"])])
    fit(table, split_column="part", epochs=1)
    assert "4 test molecules are in training too" in caplog.text


@given(seeds)
def test_uneven_groups_are_dealt_in_the_right_shares(seed):
    random = np.random.RandomState(seed)
    groups, strata = np.append(np.zeros(200, int), random.randint(1, 300, 800)), (random.rand(1000) < 0.1).astype(int)
    split = Splitter(np.arange(1000), strata, groups, large_first=True).random(seed)
    assert sum(len(set(groups[part])) for part in split) == len(set(groups))
    assert list(map(len, split)) == pytest.approx([600, 200, 200], abs=25)
    assert [strata[part].mean() for part in split] == pytest.approx([strata.mean()] * 3, abs=0.02)


def test_several_targets_with_missing_labels():
    table = MOLECULES.assign(large=(MOLECULES["size"] > 8).astype(float).mask(MOLECULES.index % 4 == 0))
    run = fit(table, target=["amine", "large"], split="random")
    test = run.predictions.query("split == 'test'").dropna(subset="target")
    scores = [
        metrics.roc_auc_score(rows.target == positive, rows[f"p_{positive}"])
        for (_, rows), positive in zip(test.groupby("target_name"), ("yes", "1"), strict=True)
    ]
    assert len(run.predictions) == 2 * len(table)
    assert run.metrics["test"] == [pytest.approx(np.mean(scores))]


def test_other_columns_count_only_when_named():
    table = MOLECULES.assign(dose=np.random.RandomState(0).normal(size=len(MOLECULES)))
    options = {"target": "y", "model": "nkf", "epochs": 40, "batch_size": 8, "lr": 0.01}
    blind, told = (fit(table.assign(y=table.dose), features=names, **options) for names in (None, "dose"))
    assert told.metrics["test_mean"] < blind.metrics["test_mean"] / 2


@pytest.mark.parametrize(("balance", "expected"), [(False, 0.2), (True, 0.5)])
def test_with_nothing_to_go_by_the_probability_is_the_prior_or_balanced(balance, expected):
    graphs = [Data(torch.ones(1, 1), y=int(number % 5 == 0)) for number in range(50)]
    run = hyperform.fit(graphs, model="nkf", balance=balance, metric="auroc", epochs=40, lr=0.02, dropout=0)
    assert run.predictions.p_1.mean() == pytest.approx(expected, abs=0.03)


def test_test_items_shape_nothing():
    table = STROKES.assign(part=np.array(["train", "train", "train", "val", "test"])[STROKES.id % 5])
    changed = table.assign(x=table.x.mask(table.part == "test", 1e3), sense=table.sense.mask(table.part == "test", "?"))
    first, second = (hyperform.fit(paths=t, target="sense", split_column="part") for t in (table, changed))
    assert first.predict(paths=STROKES).equals(second.predict(paths=STROKES))


@pytest.mark.parametrize("rotate", [False, True])
def test_paths_have_a_direction_and_may_be_one_point(rotate):
    run = hyperform.fit(paths=strokes(80), target="sense", model="nkf", epochs=15, batch_size=8, rotate=rotate)
    assert (run.metrics["model"], run.metrics["test"]) == ("nkf", [1])
    forwards, backwards = (run.predict(paths=STROKES.assign(t=sign * STROKES.t)) for sign in (1, -1))
    assert (forwards.prediction != backwards.prediction).all()
    assert np.isfinite(run.predict(paths=STROKES[:1]).p_left).all()


def test_turning_is_a_uniform_rotation():
    x, batch = torch.randn(4, 3).repeat(2000, 1), torch.arange(2000).repeat_interleave(4)
    turned = _randomly_rotated(x, batch, 2000).view(2000, 4, 3)
    assert_near(torch.cdist(turned, turned), torch.cdist(x[:4], x[:4]).expand(2000, 4, 4), 1e-5)
    assert_near((turned[:, 1:] - turned[:, :1]).det(), (x[1:4] - x[0]).det().expand(2000), 1e-4)
    assert (turned.mean(0) - x.mean(0)).abs().max() < 0.1


@pytest.mark.parametrize("options", [{}, {"coordinates": "own", "rotate": True, "k": "0,1,2"}, {"model": "hkn"}])
def test_meshes_and_a_degenerate_triangle(tmp_path, options):
    random = np.random.RandomState(0)
    for name, stretch in (("ball", 1), ("rod", 5)):
        (tmp_path / "set" / name).mkdir(parents=True)
        for number in range(10):
            mesh = trimesh.creation.icosphere(1)
            mesh.vertices = mesh.vertices * [1, 1, stretch] + random.normal(0, 0.03, (42, 3))
            mesh.export(tmp_path / "set" / name / f"{number}.ply")
    run = hyperform.fit(
        meshes=tmp_path / "set", out=tmp_path / "run", epochs=15, batch_size=4, hidden=16, **{"model": "nkf"} | options
    )
    assert run.metrics["test"] == [1]
    (tmp_path / "flat.obj").write_text("v 0 0 0\nv 1 1 1\nv 2 2 2\nf 1 2 3\nf 1 1 2\n")
    rows = hyperform.load(tmp_path / "run").predict(meshes=tmp_path / "flat.obj")
    assert (rows.id.tolist(), np.isfinite(rows.p_rod).all()) == (["flat.obj"], True)


def graph(size, star, **attributes):
    """A star or a chain, which is its class."""
    leaves = torch.arange(1, size)
    return Data(edge_index=torch.stack([(leaves - 1) * (not star), leaves]), y=int(star), num_nodes=size, **attributes)


@pytest.mark.parametrize(
    ("features", "options", "expected"),
    [
        (None, {}, (True, "sum")),
        (torch.rand, {}, (False, "centroid")),
        (None, {"correlation": "point"}, (False, "sum")),
    ],
)
def test_hkn_is_direct_and_sums_on_graphs_without_features(features, options, expected):
    graphs = [graph(6 + n, n % 2, x=features(6 + n, 2) if features else None) for n in range(40)]
    chosen = plan_of(graphs, **options).options
    assert (chosen.direct, chosen.base) == expected


def test_a_file_that_an_earlier_tune_wrote_keeps_the_relative_convolution(tmp_path):
    file = written(tmp_path, '# Validation accuracy: 0.8\nmodel = "hkn"\ntask = "graph"\nbase = "centroid"', "a.toml")
    chosen = plan_of([graph(5 + n % 7, n % 2) for n in range(40)], config=file).options
    assert (chosen.direct, chosen.base) == (False, "centroid")


def test_a_list_of_pyg_graphs_without_features():
    run = hyperform.fit([graph(5 + n % 7, n % 2) for n in range(40)], epochs=15, hidden=8, batch_size=8)
    assert run.predict([graph(8, True), graph(8, False)]).prediction.tolist() == ["1", "0"]
    with pytest.raises(InputError, match="trained on graphs, but this input holds molecules"):
        run.predict(molecules=MOLECULES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "node"}, "--task node does not apply"),
        ({"model": "nkf", "norms": "sum"}, "needs an orientation"),
        ({"model": "nkf", "k": 7}, "--k must be one of"),
        ({"model": "nkf", "kernel_size": 3}, "--kernel-size does not apply to the model nkf"),
        ({"rotate": True}, "--rotate does not apply"),
        ({"time_column": "size"}, "--time-column does not apply to --molecules"),
        ({"split": "group"}, "needs --group-column"),
        ({"table": MOLECULES[MOLECULES.ring == "c1ccccc1"]}, "too few groups or scaffolds"),
        ({"table": MOLECULES.rename(columns={"smiles": "structure"})}, "--smiles-column"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)
