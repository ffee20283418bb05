import pytest
import torch
from torch.testing import assert_close

from hyperform.ops.dropout import dropout


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_elements_are_dropped_independently_at_the_rate(rate):
    x = 1 + torch.rand(1001, 333)
    out = dropout(x, rate)
    kept = out != 0
    assert_close(out, x * kept / (1 - rate))
    dropped = ~kept.flatten()
    tolerance = 5 * 0.5 / x.numel() ** 0.5
    assert dropped.float().mean() == pytest.approx(rate, abs=tolerance)
    for other in (dropout(x, rate).flatten() == 0, *(dropped.roll(shift) for shift in (1, 16, 32, 333, 4096))):
        assert (dropped & other).float().mean() == pytest.approx(rate**2, abs=tolerance)


def test_the_mask_follows_from_the_seed_alone(threads):
    x = torch.ones(1_000_003)

    def seeded(count):
        threads(count)
        torch.manual_seed(1)
        return dropout(x, 0.3)

    assert seeded(1).equal(seeded(2))


def test_both_derivatives_see_the_mask():
    x = (1 + torch.rand(97, 99)).T.requires_grad_()
    out = dropout(x, 0.4)
    mask = (out != 0) / 0.6
    (gradient,) = torch.autograd.grad(out.square().sum(), x, create_graph=True)
    assert_close(gradient, 2 * mask**2 * x)
    assert_close(torch.autograd.grad(gradient.sum(), x)[0], 2 * mask**2)
