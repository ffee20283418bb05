"""The graph layers under second derivatives, `torch.func` and `torch.export`."""

import copy

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.testing import assert_close

from hyperform.geometry import Lorentz
from hyperform.models import HKN
from hyperform.nn import HGCNConv, HKBlock, HyboNetConv, flat_convolution
from hyperform.ops import reference
from tests.helpers import perturbed, points

# Node 0 is a hub, 1 has a self loop, 2 a repeated edge, and 5 no neighbour.
EDGES = torch.tensor([[1, 2, 3, 4, 5, 1, 0, 3, 3, 0, 2], [0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 4]])


def propagating(**options):
    network = HKN(2, 3, 1, 2, share=0, relative=False, act="tanh", **options)
    network.steps = 2
    return network


NETWORKS = {
    "block": lambda **options: HKBlock(2, act="tanh", **options),
    "block-ball": lambda **options: HKBlock(2, act="tanh", manifold="poincare", base="sum", **options),
    "hkn": lambda **options: HKN(2, 3, 1, 2, act="tanh", **options),
    "hkn-curved": lambda **options: HKN(2, 3, 1, 2, act="tanh", manifold=Lorentz(0.5, True), jk="cat", **options),
    "hkn-propagating": propagating,
    "hkn-flat": lambda **options: HKN(2, 3, 1, 2, act="tanh", manifold="euclidean", **options),
    "hgcn": lambda **_: HGCNConv(2, 3, share=0.7),
    "hybonet": lambda **_: HyboNetConv(2, 3, share=0.7),
}


def inputs(*shape):
    """Points that also lie inside the Poincare ball."""
    return points(*shape, radius=0.8)


def build(name, **options):
    return perturbed(NETWORKS[name](**options).double())


@pytest.fixture
def _small_chunks(monkeypatch):
    """Makes the convolutions recompute some edges in the backward pass, as they do on large graphs."""
    monkeypatch.setitem(reference.CHUNK, "cpu", 80)
    monkeypatch.setitem(flat_convolution.CHUNK, "cpu", 80)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("name", NETWORKS)
def test_second_derivatives_match_finite_differences(name):
    network = build(name, backend="reference")
    names, parameters = zip(*network.named_parameters(), strict=True)

    def function(x, *values):
        return functional_call(network, dict(zip(names, values, strict=True)), (x, EDGES))

    assert torch.autograd.gradgradcheck(function, (inputs(6, 2).requires_grad_(), *parameters), fast_mode=True)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("name", NETWORKS)
def test_per_sample_gradients_match_a_loop(name):
    network, samples, edges = build(name), inputs(3, 6, 2), EDGES.clone()
    parameters = dict(network.named_parameters())

    def loss(values, x):
        return functional_call(network, values, (x, edges)).sin().sum()

    # The transforms come first, so the loop also shows that they leave nothing of theirs in the cache of edges.
    gradients = vmap(grad(loss), in_dims=(None, 0))(parameters, samples)
    for number, x in enumerate(samples):
        expected = torch.autograd.grad(loss(parameters, x), [*parameters.values()])
        assert_close([gradient[number] for gradient in gradients.values()], list(expected))


def test_vmap_runs_an_ensemble_in_float32():
    members, x = [perturbed(HKN(2, 3, 2, 2)) for _ in range(3)], torch.randn(6, 2)
    template = copy.deepcopy(members[0])
    outputs = vmap(lambda *state: functional_call(template, state, (x, EDGES)))(*stack_module_state(members))
    assert_close(outputs, torch.stack([member(x, EDGES) for member in members]))


def test_func_grad_takes_sparse_features():
    network, x = build("hkn"), (points(6, 2) * (torch.rand(6, 2) < 0.6)).to_sparse()
    gradients = grad(lambda values: functional_call(network, values, (x, EDGES)).sum())(
        dict(network.named_parameters())
    )
    expected = torch.autograd.grad(network(x.to_dense(), EDGES).sum(), [*network.parameters()])
    assert_close(list(gradients.values()), list(expected))


def test_forward_mode_matches_finite_differences():
    network, x, direction = build("hkn"), points(6, 2), points(6, 2)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(network(forward_ad.make_dual(x, direction), EDGES)).tangent
    difference = network(x + 1e-6 * direction, EDGES) - network(x - 1e-6 * direction, EDGES)
    assert_close(tangent, difference / 2e-6)


def test_the_fused_back_end_refuses_a_transform_by_name():
    block = HKBlock(2, backend="fused")
    with pytest.raises(ValueError, match=r'torch\.func\. Use backend="auto"'):
        vmap(lambda x: block(x, EDGES))(torch.randn(3, 6, 2))


def test_the_fused_kernel_refuses_a_second_derivative_by_name():
    x = torch.randn(6, 2, requires_grad=True)
    network = HKN(2, 3, 2, 2)
    (gradient,) = torch.autograd.grad(network(x, EDGES).sum(), x, create_graph=True)
    assert_close(gradient, grad(lambda x: network(x, EDGES).sum())(x))
    with pytest.raises(RuntimeError, match='backend="reference"'):
        gradient.square().sum().backward()


def test_vmap_over_edge_weights():
    network, x, weights = build("hkn"), points(6, 2), torch.rand(3, 11).double()
    outputs = vmap(lambda weight: network(x, EDGES, weight))(weights)
    assert_close(outputs, torch.stack([network(x, EDGES, weight) for weight in weights]))


EXPORTED = [{}, {"relative": False}, {"backend": "reference"}, {"manifold": "euclidean"}]


@pytest.mark.parametrize("options", EXPORTED, ids=str)
def test_an_exported_network_takes_graphs_of_any_size(options):
    network = perturbed(HKN(2, 3, 1, 2, **options))
    sizes = {0: torch.export.Dim("nodes")}, {1: torch.export.Dim("edges")}
    exported = torch.export.export(network, (torch.randn(6, 2), EDGES), dynamic_shapes=sizes).module()
    for num_nodes, num_edges in (3, 4), (40, 200):
        x, edges = torch.randn(num_nodes, 2), torch.randint(num_nodes, (2, num_edges))
        assert_close(exported(x, edges), network(x, edges))
