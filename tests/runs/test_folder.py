"""A run folder is whole, or it is refused."""

import csv
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest
import safetensors.torch
from pandas.testing import assert_frame_equal

import hyperform
from hyperform import InputError
from hyperform.runs import store
from hyperform.training import checkpoints
from hyperform.training.loop import State
from tests.helpers import town

NODES, EDGES = town()
TOWN = {"nodes": NODES, "edges": EDGES}
QUICK = {"target": "club", "epochs": 1, "hidden": 4, "share": 0.5, "bins": 0}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return hyperform.fit(out=tmp_path_factory.mktemp("run"), splits=2, **TOWN, **QUICK)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "run")


@pytest.mark.parametrize("name", ["items.csv", "predictions.csv", "history.csv", "weights-1.safetensors"])
def test_a_changed_file_is_named(copy, name):
    if name.endswith(".csv"):
        lines = (copy / name).read_text().splitlines(keepends=True)
        (copy / name).write_text("".join(lines[: len(lines) // 2 + 1]))
    else:
        weights = safetensors.torch.load((copy / name).read_bytes())
        safetensors.torch.save_file({key: 0 * value for key, value in weights.items()}, copy / name)
    with pytest.raises(InputError, match=f"damaged: {name} changed"):
        hyperform.load(copy)


def test_a_changed_checkpoint_is_refused(trained, tmp_path):
    checkpoints.Checkpoint(path := tmp_path / "0.safetensors", {}).keep(State([], trained.networks[0].state_dict()))
    path.write_bytes(path.read_bytes()[:-4] + b"1234")
    with pytest.raises(InputError, match="weights changed"):
        checkpoints.read(path)


def test_a_run_holds_learners_of_different_models_and_further_files(trained, tmp_path):
    forest = hyperform.fit(**TOWN, target="club", model="forest", trees=2, splits=2)
    own = trained.results
    learners, files = [own.learners[0], forest.results.learners[1]], own.files | {"terms.json": ["a"]}
    type(trained)(replace(own, learners=learners, files=files)).save(tmp_path / "run")
    mixed = hyperform.load(tmp_path / "run")
    assert mixed.results.files["terms.json"] == ["a"]
    for number, run in enumerate([trained, forest]):
        assert_frame_equal(mixed.predict(**TOWN, run=number), run.predict(**TOWN, run=number))


def test_a_carriage_return_stays_in_its_cell(tmp_path):
    nodes = NODES.replace({"p3": "a\r=1+1", "chess": "ch\r=ess"})
    run = hyperform.fit(nodes=nodes, edges=EDGES.replace("p3", "a\r=1+1"), out=tmp_path / "run", **QUICK)
    assert_frame_equal(hyperform.load(run.path).predictions, run.predictions, check_dtype=False)
    with (run.path / "predictions.csv").open(newline="") as file:
        assert [row[1] for row in csv.reader(file)] == ["id", *nodes.id]


@pytest.mark.parametrize("step", ["check_free", "write_json"])
def test_of_two_saves_to_one_folder_one_is_refused(trained, tmp_path, monkeypatch, step):
    """The second save runs just after the first has found the folder free, or while it writes."""
    runs, saved = [hyperform.load(trained.path), hyperform.fit(**TOWN, **QUICK)], []
    original = getattr(store, step)

    def save(run):
        with suppress(InputError):
            run.save(tmp_path / "run")
            saved.append(run)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(store, step, original)
        original(*arguments, **options)
        save(runs[1])

    monkeypatch.setattr(store, step, interrupted)
    save(runs[0])
    assert [run.metrics for run in saved] == [hyperform.load(tmp_path / "run").metrics]
    assert not (tmp_path / "run" / "checkpoint").exists()


@pytest.mark.parametrize("name", ["config.json", "weights-0.safetensors", "items.csv"])
def test_a_report_overwrites_no_part_of_a_run(trained, copy, name, reports):
    for run in (hyperform.load(copy), trained):
        with pytest.raises(InputError, match="would overwrite"):
            run.report(copy / name)
    assert hyperform.load(copy).metrics == trained.metrics
