import itertools
import math

import numpy as np
import pytest
import sympy
import torch
from hypothesis import given, strategies

from hyperform.forms import (
    Chain,
    basis,
    exterior_derivative,
    integrate,
    integrate_singular,
    integration,
    quadrature,
    wedge,
)
from hyperform.nn import NeuralKForm
from tests.helpers import assert_near, seeds

DEGREES = strategies.integers(1, 4).flatmap(lambda n: strategies.tuples(strategies.just(n), strategies.integers(1, n)))
KINDS = ["shared", "separate", "low-rank"]


def cubic(n, k, forms=2):
    """Random forms whose components are polynomials of degree 3."""
    factors = torch.randn(3, n + 1, forms, math.comb(n, k), dtype=torch.float64)
    return lambda x: (torch.einsum("pn,fnlc->fplc", x, factors[:, 1:]) + factors[:, :1]).prod(0)


def simplices(count, k, n):
    return torch.randn(count, k + 1, n, dtype=torch.float64)


@pytest.mark.parametrize(("n", "k"), [(n, k) for n in range(1, 6) for k in range(min(n, 3) + 1)])
def test_polynomial_forms_match_sympy(n, k):
    random = np.random.RandomState(10 * n + k)
    x = sympy.symbols(f"x:{n}")
    t = sympy.symbols(f"t:{k}")
    terms = [
        sum(int(random.randint(1, 9)) * sympy.prod(random.choice(x, power)) for power in (0, 2, 5)) for _ in basis(n, k)
    ]
    vertices = sympy.Matrix(random.randint(-9, 10, (k + 1, n))) / 7
    point = sum((t[i] * (vertices[i + 1, :] - vertices[0, :]) for i in range(k)), vertices[0, :])
    pulled = sum(
        part.xreplace(dict(zip(x, point, strict=True))) * (point[:, list(axes)].jacobian(t).det() if k else 1)
        for part, axes in zip(terms, itertools.combinations(range(n), k), strict=True)
    )
    for i in reversed(range(k)):
        pulled = sympy.Poly(pulled, *t).integrate(t[i]).as_expr().xreplace({t[i]: 1 - sum(t[:i])})

    def form(p):
        return torch.stack(sympy.lambdify(x, terms)(*p.T), 1).unsqueeze(1)

    ours = integrate(form, torch.tensor(np.array(vertices, dtype=float)).unsqueeze(0))
    assert ours.item() == pytest.approx(float(pulled), abs=1e-10)


@pytest.mark.parametrize("k", range(6))
@pytest.mark.parametrize("degree", [0, 1, 2, 3, 4, 5, 6, 9, 12])
def test_a_rule_is_exact_to_its_degree_and_symmetric(k, degree):
    points, weights = quadrature(k, degree)
    for powers in np.random.RandomState(0).multinomial(degree, np.ones(k + 2) / (k + 2), 12)[:, 1:].tolist():
        mean = math.factorial(k) * math.prod(map(math.factorial, powers)) / math.factorial(k + sum(powers))
        assert (weights @ (points ** torch.tensor(powers)).prod(1)).item() == pytest.approx(mean, rel=1e-11)
    direction = torch.randn(k + 1).double()
    kinked = [weights @ (points @ direction[torch.randperm(k + 1)] - direction.mean()).relu() for _ in range(5)]
    assert max(kinked) - min(kinked) < 1e-12
    assert k > 2 or (weights > 0).all()


def test_dx_over_a_unit_edge_is_one():
    assert integrate(lambda p: torch.ones(len(p), 1, 1), torch.tensor([[[0], [1]]])).item() == pytest.approx(1)


@given(seeds, DEGREES)
def test_stokes(seed, sizes):
    torch.manual_seed(seed)
    n, k = sizes
    chain = Chain(torch.randn(6, n).double(), torch.randint(6, (k + 1, 8)), torch.randn(8))
    form = cubic(n, k - 1)
    assert torch.allclose(
        chain.integrate(exterior_derivative(form, k - 1)), chain.boundary().integrate(form), atol=1e-9
    )


@given(seeds, DEGREES)
def test_dd_is_zero(seed, sizes):
    torch.manual_seed(seed)
    n = sizes[0] + 1
    k = sizes[1] - 1
    once = exterior_derivative(NeuralKForm(n, k, 2, act="tanh").double(), k)
    x = torch.randn(3, n).double()
    assert once(x).abs().max() > 1e-3
    assert exterior_derivative(once, k + 1)(x).abs().max() < 1e-14


@given(seeds, strategies.integers(0, 2), strategies.integers(0, 2))
def test_wedge_is_graded_commutative_and_obeys_leibniz(seed, p, q):
    torch.manual_seed(seed)
    a = cubic(5, p)
    b = cubic(5, q)
    x = torch.randn(3, 5).double()
    d = exterior_derivative
    assert_near(wedge(a, b, p, q)(x), (-1) ** (p * q) * wedge(b, a, q, p)(x), 1e-13)
    product_rule = wedge(d(a, p), b, p + 1, q)(x) + (-1) ** p * wedge(a, d(b, q), p, q + 1)(x)
    assert_near(d(wedge(a, b, p, q), p + q)(x), product_rule, 1e-12)


