"""The kernel that takes a matrix product for each edge."""

import itertools

import pytest
import torch
from torch import nn

from hyperform.geometry import Lorentz, PoincareBall
from hyperform.nn import HKConv
from tests.helpers import assert_near, perturbed, points
from tests.ops.agreement import assert_agree, results

PRECISIONS = [(torch.float32, 1e-5), (torch.float64, 1e-11)]


@pytest.fixture(autouse=True)
def _fresh_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
@pytest.mark.parametrize("correlation", ["self", "point"])
@pytest.mark.parametrize("aggr", ["mean", "attention", "gin"])
@pytest.mark.parametrize("relative", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_every_variant_with_edge_values(linear, correlation, aggr, relative, dtype, tolerance):
    space = PoincareBall(0.8, learnable=True)
    conv = HKConv(17, 19, 5, space, linear, correlation, aggr, relative, "relu", edge_dim=3, kernel="trainable")
    x = points(40, 17, space=space, radius=2, dtype=dtype)
    values = torch.randn(101, 3, dtype=dtype) / 2, torch.rand(101, dtype=dtype)
    assert_agree(perturbed(conv).to(dtype), x, torch.randint(40, (2, 101)), *values, tolerance=10 * tolerance)


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
@pytest.mark.parametrize("sizes", [(1, 2, 1), (2, 2, 9), (64, 64, 2), (5, 33, 3), (33, 3, 7)])
def test_awkward_sizes(linear, sizes):
    conv = perturbed(HKConv(*sizes, linear=linear, aggr="gin", act="relu"))
    assert_agree(conv, points(50, sizes[0], radius=2, dtype=torch.float32), torch.randint(50, (2, 133)))


@pytest.mark.parametrize(
    "act",
    [
        *("leaky_relu", "elu", "tanh", "sigmoid", "silu"),
        *(nn.LeakyReLU(0.3), nn.ELU(0.4), nn.ReLU(inplace=True), nn.Identity(), torch.relu, nn.functional.elu),
    ],
    ids=lambda act: getattr(act, "__name__", str(act)),
)
def test_each_activation(act):
    conv = perturbed(HKConv(5, 6, act=act)).double()
    assert_agree(conv, points(9, 5, radius=3), torch.randint(9, (2, 40)), tolerance=1e-11)


def test_a_subclass_of_an_activation_is_not_taken_for_it():
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * x.relu()

    conv = perturbed(HKConv(3, 4, act=Doubled()))
    inputs = torch.randn(9, 3), torch.randint(9, (2, 40))
    assert all(map(torch.equal, results(conv, "auto", *inputs), results(conv, "reference", *inputs)))


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
def test_close_neighbours_far_from_the_origin_keep_their_digits_in_float32(linear):
    x = Lorentz().translate(Lorentz().expmap0(torch.full((4,), 4.0).double()), points(10, 4, radius=0.1)).float()
    assert_agree(perturbed(HKConv(4, 4, linear=linear, act="relu")), x, torch.randint(10, (2, 40)), tolerance=1e-5)


def test_sources_and_targets_may_be_two_sets():
    conv = perturbed(HKConv(3, 4, act="relu", backend="fused"))
    source, target = torch.randn(6, 3), torch.randn(5, 3)
    edges = torch.randint(5, (2, 20))
    joined = conv(torch.cat([source, target]), edges + torch.tensor([[0], [6]]))[6:]
    assert_near(conv((source, target), edges), joined, 1e-7)


@pytest.mark.parametrize("aggr", ["attention", "gin"])
def test_threads_agree_and_draw_the_same_dropout(threads, aggr):
    conv = perturbed(HKConv(8, 8, aggr=aggr, act="relu", dropout=0.3))
    inputs = torch.randn(300, 8) / 3, torch.randint(300, (2, 4001))

    def seeded(count):
        threads(count)
        torch.manual_seed(0)
        return results(conv, "fused", *inputs)

    for actual, expected in zip(seeded(3), seeded(1), strict=True):
        assert_near(actual, expected, 1e-5)
    assert all(map(torch.equal, seeded(3), seeded(3)))
    assert_agree(conv.eval(), *inputs)


@pytest.mark.parametrize(("linear", "num_features"), [("spatial", 3), ("tangent", 2)])
def test_dropout_drops_each_feature_of_each_edge_independently(linear, num_features):
    """Copies of one edge, each to its own target, must give the reference's outputs under masks of known frequency."""
    rate, count = 0.3, 20_000
    conv = perturbed(HKConv(2, 4, linear=linear, dropout=rate, backend="fused")).double()
    source, target = points(2, 1, 2, radius=2)
    edges = torch.stack([torch.zeros(count, dtype=torch.long), torch.arange(count)])
    masks = torch.tensor(list(itertools.product([0.0, 1.0], repeat=num_features)), dtype=torch.float64)
    outputs_by_mask = []
    for mask in masks:
        masked = HKConv(2, 4, linear=linear, act=lambda x, mask=mask: x * mask / (1 - rate)).double()
        masked.load_state_dict(conv.state_dict())
        outputs_by_mask.append(masked((source, target), edges[:, :1]))

    def drawn_masks():
        errors = (conv((source, target.expand(count, 2)), edges)[:, None] - torch.cat(outputs_by_mask)).norm(dim=2)
        assert errors.amin(1).max() < 1e-12
        return errors.argmin(1)

    first, second = drawn_masks(), drawn_masks()
    probability = (masks * (1 - rate) + (1 - masks) * rate).prod(1)
    expected = probability.outer(probability).flatten()
    # The masks of two calls are independent, and so are those of successive edges.
    for other in (second, first.roll(1)):
        frequency = (first * len(masks) + other).bincount(minlength=len(expected)) / count
        assert ((frequency - expected).abs() < 5 * (expected / count).sqrt()).all()


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
def test_the_backward_pass_sees_the_dropout_of_the_forward_pass(linear):
    conv = perturbed(HKConv(3, 2, linear=linear, aggr="gin", act="tanh", dropout=0.4, backend="fused")).double()
    edges = torch.randint(4, (2, 30))

    def seeded(x, weight):
        torch.manual_seed(0)
        return torch.func.functional_call(conv, {"maps.weight": weight}, (x, edges))

    inputs = points(4, 3).requires_grad_(), conv.maps.weight.detach().requires_grad_()
    assert torch.autograd.gradcheck(seeded, inputs)
