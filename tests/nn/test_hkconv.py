import copy
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.utils import to_torch_coo_tensor, to_torch_csr_tensor

from hyperform.geometry import Klein, Lorentz, PoincareBall, convert
from hyperform.nn import HKConv
from tests import oracle
from tests.helpers import MODELS, perturbed, points, seeds

LINEAR = ("spatial", "tangent")
CORRELATION = ("self", "point")
AGGR = ("mean", "attention", "gin")
# Node 0 is a hub, 1 has a self loop, 2 a repeated edge, and 5 no neighbour.
EDGES = torch.tensor([[1, 2, 3, 4, 5, 1, 0, 3, 3, 0, 2], [0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 4]])

every_variant = pytest.mark.parametrize(
    "options",
    [{"linear": a, "correlation": b, "aggr": c} for a, b, c in itertools.product(LINEAR, CORRELATION, AGGR)],
    ids=lambda options: "-".join(options.values()),
)


def layer(*arguments, **options):
    return perturbed(HKConv(*arguments, **options).double())


@every_variant
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("extra", ["plain", "reference", "edges", "direct", "act"])
def test_matches_the_oracle(options, model, extra):
    space = model(0.7)
    settings = {"reference": {"backend": "reference"}, "direct": {"relative": False}, "act": {"act": "tanh"}}
    conv = layer(3, 4, 3, space, edge_dim=2, **options, **settings.get(extra, {}))
    x = points(6, 3, space=space, radius=2)
    values = () if extra == "plain" else (torch.randn(11, 2).double(), torch.rand(11).double())
    arguments = [tensor.numpy() for tensor in (EDGES, *values)]
    act = {"act": np.tanh} if extra == "act" else {}
    if model is PoincareBall and options["linear"] == "tangent":
        expected = torch.tensor(oracle.hkconv(oracle.Ball(), conv, x.numpy() * 0.7**0.5, *arguments, **act)) / 0.7**0.5
    else:
        ambient = Lorentz(0.7).to_ambient(convert(x, space, Lorentz(0.7))).numpy() * 0.7**0.5
        result = oracle.hkconv(oracle.Hyperboloid(), conv, ambient, *arguments, **act)
        expected = convert(torch.tensor(result[:, 1:]) / 0.7**0.5, Lorentz(0.7), space)
    assert_close(conv(x, EDGES, *values), expected, rtol=1e-9, atol=1e-10)


@every_variant
@given(seed=seeds)
def test_theorem_1_a_neighbourhood_may_slide_along_its_geodesic(options, seed):
    torch.manual_seed(seed)
    space = Lorentz()
    conv = layer(3, 4, **options)
    x = points(6, 3, radius=3)
    y = space.expmap0(torch.rand(()) * space.logmap0(x[0]))
    moved = space.expmap(y, space.transport(x[0], y, space.logmap(x[0], x)))
    assert_close(conv(moved, EDGES)[0], conv(x, EDGES)[0])


def test_the_direct_ablation_lacks_that_invariance():
    conv = layer(3, 4, relative=False)
    x = points(6, 3, radius=3)
    assert not conv(Lorentz().relative(x, x[0]), EDGES)[0].allclose(conv(x, EDGES)[0], atol=1e-3)


@pytest.mark.parametrize("linear", LINEAR)
@given(seed=seeds)
def test_theorem_2_turned_kernel_points_turn_the_output(linear, seed):
    torch.manual_seed(seed)
    conv = layer(3, 4, linear=linear)
    x = points(6, 3, radius=2)
    turned = copy.deepcopy(conv)
    turn = torch.linalg.qr(torch.randn(4, 4).double()).Q
    with torch.no_grad():
        turned.kernel_points.copy_(conv.kernel_points @ turn.T)
        turned.maps.weight[:, :4] = turn @ conv.maps.weight[:, :4]
        turned.maps.bias[:, :4] = conv.maps.bias[:, :4] @ turn.T
    assert_close(turned(x, EDGES), conv(x, EDGES) @ turn.T)


