"""A run that is stopped at any point keeps its last good checkpoint, and ends as an unbroken run does."""

import errno
import json
import multiprocessing
import os
import signal
from functools import cache
from pathlib import Path

import pytest
import torch

import hyperform
from hyperform import InputError
from hyperform.io.destinations import final_name
from hyperform.training import checkpoints, loop, selection
from tests.helpers import molecules, town

NODES, EDGES = town()
GRAPH = {"nodes": NODES, "edges": EDGES}
CASES = {
    "nodes": GRAPH | {"target": "club", "epochs": 3, "splits": 2, "bins": 0, "refit": True},
    "links": GRAPH | {"task": "link", "model": "hkn", "epochs": 3, "share": 0.5, "ensemble": 2},
    "molecules": {
        "molecules": molecules(),
        "target": "amine",
        "model": "hkn",
        "epochs": 3,
        "batch_size": 16,
        "hidden": 8,
    },
}


@pytest.fixture(autouse=True)
def _every_epoch_is_written(monkeypatch, threads):
    threads(1)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """For a case: the files of a run that was not stopped, and the name of each file as it was written, in order."""

    @cache
    def run(case):
        out, written, replace = tmp_path_factory.mktemp(case), [], Path.replace
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
            patch.setattr(Path, "replace", lambda old, new: written.append(new) or replace(old, new))
            hyperform.fit(out=out, **CASES[case])
        return files(out), [path.relative_to(out).as_posix() for path in written]

    return run


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*")}


def failing(function, call, fault):
    """The function, with `fault` in place of its call of that number."""
    calls = iter(range(1, 10**6))
    return lambda *arguments: (fault if next(calls) == call else function)(*arguments)


def interrupt(*_):
    raise KeyboardInterrupt


def disk_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def stopped(monkeypatch, out, options, epoch=3):
    with monkeypatch.context() as patch:
        patch.setattr(loop._Trainer, "epoch", failing(loop._Trainer.epoch, epoch, interrupt))
        with pytest.raises(KeyboardInterrupt):
            hyperform.fit(out=out, **options)
    return out


@pytest.mark.parametrize(("case", "epoch"), [("nodes", 3), ("nodes", 8), ("nodes", 13), ("links", 5), ("molecules", 3)])
def test_ctrl_c_leaves_a_model_and_resuming_changes_nothing(tmp_path, monkeypatch, unbroken, case, epoch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 1e6)
    options = CASES[case]
    partial = hyperform.load(stopped(monkeypatch, tmp_path / "run", options, epoch))
    inputs = {name: options[name] for name in options.keys() & {"nodes", "edges", "molecules"}}
    assert partial.predict(**inputs).filter(like="p_").notna().all(axis=None)
    assert (partial.metrics["finished"], partial.metrics["test_mean"]) == (False, None)
    if epoch == 3:
        assert len(partial.history) == 2
    torch.manual_seed(5)
    hyperform.fit(out=tmp_path / "run", resume=True, **options)
    assert files(tmp_path / "run") == unbroken(case)[0]


@pytest.mark.parametrize("epoch", [3, 7, 11, 14, 20])
def test_a_race_that_is_stopped_ends_as_an_unbroken_one(tmp_path, monkeypatch, epoch):
    monkeypatch.setattr(selection, "RACED_FROM", 1)
    monkeypatch.setattr(selection, "_FINAL_EPOCH", 4)
    options = GRAPH | {"target": "club", "epochs": 7, "splits": 1, "ensemble": 2}
    hyperform.fit(out=tmp_path / "whole", **options)
    assert len(hyperform.load(stopped(monkeypatch, tmp_path / "run", options, epoch)).predict(**GRAPH)) == 60
    hyperform.fit(out=tmp_path / "run", resume=True, **options)
    assert files(tmp_path / "run") == files(tmp_path / "whole")


def killed(out, write):
    """In a process of its own: train until that write is whole, but not yet in its place."""
    torch.set_num_threads(1)
    checkpoints.SECONDS_BETWEEN = 0
    os.fsync = failing(os.fsync, write, lambda file: os.kill(os.getpid(), signal.SIGKILL))
    hyperform.fit(out=out, **CASES["nodes"])


def number_of(written, name, earlier):
    """Which of all writes, from 1, is that of this file after so many earlier ones of it."""
    return [number for number, own in enumerate(written, 1) if own == name][earlier]


