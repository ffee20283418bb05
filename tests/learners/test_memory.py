from math import comb

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from torch_geometric.data import Data

import hyperform
from hyperform import InputError, limits
from hyperform.forms import clique_complex
from hyperform.learners import workload
from hyperform.runs.arguments import parse
from hyperform.training.selection import Training
from tests.helpers import plan_of, seeds, strokes, town

NODES, EDGES = town()
TOWN = {"nodes": NODES, "edges": EDGES, "target": "club"}
PATHS = {"paths": strokes(), "target": "sense", "model": "nkf"}
LINES = [f"the number {number} is here" for number in range(100)]
TEXT = {"source": LINES, "translation": LINES}


def gigabytes(**options):
    plan = plan_of(**options)
    return workload.total_memory(plan.problem, plan.options) / 1e9


def cliques(*sizes):
    return [Data(torch.randn(n, 4), torch.triu_indices(n, n, 1), y=torch.tensor([i % 2])) for i, n in enumerate(sizes)]


def paths(count, points):
    owner = np.arange(count).repeat(points)
    return pd.DataFrame({"id": owner, "x": np.arange(len(owner)) % 7, "y": owner % 5, "kind": owner % 2})


@pytest.fixture
def small_machine(monkeypatch):
    """It has 16 GB, and fails the test if a network is built."""
    monkeypatch.setattr(workload.psutil, "virtual_memory", lambda: type("Memory", (), {"total": 16e9}))
    monkeypatch.setattr(Training, "train", lambda *_: pytest.fail("A network was built."))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[(TOWN | {"model": model, "hidden": 100_000}, "--hidden 100000") for model in ("hkn", "skn", "mlp", "hgcn")],
        (TOWN | {"hidden": 2000, "kernel_size": 256}, "--kernel-size 256"),
        (TOWN | {"hidden": 1000, "layers": 1000, "fanout": 10}, "--layers 1000"),
        (TOWN | {"hidden": 2000, "ensemble": 100}, "--ensemble 100"),
        ({"edges": EDGES, "task": "link", "model": "hkn", "hidden": 100_000}, "--hidden 100000"),
        (PATHS | {"hidden": 100_000}, "--hidden 100000"),
        (PATHS | {"forms": 10**8}, "--forms 100000000"),
        (PATHS | {"model": "hkn", "rank": 10**7}, "--rank 10000000"),
        (TEXT | {"hidden": 100_000}, "--hidden 100000"),
        (TEXT | {"model": "transformer", "feed_forward": 10**8}, "--feed-forward 100000000"),
        (TEXT | {"feed_forward": 10**400}, "--feed-forward 100000000"),
    ],
)
def test_a_network_too_large_is_not_built(small_machine, options, message):
    with pytest.raises(InputError, match=f"GB of memory or more, and this machine has .* Lower one of .*{message}"):
        hyperform.fit(**options, device="cpu")


@pytest.mark.parametrize("name", ["hidden", "layers", "forms", "rank", "splits"])
def test_no_size_is_too_large_to_estimate(name):
    with pytest.raises(InputError, match=r"must be (at most|below)"):
        parse({name: 10**400})


def test_a_wide_network_that_fits_is_planned(small_machine):
    assert plan_of(**TOWN, hidden=2048, device="cpu").options.hidden == 2048


# The gigabytes that these took in benchmarks/memory.py.
@pytest.mark.parametrize(
    ("make", "taken"),
    [
        (lambda: {"data": cliques(*[40] * 60), "k": "2"}, 1.73),
        (lambda: {"paths": paths(40, 20_000), "target": "kind", "model": "nkf"}, 1.32),
        (lambda: {"data": "disease-tree", "model": "mlp", "hidden": 4096, "bins": 0}, 2.17),
    ],
    ids=["cliques", "long paths", "wide"],
)
def test_the_estimate_is_near_what_runs_took(make, taken):
    assert 0.9 < gigabytes(**make()) / taken < 1.5


def test_a_batch_is_as_large_as_its_largest_graph():
    assert gigabytes(data=cliques(150, *[5] * 59), k="2") > 1.31  # as measured


@given(seeds)
def test_triangles_are_counted_as_networkx_counts_them(seed):
    graph = nx.disjoint_union(first := nx.gnm_random_graph(12, 35, seed), nx.complete_graph(5))
    edges = np.array([*graph.edges, *list(graph.edges)[:9], (3, 3)]).T
    edges[:, -5:] = edges[::-1, -5:]
    counts = clique_complex.triangle_counts(edges, 18)
    assert [counts[:12].sum(), counts[12:].sum()] == [sum(nx.triangles(first).values()) // 3, comb(5, 3)]


def test_too_many_triangles_are_refused_before_any_is_listed(monkeypatch):
    monkeypatch.setattr(clique_complex, "_CANDIDATES_PER_CHUNK", 50)
    monkeypatch.setattr(limits, "TRIANGLES", comb(20, 3))
    edges = torch.triu_indices(20, 20, 1)
    assert clique_complex.triangles(edges).size(1) == comb(20, 3)
    monkeypatch.setattr(limits, "TRIANGLES", comb(20, 3) - 1)
    monkeypatch.setattr(torch.Tensor, "repeat_interleave", None)
    with pytest.raises(InputError, match="1,140 triangles or more"):
        clique_complex.triangles(edges)
    with pytest.raises(InputError, match="triangles or more"):
        hyperform.inspect(cliques(*[8] * 30), k="2")
