import pytest
import torch
from torch.testing import assert_close

from hyperform.geometry import Klein, Lorentz, convert, kernel_points

LEAST_KNOWN = {
    (2, 2): 2.828427,
    (3, 2): 6.324555,
    (4, 2): 10.534169,
    (5, 2): 15.392209,
    (10, 2): 47.186453,
    (4, 32): 10.495191,
    (8, 32): 32.089573,
}


@pytest.mark.parametrize(("count", "dim"), LEAST_KNOWN)
def test_points_minimise_equation_5(count, dim):
    x = kernel_points(count, dim).double()
    apart = Lorentz().dist(x[:, None], x)[~torch.eye(count, dtype=torch.bool)]
    assert (1 / apart).sum() + x.norm(dim=1).asinh().sum() <= LEAST_KNOWN[count, dim] + 2e-6


def test_one_point_is_the_origin_and_two_are_a_pair():
    assert kernel_points(1, 3, radius=0.66).equal(torch.zeros(1, 3))
    assert kernel_points(2, 3).sum(0).equal(torch.zeros(3))


def test_points_scale_with_the_curvature_and_convert():
    assert_close(kernel_points(5, 3, Lorentz(4.0)), kernel_points(5, 3) / 2)
    assert_close(kernel_points(5, 3, "klein"), convert(kernel_points(5, 3), Lorentz(), Klein()))


def test_radius_is_the_distance_of_the_farthest():
    space = Klein(2.0)
    assert space.dist(kernel_points(6, 2, space, radius=0.66), torch.zeros(2)).max() == pytest.approx(0.66)


def test_no_random_state_is_used_and_no_result_shared():
    state = torch.get_rng_state()
    kernel_points(7, 4).zero_()
    assert kernel_points(7, 4).any()
    assert torch.get_rng_state().equal(state)
