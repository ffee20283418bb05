"""Which options each model of a comparison gets, and what may be repeated when a run or a study goes on."""

import hyperform
from tests.helpers import strokes, town, written

TOWN = dict(zip(("nodes", "edges"), town(), strict=True)) | {"target": "club"}


def options_of(folder):
    return hyperform.load(folder).results.options


def test_a_switch_that_is_off_and_a_shared_flag_reach_every_model(tmp_path):
    best = written(tmp_path, 'model = "hkn"\nensemble = 1\nbalance = false\nhidden = 4\n', "best.toml")
    quick = {"epochs": 1, "share": 0.0, "bins": 0, "splits": 2, "trees": 2, "hidden": 6}
    hyperform.compare(**TOWN, models=[best, "forest"], direct=False, balance=True, **quick, out=tmp_path / "all")
    tuned, forest = options_of(tmp_path / "all/best"), options_of(tmp_path / "all/forest")
    assert (tuned.direct, tuned.balance, tuned.hidden, forest.balance) == (False, True, 4, True)


def test_a_command_with_an_ignored_schedule_can_be_repeated(tmp_path):
    options = {"paths": strokes(), "target": "sense", "epochs": 2}
    runs = [hyperform.fit(**options, random_forms=32, out=tmp_path / "run", resume=True) for _ in range(2)]
    assert runs[0].metrics == runs[1].metrics
    for trials in (1, 2):
        assert hyperform.tune(**options, out=tmp_path / "study", trials=trials)["model"] == "rkf"
