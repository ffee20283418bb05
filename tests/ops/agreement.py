"""Comparing a kernel with the reference."""

import itertools

import pytest
import torch

from tests.helpers import assert_near

VARIANTS = [
    {"linear": linear, "correlation": correlation, "aggr": aggr}
    for linear, correlation, aggr in itertools.product(("spatial", "tangent"), ("self", "point"), ("mean", "attention"))
]
every_variant = pytest.mark.parametrize("options", VARIANTS, ids=lambda options: "-".join(options.values()))


def results(conv, backend, x, edges, *values):
    """The output, and its gradient in every input and parameter."""
    conv.backend = backend
    inputs = [None if t is None else t.clone().requires_grad_() for t in (x, *values)]
    out = conv(inputs[0], edges, *inputs[1:])
    upstream = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [out, *torch.autograd.grad(out, [*(t for t in inputs if t is not None), *conv.parameters()], upstream)]


def assert_agree(conv, *inputs, tolerance=1e-4):
    for actual, expected in zip(results(conv, "fused", *inputs), results(conv, "reference", *inputs), strict=True):
        if expected.dim():
            assert_near(actual, expected, tolerance)
        else:
            # The curvature's gradient is one sum over all edges, which may cancel to far less than its terms.
            assert actual.item() == pytest.approx(expected.item(), rel=tolerance, abs=tolerance / 100)