@every_variant
@given(seed=seeds)
def test_permutation_equivariance(options, seed):
    torch.manual_seed(seed)
    conv = layer(3, 4, **options)
    x = points(6, 3, radius=2)
    weight = torch.rand(11).double()
    nodes = torch.randperm(6)
    edges = torch.randperm(11)
    renamed = conv(x[nodes], nodes.argsort()[EDGES][:, edges], edge_weight=weight[edges])
    assert_close(renamed, conv(x, EDGES, edge_weight=weight)[nodes])


@every_variant
@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("kernel_size", [1, 3])
def test_degenerate_input_is_finite(options, backend, kernel_size):
    conv = HKConv(3, 4, kernel_size, Klein(learnable=True), backend=backend, **options)
    for x, edges, weight in itertools.product(
        (torch.zeros(6, 3), torch.full((6, 3), 0.3)), (EDGES, EDGES[:, :0]), (torch.ones(11), torch.zeros(11))
    ):
        x = x.requires_grad_()
        weight = weight[: edges.size(1)].requires_grad_()
        out = conv(x, edges, edge_weight=weight)
        assert not out[5 if weight.any() else slice(None)].any()
        for tensor in (out, *torch.autograd.grad(out.sum(), [x, weight, *conv.parameters()])):
            assert tensor.isfinite().all()
    assert conv(torch.zeros(0, 3), EDGES[:, :0]).shape == (0, 4)


def test_sources_and_targets_may_be_two_sets():
    conv = layer(3, 4)
    source = points(6, 3)
    target = points(5, 3)
    joined = conv(torch.cat([source, target]), EDGES + torch.tensor([[0], [6]]))[6:]
    assert_close(conv((source, target), EDGES), joined)


def test_every_form_of_edges_gives_the_same():
    conv = layer(3, 4)
    x = points(6, 3)
    edges = EDGES.unique(dim=1).contiguous()
    weight = torch.rand(10).double()
    for form in (edges.int(), EdgeIndex(edges), edges.T.contiguous().T):
        assert_close(conv(x, form), conv(x, edges))
    for build in (to_torch_csr_tensor, to_torch_coo_tensor):
        assert_close(conv(x, build(edges.flip(0), weight, size=6)), conv(x, edges, edge_weight=weight))


def test_cached_edges_last_until_reset():
    conv = layer(3, 4, cached=True)
    x = points(6, 3)
    assert conv(x, EDGES).equal(conv(x, EDGES.flip(0)))
    with pytest.raises(ValueError, match="cached"):
        conv(x[:5], EDGES)
    conv.reset_parameters()
    assert conv(x, EDGES.flip(0))[5].any()


@pytest.mark.parametrize("backend", ["fused", "reference"])
@pytest.mark.parametrize(("row", "index"), [(0, 6), (1, 6), (0, -1), (1, 2**32)])
def test_a_bad_index_raises(backend, row, index):
    edges = EDGES.clone()
    edges[row, 3] = index
    with pytest.raises(IndexError, match=str(index)):
        HKConv(3, 4, backend=backend)(torch.zeros(6, 3), edges)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"backend": "fused", "act": "gelu"}, {}, "does not support activations other than relu, "),
        ({}, {"edge_weight": -torch.ones(11)}, "negative"),
        ({}, {"edge_weight": torch.ones(10)}, "10 rows for 11 edges"),
        ({}, {"edge_attr": torch.ones(11, 2)}, "edge_dim=None"),
        ({}, {"x": torch.zeros(6, 2)}, r"\[N, 3\]"),
        ({}, {"edge_index": EDGES.T}, r"\[2, E\]"),
        ({"manifold": "sphere"}, {}, "lorentz, poincare, klein"),
    ],
)
def test_mistakes_are_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        HKConv(3, 4, **options)(**{"x": torch.zeros(6, 3), "edge_index": EDGES, **arguments})


def test_dropout_acts_in_training_only():
    conv = layer(3, 4, dropout=0.5)
    x = points(6, 3)
    assert not conv(x, EDGES).equal(conv(x, EDGES))
    assert conv.eval()(x, EDGES).equal(conv(x, EDGES))


def test_ablated_kernel_points():
    assert not HKConv(3, 4, kernel="random").kernel_points.equal(HKConv(3, 4, kernel="random").kernel_points)
    conv = HKConv(3, 4, kernel="trainable")
    conv(torch.randn(6, 3), EDGES).sum().backward()
    assert conv.kernel_points.grad.any()
