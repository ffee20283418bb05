import copy
import math
import warnings

import geoopt
import mpmath
import pytest
import torch
from hypothesis import given
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from hyperform.geometry import Euclidean, Klein, Lorentz, PoincareBall, WrappedNormal, convert, kernel_points
from hyperform.models import PublishedHKN
from hyperform.nn import HyperbolicActivation, HyperbolicEmbedding
from tests import helpers
from tests.helpers import MODELS, assert_near, seeds

SPACES = [*(model(c) for model in MODELS for c in (1.0, 0.3)), Euclidean()]
every_space = pytest.mark.parametrize("space", SPACES, ids=str)


def points(*shape, space=None, **options):
    """Random points. Lorentz coordinates may be any vector, so they also serve Euclidean space."""
    return helpers.points(*shape, space=None if isinstance(space, Euclidean) else space, **options)


def exact_distance(x, y, c):
    with mpmath.workdps(50):
        x = mpmath.matrix(x.tolist())
        y = mpmath.matrix(y.tolist())
        r2 = 1 / mpmath.mpf(c)
        cosh = (mpmath.sqrt(r2 + mpmath.fdot(x, x)) * mpmath.sqrt(r2 + mpmath.fdot(y, y)) - mpmath.fdot(x, y)) / r2
        return float(mpmath.acosh(max(cosh, 1)) * mpmath.sqrt(r2))


@pytest.mark.parametrize("c", [1.0, 0.5])
@pytest.mark.parametrize("radius", [0, 1e-3, 1, 5, 12, 16, 20])
@pytest.mark.parametrize("dim", [2, 32])
def test_float32_distance_matches_50_digits(c, radius, dim):
    space = Lorentz(c)
    direction = torch.nn.functional.normalize(torch.randn(6, dim, dtype=torch.float64), dim=1)
    direction[0] = torch.eye(dim)[0]  # Only along an axis can float32 hold close points at radius 20.
    x = space.expmap0(radius * direction)
    near = [space.translate(x, points(6, dim, radius=step)) for step in (1e-4, 0.1, 1)]
    for y in (*near, x * 1.0001, x * 0.5, -x, x.roll(1, 0), points(6, dim, radius=20)):
        first = x.float()
        second = y.float()
        expected = [0 if a.equal(b) else exact_distance(a, b, c) for a, b in zip(first, second, strict=True)]
        assert_close(space.dist(first, second), torch.tensor(expected, dtype=torch.float32), rtol=1e-6, atol=0)
    assert (space.dist(x.float(), x.float()) == 0).all()


@pytest.mark.parametrize("c", [1.0, 2.5])
def test_lorentz_agrees_with_geoopt(c):
    space = Lorentz(c)
    other = geoopt.Lorentz(torch.tensor(1 / c, dtype=torch.float64))
    x = points(9, 3, space=space)
    y = points(9, 3, space=space)
    v = torch.randn(9, 3, dtype=torch.float64) / 2
    big_x = space.to_ambient(x)
    big_y = space.to_ambient(y)
    big_v = torch.cat([(x * v).sum(1, keepdim=True) / big_x[:, :1], v], 1)
    assert_close(space.dist(x, y), other.dist(big_x, big_y))
    assert_close(space.inner(x, v, v), other.inner(big_x, big_v))
    assert_close(space.expmap(x, v), space.from_ambient(other.expmap(big_x, big_v)))
    assert_close(space.logmap(x, y), other.logmap(big_x, big_y)[:, 1:])
    assert_close(space.transport(x, y, v), other.transp(big_x, big_y, big_v)[:, 1:])


@pytest.mark.parametrize("c", [1.0, 2.5])
def test_ball_agrees_with_geoopt(c):
    space = PoincareBall(c)
    other = geoopt.PoincareBall(torch.tensor(c, dtype=torch.float64))
    x = points(9, 3, space=space)
    y = points(9, 3, space=space)
    v = torch.randn(9, 3, dtype=torch.float64) / 4
    matrix = torch.randn(5, 3, dtype=torch.float64)
    assert_close(space.dist(x, y), other.dist(x, y))
    assert_close(space.inner(x, v, v), other.inner(x, v, keepdim=True)[:, 0])
    assert_close(space.expmap(x, v), other.expmap(x, v))
    assert_close(space.expmap0(v), other.expmap0(v))
    assert_close(space.logmap(x, y), other.logmap(x, y))
    assert_close(space.transport(x, y, v), other.transp(x, y, v))
    assert_close(space.mobius_add(x, y), other.mobius_add(x, y))
    assert_close(space.relative(y, x), other.mobius_add(-x, y))
    assert_close(space.mobius_matvec(matrix, x), other.mobius_matvec(matrix, x))
    assert_close(space.riemannian_gradient(x, v), other.egrad2rgrad(x, v))


