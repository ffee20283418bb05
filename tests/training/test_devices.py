"""Every task and model on a simulated GPU."""

import contextlib
import functools
import zipfile
from itertools import permutations
from pathlib import Path

import pytest
import torch
from pandas.testing import assert_frame_equal

import hyperform
from tests import simulated
from tests.helpers import conllu, written
from tests.stored.make import CLUB, MOLECULES, RUNS, SMALL, TOWN

LINKS = SMALL | {"task": "link"}
# These are computed as another of the stored runs is.
ALIKE = "mlp", "edgeless", "lkn", "bkn-iso", "appnp", "fingerprints", "translator-hybonet"
JOBS = {name: job for name, job in RUNS.items() if name not in ALIKE} | {
    "nodes": (TOWN, CLUB | {"balance": True, "refit": True, "share": 0.5, "bins": 16}),
    "propagated": (TOWN, CLUB | {"propagate": 2, "bins": 0}),
    "sampled": (TOWN, CLUB | {"fanout": 2, "propagate": 1, "bins": 0}),
    "euclidean-links": (TOWN, LINKS | {"model": "gcn", "decoder": "fermi-dirac", "share": 0.5}),
    "sampled-links": (TOWN, LINKS | {"model": "hkn", "fanout": 2, "directed": True, "share": 0.5}),
    "amounts": (MOLECULES, SMALL | {"target": "size", "forms": 2, "k": "0,1,2", "descriptors": True}),
    "rotated": ({"paths": "paths.csv"}, SMALL | {"target": "sense", "forms": 2, "rotate": True, "model": "nkf"}),
    "placed": ({"hierarchy": "hierarchy.csv"}, {"hidden": 3}),
}
# What CUDA does otherwise is to have float64 and the fused kernel.
ON_CUDA = "nodes", "sums", "sampled", "links", "amounts", "forest", "translator-hkn"


@pytest.fixture
def on(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/format-2.zip") as stored:
        stored.extractall(tmp_path, [name for name in stored.namelist() if not name.startswith("runs/")])
    monkeypatch.chdir(tmp_path)
    # Triton's interpreter is too slow for whole runs. tests/ops/test_cuda_step.py trains networks with it.
    return functools.partial(simulated.running, with_triton=False)


def test_the_simulation_has_the_rules_of_a_device(on):
    with on("mps"):
        x = torch.ones(2).to("mps") * torch.tensor(2.0)
        assert (x.device.type, x.is_cpu, x[torch.tensor([0])].cpu().numpy().tolist()) == ("mps", False, [2])
        for mistake in (x.double, x.numpy, lambda: x + torch.ones(2), lambda: torch.ones(2)[x.long() * 0]):
            with pytest.raises((TypeError, RuntimeError), match=r"float64|numpy|same device"):
                mistake()


def answers(run, inputs, device):
    if "translation" in inputs:
        trees = "".join(conllu(zip(words, [2, 0, 2, 3, 4], strict=True)) for words in list(permutations("abcde"))[:20])
        run.probe(written(Path(), trees, "trees.conllu"), device=device)
        return [run.translate(["a b c"], device=device).drop(columns="score", errors="ignore")]
    if "hierarchy" in inputs:
        return [run.place(["blue tea"], device=device), run.embed(device=device)]
    found = []
    with contextlib.suppress(hyperform.InputError):  # Some have no embedding.
        found.append(run.embed(**inputs, device=device))
    if run.metrics["task"] == "link":
        return [*found, run.predict(**inputs, top=2, device=device).filter(regex="score")]
    return [*found, run.predict(**inputs, device=device)]


@pytest.mark.parametrize(("kind", "job"), [*(("mps", job) for job in JOBS), *(("cuda", job) for job in ON_CUDA)])
def test_a_run_answers_on_the_device_as_on_the_cpu(on, kind, job):
    inputs, options = JOBS[job]
    with on(kind):
        hyperform.fit(**inputs, **options, device=kind, out="run")
        there = answers(hyperform.load("run"), inputs, kind)
    for found, expected in zip(there, answers(hyperform.load("run"), inputs, "cpu"), strict=True):
        assert_frame_equal(found, expected, rtol=1e-2, atol=1e-3)
