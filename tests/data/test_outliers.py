"""Fill values and other gross outliers in the training data of paths and meshes."""

import numpy as np
import pandas as pd
import pytest
import trimesh

import hyperform
from hyperform import InputError
from hyperform.data.outliers import OutlierLimits
from hyperform.estimators import FormClassifier, FormRegressor, FormTransformer
from tests.helpers import strokes, waves

CASES, RATES = waves(80)
LABELS = np.where(RATES > 2, "fast", "slow")
MODELS = {"rkf": {"random_forms": 256}, "nkf": {"epochs": 8, "hidden": 16, "forms": 8, "degree": 1}}


@pytest.mark.parametrize("outliers", [[9.97e36], [-9999], [1e20], [-1e300], [123456.7], [-9999, 5e6, 1e20]])
def test_outliers_in_training_do_not_spoil_the_estimators(outliers):
    cases = CASES[:50].copy()
    cases[: len(outliers), 0, 7] = outliers
    assert FormClassifier(256).fit(cases, LABELS[:50]).score(CASES[50:], LABELS[50:]) > 0.85
    assert FormRegressor(256).fit(cases, RATES[:50]).score(CASES[50:], RATES[50:]) > 0.9


@pytest.mark.parametrize(("fill", "scale"), [(-9999, 1), (-9999, 1000), (9.97e36, 1), (np.float32(-999.9), 1)])
@pytest.mark.parametrize("share", [0.03, 0.6])
def test_a_fill_value_is_a_missing_value_however_often_it_occurs(fill, scale, share):
    gaps = np.random.default_rng(0).random(CASES.shape) < share
    gaps[:, :, -1] = False
    filled, missing = (FormTransformer(32).fit_transform(np.where(gaps, v, CASES * scale)) for v in (fill, np.nan))
    np.testing.assert_array_equal(filled, missing)


def test_spikes_that_carry_the_signal_are_kept():
    cases, spiked = CASES.copy(), np.arange(80) % 5 == 0
    cases[spiked, 1, 20] = 500
    assert FormClassifier(256).fit(cases[:50], spiked[:50]).score(cases[50:], spiked[50:]) == 1
    cases[:, 1, 20] = 500 * RATES
    assert OutlierLimits.fit(np.hstack(cases).T, np.arange(80).repeat(40)) is None


def test_heavy_tails_flags_and_constants_are_not_outliers():
    random = np.random.default_rng(0)
    values = np.c_[random.lognormal(0, 2, 4000), random.random(4000) < 0.01, np.full((4000, 2), [-9999, np.nan])]
    assert OutlierLimits.fit(values, np.arange(100).repeat(40)) is None


@pytest.mark.parametrize(
    ("model", "outlier", "options"),
    [("rkf", 9.97e36, {}), ("nkf", -9999, {"lift": "velocity,lags"}), ("nkf", 1.5e8, {"rotate": True})],
)
def test_an_outlier_in_a_training_path_does_not_spoil_the_run(tmp_path, model, outlier, options):
    table = strokes(100).assign(split=lambda rows: np.array(["train"] * 3 + ["val", "test"])[rows.id % 5])
    table.loc[2, ["x", "y"]] = outlier
    options = MODELS[model] | options | {"model": model, "split_column": "split"}
    run = hyperform.fit(paths=table, target="sense", out=tmp_path, **options)
    assert run.metrics["test_mean"] > 0.9
    assert f"{outlier:g} in 'x' of the path '0'" in str(hyperform.inspect(paths=table, target="sense")["notes"])
    np.testing.assert_allclose(hyperform.load(tmp_path).predict(paths=table).p_left, run.predictions.p_left, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "outlier", "coordinates"),
    [("rkf", 9.97e36, "own"), ("nkf", -9999, "own"), ("rkf", 1e20, "intrinsic")],
)
def test_an_outlier_in_a_training_mesh_does_not_spoil_the_run(tmp_path, model, outlier, coordinates):
    random = np.random.default_rng(0)
    for number in range(40):
        mesh = trimesh.creation.box(random.uniform(1, 1.5, 3) * [1, 1, 4 if number % 2 else 0.2])
        if number == 0:
            mesh.vertices[0, 0] = outlier
        folder = tmp_path / ["train", "train", "train", "val", "test"][number % 5] / ["flat", "long"][number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        mesh.export(folder / f"{number}.off")
    assert hyperform.fit(meshes=tmp_path, model=model, coordinates=coordinates, **MODELS[model]).metrics["test"] == [1]


@pytest.mark.parametrize("outlier", [9.97e36, -1e20])
def test_a_fill_value_among_the_times_is_refused_with_its_place(tmp_path, outlier):
    table = strokes().astype({"t": float})
    table.loc[7, "t"] = outlier
    table.to_csv(tmp_path / "paths.csv", index=False)
    with pytest.raises(InputError, match="row 9, column 't'"):
        hyperform.fit(paths=tmp_path / "paths.csv", target="sense", model="rkf")


def test_one_outlying_time_does_not_hide_the_durations_of_other_paths():
    slow = np.arange(100).repeat(6) % 2
    table = pd.DataFrame({"id": np.arange(100).repeat(6), "t": np.tile(np.arange(6), 100) * (1 + slow), "slow": slow})
    table = table.assign(x=np.tile(np.arange(6), 100), split=np.array(["train"] * 3 + ["val", "test"])[table.id % 5])
    table.loc[2, "t"] = 2**31 - 1
    assert hyperform.fit(paths=table, target="slow", split_column="split", model="nkf", **MODELS["nkf"]).metrics[
        "test"
    ] == [1]
