"""benchmarks/gpu.py must be in order on the day that a GPU is at hand."""

from importlib import import_module
from pathlib import Path

import pytest
import torch

from hyperform.ops.cpu import hkconv
from hyperform.tasks.registry import TASKS


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("gpu")


def test_it_says_when_there_is_no_gpu(script, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert script.main([]) == 1
    assert "no GPU, so nothing was measured" in capsys.readouterr().out


def test_it_runs_on_the_cpu_and_fits_every_task(script, monkeypatch, capsys):
    runs, fit = [], script.hyperform.fit
    monkeypatch.setattr(script.hyperform, "fit", lambda **options: runs.append(fit(**options)) or runs[-1])
    assert script.main(["--device", "cpu", "--small"]) == 0
    assert "GATConv" in capsys.readouterr().out
    assert {run.results.task.name for run in runs} == set(TASKS)


def test_it_finds_a_wrong_kernel(script, monkeypatch):
    project = hkconv.project
    monkeypatch.setattr(hkconv, "project", lambda *matrices: 1.001 * project(*matrices))
    with pytest.raises(AssertionError, match="relative error"):
        script.agreement("cpu")
