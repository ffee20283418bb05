"""Times are taken as given, and no path is read differently because of the other paths in its file."""

import numpy as np
import pandas as pd
import pytest

import hyperform

MODELS = {
    "rkf": {"random_forms": 256},
    "nkf": {"epochs": 3, "hidden": 16, "forms": 8, "degree": 1, "lift": "time,velocity,lags"},
}


def journeys(step, count=40, first=0):
    """Journeys of ten minutes at one of two speeds, logged every `step` seconds."""
    random, times = np.random.default_rng(first), np.arange(0, 601.0, step)
    speeds = {id: (1 + 2 * (id % 2)) * random.uniform(0.9, 1.1) for id in range(first, first + count)}
    return pd.concat(
        pd.DataFrame({"id": id, "t": times, "x": speed * times, "mode": ["walk", "run"][id % 2]})
        for id, speed in speeds.items()
    )


@pytest.fixture(scope="module", params=MODELS)
def run(request, tmp_path_factory):
    options = MODELS[request.param] | {"model": request.param, "out": tmp_path_factory.mktemp("run")}
    return hyperform.load(hyperform.fit(paths=journeys(1), target="mode", **options).path)


def test_paths_that_are_logged_less_often_keep_their_speed(run, caplog):
    assert run.predict(paths=journeys(60, 10, 100)).prediction.tolist() == ["walk", "run"] * 5
    assert "Times are taken as given" in caplog.text


@pytest.mark.parametrize("times", ["every minute", "all equal"])
def test_the_times_of_other_paths_change_nothing(run, times):
    paths = journeys(60, 4, 100)
    paths = paths.assign(t=0) if times == "all equal" else paths
    others = pd.concat([journeys(0.5, 2, 200), journeys(60, 1, 300).assign(t=lambda rows: rows.t * 1e18)])
    alone, together = (run.predict(paths=table).p_run[-4:] for table in (paths, pd.concat([others, paths])))
    np.testing.assert_allclose(np.log(alone), np.log(together), atol=1e-4)


def test_a_path_crosses_the_date_line_whatever_the_other_paths_hold():
    table = journeys(60).assign(lat=0.0, lon=lambda rows: (rows.x / 100 + 358) % 360 - 180).drop(columns="x")
    run = hyperform.fit(paths=table, target="mode", model="rkf", random_forms=64, lift="none")
    other = table[table.id == 0].assign(id=99, lon=-9999)
    alone, together = (run.predict(paths=paths).p_run[:40] for paths in (table, pd.concat([table, other])))
    np.testing.assert_allclose(alone, together)
