"""The Triton kernel: on a GPU if there is one, and otherwise under Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from hyperform.geometry import Lorentz
from hyperform.nn import HKConv
from hyperform.ops import fused
from tests import simulated
from tests.helpers import assert_near, perturbed, points
from tests.ops import agreement

gpu = pytest.importorskip("hyperform.ops.gpu.hkconv", reason="needs Triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def _use_triton(monkeypatch):
    monkeypatch.setattr(fused, "_device_kernels", lambda x: gpu)
    monkeypatch.setattr(HKConv, "_supports_fast_path", False)


def assert_agree(conv, *inputs, **options):
    agreement.assert_agree(conv.to(DEVICE), *(tensor.to(DEVICE) for tensor in inputs), **options)


@agreement.every_variant
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-11)])
def test_every_variant_with_edge_values(options, dtype, tolerance):
    conv = perturbed(HKConv(17, 35, 3, edge_dim=2, kernel="trainable", **options)).to(dtype)
    x = points(20, 17, radius=2, dtype=dtype)
    values = (torch.randn(29, 2) / 2, torch.rand(29))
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
    x = (torch.zeros(4, 3), torch.randn(6, 3).tril(-1))
    edge_index = torch.randint(4, (2, edges)).to(DEVICE)
    outputs = []
    for conv.backend in ("fused", "reference"):
        outputs.append(conv(tuple(part.to(DEVICE) for part in x), edge_index))
        assert all(d.isfinite().all() for d in torch.autograd.grad(outputs[-1].sum(), conv.parameters()))
    assert_near(*outputs, 1e-5)


COMPILE = """
import torch, triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import create_function_from_signature, mangle_type
from hyperform.nn import HKConv
from hyperform.ops import fused
from hyperform.ops.gpu import hkconv, trial

def compile_for_hopper(arguments, which):
    arguments = arguments | {"PASS": which.value}
    fixed = {name: value for name, value in arguments.items() if name.isupper() or value is None}
    types = {name: "constexpr" if name in fixed else mangle_type(value) for name, value in arguments.items()}
    source = triton.compiler.ASTSource(hkconv.edge_pass, types, fixed)
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": hkconv._WARPS})
    print(".target sm_90" in kernel.asm["ptx"] and len(kernel.asm["cubin"]) > 0)

hkconv._launch, fused._device_kernels, HKConv._supports_fast_path = compile_for_hopper, lambda x: hkconv, False
edges, values = torch.randint(5, (2, 9)), [torch.rand(9, *shape, requires_grad=True) for shape in ([2], [])]
HKConv(32, 32)(torch.randn(5, 32), edges).sum().backward()
conv = HKConv(5, 7, 3, linear="tangent", correlation="point", aggr="attention", edge_dim=2).double()
conv(torch.randn(5, 5).double(), edges, *values).sum().backward()

target, kernel, variants = GPUTarget("cuda", 70, 32), hkconv.edge_pass, set()
print(len(triton.compile(triton.compiler.ASTSource(trial._add_one, {"total": "*fp64"}), target).asm["cubin"]) > 0)
bind = create_function_from_signature(kernel.signature, kernel.params, triton.compiler.make_backend(target))
hkconv._launch = lambda arguments, which: variants.add(repr(bind(**arguments | {"PASS": which.value})[1]))
for count in (1, 16, 17):
    HKConv(4, 4)((torch.randn(count, 4), torch.randn(3, 4)), torch.zeros(2, count, dtype=torch.long))
print(len(variants))
"""


def test_each_pass_compiles_for_sm_90_and_once_for_any_number_of_edges(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 6 + ["1"], done.stderr[-3000:]


@pytest.mark.parametrize(("capability", "cause"), [((6, 1), "the GPU has 6.1"), ((8, 0), "no C compiler")])
def test_where_triton_fails_the_reference_runs_after_one_warning(monkeypatch, capability, cause):
    def without_a_compiler(index):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(fused, "_triton_faults", {})
    monkeypatch.setattr(fused, "hkconv", pytest.fail)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    monkeypatch.setattr(torch.cuda, "device", without_a_compiler)
    conv = HKConv(3, 3, backend="reference")
    x = torch.randn(4, 3)
    edges = torch.randint(4, (2, 9))
    expected = conv(x, edges)
    with simulated.Device("cuda"):
        conv.backend = "auto"
        inputs = (x.to("cuda"), edges.to("cuda"))
        with pytest.warns(UserWarning, match=cause) as caught:
            outputs = [conv.to("cuda")(*inputs).cpu() for _ in range(2)]
        conv.backend = "fused"
        with pytest.raises(ValueError, match=cause):
            conv(*inputs)
    assert len(caught) == 1
    assert_near(outputs[1], expected, 1e-6)