@every_space
@given(seed=seeds)
def test_identities(space, seed):
    torch.manual_seed(seed)
    x, y = points(2, 5, 4, space=space, radius=3)
    v = space.logmap(x, y)
    origin = torch.zeros(4, dtype=torch.float64)
    assert_close(space.expmap(x, v), y)
    assert_close(space.inner(x, v, v).sqrt(), space.dist(x, y))
    assert_close(space.transport(x, y, v), -space.logmap(y, x))
    assert_close(space.expmap0(space.logmap0(x)), x)
    assert_close(space.relative(y, x), space.expmap0(space.transport(x, origin, v)))  # Eq. 6 and 7
    assert_close(space.translate(x, space.relative(y, x)), y)
    assert_close(space.inner(x, space.riemannian_gradient(x, y), v), (y * v).sum(-1))


@every_space
def test_a_tangent_vector_is_the_velocity_of_the_coordinates(space):
    x = points(3, space=space, radius=2)
    assert_close(jacobian(lambda v: space.expmap(x, v), 0 * x), torch.eye(3).double())
    assert_close(jacobian(lambda y: space.logmap(x, y), x), torch.eye(3).double())
    assert_close(jacobian(lambda v: space.logmap0(space.expmap0(v)), 0 * x), torch.eye(3).double())


@every_space
@pytest.mark.parametrize("radius", [0, 2])
def test_gradients_are_finite_for_equal_points(space, radius):
    x = points(2, 3, space=space, radius=radius, dtype=torch.float32).requires_grad_()
    results = [space.dist(x, x), space.logmap(x, x), space.relative(x, x), space.transport(x, x, x), space.logmap0(x)]
    results += [space.expmap(x, 0 * x), space.centroid(torch.stack([x, x], 1)), space.centroid(x, torch.zeros(2))]
    for result in results:
        assert result.isfinite().all()
        assert torch.autograd.grad(result.sum(), x)[0].isfinite().all()


@every_space
def test_cdist_is_dist_for_every_pair(space):
    x = points(2, 5, 3, space=space, radius=4).requires_grad_()
    y = torch.cat([x[0, :2].detach(), points(4, 3, space=space, radius=4)])
    actual, expected = space.cdist(x, y), space.dist(x[:, :, None], y)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(distances.sin().sum(), x) for distances in (actual, expected)))
    assert space.cdist(x[:, :0], y).shape == (2, 0, 6)
    with pytest.raises(ValueError, match=r"not \[3\] and \[6, 3\]"):
        space.cdist(x[0, 0], y)


@pytest.mark.parametrize("radius", [0, 5, 12, 20])
def test_float32_cdist_of_close_points_matches_50_digits(radius):
    space = Lorentz()
    x = space.translate(space.expmap0(torch.tensor([radius, 0.0, 0.0]).double()), points(6, 3, radius=0.1)).float()
    expected = torch.tensor([[0 if a.equal(b) else exact_distance(a, b, 1) for b in x] for a in x])
    assert_close(space.cdist(x, x), expected, rtol=1e-5, atol=0)


@every_space
def test_a_geodesic_is_the_exponential_map_of_a_scaled_velocity(space):
    x, y = points(2, 4, 3, space=space, radius=2)
    t = torch.tensor([[-0.5], [0], [0.3], [1], [1.5]]).double()
    assert_close(space.geodesic(x, y, t), space.expmap(x, t[..., None] * space.logmap(x, y)))
    assert_close(space.geodesic(x, y, 0.5), space.centroid(torch.stack([x, y], 1)))
    inputs = x.clone(), torch.cat([x[:1], y[1:]]), t  # The first two points are equal.
    assert torch.autograd.gradcheck(space.geodesic, [value.requires_grad_() for value in inputs], fast_mode=True)