@given(seeds, DEGREES, strategies.sampled_from(KINDS), strategies.integers(1, 7))
def test_a_swap_of_vertices_changes_the_sign(seed, sizes, kind, degree):
    torch.manual_seed(seed)
    n, k = sizes
    given = simplices(3, k, n)
    order = list(range(k + 1))
    i, j = torch.randperm(k + 1)[:2]
    order[i], order[j] = order[j], order[i]
    for form in (cubic(n, k), NeuralKForm(n, k, 2, 8, kind=kind).double()):
        assert_near(integrate(form, given[:, order], degree), -integrate(form, given, degree), 1e-11)


@given(seeds, DEGREES)
def test_subdivision_changes_nothing(seed, sizes):
    torch.manual_seed(seed)
    n, k = sizes
    whole = simplices(1, k, n)
    form = cubic(n, k)
    pieces = whole.repeat(k + 1, 1, 1)
    pieces[range(k + 1), range(k + 1)] = torch.randn(k + 1).double().softmax(0) @ whole[0]
    assert_near(integrate(form, pieces).sum(0, keepdim=True), integrate(form, whole), 1e-11)


@given(seeds, DEGREES)
def test_linear_in_chain_and_form(seed, sizes):
    torch.manual_seed(seed)
    n, k = sizes
    c, d = (Chain(torch.randn(9, n).double(), torch.rand(9, 4).argsort(0)[: k + 1], torch.randn(4)) for _ in "cd")
    a = cubic(n, k)
    b = cubic(n, k)
    assert_near((2 * c - d + c).integrate(a), 3 * c.integrate(a) - d.integrate(a), 1e-12)
    assert_near(c.integrate(lambda x: a(x) - 3 * b(x)), c.integrate(a) - 3 * c.integrate(b), 1e-12)


@pytest.mark.parametrize("k", range(4))
def test_gradients_in_the_vertices_also_of_a_degenerate_simplex(k):
    given = simplices(2, k, 3)
    form = cubic(3, k)
    given[0, -1] = given[0, 0]
    assert torch.autograd.gradcheck(lambda s: integrate(form, s), given.requires_grad_())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("k", "layers"), [(0, 1), (1, 2), (2, 0), (3, 1)])
def test_a_neural_form_integrates_as_its_components_do_also_in_chunks(monkeypatch, kind, k, layers):
    form = NeuralKForm(4, k, 3, 8, layers, act=torch.nn.PReLU() if layers else None, kind=kind).double()
    vertices = simplices(30, k, 4).requires_grad_()

    def results(form_as_given):
        out = integrate(form_as_given, vertices)
        return out, *torch.autograd.grad(out.sin().sum(), [vertices, *form.parameters()])

    expected = results(lambda x: form(x))
    monkeypatch.setitem(integration.CHUNK, "cpu", 2)
    for way in (form, lambda x: form(x)):
        for actual, exact in zip(results(way), expected, strict=True):
            assert_near(actual, exact, 1e-12)
    assert integrate(form, vertices[:0]).shape == (0, 3)


def test_separate_networks_share_nothing_and_a_rank_of_one_is_decomposable():
    separate = NeuralKForm(3, 1, 2, kind="separate")
    x = torch.randn(5, 3)
    separate(x)[..., 1].sum().backward()
    assert all(p.grad.flatten(1).any(1).tolist() == [False, True, False] for p in separate.parameters())
    simple = NeuralKForm(4, 2, 3, kind="low-rank", rank=1).double()
    x = torch.randn(5, 4).double()
    assert wedge(simple, simple, 2, 2)(x).abs().max() < 1e-15
    assert integrate(NeuralKForm(200, 5, 2, kind="low-rank"), torch.randn(3, 6, 200)).isfinite().all()


def test_curved_simplices():
    """Over the plane x + y + z = 1, blown up onto a sphere, the flux of p / 3 is the volume of an octant."""
    radius = torch.tensor([1.0, 2.0], requires_grad=True)

    def octants(t):
        return radius.view(2, 1, 1) * torch.nn.functional.normalize(torch.cat([1 - t.sum(1, True), t], 1), dim=1)

    volume = integrate_singular(lambda p: (p.flip(1) * torch.tensor([1, -1, 1]) / 3).unsqueeze(1), octants, 2, 25)
    assert volume.flatten().tolist() == pytest.approx([math.pi / 6, 8 * math.pi / 6], rel=1e-5)
    assert torch.autograd.grad(volume.sum(), radius)[0].tolist() == pytest.approx([math.pi / 2, 2 * math.pi], rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", range(3))
def test_an_affine_singular_simplex_is_the_flat_one(kind, k):
    vertices = simplices(4, k, 3)
    form = NeuralKForm(3, k, 2, kind=kind).double()
    curved = integrate_singular(form, lambda t: vertices[:, :1] + t @ (vertices[:, 1:] - vertices[:, :1]), k)
    assert_near(curved, integrate(form, vertices), 1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: integrate(cubic(2, 1), simplices(1, 3, 2)), "0 <= k <= n"),
        (lambda: integrate(lambda p: p, simplices(1, 1, 2)), r"to \[3, L, 2\] components"),
        (lambda: integrate(NeuralKForm(3, 1, 1), torch.randn(1, 3, 3)), "cannot take 2-simplices"),
        (lambda: NeuralKForm(200, 5, 1), "low-rank"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()
