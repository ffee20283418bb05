"""Runs that depend on the rules which are easiest to break give the answers that their own release gave."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hyperform
from tests.stored.make_hard import CASES, answers

RELEASED_FORMATS = (1, 2)


def archive(version):
    return Path(__file__).with_name(f"hard-{version}.zip")


def stored_config(name):
    return json.loads(zipfile.Path(archive(2), f"runs/{name}/config.json").read_text())


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in RELEASED_FORMATS for name, case in CASES.items() if case.first_format <= version],
)
def test_a_stored_run_gives_its_stored_answers(version, name, tmp_path, monkeypatch):
    with zipfile.ZipFile(archive(version)) as files:
        files.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    run = hyperform.load(f"runs/{name}")
    for command, table in answers(run, CASES[name].inputs).items():
        table.to_csv("answer.csv", index=False)
        stored = pd.read_csv(f"answers/{name}/{command}.csv")
        assert len(stored)
        assert_frame_equal(pd.read_csv("answer.csv")[stored.columns], stored, check_dtype=False, rtol=1e-3, atol=1e-4)


def test_the_stored_runs_use_the_parts_that_they_are_to_cover():
    for name in ("auto-nodes", "auto-molecules"):
        assert len({member["options"]["model"] for member in stored_config(name)["members"][0]["blended"]}) > 1
    assert stored_config("mix")["options"]["trained_share"] == 0.5
    assert stored_config("links-distance")["options"]["distance_weight"] > 0
    assert stored_config("propagated")["options"]["propagate"] > 0
    *_, has_encoder = stored_config("placer")["members"][0]["placer"]
    assert has_encoder