def test_a_geodesic_between_far_points_is_accurate_near_the_origin():
    space = Lorentz()
    x, y = space.expmap0(20 * torch.nn.functional.normalize(torch.randn(2, 3).double(), dim=1))
    length = exact_distance(x, y, 1)
    for t in (0.1, 0.45, 0.5):
        point = space.geodesic(x, y, t)
        parts = [exact_distance(x, point, 1), exact_distance(point, y, 1)]
        assert parts == pytest.approx([t * length, (1 - t) * length], abs=1e-6)


def test_euclidean_space_is_vector_arithmetic():
    space = Euclidean()
    x, y, v = 5 * torch.randn(3, 4, 3)
    weight = torch.rand(4)
    assert (space.c, list(space.parameters())) == (0, [])
    assert_close(space.dist(x, y), (x - y).norm(dim=1))
    assert_close([space.expmap(x, v), space.logmap(x, y), space.transport(x, y, v)], [x + v, y - x, v])
    assert_close([space.relative(y, x), space.translate(x, y), space.expmap0(v)], [y - x, x + y, v])
    assert_close(space.mobius_matvec(v, x), x @ v.T)
    assert_close(space.centroid(x, weight), weight @ x / weight.sum())
    assert_close(WrappedNormal(x, 2.0, space).log_prob(y), torch.distributions.Normal(x, 2.0).log_prob(y).sum(1))
    assert kernel_points(5, 3, space).equal(kernel_points(5, 3))
    assert kernel_points(5, 3, space, radius=2.5).norm(dim=1).max() == pytest.approx(2.5)
    with pytest.raises(ValueError, match="one curvature"):
        convert(x, space, Lorentz())


def test_centroid_is_the_klein_midpoint():
    x = points(7, 4, 3, space=Klein(), radius=3)
    weight = torch.rand(7, 4, dtype=torch.float64)
    gamma = (weight / (1 - x.square().sum(-1)).sqrt()).unsqueeze(-1)
    assert_close(Klein().centroid(x, weight), (gamma * x).sum(1) / gamma.sum(1))
    assert_close(Klein().centroid(x, weight, dim=0), (gamma * x).sum(0) / gamma.sum(0))
    assert_close(Klein().centroid(x, 0 * weight), Klein().centroid(x))


@pytest.mark.parametrize("radius", [8, 20])
def test_centroid_far_from_the_origin(radius):
    ends = torch.tensor([[math.sinh(radius - 0.5), 0], [math.sinh(radius + 0.5), 0]])
    assert_near(Lorentz().centroid(ends), torch.tensor([math.sinh(radius), 0]), 1e-5)


def test_centroid_has_the_right_gradient():
    inputs = points(4, 3, radius=3).requires_grad_(), torch.rand(4).double().requires_grad_()
    assert torch.autograd.gradcheck(Lorentz(0.5).centroid, inputs)
    assert torch.autograd.gradgradcheck(Lorentz(0.5).centroid, inputs)


def test_convert_follows_appendix_a():
    x = points(5, 3, radius=3)
    ball = x / (1 + (1 + x.square().sum(1, keepdim=True)).sqrt())
    assert_close(convert(x, Lorentz(), PoincareBall()), ball)
    assert_close(convert(ball, "poincare", "klein"), 2 * ball / (1 + ball.square().sum(1, keepdim=True)))
    with pytest.raises(ValueError, match="one curvature"):
        convert(x, Lorentz(1), Klein(2))


@pytest.mark.parametrize(("target", "radius"), [(Klein(), 10), (PoincareBall(), 19)])
def test_convert_clamps_and_says_so(target, radius):
    x = Lorentz().expmap0(radius * torch.nn.functional.normalize(torch.randn(50, 3), dim=1))
    with pytest.warns(UserWarning, match="50 clamped"):
        held = convert(x, Lorentz(), target)
    assert (held.double().norm(dim=1) < 1).all()
    assert convert(held, target, Lorentz()).isfinite().all()


