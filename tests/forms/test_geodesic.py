import itertools
import math

import networkx
import pytest
import torch
from hypothesis import given, strategies

from hyperform.forms import (
    Chain,
    clique_complex,
    exterior_derivative,
    integrate,
    integrate_singular,
    integration,
    triangles,
)
from hyperform.geometry import Klein, Lorentz, PoincareBall, convert
from hyperform.nn import FormPool, NeuralKForm
from tests.helpers import MODELS, assert_near, points, seeds

AREA_DENSITY = {
    Lorentz: lambda square: (1 + square) ** -0.5,
    PoincareBall: lambda square: 4 / (1 - square) ** 2,
    Klein: lambda square: (1 - square) ** -1.5,
}


def smooth(n, k):
    return NeuralKForm(n, k, 2, 8, 1, act="tanh").double()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sides", [(0.1, 0.1, 0.15), (1, 2, 2.5), (5, 5, 5), (5, 5, 0.3), (5, 2.6, 2.6), (3, 4, 5)])
def test_area_is_the_angle_defect(model, sides):
    def angle(a, b, c):
        return math.acos((math.cosh(a) * math.cosh(b) - math.cosh(c)) / (math.sinh(a) * math.sinh(b)))

    a, b, c = sides
    space = model()
    steps = torch.tensor(
        [[0, 0], [a, 0], [b * math.cos(angle(a, b, c)), b * math.sin(angle(a, b, c))]], dtype=torch.float64
    )
    moved = Lorentz().translate(points(2, radius=2), Lorentz().expmap0(steps))

    def area(x):
        return AREA_DENSITY[model](x.square().sum(1)).view(-1, 1, 1)

    defect = math.pi - angle(a, b, c) - angle(b, c, a) - angle(c, a, b)
    assert integrate(area, convert(moved, "lorentz", space)[None], 41, space).item() == pytest.approx(defect, abs=1e-6)


@given(seeds, strategies.sampled_from(MODELS), strategies.integers(1, 3))
def test_stokes(seed, model, k):
    torch.manual_seed(seed)
    space = model(0.7)
    form = smooth(3, k - 1)
    chain = Chain(points(k + 1, 3, space=space), torch.arange(k + 1).unsqueeze(1))
    inside = chain.integrate(exterior_derivative(form, k - 1), 15, space)
    assert torch.allclose(inside, chain.boundary().integrate(form, 15, space), atol=1e-9)


@pytest.mark.parametrize("model", [Lorentz, PoincareBall])
@pytest.mark.parametrize("k", [1, 2])
def test_a_pulled_back_form_has_one_integral_in_all_models(model, k):
    """In the Klein model geodesic simplices are the flat ones, so that integral needs no hyperbolic code."""
    space = model(2.0)
    klein = Klein(2.0)
    form = smooth(3, k)
    vertices = points(4, k + 1, 3, space=klein)

    def pulled(x):
        jacobian = torch.stack([torch.autograd.functional.jacobian(lambda p: convert(p, space, klein), p) for p in x])
        axes = [list(pair) for pair in itertools.combinations(range(3), k)]
        minors = torch.stack([torch.stack([jacobian[:, i][:, :, j].det() for j in axes], 1) for i in axes], 1)
        return form(convert(x, space, klein)) @ minors

    flat = integrate(form, vertices, 13)
    assert_near(integrate(form, vertices, 13, klein), flat, 1e-7)
    assert_near(integrate(pulled, convert(vertices[:1], klein, space), 13, space), flat[:1], 1e-7)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("k", [0, 1, 2, 3])
def test_as_the_curvature_vanishes_the_integral_is_the_flat_one(model, k):
    vertices = torch.randn(5, k + 1, 3).double()
    form = smooth(3, k)
    flat = integrate(form, vertices)
    assert_near(integrate(form, vertices, 5, model(1e-10)), flat, 1e-8)
    assert k == 0 or (integrate(form, vertices, 5, Lorentz(1.0)) - flat).norm() > 1e-2 * flat.norm()


def test_an_edge_is_run_along_by_arc_length():
    space = Lorentz()
    form = NeuralKForm(3, 1, 2).double()
    x, y = points(2, 3, radius=3)
    expected = integrate_singular(form, lambda t: space.expmap(x, t * space.logmap(x, y)), 1)
    assert_near(integrate(form, torch.stack([x, y])[None], 5, space), expected, 1e-12)


@pytest.mark.parametrize("k", [1, 2])
def test_sign_gradients_equal_vertices_and_float32(k):
    vertices = points(3, k + 1, 3, radius=2)
    form = smooth(3, k)
    vertices[0, 1] = vertices[0, 0]
    vertices[1] = 20 * vertices[1, 0] + 1e-3 * vertices[1]
    vertices = vertices.float().double()
    exact = integrate(form, vertices, 5, "lorentz")
    assert_near(integrate(form, vertices[:, [1, 0, 2][: k + 1]], 5, "lorentz"), -exact, 1e-12)
    assert torch.autograd.gradcheck(lambda v: integrate(form, v, 5, "lorentz"), vertices.requires_grad_())
    assert_near(integrate(form.float(), vertices.float(), 5, "lorentz")[1], exact[1], 1e-4)


def test_a_learned_curvature_gets_its_gradient_from_every_chunk(monkeypatch):
    space = Lorentz(learnable=True).double()
    form = smooth(2, 1)
    vertices = points(20, 2, 2)
    whole = torch.autograd.grad(integrate(form, vertices, 5, space).sum(), space.log_c)
    monkeypatch.setitem(integration.CHUNK, "cpu", 1)
    assert_near(*torch.autograd.grad(integrate(form, vertices, 5, space).sum(), space.log_c), *whole, 1e-12)


@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_triangles_are_the_cliques_of_three(monkeypatch, density):
    monkeypatch.setattr(clique_complex, "_CANDIDATES_PER_CHUNK", 7)
    graph = networkx.gnp_random_graph(15, density, seed=0)
    edges = torch.tensor([*graph.edges, *(edge[::-1] for edge in graph.edges), (3, 3)]).T
    cliques = [sorted(clique) for clique in networkx.enumerate_all_cliques(graph) if len(clique) == 3]
    assert sorted(triangles(edges).T.tolist()) == sorted(cliques)


def test_a_coned_ring_spans_the_ring():
    pool = FormPool(3, {2: ["sum"]}, 2, degree=15, manifold="lorentz")
    x = points(7, 3)
    potential = smooth(3, 1)
    ring = torch.tensor([[1, 2, 4, 5, 6], [2, 4, 5, 6, 1], [9] * 5])
    pool.forms = type("Forms", (torch.nn.Module,), {"__getitem__": lambda *_: exterior_derivative(potential, 1)})()
    assert_near(pool(x, ring=ring), Chain(x, ring[:2]).integrate(potential, 15, "lorentz"), 1e-8)
