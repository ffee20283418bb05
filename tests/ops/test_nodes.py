import pytest
import torch

from hyperform.geometry import hyperboloid
from hyperform.ops import centroids, nodes
from hyperform.ops.edges import prepare
from tests.helpers import assert_near, points


@pytest.mark.parametrize("width", [2, 16, 37])
@pytest.mark.parametrize(
    "name", ["bound", "logmap0", "translate_scaled", "ambient", "centroid", "gated", "gated, added"]
)
def test_a_kernel_is_its_formula(threads, name, width):
    threads(2)
    x = points(6000, width, radius=3)
    y = points(6000, width)
    a, b = 0.1 + torch.rand(2, 6000, 1).double()
    # Every other row has terms that no points have, so that the floor of the centroid's norm acts.
    terms = hyperboloid.ambient(y)
    terms[::2, 0] = 0
    arguments = {"bound": (x, a), "logmap0": (x,), "translate_scaled": (x, y, a)}
    two_heads = torch.cat([x, y, a, -b], 1)
    scales = torch.cat([a, b], 1)
    arguments |= {"gated": (two_heads, scales, x[:, :0]), "gated, added": (two_heads, scales, torch.cat([x, x], 1))}
    arguments = (arguments | {"ambient": (x.view(60, 100, width),), "centroid": (terms,)})[name]

    def results(function):
        out = function(*(matrix.requires_grad_() for matrix in arguments))
        return out, *torch.autograd.grad(out.sin().sum(), arguments, materialize_grads=True)

    fused = getattr(nodes, name.split(",")[0])
    for actual, expected in zip(results(fused), results(fused.__wrapped__), strict=True):
        assert_near(actual, expected, 1e-11)


@pytest.mark.parametrize("width", [2, 16, 37])
@pytest.mark.parametrize("targets", [9000, 700])
def test_the_centroids_kernel_is_its_formula(threads, width, targets):
    threads(2)
    x = points(9000, width, radius=3).requires_grad_()
    share = torch.tensor(0.7).double().requires_grad_()
    edges = prepare(torch.stack([torch.randint(9000, (20_000,)), torch.randint(targets, (20_000,))]), (9000, targets))
    neighbourhoods = centroids.as_in_gcn(x, edges, torch.rand(20_000), None)
    kernel = centroids.centroid(x, None, neighbourhoods, share)
    formula = centroids.centroid_formula(neighbourhoods, x, share)
    assert "Centroid" in kernel.grad_fn.name()
    results = ([out, *torch.autograd.grad(out.sin().sum(), [x, share])] for out in (kernel, formula))
    for actual, expected in zip(*results, strict=True):
        assert_near(actual, expected, 1e-11)
