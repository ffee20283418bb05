"""The Triton kernels of HKConv: on a GPU if there is one, and otherwise under Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from hyperform.geometry import Lorentz
from hyperform.nn import HKConv
from hyperform.ops import fused
from tests import simulated
from tests.helpers import assert_near, perturbed, points
from tests.ops import agreement

gpu = pytest.importorskip("hyperform.ops.gpu.hkconv", reason="needs Triton")
ROOT = Path(__file__).parents[2]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def _use_triton(monkeypatch):
    monkeypatch.setattr(fused, "_device_kernels", lambda x: gpu)
    monkeypatch.setattr(HKConv, "_supports_fast_path", False)


def assert_agree(conv, *inputs, **options):
    agreement.assert_agree(conv.to(DEVICE), *(tensor.to(DEVICE) for tensor in inputs), **options)


@agreement.every_variant
def test_every_variant_with_edge_values(options):
    # Each pair of options meets both dtypes.
    is_double = (options["linear"] == "spatial") ^ (options["correlation"] == "self") ^ (options["aggr"] == "mean")
    dtype, tolerance = (torch.float64, 1e-11) if is_double else (torch.float32, 1e-4)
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


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
def test_messages_far_from_the_origin(linear):
    conv = perturbed(HKConv(4, 4, 1, linear=linear))
    with torch.no_grad():
        if conv.maps.is_spatial:
            conv.maps.log_scale.mul_(8)
        else:
            conv.maps.weight.mul_(20)
    assert_agree(conv, points(9, 4, radius=2, dtype=torch.float32), torch.randint(9, (2, 12)))


COMPILE = """
import torch, triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import create_function_from_signature, mangle_type
from hyperform.models import HKN
from hyperform.nn import HKConv
from hyperform.ops import fused, nodes
from hyperform.ops.gpu import hkconv, launch, trial
from tests import simulated

def compile_for_hopper(kernel, num_programs, like, *positional, num_warps=4, **arguments):
    arguments = dict(zip(kernel.arg_names, positional)) | arguments
    if arguments.get("SCALES") == hkconv.LARGE_SCALE.value and arguments["PASS"] == hkconv.GRADIENTS.value:
        return  # This takes long, and differs from the other passes that are compiled here only in a cast.
    fixed = {name: value for name, value in arguments.items() if name.isupper() or value is None}
    types = {name: "constexpr" if name in fixed else mangle_type(arguments[name]) for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, types, fixed)
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": num_warps})
    assert ".target sm_90" in compiled.asm["ptx"] and len(compiled.asm["cubin"]) > 0
    names.add(kernel.__name__)

names, launch.launch, fused._device_kernels = set(), compile_for_hopper, lambda x: hkconv
edges, values = torch.randint(5, (2, 9)), [torch.rand(9, *shape, requires_grad=True) for shape in ([1], [])]
with simulated.running("cuda"):
    x = torch.randn(5, 3).to("cuda")
    network = HKN(3, 4, 1, edge_dim=1).to("cuda")
    nodes.logmap0(network(x, edges.to("cuda"), edge_attr=torch.ones(9).to("cuda"))).sum().backward()
conv = HKConv(5, 7, 3, linear="tangent", correlation="point", aggr="attention", edge_dim=1).double()
conv(torch.randn(5, 5).double(), edges, *values).sum().backward()
print(len(names))

target, kernel, variants = GPUTarget("cuda", 70, 32), hkconv.edge_pass, set()
print(len(triton.compile(triton.compiler.ASTSource(trial._add_one, {"total": "*fp64"}), target).asm["cubin"]) > 0)
bind = create_function_from_signature(kernel.signature, kernel.params, triton.compiler.make_backend(target))
def record_variant(launched, *positional, num_warps=4, **arguments):
    if launched is kernel:
        variants.add(repr(bind(**arguments)[1]))
launch.launch = record_variant
for count in (1, 16, 17):
    points = torch.randn(count, 4).double(), torch.randn(3, 4).double()
    HKConv(4, 4)(points, torch.zeros(2, count, dtype=torch.long))
print(len(variants))
"""


def test_each_kernel_compiles_for_sm_90_and_the_edge_kernel_once_for_any_number_of_edges(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.split() == ["15", "True", "1"], done.stderr[-3000:]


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