@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("name", "earlier"),
    [
        ("checkpoint/items.csv", 0),
        ("checkpoint/0.safetensors", 0),
        ("checkpoint/0.safetensors", -1),
        ("checkpoint/2.safetensors", 1),
        ("checkpoint/4.safetensors", -1),
        ("weights-1.safetensors", 0),
        ("config.json", 0),
    ],
)
def test_a_kill(tmp_path, unbroken, name, earlier):
    (whole, written), out = unbroken("nodes"), tmp_path / "run"
    write = number_of(written, name, earlier)
    (process := multiprocessing.get_context("fork").Process(target=killed, args=(out, write))).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    if write > number_of(written, "checkpoint/0.safetensors", 0):
        assert len(hyperform.load(out).predict(**GRAPH)) == 60
    hyperform.fit(out=out, resume=True, **CASES["nodes"])
    assert files(out) == whole


@pytest.mark.parametrize("name", ["checkpoint/0.safetensors", "checkpoint/2.safetensors", "weights-1.safetensors"])
def test_a_full_disk(tmp_path, monkeypatch, unbroken, name):
    """The disk fills up half way through the last write of that file."""
    (whole, written), out = unbroken("nodes"), tmp_path / "run"
    write_bytes, left = Path.write_bytes, [written.count(name)]

    def filling(path, content):
        left[0] -= path.with_name(final_name(path)) == out / name
        write_bytes(path, content if left[0] > 0 else content[: len(content) // 2])
        return len(content) if left[0] > 0 else disk_full()

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(InputError, match=r"Cannot write .*No space left"):
            hyperform.fit(out=out, **CASES["nodes"])
    assert len(hyperform.load(out).predict(**GRAPH)) == 60
    hyperform.fit(out=out, resume=True, **CASES["nodes"])
    assert files(out) == whole


def test_files_and_options_need_not_be_given_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    molecules().to_csv("m.csv", index=False)
    options = CASES["molecules"] | {"molecules": "m.csv"}
    expected, out = hyperform.fit(**options).metrics, stopped(monkeypatch, tmp_path / "run", options)
    monkeypatch.chdir(out)
    assert hyperform.fit(out=out, resume=True).metrics == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"resume": False}, "not overwritten.*--resume"),
        ({"epochs": 9}, "began with --epochs 3"),
        ({"edges": EDGES[1:]}, "began with other data"),
    ],
)
def test_what_would_mix_two_runs_is_refused(tmp_path, monkeypatch, changes, message):
    out = stopped(monkeypatch, tmp_path / "run", CASES["nodes"])
    before = (out / "checkpoint" / "0.safetensors").read_bytes()
    with pytest.raises(InputError, match=message):
        hyperform.fit(out=out, **CASES["nodes"] | {"resume": True} | changes)
    assert (out / "checkpoint" / "0.safetensors").read_bytes() == before


@pytest.mark.parametrize("name", ["notes.txt", "0.safetensors", "items.csv", "config.json", "step-9/model.pt"])
def test_a_checkpoint_folder_of_the_users_own_is_never_touched(tmp_path, name):
    finished, unused = hyperform.fit(out=tmp_path / "run", **CASES["links"]).path, tmp_path / "unused"
    theirs = [out / "checkpoint" / name for out in (finished, unused)] + [finished / ".config-2024.bak"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    hyperform.fit(out=finished, resume=True)
    with pytest.raises(InputError, match=r"is not overwritten|another program's"):
        hyperform.fit(out=unused, resume=True, **CASES["links"])
    assert [path.read_text() for path in theirs] == ["{}"] * 3


def test_a_copy_of_the_run_in_its_checkpoint_folder_is_the_users(tmp_path):
    run = hyperform.fit(out=tmp_path / "run", **CASES["links"])
    run.save(tmp_path / "run" / "checkpoint")
    before = files(tmp_path / "run" / "checkpoint")
    hyperform.fit(out=tmp_path / "run", resume=True)
    assert files(tmp_path / "run" / "checkpoint") == before


def test_what_the_user_adds_to_our_checkpoint_outlives_it(tmp_path, monkeypatch):
    out = stopped(monkeypatch, tmp_path / "run", CASES["links"])
    (out / "checkpoint" / "notes.txt").write_text("mine")
    hyperform.fit(out=out, resume=True, **CASES["links"])
    assert files(out / "checkpoint") == {"notes.txt": b"mine"}


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path, monkeypatch):
    inner = stopped(monkeypatch, tmp_path / "run", CASES["nodes"]) / "checkpoint"
    (inner / "0.safetensors").write_bytes((inner / "0.safetensors").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"0\.safetensors is damaged"):
        hyperform.load(inner.parent)
    (inner / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        hyperform.fit(out=inner.parent, resume=True)


def test_divergence_names_its_cause():
    with pytest.raises(InputError, match=r"not finite in epoch.*Lower --lr"):
        hyperform.fit(**GRAPH, target="age", model="gcn", lr=1e30)
