"""Real processes, over loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import optuna
import psutil
import pytest
import torch

import hyperform
from hyperform import InputError
from hyperform.training import launching
from tests.helpers import assert_near, town
from tests.training import ranks

ROOT = Path(__file__).parents[2]
TRAIN = ["-m", "hyperform", "train", "--nodes=nodes.csv", "--edges=edges.csv", "--target=club", "--device=cpu"]
TRAIN += ["--share=0.5", "--direct", "--bins=0", "--hidden=8", "--batch-size=16", "--fanout=2", "--out=run"]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts Python in a folder with the town's tables. No process outlives the test."""
    monkeypatch.chdir(tmp_path)
    for table, name in zip(town(), ("nodes.csv", "edges.csv"), strict=True):
        table.to_csv(name, index=False)
    started, own = (
        [],
        {"PYTHONPATH": f"{ROOT / 'src'}{os.pathsep}{ROOT}", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"},
    )

    def start(*arguments, **environment):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(psutil.Popen([sys.executable, *arguments], env=os.environ | own | environment, **options))
        return started[-1]

    yield start
    for process in (process for process in started if process.is_running()):
        for each in [*process.children(recursive=True), process]:
            each.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def finished(*processes, status=0):
    said = [process.communicate(timeout=200)[0] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(said), said
    return said


def test_two_processes_get_the_gradients_and_scores_of_one(start):
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    processes = [start("-m", ranks.__name__, "found", **place, RANK=rank, LOCAL_RANK=rank) for rank in "01"]
    alone = ranks.findings()
    finished(*processes)
    first, second = torch.load("found0"), torch.load("found1")
    for key, expected in alone.items():
        assert first[key].equal(second[key])
        assert_near(first[key], expected, 1e-5)


def test_two_launchers_act_as_two_machines(start):
    launch = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    np.save("x.npy", town()[0][["age"]])
    options = "--epochs=5", "--feature-matrix=x.npy"
    first, second = finished(*(start(*launch, f"--node-rank={rank}", *TRAIN, *options) for rank in "01"))
    assert ("Saved to run" in first, "accuracy" in second) == (True, False)
    rows = hyperform.load("run").predictions.query("split == 'test'")
    assert len(rows) == 12
    assert (rows.target == rows.prediction).mean() == hyperform.load("run").metrics["test_mean"] > 0.8


SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "2", "SLURM_NODEID": "0"}
STEP = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_STEP_NODELIST": "127.0.0.1"}


def test_the_tasks_of_srun_train_together(start):
    step = SRUN | STEP | {"MASTER_PORT": free_port()}
    tasks = [start(*TRAIN, "--epochs=2", **step, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01"]
    first, second = finished(*tasks)
    assert ("Saved to run" in first, "accuracy" in second) == (True, False)


@pytest.mark.parametrize(("variables", "devices"), [({}, None), (STEP | {"SLURM_PTY_PORT": "1"}, None), (STEP, 1)])
def test_a_batch_script_a_terminal_and_one_device_wait_for_no_one(monkeypatch, variables, devices):
    for name, value in (SRUN | variables | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(launching, "join", pytest.fail)
    with launching.assembled(devices, "cpu", "") as group:
        assert group.size == 1


def test_srun_meets_on_its_first_machine(monkeypatch):
    place = {"SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_STEP_NODELIST": "r[01-02]n[3,7],z9"}
    for name, value in (SRUN | STEP | place | {"SLURM_STEP_TASKS_PER_NODE": "4(x5)"}).items():
        monkeypatch.setenv(name, value)
    found = launching._variables_from_srun()
    assert [found[name] for name in ("MASTER_ADDR", "LOCAL_WORLD_SIZE", "RANK")] == ["r01n3", "4", "5"]


def test_a_killed_rank_ends_the_job_and_resume_completes_it(start):
    options = {"nodes": "nodes.csv", "edges": "edges.csv", "target": "club", "device": "cpu", "share": 0.5, "bins": 0}
    options |= {"hidden": 8, "batch_size": 16, "fanout": 2, "epochs": 25, "patience": 25, "devices": 2, "direct": True}
    job = start(*TRAIN, "--epochs=25", "--patience=25", "--devices=2")
    while not Path("run/checkpoint/0.safetensors").exists() and job.poll() is None:
        time.sleep(0.01)
    (helper,) = job.children()
    helper.kill()
    (said,) = finished(job, status=2)
    assert "Rank 0 has lost contact" in said.splitlines()[-1]
    assert not hyperform.load("run").metrics["finished"]
    resumed = hyperform.fit(out="run", resume=True, devices=2)
    assert resumed.history.equals(hyperform.fit(**options).history)
    assert json.loads(Path("run/metrics.json").read_text())["finished"]
    assert "MASTER_PORT" not in os.environ
    assert not [child for child in psutil.Process().children() if "runs.worker" in " ".join(child.cmdline())]


def test_workers_share_a_study(start):
    tune = ["-m", "hyperform", "tune", *TRAIN[3:6], "--model=mlp", "--epochs=40", "--trials=12", "--out=study"]
    said = finished(start(*tune), start(*tune))
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("study/study.jsonl"))
    study = optuna.load_study(study_name="hyperform", storage=storage)
    assert (
        len({str(trial.params) for trial in study.trials}) == len(study.trials) == "".join(said).count("Trial ") == 12
    )
    assert f"{study.best_value:.4f}" in Path("study/best.toml").read_text()


@pytest.mark.parametrize(
    ("options", "message"), [({"devices": 0}, "at least 1"), ({"devices": 2, "device": "meta"}, "cpu")]
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        hyperform.fit("disease-tree", **options)


def test_compare_shares_what_can_be_shared_among_processes(start):
    options = {"nodes": "nodes.csv", "edges": "edges.csv", "target": "club", "device": "cpu", "share": 0.5, "bins": 0}
    table = hyperform.compare(
        models="gcn,forest,mlp", splits=2, epochs=2, trees=5, devices=2, out="all", **options
    ).table
    assert table.model.tolist() == ["gcn", "forest", "mlp"]
    assert json.loads(Path("all/mlp/config.json").read_text())["options"]["fanout"] == 10
