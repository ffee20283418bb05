"""What each format version stored still opens, whole. An archive is never made again once it is released."""

import shutil
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hyperform
from hyperform import api
from hyperform.learners.network import options as network
from tests.helpers import trials_of
from tests.stored.make import QUERIED, RUNS, SEARCH, TOWN, town_in_memory

VERSIONS = (1, 2, 3)


def archive(version):
    return Path(__file__).with_name(f"format-{version}.zip")


def stored_runs():
    return [(version, run.name) for version in VERSIONS for run in zipfile.Path(archive(version), "runs/").iterdir()]


@pytest.fixture(autouse=True)
def _unpacked(version, tmp_path, monkeypatch, fine_meshes):
    shutil.unpack_archive(archive(version), tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_same(found, stored):
    assert len(stored)
    assert_frame_equal(found[stored.columns], stored.reset_index(drop=True), check_dtype=False, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("version", "name"), stored_runs())
def test_a_run_that_is_opened_and_saved_again_predicts_what_it_stored(name):
    hyperform.load(f"runs/{name}").save("again")
    run, inputs = hyperform.load("again"), RUNS[name][0]
    stored = pd.read_csv(f"runs/{name}/predictions.csv", dtype={"id": str})
    assert len(run.predictions) == len(stored)
    for number, own in stored.groupby("run"):
        if "translation" in inputs:
            assert run.translate(list(own.source)).translation.tolist() == own.prediction.fillna("").tolist()
        elif "hierarchy" in inputs:
            assert_same(run.place(["blue tea", "rasp"]), pd.read_csv("placed.csv"))
            assert run.nearest("red tea", 3).id.tolist() == ["tea", "food", "goods"]
        elif "source_id" in own:
            # Test links were scored on the graph of training links.
            ends = own.rename(columns={"source_id": "source", "target_id": "target", "target": "link"})
            edges, pairs = ends.query("split == 'train' and link == 1"), ends.query("split == 'test'")
            found = run.predict(nodes="nodes.csv", edges=edges[["source", "target"]], pairs=pairs[["source", "target"]])
            assert_same(found, pairs.filter(like="p_"))
        else:
            assert_same(run.predict(**inputs, run=number), own.filter(regex="^(id|prediction|p_.*)$"))


@pytest.mark.parametrize("version", VERSIONS[2:])
@pytest.mark.parametrize("name", QUERIED)
def test_a_run_that_is_opened_and_saved_again_answers_its_commands_as_it_did(name):
    hyperform.load(f"queried/{name}").save("again")
    run = hyperform.load("again")
    for command, arguments in QUERIED[name][1].items():
        getattr(run, command)(**arguments).to_csv("answer.csv", index=False)
        assert_same(pd.read_csv("answer.csv"), pd.read_csv(f"queried/{name}-{command}.csv"))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["nodes", "molecules", "translator-hkn"])
def test_its_report_is_built_again(name, reports):
    run = hyperform.load(f"runs/{name}")
    assert run.metrics["metric"].upper() in run.report().read_text("utf-8").upper()


@pytest.mark.parametrize("version", VERSIONS)
def test_an_unfinished_run_predicts_and_goes_on():
    begun = hyperform.load("unfinished")
    assert_same(begun.predict(**TOWN), pd.read_csv("unfinished.csv"))
    run = hyperform.fit(out="unfinished", resume=True, **town_in_memory(), target="club")
    assert run.history.epoch.tolist() == [1, 2, 3]
    assert_frame_equal(run.history[:2], begun.history)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_study_gives_its_best_settings_and_goes_on():
    best, journal = tomllib.loads(Path("study/best.toml").read_text()), Path("study/study.jsonl")
    assert hyperform.fit(config="study/best.toml", **TOWN, target="club").metrics["finished"]
    assert hyperform.tune(out="study", trials=2, **TOWN, **SEARCH).items() >= best.items()
    before = journal.read_bytes()
    hyperform.tune(out="study", trials=3, **TOWN, **SEARCH)
    assert journal.read_bytes().startswith(before)
    assert journal.stat().st_size > len(before)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_study_keeps_its_own_space_when_the_search_space_has_grown(monkeypatch):
    shutil.copytree("study", "twin")
    hyperform.tune(out="twin", trials=8, **TOWN, **SEARCH)
    grown = {"curvature": [0.5, 1.0], "dropout": [0.0, 0.1, 0.8], "lr": (1e-5, 1.0)}
    monkeypatch.setattr(network, "SEARCH_SPACE", network.SEARCH_SPACE | grown)
    hyperform.tune(out="study", trials=8, **TOWN, **SEARCH)
    hyperform.tune(out="new", trials=1, **TOWN, **SEARCH)
    resumed, twin, new = (
        [(t.distributions, t.params) for t in trials_of(Path(name))] for name in ("study", "twin", "new")
    )
    assert (len(resumed), resumed) == (8, twin)
    assert new[0][1].keys() - resumed[-1][1].keys() == {"curvature"}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_cells_of_an_experiment_are_not_trained_again(monkeypatch):
    monkeypatch.setattr(api, "fit", None)
    stored = pd.read_csv("reproduced/quick/forms.csv")
    assert_same(hyperform.reproduce("forms", "reproduced", quick=True), stored)
