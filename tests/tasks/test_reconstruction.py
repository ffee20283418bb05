"""Reconstruction holds nothing out, so it is never shown as a validation or test score."""

import json
import re
import shutil
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from tests.helpers import catalogue

TREE = nx.balanced_tree(3, 3, nx.DiGraph).reverse()
QUICK = {"epochs": 1, "hidden": 2, "preserve": "ancestors"}


def test_the_console_and_the_run_folder_say_reconstruction(command):
    catalogue().to_csv("goods.csv", index=False)
    status, out, err = command(
        "train", "--hierarchy", "goods.csv", "--text-model", "none", "--metric", "map", "--splits", 2, "--out", "r"
    )
    metrics = json.loads(Path("r/metrics.json").read_bytes())
    assert (status, metrics["val"], metrics["test"], metrics["test_mean"]) == (0, [None] * 2, [None] * 2, None)
    assert "map" not in metrics["scores"]
    first, second = metrics["reconstruction"]["map"]
    assert f"Split 0: reconstruction {first:.4f}" in err
    assert f"hyperbolic: reconstruction map {(first + second) / 2:.4f} +- " in out
    assert not re.search(r"(test|validation) (map|\d)", out + err)
    assert set(hyperform.load("r").predictions.split) == {"train"}


def test_a_run_that_places_terms_has_test_scores_only_for_placing(tmp_path, reports):
    run = hyperform.fit(hierarchy=catalogue(), out=tmp_path, **QUICK)
    assert [name for name, scores in run.metrics["scores"].items() if scores["test"] != [None]] == [
        "mrr",
        "accuracy",
        "hits@10",
    ]
    assert repr(run).endswith(f"test mrr {run.metrics['test_mean']:.4f}")
    assert f'id="map">{run.metrics["reconstruction"]["map"][0]:#.4g}<' in run.report().read_text("utf-8")


def test_a_run_that_stored_reconstruction_as_a_test_score_shows_it_as_reconstruction(tmp_path, reports):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-2.zip", tmp_path)
    path = tmp_path / "runs/hierarchy/metrics.json"
    (stored,) = json.loads(path.read_bytes())["scores"]["map"]["test"]
    run = hyperform.load(path.parent)
    assert (run.metrics["reconstruction"], "map" in run.metrics["scores"]) == ({"map": [stored]}, False)
    assert f"Reconstruction of all links by the points: map {stored:.4f}" in repr(run)
    assert f'id="map">{stored:#.4g}<' in run.report().read_text("utf-8")


@pytest.mark.parametrize(("hierarchy", "splits"), [(TREE, 1), (catalogue(), 3)], ids=["no text", "text"])
def test_compare_gives_reconstruction_no_interval_and_no_winner(tmp_path, hierarchy, splits):
    options = {"hierarchy": hierarchy, "splits": splits, "out": tmp_path, **QUICK}
    result = hyperform.compare(**options)
    assert not re.search("95%|beats|validation|test", repr(result))
    table = pd.read_csv(tmp_path / "comparison.csv")
    ours, flat = (
        sum(hyperform.load(tmp_path / name).metrics["reconstruction"]["map"]) / splits for name in table.model
    )
    assert [*table.reconstruction, table.difference[1]] == pytest.approx([ours, flat, flat - ours])
    assert f"{flat - ours:+.4f}" in repr(result)
    assert hyperform.compare(resume=True, **options).table.reconstruction.equals(result.table.reconstruction)


def test_tune_does_not_take_reconstruction_for_a_validation_score(tmp_path):
    with pytest.raises(InputError, match="no setting that tune searches"):
        hyperform.tune(hierarchy=TREE, out=tmp_path)
