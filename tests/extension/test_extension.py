"""A new model is one file and one line. These tests add the line."""

import pytest
from pandas.testing import assert_frame_equal

import hyperform
from hyperform import InputError
from hyperform.learners.registry import MODELS
from tests.extension.ridge import RidgeOptions
from tests.helpers import town

TOWN = dict(zip(("nodes", "edges"), town(), strict=True))


@pytest.fixture
def ridge(monkeypatch):
    monkeypatch.setitem(MODELS["node"], "ridge", RidgeOptions)


def test_a_new_model_trains_saves_loads_and_is_compared_and_tuned(ridge, reports, tmp_path):
    run = hyperform.fit(**TOWN, target="club", model="ridge", penalty=0.5, out=tmp_path / "run")
    assert run.metrics["test_mean"] > 0.9
    assert "--penalty 0.5" in (run.path / "report.html").read_text("utf-8")
    assert_frame_equal(hyperform.load(run.path).predict(**TOWN), run.predict(**TOWN))
    table = hyperform.compare(**TOWN, target="club", models="ridge,forest", penalty=0.5, trees=3, splits=2).table
    assert (
        table.test[0] == hyperform.fit(**TOWN, target="club", model="ridge", penalty=0.5, splits=2).metrics["test_mean"]
    )
    assert (
        0.01 <= hyperform.tune(**TOWN, target="club", model="ridge", trials=2, out=tmp_path / "study")["penalty"] <= 100
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "ridge", "epochs": 3, "target": "club"}, "--epochs does not apply to the model ridge"),
        ({"model": "ridge", "penalty": -1, "target": "club"}, "--penalty must be above 0"),
        ({"penalty": 1, "target": "club"}, "--penalty does not apply to the model hkn"),
        ({"model": "ridge", "task": "link"}, "For the task link, --model must be one of .*, not ridge"),
    ],
)
def test_a_new_models_options_are_checked(ridge, options, message):
    with pytest.raises(InputError, match=message):
        hyperform.fit(**TOWN, **options)
