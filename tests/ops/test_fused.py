import pytest
import torch

from hyperform.geometry import Lorentz
from hyperform.nn import HKConv
from hyperform.ops import fast_path, fused, reference
from hyperform.ops.cpu import threads as cpu_threads
from tests.helpers import MODELS, assert_near, perturbed, points
from tests.ops.agreement import assert_agree, every_variant, results


@pytest.fixture(autouse=True)
def _fresh_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("kernel_size", range(1, 10))
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 2), (17, 17), (64, 64), (5, 33), (33, 3), (130, 70)])
def test_default_options_at_awkward_sizes(kernel_size, inputs, outputs):
    conv = perturbed(HKConv(inputs, outputs, kernel_size))
    assert_agree(conv, points(50, inputs, radius=3, dtype=torch.float32), torch.randint(50, (2, 333)))


@every_variant
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-11)])
def test_every_variant_with_edge_values(options, model, dtype, tolerance):
    space = model(0.8, learnable=True)
    conv = perturbed(HKConv(17, 19, 5, space, edge_dim=3, kernel="trainable", **options)).to(dtype)
    x = points(40, 17, space=space, radius=2, dtype=dtype)
    values = (torch.randn(301, 3) / 2, torch.rand(301))
    assert_agree(conv, x, torch.randint(40, (2, 301)), *(t.to(dtype) for t in values), tolerance=tolerance)


@pytest.mark.parametrize("relative", [True, False])
@pytest.mark.parametrize("kept", [0, 2**24])
@pytest.mark.parametrize("given", ["attr", "weight", "attr weight", "neither"])
def test_the_fast_path(monkeypatch, relative, kept, given):
    monkeypatch.setattr(fast_path.arguments, "MAX_KEPT_ELEMENTS", kept)
    monkeypatch.setattr(fused, "_forward", None)
    conv = perturbed(HKConv(17, 19, 5, edge_dim=3 if "attr" in given else None, relative=relative)).double()
    values = {"attr": torch.randn(301, 3).double() / 2, "weight": torch.rand(301).double()}
    values = (value if name in given else None for name, value in values.items())
    assert_agree(conv, points(40, 17, radius=2), torch.randint(40, (2, 301)), *values, tolerance=1e-11)


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
@pytest.mark.parametrize("aggr", ["mean", "attention"])
@pytest.mark.parametrize("with_values", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-11)])
def test_the_direct_layer(linear, aggr, with_values, dtype, tolerance):
    conv = HKConv(5, 7, 3, linear=linear, aggr=aggr, relative=False, edge_dim=3 if with_values else None)
    values = (torch.randn(60, 3).to(dtype) / 2, torch.rand(60).to(dtype)) if with_values else ()
    inputs = points(40, 5, radius=3, dtype=dtype), torch.randint(40, (2, 60)), *values
    conv = perturbed(conv).to(dtype)
    for actual, expected in zip(results(conv, "fused", *inputs), results(conv, "reference", *inputs), strict=True):
        assert_near(actual, expected, tolerance)


@every_variant
@pytest.mark.parametrize("radius", [3.4, 5, 8])
@pytest.mark.parametrize("width", [2, 32])
def test_close_neighbours_far_from_the_origin(options, radius, width):
    unit = torch.nn.functional.normalize
    centres = Lorentz().expmap0(radius * unit(torch.randn(8, 1, width).double(), dim=-1))
    x = Lorentz().translate(centres, 0.07 * unit(torch.randn(8, 10, width).double(), dim=-1)).flatten(0, 1).float()
    edges = torch.randint(10, (2, 400)) + 10 * torch.randint(8, (400,))
    assert_agree(perturbed(HKConv(width, width, **options)), x, edges)


@every_variant
def test_outputs_far_from_the_origin(options):
    conv = perturbed(HKConv(8, 8, 1, **options))
    with torch.no_grad():
        if conv.maps.is_spatial:
            conv.maps.log_scale.mul_(8)
        else:
            conv.maps.weight.mul_(1.8)
    assert_agree(conv, points(200, 8, radius=2, dtype=torch.float32), torch.randint(200, (2, 200)))


def test_sharp_attention_does_not_overflow(threads):
    threads(2)
    conv = HKConv(4, 4, aggr="attention").double()
    conv.attention.data *= 3000
    assert_agree(conv, points(20, 4), torch.randint(20, (2, 5000)), tolerance=1e-8)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_threads_agree_and_repeat_exactly(threads, count):
    threads(count)
    conv = perturbed(HKConv(8, 8, aggr="attention"))
    inputs = (torch.randn(300, 8) / 3, torch.randint(300, (2, 12_001)))
    assert_agree(conv, *inputs)
    assert all(map(torch.equal, results(conv, "fused", *inputs), results(conv, "fused", *inputs)))


