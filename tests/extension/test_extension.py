"""A new model, or a new kind of input, is one file and one line. These tests add the line."""

import itertools
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hyperform
from hyperform import InputError
from hyperform.data.kinds.registry import KINDS
from hyperform.recipes import RECIPES
from hyperform.options import Entry, Option
from tests.helpers import town

TOWN = dict(zip(("nodes", "edges"), town(), strict=True))
WORDS = pd.DataFrame({"word": list(map("".join, itertools.product("abcz", repeat=3)))})
WORDS["buzzes"] = WORDS.word.str.contains("z").map({True: "yes", False: "no"})


@pytest.fixture
def ridge(monkeypatch):
    line = Entry("tests.extension.ridge:Ridge", penalty=Option(float, "The ridge penalty.", above=0))
    monkeypatch.setitem(RECIPES, "ridge", line)


@pytest.fixture
def words(monkeypatch):
    line = Entry("tests.extension.words:Words", words=Option(Path, "A table of words.", predicts=True))
    monkeypatch.setitem(KINDS, "words", line)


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


def test_a_new_kind_of_input_trains_saves_loads_and_is_compared(words, reports, tmp_path):
    options = {"words": WORDS, "target": "buzzes", "epochs": 15, "hidden": 8, "batch_size": 8, "lr": 0.02}
    run = hyperform.load(hyperform.fit(**options, out=tmp_path).path)
    assert run.predict(words=pd.DataFrame({"word": ["abca", "bzzb"]})).prediction.tolist() == ["no", "yes"]
    assert run.evaluate(words=WORDS)["items"] == hyperform.inspect(words=WORDS)["items"] == 64
    assert "Classification of words by buzzes" in (tmp_path / "report.html").read_text("utf-8")
    table = hyperform.compare(**options | {"epochs": 1}, models="forest,nkf", trees=20, splits=2).table
    assert table.test[0] > 0.9
    with pytest.raises(InputError, match="trained on words, but this input holds nodes"):
        run.predict("disease-tree")
