import copy
import io

import geoopt
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from hyperform.geometry import Lorentz, convert
from hyperform.models import HKN, PublishedHKN
from hyperform.optim import RiemannianAdam, RiemannianSGD, param_groups
from tests.helpers import MODELS, points

OPTIMIZERS = [(RiemannianAdam, {}), (RiemannianSGD, {"momentum": 0.5})]


def descend(optimizer, loss, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


@pytest.mark.parametrize(
    ("ours", "theirs", "extra"),
    [(RiemannianAdam, torch.optim.Adam, {}), (RiemannianSGD, torch.optim.SGD, {"momentum": 0.9})],
)
def test_ordinary_parameters_move_as_in_torch(ours, theirs, extra):
    x = torch.randn(8, 3)
    first = nn.Linear(3, 2)
    second = copy.deepcopy(first)
    descend(ours(param_groups(first), lr=0.1, weight_decay=0.01, **extra), lambda: first(x).square().mean(), 10)
    descend(theirs(second.parameters(), lr=0.1, weight_decay=0.01, **extra), lambda: second(x).square().mean(), 10)
    assert_close(first.weight, second.weight)


def test_one_step_of_rate_one_reaches_the_goal():
    space = Lorentz(0.5)
    start, goal = points(2, 4, 3, radius=3)
    x = nn.Parameter(start)
    descend(
        RiemannianSGD([{"params": [x], "manifold": space}], lr=1), lambda: space.dist(x, goal).square().sum() / 2, 1
    )
    assert_close(x.data, goal)


@pytest.mark.parametrize(("optimizer", "extra"), OPTIMIZERS)
def test_the_path_is_the_same_in_all_models(optimizer, extra):
    start, goals = points(2, 6, 3, radius=2)
    ends = []
    for space in (model() for model in MODELS):
        x = nn.Parameter(convert(start, "lorentz", space).clone())
        goal = convert(goals, "lorentz", space)
        group = {"params": [x], "manifold": space}
        loss = lambda: space.dist(x[:, None], goal).square().mean()  # noqa: B023, E731
        descend(optimizer([group], lr=0.2, weight_decay=0.1, **extra), loss, 10)
        ends.append(convert(x.data, space, "lorentz"))
    assert not ends[0].allclose(start, atol=0.1)
    assert_close(ends[1], ends[0])
    assert_close(ends[2], ends[0])


def test_adam_finds_points_at_radius_8_in_float32():
    space = Lorentz()
    goal = space.expmap0(8 * nn.functional.normalize(torch.randn(64, 4), dim=1))
    x = nn.Parameter(torch.randn(64, 4))
    optimizer = RiemannianAdam([{"params": [x], "manifold": "lorentz"}], lr=0.1)
    descend(optimizer, lambda: space.dist(x, goal).square().sum(), 400)
    assert space.dist(x, goal).max() < 0.01


@pytest.mark.parametrize(("optimizer", "extra"), OPTIMIZERS)
def test_state_is_stored_without_a_pickle(optimizer, extra):
    space = Lorentz()
    goal = points(4, 3)
    x = nn.Parameter(points(4, 3))
    first = optimizer([{"params": [x], "manifold": space}], lr=0.1, **extra)
    descend(first, lambda: space.dist(x, goal).sum(), 3)
    stored = io.BytesIO()
    y = copy.deepcopy(x)
    torch.save(first.state_dict(), stored)
    second = optimizer([{"params": [y], "manifold": space}])
    second.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    descend(first, lambda: space.dist(x, goal).sum(), 3)
    descend(second, lambda: space.dist(y, goal).sum(), 3)
    assert x.equal(y)


def test_param_groups_find_each_point_once():
    model = copy.deepcopy(PublishedHKN("lkn", 3, 4, 2, 2, kernel="trainable", learn_curvature=True))
    names = {parameter: name for name, parameter in model.named_parameters()}
    ordinary, curved, undecayed = ([names[p] for p in group["params"]] for group in param_groups(model))
    assert set(curved) == {"input.maps.bias", "convs.0.maps.bias", "convs.0.kernel_points", "output.points"}
    assert undecayed == ["space.log_c"]
    assert sorted(ordinary + curved + undecayed) == sorted(names.values())


def test_the_points_of_a_euclidean_layer_move_along_straight_lines():
    layers = [HKN(3, 4, 1, linear="tangent", manifold=manifold) for manifold in ("euclidean", "lorentz")]
    flat, curved = (layer.blocks[0].conv.maps.bias for layer in layers)
    for bias in (flat, curved):
        bias.data.fill_(1)
        bias.grad = torch.ones_like(bias)
    RiemannianSGD(param_groups(nn.ModuleList(layers)), lr=0.1).step()
    assert_close(flat.data, torch.full_like(flat, 0.9))
    assert not curved.allclose(flat, atol=0.1)


@pytest.mark.parametrize("manifold", [geoopt.PoincareBall(0.5), geoopt.Lorentz(), geoopt.Sphere(), geoopt.Euclidean()])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(RiemannianAdam, geoopt.optim.RiemannianAdam), (RiemannianSGD, geoopt.optim.RiemannianSGD)]
)
def test_geoopts_parameters_move_as_under_geoopts_optimisers(manifold, ours, theirs):
    start, goal = manifold.double().projx(torch.randn(2, 5, 3).double() / 4)

    def trained(optimizer):
        model = nn.ParameterList([geoopt.ManifoldParameter(start.clone(), manifold), torch.ones(5, 1).double()])
        loss = lambda: (model[1] * (model[0] - goal)).square().sum()  # noqa: E731
        descend(optimizer(param_groups(model), lr=0.05, weight_decay=0.1), loss, 8)
        return [parameter.detach() for parameter in model]

    actual = trained(ours)
    assert_close(actual, trained(theirs))
    assert not actual[0].allclose(start, atol=0.01)
    manifold.assert_check_point_on_manifold(actual[0])


def test_a_parameter_on_an_unknown_manifold_is_refused():
    x = nn.Parameter(torch.zeros(2))
    x.manifold = Lorentz()
    with pytest.raises(TypeError, match="pass a parameter group"):
        descend(RiemannianAdam([x]), x.sum, 1)
