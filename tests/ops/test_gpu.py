"""The Triton kernel: on a GPU if there is one, and otherwise under Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from hyperform.geometry import Lorentz
from hyperform.nn import HKConv
from hyperform.ops import fused
from tests.helpers import assert_near, perturbed, points
from tests.ops import agreement

gpu = pytest.importorskip("hyperform.ops.gpu.hkconv", reason="needs Triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def _triton_serves(monkeypatch):
    monkeypatch.setattr(fused, "_passes", lambda x: gpu)
    monkeypatch.setattr(HKConv, "_is_usual", False)


def assert_agree(conv, *inputs, **options):
    agreement.assert_agree(conv.to(DEVICE), *(tensor.to(DEVICE) for tensor in inputs), **options)


@agreement.every_variant
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-11)])
def test_every_variant_with_edge_values(options, dtype, tolerance):
    conv = perturbed(HKConv(17, 35, 3, edge_dim=2, kernel="trainable", **options)).to(dtype)
    x, values = points(20, 17, radius=2, dtype=dtype), (torch.randn(29, 2) / 2, torch.rand(29))
    assert_agree(conv, x, torch.randint(20, (2, 29)), *(t.to(dtype) for t in values), tolerance=tolerance)


@pytest.mark.parametrize(("width", "kernel_size"), [(2, 1), (2, 9), (64, 4)])
def test_awkward_sizes(width, kernel_size):
    conv = perturbed(HKConv(width, width, kernel_size))
    assert_agree(conv, points(20, width, radius=3, dtype=torch.float32), torch.randint(20, (2, 37)))


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
@pytest.mark.parametrize("radius", [3.4, 8])
def test_close_neighbours_far_from_the_origin(linear, radius):
    x = Lorentz().translate(Lorentz().expmap0(torch.full((4,), radius / 2).double()), points(10, 4, radius=0.1))
    assert_agree(perturbed(HKConv(4, 4, linear=linear)), x.float(), torch.randint(10, (2, 40)))


@pytest.mark.parametrize("edges", [0, 9])
def test_two_kinds_of_node_the_origin_and_no_edges(edges):
    conv = HKConv(3, 3, linear="tangent", aggr="attention").to(DEVICE)
    x, edge_index = (torch.zeros(4, 3), torch.randn(6, 3).tril(-1)), torch.randint(4, (2, edges)).to(DEVICE)
    outputs = []
    for conv.backend in ("fused", "reference"):
        outputs.append(conv(tuple(part.to(DEVICE) for part in x), edge_index))
        assert all(d.isfinite().all() for d in torch.autograd.grad(outputs[-1].sum(), conv.parameters()))
    assert_near(*outputs, 1e-5)


COMPILE = """
import torch, triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type
from hyperform.nn import HKConv
from hyperform.ops import fused
from hyperform.ops.gpu import hkconv

def compile_for_hopper(arguments, which):
    arguments = arguments | {"PASS": which.value}
    fixed = {name: value for name, value in arguments.items() if name.isupper() or value is None}
    types = {name: "constexpr" if name in fixed else mangle_type(value) for name, value in arguments.items()}
    source = triton.compiler.ASTSource(hkconv.edge_pass, types, fixed)
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": hkconv._WARPS})
    print(".target sm_90" in kernel.asm["ptx"] and len(kernel.asm["cubin"]) > 0)

hkconv._launch, fused._passes, HKConv._is_usual = compile_for_hopper, lambda x: hkconv, False
edges, values = torch.randint(5, (2, 9)), [torch.rand(9, *shape, requires_grad=True) for shape in ([2], [])]
HKConv(32, 32)(torch.randn(5, 32), edges).sum().backward()
conv = HKConv(5, 7, 3, linear="tangent", correlation="point", aggr="attention", edge_dim=2).double()
conv(torch.randn(5, 5).double(), edges, *values).sum().backward()
"""


def test_each_pass_compiles_for_sm_90(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 5, done.stderr[-3000:]
