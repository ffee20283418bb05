import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from hyperform.data.preprocessing.preparation import Preparation
from tests.helpers import plan_of, strokes, waves


def prepared(table, **options):
    plan = plan_of(paths=table, target="sense", model="nkf", **options)
    dataset = plan.problem.dataset
    return Preparation.fit(dataset, np.arange(len(dataset.ids)), plan.options.feature_settings()), dataset


def test_time_velocity_and_lags_at_uneven_times_and_lengths():
    table = strokes()
    table = table.assign(t=table.t**1.5 * 3 + table.id, x=lambda rows: rows.t**2, y=lambda rows: 5 * rows.t)
    preparation, dataset = prepared(table, lift="time,velocity,lags")
    lift, since = preparation.lift, (table.t - table.id).to_numpy()
    time, vx, vy, _, once, _, twice = lift.added_coordinates(dataset).numbers.T
    inner = (table.id.diff() == 0) & (table.id.diff(-1) == 0)
    np.testing.assert_allclose(time * lift.step, since)
    np.testing.assert_allclose(vx[inner] / lift.step, 2 * table.t[inner])
    np.testing.assert_allclose(vy / lift.step, 5)
    for copies, earlier in ((1, once), (2, twice)):
        np.testing.assert_allclose(earlier, 5 * (table.t - since.clip(max=copies * lift.lag * lift.step)), atol=1e-9)
    assert preparation(dataset).x.shape == (len(table), 9)


def test_latitude_and_longitude_become_points_whose_distances_are_chords():
    table = strokes().rename(columns={"x": "Latitude", "y": "lon"})
    table = table.assign(Latitude=table.Latitude * 9 + 80, lon=(table.lon * 30 + 360) % 360 - 180)
    preparation, dataset = prepared(table, lift="globe")
    x, (north, east) = preparation(dataset).x.numpy()[:, -3:], np.radians(table[["Latitude", "lon"]].to_numpy()).T
    haversine = (
        np.sin((north - north[0]) / 2) ** 2 + np.cos(north) * np.cos(north[0]) * np.sin((east - east[0]) / 2) ** 2
    )
    np.testing.assert_allclose(
        np.linalg.norm(x - x[0], axis=1) * preparation.nodes.scale[-1], 2 * haversine**0.5, atol=1e-6
    )
    assert prepared(table, lift="none")[0].in_channels == 2
    assert prepared(table.assign(Latitude=table.Latitude + 100))[0].in_channels == 2


def test_one_channel_gets_time_unless_told_otherwise():
    table = strokes().drop(columns="y")
    assert [prepared(table, lift=lift)[0].in_channels for lift in (None, "none", "velocity")] == [2, 1, 3]
    with pytest.raises(InputError, match="--lift"):
        prepared(table, lift="time", rotate=True)
    with pytest.raises(InputError, match="--lift does not apply"):
        hyperform.fit("surfaces", lift="time")


@pytest.mark.parametrize(
    ("model", "options"), [("nkf", {"epochs": 1}), ("gin", {"epochs": 1}), ("forest", {"trees": 2})]
)
def test_any_model_keeps_its_lifts(tmp_path, model, options):
    cases, rates = waves(20, 8)
    run = hyperform.fit(paths=(cases, rates), model=model, lift="velocity,lags", out=tmp_path, **options)
    pd.testing.assert_series_equal(hyperform.load(tmp_path).predict(paths=cases).prediction, run.predictions.prediction)


def test_metres_along_a_road_are_no_longitude():
    table = strokes().rename(columns={"x": "lat_offset", "y": "lon_position"})
    assert prepared(table.assign(lon_position=table.lon_position + 20 * table.id))[0].in_channels == 2


def test_a_step_that_training_had_gets_no_warning():
    table = strokes()
    table = table.assign(t=table.t * np.where(table.id % 3, 1, 600))
    lift, slow = prepared(table)[0].lift, prepared(table[table.id % 3 == 0])[1]
    assert (lift.times(slow)[:3].tolist(), list(lift.notes(slow))) == ([0, 600, 1200], [])
