"""The exterior algebra of R^n, in coordinates."""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations

import torch
from torch import Tensor

Form = Callable[[Tensor], Tensor]


def basis(n: int, k: int) -> list[tuple[int, ...]]:
    """The indices i_1 < ... < i_k of each dx_i1 ^ ... ^ dx_ik, in the order of a form's components.

    >>> basis(3, 2)
    [(0, 1), (0, 2), (1, 2)]
    """
    return list(combinations(range(n), k))


def components(form: Form, points: Tensor, k: int) -> Tensor:
    """`form(points)`, once it is known to have the shape of k-forms."""
    values, (count, n) = form(points), points.shape
    if values.dim() != 3 or (values.size(0), values.size(2)) != (count, math.comb(n, k)):
        raise ValueError(
            f"{k}-forms on R^{n} must map [{count}, {n}] points to [{count}, L, {math.comb(n, k)}] components, "
            f"not to {list(values.shape)}."
        )
    return values


@cache
def _shuffles(n: int, p: int, q: int) -> tuple[list[list[int]], list[list[int]], list[int]]:
    """Each way to part p + q indices in two: the places of the parts in their bases, and the way's sign."""
    places = [{indices: place for place, indices in enumerate(basis(n, k))} for k in (p, q)]
    ways = [(first, [i for i in range(p + q) if i not in first]) for first in basis(p + q, p)]
    left, right = (
        [[places[side][tuple(whole[i] for i in way[side])] for whole in basis(n, p + q)] for way in ways]
        for side in range(2)
    )
    return left, right, [(-1) ** (sum(first) - p * (p - 1) // 2) for first, _ in ways]


def _product(left: Tensor, right: Tensor, n: int, p: int, q: int) -> Tensor:
    """The wedge product of components in the last dimension."""
    terms = [
        sign * left[..., first] * right[..., second] for first, second, sign in zip(*_shuffles(n, p, q), strict=True)
    ]
    return sum(terms[1:], terms[0])


def minors(vectors: Tensor) -> Tensor:
    """`[..., k, n]` -> `[..., C(n, k)]`: the vectors' wedge product.

    It is a polynomial, so unlike `torch.det` it has true derivatives where the vectors are dependent.
    """
    k, n = vectors.shape[-2:]
    result = vectors[..., 0, :] if k else vectors.new_ones(*vectors.shape[:-2], 1)
    for p in range(1, k):
        result = _product(result, vectors[..., p, :], n, p, 1)
    return result


def wedge(first: Form, second: Form, p: int, q: int) -> Form:
    """The product of p-forms and q-forms, one with one, or a single form with each of the others.

    >>> dx, dy = (lambda x: torch.tensor([[[1.0, 0.0]]])), (lambda x: torch.tensor([[[0.0, 1.0]]]))
    >>> wedge(dy, dx, 1, 1)(torch.zeros(1, 2))
    tensor([[[-1.]]])
    """
    return lambda x: _product(components(first, x, p), components(second, x, q), x.size(1), p, q)


def exterior_derivative(form: Form, k: int) -> Form:
    """The (k + 1)-forms d `form`, by forward-mode autograd. They can be differentiated again, and trained."""

    def derivative(x: Tensor) -> Tensor:
        slopes = torch.stack(partial_derivatives(lambda points: components(form, points, k), x), -2)
        ways = zip(*_shuffles(x.size(1), 1, k), strict=True)
        terms = [sign * slopes[..., axis, component] for axis, component, sign in ways]
        return sum(terms[1:], terms[0])

    return derivative


def partial_derivatives(function: Callable[[Tensor], Tensor], x: Tensor) -> list[Tensor]:
    """The derivative along each axis, of a function that treats each row of `[P, n]` by itself."""
    axes = torch.eye(x.size(1), dtype=x.dtype, device=x.device)
    return [torch.func.jvp(function, (x.contiguous(),), (axis.repeat(len(x), 1),))[1] for axis in axes]
