"""Paths and meshes that differ from training: moved tracks, finer meshes and unknown kinds; and no labels."""

import numpy as np
import pandas as pd
import pytest
import trimesh
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import hyperform
from hyperform.learners.rkf.sketch import novelty
from tests.helpers import plan_of, recordings, strokes, waves


def trips(count, seed, centre=(48.1, 11.6), turn=0.0):
    """Walks, rides and drives with a fix every 5 s and 2 m of noise. Each mode keeps to its own part of town."""
    random, tables = np.random.default_rng(seed), []
    modes = {"walk": (1.4, 0.4), "bike": (4.5, 0.15), "car": (7.0, 0.05)}
    for number in range(count):
        mode = list(modes)[number % 3]
        speed, bend = modes[mode]
        speeds = speed * random.lognormal(0, 0.25) * (1 + (mode == "car") * np.sin(np.arange(61) / 3 + random.normal()))
        headings = random.uniform(0, 6.3) + random.normal(0, bend, 61).cumsum()
        noise = random.normal(0, 2, (61, 2)) @ [1, 1j]
        metres = (3000 * (number % 3) + (5 * speeds * np.exp(1j * headings)).cumsum() + noise) * np.exp(1j * turn)
        latitudes = centre[0] + metres.imag / 111_195
        longitudes = centre[1] + metres.real / 111_195 / np.cos(np.radians(latitudes))
        columns = {"id": number, "time": np.arange(61) * 5, "lat": latitudes, "lon": (longitudes + 180) % 360 - 180}
        tables.append(pd.DataFrame(columns | {"mode": mode}))
    return pd.concat(tables, ignore_index=True)


def test_trips_score_the_same_when_moved_turned_or_logged_more_slowly():
    training = trips(90, 0)
    training.loc[100, "lat"] = -9999
    run = hyperform.fit(paths=training, target="mode", random_forms=768)
    home, away = trips(60, 1), trips(60, 1, centre=(-17.0, 179.99), turn=2.0)
    np.testing.assert_allclose(run.predict(paths=away).p_car, run.predict(paths=home).p_car, atol=0.01)
    scores = [run.evaluate(paths=table)["scores"]["accuracy"] for table in (home, away, away[away.time % 10 == 0])]
    assert scores[0] == scores[1] > 0.95
    assert scores[2] > scores[0] - 0.04


def test_the_place_is_used_only_when_asked_for():
    table = pd.concat([trips(20, 0).assign(mode="north"), trips(20, 0, centre=(40, 11.6)).assign(mode="south")])
    table["id"] = table["mode"] + table.id.astype(str)
    options = {"paths": table, "target": "mode", "random_forms": 192}
    rows = hyperform.fit(**options).predictions
    np.testing.assert_allclose(rows.p_north[:20], rows.p_north[20:], atol=0.02)
    assert hyperform.fit(**options, lift="globe").metrics["test"] == [1]
    with pytest.raises(hyperform.InputError, match="needs a latitude and a longitude"):
        hyperform.fit(paths=strokes(), target="sense", lift="globe")


def test_a_mesh_and_its_subdivision_get_the_same_prediction(tmp_path, fine_meshes):
    random = np.random.default_rng(0)
    for number in range(10):
        mesh = trimesh.creation.icosphere(1).apply_scale(random.uniform(1, 1.3, 3) * [1, 1, 4 if number % 2 else 0.3])
        for name, version in {"coarse": mesh, "fine": mesh.subdivide()}.items():
            (folder := tmp_path / name / ("long" if number % 2 else "flat")).mkdir(parents=True, exist_ok=True)
            version.export(folder / f"{number}.off")
    run = hyperform.fit(meshes=tmp_path / "coarse", random_forms=256)
    np.testing.assert_allclose(run.predict(meshes=tmp_path / "fine").p_long, run.predictions.p_long, atol=0.01)
    unlabelled = plan_of(meshes=tmp_path / "coarse" / "long")
    assert unlabelled.task.requested_as == "embed"


def test_novelty_is_the_share_of_known_items_that_are_closer_to_the_rest():
    known = np.array([[0.0], [1], [3], [7]])  # Their distances to the rest are 1, 1, 2 and 4.
    new = np.array([[0.5], [-1.5], [10], [99], [7]])
    assert novelty(new, known).tolist() == [0, 0.5, 0.75, 1, 0]
    assert novelty(new, known, skips_copy=True)[-1] == 0.75


@pytest.mark.parametrize("options", [{"random_forms": 192}, {"model": "forest", "trees": 5}])
def test_paths_unlike_training_are_novel_under_any_model(options, tmp_path, caplog):
    cases, rates = waves(260)
    hyperform.fit(paths=(cases[:160], rates[:160]), out=tmp_path, **options)
    run = hyperform.load(tmp_path)
    assert run.predict(paths=cases[160:]).novelty.mean() == pytest.approx(0.5, abs=0.12)
    assert "unlike those of training" not in caplog.text
    assert run.predict(paths=np.random.default_rng(0).normal(size=(5, 2, 40))).novelty.tolist() == [1] * 5
    assert "5 of 5 paths are unlike those of training" in caplog.text


def test_paths_without_a_target_get_features_novelty_and_neighbours(tmp_path, reports):
    table = strokes(41)
    senses = table.groupby("id").sense.first()
    table.loc[table.id == 0, "x"] *= 8
    known, new = (part.drop(columns="sense") for part in (table[table.id < 40], table[table.id == 40]))
    hyperform.fit(paths=known, out=tmp_path, random_forms=512)
    run = hyperform.fit(paths=known, out=tmp_path, task="embed", resume=True)
    assert run.metrics["task"] == "embed"
    features = run.embed()
    pd.testing.assert_frame_equal(run.embed(paths=known), features, atol=1e-5)
    assert run.predictions.novelty.idxmax() == 0
    assert run.predict(paths=known).novelty.tolist() == pytest.approx(run.predictions.novelty.tolist())

    neighbours = run.nearest(40, top=3, paths=new)
    distances = np.linalg.norm(features.iloc[:, 1:] - run.embed(paths=new).iloc[0, 1:].astype(float), axis=1)
    assert neighbours.id.tolist() == features.id[np.argsort(distances)[:3]].tolist()
    assert senses[int(neighbours.id[0])] == senses[40]
    assert "The most unusual item is 0." in (tmp_path / "report.html").read_text()
    assert run.explore().exists()


def test_one_recording_without_a_target_is_refused_with_what_to_do():
    with pytest.raises(hyperform.InputError, match=r"at least 3 paths, and the paths table has 1\. Give each piece"):
        hyperform.fit(paths=recordings(1).drop(columns="state"))


def test_features_without_labels_cluster_the_kinds_of_series():
    random, kinds = np.random.default_rng(0), np.arange(60) % 3
    phases = (kinds[:, None] + 1) * np.arange(80) / 5 + random.uniform(0, 6.3, (60, 1))
    features = hyperform.fit(paths=np.sin(phases) + random.normal(0, 0.2, phases.shape), random_forms=512).embed()
    assert adjusted_rand_score(kinds, KMeans(3, n_init=5, random_state=0).fit_predict(features.iloc[:, 1:])) == 1
