"""The kernels among torch's tools, and in other processes."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map_only
from torch_geometric import EdgeIndex

import hyperform
from hyperform.models import HKN, PublishedHKN
from hyperform.nn import HKBlock, HKConv
from hyperform.ops import edges as edge_ops
from hyperform.ops import fused, neighbours, per_edge, reference
from tests.helpers import assert_near, perturbed


@pytest.mark.parametrize(
    ("make", "backend"),
    [
        (lambda: HKN(5, 8, 2, 3, edge_dim=2, aggr="attention"), "inductor"),
        (lambda: PublishedHKN("bkn-iso", 5, 8, 2, 3, edge_dim=2, learn_curvature=True), "aot_eager"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_whole_network_compiles(monkeypatch, make, backend):
    monkeypatch.setitem(reference.CHUNK, "cpu", 640)
    backend = backend if shutil.which("g++") else "aot_eager"
    model = perturbed(make())
    inputs = torch.randn(12, 5), torch.randint(12, (2, 30)), torch.rand(30), torch.randn(30, 2)

    def results(network):
        out = network(*inputs)
        return out, *torch.autograd.grad(out.sin().sum(), model.parameters())

    for actual, expected in zip(
        results(torch.compile(model, fullgraph=True, backend=backend)), results(model), strict=True
    ):
        assert_near(actual, expected, 1e-4)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (fused, {}),
        (fused, {"linear": "tangent", "correlation": "point", "aggr": "attention"}),
        (per_edge, {"act": "relu", "dropout": 0.3, "aggr": "gin"}),
    ],
)
def test_opcheck(monkeypatch, kernel, options):
    calls = []
    monkeypatch.setattr(HKConv, "_supports_fast_path", False)
    for module, name in ((kernel, "_forward"), (kernel, "_backward"), (edge_ops, "_group")):
        op = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments, op=op: calls.append((op, arguments)) or op(*arguments))
    x = torch.randn(6, 4, requires_grad=True)
    edges = torch.randint(6, (2, 15))
    weight = torch.rand(15, requires_grad=True)
    HKConv(4, 5, edge_dim=2, **options)(x, edges, torch.randn(15, 2), weight).sum().backward()
    monkeypatch.undo()
    calls += [(neighbours.neighbour_sum, (x, weight, *edges, 6)), (neighbours._edge_dot, (x, 2 * x, *edges))]
    assert {kernel._forward, kernel._backward, edge_ops._group} <= {op for op, _ in calls}
    for op, arguments in calls:
        # The backward operation has no derivative of its own.
        has_derivative = op is not kernel._backward
        leaves = tree_map_only(
            torch.Tensor, lambda t, keep=has_derivative: t.detach().requires_grad_(t.requires_grad and keep), arguments
        )
        assert set(torch.library.opcheck(op, tuple(leaves)).values()) == {"SUCCESS"}


def test_edges_that_change_behind_torchs_back_are_grouped_again():
    block = HKBlock(4)
    x = torch.randn(6, 4)
    edges = torch.randint(6, (2, 15))
    before = block(x, edges)
    edges.numpy()[0] = 0
    assert torch.equal(block(x, edges), block(x, edges.clone()))
    assert not torch.equal(block(x, edges), before)


@pytest.mark.parametrize("edited", ["itself", "source", "numpy"])
@pytest.mark.parametrize("form", ["tensor", "EdgeIndex", "csr", "coo"])
@pytest.mark.parametrize("make", [lambda: HKConv(4, 4), lambda: HKBlock(4), lambda: HKN(4, 4, 1)])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_edges_of_any_form_may_be_edited_in_place(make, form, edited):
    layer = make()
    x = torch.randn(6, 4)
    ones = torch.ones(6)
    # Each node has one edge in, so the edges stay sorted by target whatever their sources become.
    index = torch.stack([torch.arange(6).roll(1), torch.arange(6)])
    if form == "csr":
        source = index[0]
        adjacency = torch.sparse_csr_tensor(torch.arange(7), source, ones, (6, 6), check_invariants=True)
        stored_sources = adjacency.col_indices()
    elif form == "coo":
        flipped = index.flip(0)
        adjacency = torch.sparse_coo_tensor(flipped, ones, (6, 6), check_invariants=True)
        source = flipped[1]
        stored_sources = adjacency._indices()[1]
    else:
        adjacency = index if form == "tensor" else EdgeIndex(index)
        source = index[0]
        stored_sources = adjacency[0]
    before = layer(x, adjacency)
    view = {"itself": stored_sources, "source": source, "numpy": source.numpy()}[edited]
    view[0] = 3
    expected = layer(x, torch.tensor([[3, 0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]]))
    assert not torch.allclose(before, expected)
    assert_near(layer(x, adjacency), expected, 1e-6)


def test_a_star_is_as_accurate_as_the_reference():
    leaves = torch.arange(1, 100_001)
    x = torch.randn(100_001, 4) / 2
    edges = torch.stack([leaves, 0 * leaves])
    conv = perturbed(HKConv(4, 4))
    outputs = []
    for conv.backend in ("fused", "reference"):
        out = conv(x.requires_grad_(), edges)[0]
        outputs.append((out, torch.autograd.grad(out.sum(), x)[0]))
    for actual, expected in zip(*outputs, strict=True):
        assert_near(actual, expected, 1e-7)


LAYER = """
import torch
from hyperform.nn import HKBlock
torch.manual_seed(0)
layer, x, edges = HKBlock(8), torch.randn(500, 8), torch.randint(500, (2, 9000))
"""


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_workers_and_forks_after_the_parent_has_used_its_threads():
    script = """
