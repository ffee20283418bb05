"""The bounded tangent map, where its weights would send points far beyond what float64 can average."""

import mpmath
import numpy as np
import pytest
import torch

from hyperform.geometry import Lorentz
from hyperform.nn import HKConv, HyperbolicLinear
from tests.helpers import perturbed, points

EDGES = torch.tensor([[1, 2, 3, 0, 2, 1], [0, 0, 0, 1, 1, 2]])


def norm(v):
    return mpmath.sqrt(v @ v)


def time(x):
    return mpmath.sqrt(1 + x @ x)


def logmap0(x):
    return x * mpmath.asinh(norm(x)) / norm(x)


def translate(x, u):
    return u + x * (time(u) + x @ u / (1 + time(x)))


def centroid(vectors, weights):
    total = sum(vector * weight for vector, weight in zip(vectors, weights, strict=True))
    total_time = sum(weight * time(vector) for vector, weight in zip(vectors, weights, strict=True))
    return total / mpmath.sqrt(total_time**2 - total @ total)


def exact_loss(x, weight, bias, kernel_points, upstream):
    """The layer on arrays of mpmath's numbers, with the documented bounds: 10 for the vector, and 4 for the bias."""
    loss = 0
    for target in range(3):
        messages = []
        for source in EDGES[0, EDGES[1] == target].tolist():
            vectors = weight @ logmap0(translate(-x[target], x[source]))
            mapped = [
                translate(v / norm(v) * mpmath.sinh(min(norm(v), 10)), b * min(1, mpmath.sinh(4) / norm(b)))
                for v, b in zip(vectors, bias, strict=True)
            ]
            distances = [mpmath.acosh(time(y) * time(p) - y @ p) for y, p in zip(mapped, kernel_points, strict=True)]
            messages.append(centroid(mapped, distances))
        loss += logmap0(centroid(messages, [1] * len(messages))) @ upstream[target]
    return loss


def to_mpmath(tensor):
    return np.vectorize(mpmath.mpf, otypes=[object])(tensor.detach().double().numpy())


@pytest.mark.parametrize("implementation", ["reference", "product per node", "product per edge"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kernel_size", [1, 3])
@pytest.mark.parametrize(("radius", "bias_radius"), [(9, 0.3), (20, 0.3), (30, 2), (45, 0.3), (45, 45), (800, 2)])
def test_gradients_are_right_however_far_the_weights_would_send_a_point(
    implementation, dtype, kernel_size, radius, bias_radius
):
    act = torch.nn.Identity() if implementation == "product per edge" else None
    backend = "reference" if implementation == "reference" else "fused"
    conv = perturbed(HKConv(3, 3, kernel_size, linear="tangent", act=act, backend=backend)).to(dtype)
    x = points(4, 3, radius=2, dtype=dtype).requires_grad_()
    with torch.no_grad():
        tangents = Lorentz().logmap0(Lorentz().relative(x[EDGES[0]], x[EDGES[1]]))
        conv.maps.weight *= radius / (conv.maps.weight @ tangents.T).norm(dim=1).max()
        conv.maps.bias *= np.sinh(bias_radius) / conv.maps.bias.norm(dim=1, keepdim=True)
    upstream = torch.randn(3, 3, dtype=dtype)
    loss = (Lorentz().logmap0(conv(x, EDGES))[:3] * upstream).sum()
    variables = [x, conv.maps.weight, conv.maps.bias]
    gradients = torch.autograd.grad(loss, variables)

    with mpmath.workdps(60):
        arguments = [to_mpmath(tensor) for tensor in (*variables, conv.kernel_points, upstream)]
        exact = exact_loss(*arguments)
        assert loss.item() == pytest.approx(float(exact), rel=1e-4)
        for position, gradient in enumerate(gradients):
            direction = torch.randn_like(gradient)
            step = mpmath.mpf(10) ** -20 * float(variables[position].detach().abs().max())
            moved = arguments.copy()
            moved[position] = arguments[position] + to_mpmath(direction) * step
            expected = float((exact_loss(*moved) - exact) / step)
            tolerance = 1e-3 * gradient.double().norm().item()
            assert (gradient * direction).sum().item() == pytest.approx(expected, abs=tolerance)


def test_the_linear_layer_is_the_papers_within_the_bound_and_keeps_the_direction_beyond_it():
    layer = HyperbolicLinear(2, 2, linear="tangent").double()
    layer.maps.weight.data = 20 * torch.eye(2, dtype=torch.float64).unsqueeze(0)
    direction = torch.tensor([0.6, 0.8], dtype=torch.float64)
    x = Lorentz().expmap0(torch.tensor([0.1, 0.49, 0.51, 40.0], dtype=torch.float64).outer(direction))
    expected = torch.tensor([2, 9.8, 10, 10], dtype=torch.float64).outer(direction)
    torch.testing.assert_close(Lorentz().logmap0(layer(x)), expected)