# Each goes `r` from the origin, given the velocity `v` that gets there and the point `x` that lies halfway.
FAR = {
    "expmap0": lambda space, r, v, x: space.expmap0(v),
    "expmap": lambda space, r, v, x: space.expmap(0 * x, v),
    "relative": lambda space, r, v, x: space.relative(x, -x),
    "translate": lambda space, r, v, x: space.translate(x, x),
    "geodesic": lambda space, r, v, x: space.geodesic(0 * x, x, 2),
    "mobius_add": lambda space, r, v, x: space.mobius_add(x, x),
    "mobius_matvec": lambda space, r, v, x: space.mobius_matvec(2 * torch.eye(2), x),
    "kernel_points": lambda space, r, v, x: kernel_points(2, 2, space, r)[:1],
    "embedding": lambda space, r, v, x: HyperbolicEmbedding(space)(v),
    "activation": lambda space, r, v, x: HyperbolicActivation(lambda step: 2 * step, space)(x),
}


@pytest.mark.parametrize("name", FAR)
@pytest.mark.parametrize(("space", "speed", "reach"), [(Klein(), 1, 7.97), (PoincareBall(), 2, 15.94)], ids=str)
def test_a_map_reaches_its_point_or_warns(name, space, speed, reach):
    def radius(r):
        v = torch.tensor([[r / speed, 0.0]])
        return speed * FAR[name](space, r, v, (v / 2).tanh()).double().norm().atanh().item()

    with warnings.catch_warnings(action="error"):
        assert radius(reach - 3) == pytest.approx(reach - 3, abs=0.01)
    with pytest.warns(UserWarning, match=f"past radius {reach:.1f} in torch.float32: (1|2|some) clamped"):
        assert radius(reach + 1) == pytest.approx(reach, abs=0.01)


@pytest.mark.parametrize("length", [20.0, 400.0, 1e6])
@pytest.mark.parametrize("space", [Klein(), PoincareBall()], ids=str)
def test_a_step_of_any_length_ends_at_the_rim_and_blames_its_caller(space, length):
    with pytest.warns(UserWarning, match="1 clamped") as caught:
        assert_close(space.expmap0(length * torch.tensor([0.6, 0.8])), torch.tensor([0.6, 0.8]))
    assert [warning.filename for warning in caught] == [__file__]


def test_far_samples_warn():
    with pytest.warns(UserWarning, match="clamped"):
        WrappedNormal(torch.zeros(50, 3), 10.0, "klein").sample()


def test_the_check_spares_compiled_and_mapped_code_and_the_published_networks():
    expmap0 = PoincareBall().expmap0
    v = 20 * torch.eye(2)
    model = PublishedHKN("bkn", 2, 4, 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*clamped")
        for changed in (torch.vmap(expmap0), torch.compile(expmap0, fullgraph=True, backend="eager")):
            assert_close(changed(v), torch.eye(2))
        model.input.maps.weight.data.fill_(20)
        assert model.input_layer(v).norm(dim=1).min() > 0.999999


def test_each_point_that_the_ball_cannot_hold_is_counted_in_the_warning():
    space = PoincareBall()
    with pytest.warns(UserWarning, match="past radius 15.9 in torch.float32: 3 clamped"):
        x = space.expmap0(torch.tensor([[10.0, 0], [17, 0], [20, 0], [25, 0]]) / 2)
    assert space.dist(torch.zeros(2), x).tolist() == pytest.approx([10, 15.94, 15.94, 15.94], abs=0.01)


def test_a_point_outside_the_ball_is_refused():
    with pytest.raises(ValueError, match="outside"):
        PoincareBall().logmap0(torch.ones(2))


@pytest.mark.parametrize("model", MODELS)
def test_curvature_is_learned_and_stays_positive(model):
    space = copy.deepcopy(model(2.0, learnable=True))
    x = torch.tensor([[0.1, 0.2], [0.3, -0.1]])
    assert_close(space.dist(*x), model(2.0).dist(*x))
    space.dist(*x).backward()
    slope = (model(2.002).dist(*x.double()) - model(1.998).dist(*x.double())) / 0.002
    assert_close(space.log_c.grad, slope.float(), rtol=1e-3, atol=0)
    space.log_c.data -= 50
    assert space.c > 0
    with pytest.raises(ValueError, match="positive"):
        model(0)


def test_autocast_and_half_inputs_lose_nothing():
    x = points(5, 8, radius=5, dtype=torch.float32)
    matrix = torch.randn(8, 8) / 4
    with torch.autocast("cpu", dtype=torch.bfloat16):
        cast = Lorentz().mobius_matvec(matrix, x)
    assert cast.equal(Lorentz().mobius_matvec(matrix, x))
    assert Lorentz().dist(x.bfloat16(), x.bfloat16()).dtype == torch.float32