def test_a_thread_pool_is_used_without_torchs_parallel_for(threads, monkeypatch, tmp_path):
    threads(3)
    conv = perturbed(HKConv(8, 8))
    inputs = (torch.randn(300, 8) / 3, torch.randint(300, (2, 12_001)))
    usual = results(conv, "fused", *inputs)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "__file__", str(tmp_path / "__init__.py"))
        parallel_for = cpu_threads._parallel_for.__wrapped__()
    monkeypatch.setattr(cpu_threads, "_parallel_for", lambda: parallel_for)
    assert parallel_for is None
    assert all(map(torch.equal, results(conv, "fused", *inputs), usual))
    with pytest.raises(ZeroDivisionError):
        cpu_threads.run(lambda share, *_: 1 / (share - 2), 9, 3)


@pytest.mark.parametrize("aggr", ["mean", "attention", "gin"])
def test_reference_is_the_same_in_chunks(monkeypatch, aggr):
    conv = perturbed(HKConv(3, 4, aggr=aggr, edge_dim=2, act=torch.nn.PReLU()).double())
    inputs = points(9, 3), torch.randint(9, (2, 100)), torch.randn(100, 2).double(), torch.rand(100).double()
    whole = results(conv, "reference", *inputs)
    monkeypatch.setitem(reference.CHUNK, "cpu", 112)
    for actual, expected in zip(results(conv, "reference", *inputs), whole, strict=True):
        assert_near(actual, expected, 1e-12)


def test_chunks_see_the_same_dropout_when_computed_again(monkeypatch):
    monkeypatch.setitem(reference.CHUNK, "cpu", 64)
    conv = perturbed(HKConv(2, 2, dropout=0.3, backend="reference").double())
    edges = torch.randint(4, (2, 30))

    def seeded(x):
        torch.manual_seed(0)
        return conv(x, edges)

    assert torch.autograd.gradcheck(seeded, points(4, 2).requires_grad_())
    assert torch.autograd.gradgradcheck(seeded, points(4, 2).requires_grad_(), fast_mode=True)


def test_an_activation_that_two_layers_share_is_counted_once_in_each(monkeypatch):
    conv = perturbed(HKConv(3, 3, act=torch.nn.PReLU()).double())
    x = points(9, 3)
    edges = torch.randint(9, (2, 100))
    whole = torch.autograd.grad(conv(conv(x, edges), edges).sum(), conv.parameters())
    monkeypatch.setitem(reference.CHUNK, "cpu", 112)
    chunked = torch.autograd.grad(conv(conv(x, edges), edges).sum(), conv.parameters())
    for actual, expected in zip(chunked, whole, strict=True):
        assert_near(actual, expected, 1e-12)


@pytest.mark.parametrize("options", [{}, {"act": "relu", "dropout": 0.5, "aggr": "gin"}])
@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_no_vector_is_kept_for_each_edge(monkeypatch, backend, options):
    monkeypatch.setitem(reference.CHUNK, "cpu", 2**13)
    conv = HKConv(16, 16, backend=backend, **options)
    x = torch.randn(50, 16, requires_grad=True)

    def kept(edges):
        storages = {}
        with torch.autograd.graph.saved_tensors_hooks(lambda t: storages.setdefault(t.data_ptr(), t), lambda t: t):
            conv(x, torch.randint(50, (2, edges)))
        return sum(tensor.numel() for tensor in storages.values())

    assert kept(4000) - kept(2000) < 4 * 2000


@pytest.mark.parametrize(("width", "act"), [(32, None), (128, None), (32, "relu")])
def test_reduced_precision_settings_change_nothing(width, act):
    conv = HKConv(width, width, act=act)
    inputs = (torch.randn(40, width) / 4, torch.randint(40, (2, 200)))
    expected = results(conv, "fused", *inputs)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            reduced = results(conv, "fused", *inputs)
    finally:
        torch.set_float32_matmul_precision("highest")
    for actual, exact in zip(reduced, expected, strict=True):
        assert_near(actual, exact, 1e-5)


@pytest.mark.parametrize("act", [None, "relu"])
def test_nan_is_not_hidden(act):
    x = torch.randn(3, 4)
    x[0, 0] = torch.nan
    for backend in ("fused", "reference"):
        out = HKConv(4, 4, act=act, backend=backend)(x, torch.tensor([[0, 1], [1, 2]]))
        assert out.isnan().any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("act", [None, "relu"])
def test_a_second_derivative_names_the_reference(act):
    x = torch.randn(3, 4, requires_grad=True)
    out = HKConv(4, 4, act=act)(x, torch.tensor([[0, 1], [1, 2]]))
    (gradient,) = torch.autograd.grad(out.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match='backend="reference"'):
        gradient.sum().backward()
