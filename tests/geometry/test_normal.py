import math

import pytest
import torch
from torch.testing import assert_close

from hyperform.geometry import Lorentz, WrappedNormal
from tests.helpers import MODELS, points


@pytest.mark.parametrize("model", MODELS)
def test_squared_distance_from_the_centre_is_chi_squared(model):
    space = model(0.5)
    loc = points(3, space=space, radius=2)
    squares = space.dist(WrappedNormal(loc, 0.4, space).sample((20_000,)), loc).square()
    assert squares.mean() == pytest.approx(3 * 0.4**2, rel=0.03)


def test_density_integrates_to_one():
    c = 2.0
    covariance = torch.tensor([[0.3, 0.1], [0.1, 0.2]], dtype=torch.float64)
    normal = WrappedNormal(torch.tensor([0.3, -0.2]).double(), manifold=Lorentz(c), covariance=covariance)
    r, angle = torch.meshgrid(
        (torch.arange(400.0).double() + 0.5) / 80, torch.arange(90.0).double() * math.tau / 90, indexing="ij"
    )
    circle = torch.sinh(r * c**0.5) / c**0.5
    density = normal.log_prob(circle[..., None] * torch.stack([angle.cos(), angle.sin()], -1)).exp()
    assert (density * circle).sum() / 80 * math.tau / 90 == pytest.approx(1, abs=1e-4)


def test_samples_are_differentiable_in_the_centre():
    loc = torch.zeros(2, requires_grad=True)
    WrappedNormal(loc, 1e-4).rsample().sum().backward()
    assert_close(loc.grad, torch.ones(2))