import multiprocessing
torch.set_num_threads(2)
def job(_):
    return torch.autograd.grad(layer(x, edges).sum(), layer.step)[0].item()
print(job(0), *torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=job))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(job, range(2)))
"""
    first, *others = map(float, python(LAYER + script))
    assert others == pytest.approx([first] * 4, rel=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs XDG_CACHE_HOME")
def test_a_read_only_install_caches_for_the_user_or_not_at_all(tmp_path):
    package = shutil.copytree(
        Path(hyperform.__file__).parent, tmp_path / "hyperform", ignore=lambda *_: ["__pycache__"]
    )
    # A file in the place of a folder stops even root.
    (package / "ops" / "cpu" / "__pycache__").touch()
    (tmp_path / "no-home").touch()
    script = """
import logging, sys, numpy
logging.basicConfig(stream=sys.stdout, format="%(message).9s")
logging.getLogger("hyperform").setLevel("INFO")
from hyperform.ops.cpu.forward import fill_times
print(fill_times(numpy.ones((3, 16)), numpy.empty((3, 1))), sum(fill_times.stats.cache_hits.values()))
"""
    homes = [{"XDG_CACHE_HOME": str(tmp_path / name)} for name in ("home", "home", "no-home")]
    outputs = [python(script, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="", **home) for home in homes]
    compiled = ["Compiling", str(17**0.5), "0"]
    cached = [str(17**0.5), "1"]
    assert outputs == [compiled, cached, compiled]


@pytest.mark.parametrize(
    "change",
    [
        "import numba.core.codegen; del numba.core.codegen.JITCodeLibrary",
        "from hyperform.ops.cpu import pipeline; pipeline._KernelLibrary._optimize_final_module = None",
    ],
    ids=["on import", "while compiling"],
)
def test_numbas_default_pipeline_is_used_if_ours_fails(tmp_path, change):
    script = """
import logging, sys, numpy
logging.basicConfig(stream=sys.stdout, format="%(levelname)s")
from hyperform.ops.cpu.nodes import logmap0
out = numpy.empty((1, 16))
logmap0(numpy.ones((1, 16)), out, 0, 1)
print(out[0, 0])
"""
    level, value = python(change + script, NUMBA_CACHE_DIR=str(tmp_path))
    assert level == "WARNING"
    assert float(value) == pytest.approx(math.asinh(4) / 4)
