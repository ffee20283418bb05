"""The exterior algebra of R^n, in coordinates."""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

Form = Callable[[Tensor], Tensor]


def basis(n: int, k: int) -> list[tuple[int, ...]]:
    """Return the indices i_1 < ... < i_k of each dx_i1 ^ ... ^ dx_ik, in the order of a form's components.

    >>> basis(3, 2)
    [(0, 1), (0, 2), (1, 2)]
    """
    return list(combinations(range(n), k))


def components(form: Form, points: Tensor, k: int) -> Tensor:
    """Evaluate k-forms at `[P, n]` points, and check that the result has the shape `[P, L, C(n, k)]`."""
    values = form(points)
    count, n = points.shape
    if values.dim() != 3 or (values.size(0), values.size(2)) != (count, math.comb(n, k)):
        raise ValueError(
            f"{k}-forms on R^{n} must map [{count}, {n}] points to [{count}, L, {math.comb(n, k)}] components, "
            f"not to {list(values.shape)}."
        )
    return values


class _Shuffle(NamedTuple):
    """One term of a wedge product: a way to divide p + q indices between the left and the right factor."""

    # For each component of the product, the component of the factor that it reads.
    left: list[int]
    right: list[int]
    sign: int


@cache
def _shuffles(n: int, p: int, q: int) -> list[_Shuffle]:
    """Return the terms of the wedge product of a p-form and a q-form on R^n, one for each (p, q)-shuffle."""
    left_component = {indices: number for number, indices in enumerate(basis(n, p))}
    right_component = {indices: number for number, indices in enumerate(basis(n, q))}
    product_basis = basis(n, p + q)
    shuffles = []
    for left_slots in basis(p + q, p):
        right_slots = [slot for slot in range(p + q) if slot not in left_slots]
        left = [left_component[tuple(indices[slot] for slot in left_slots)] for indices in product_basis]
        right = [right_component[tuple(indices[slot] for slot in right_slots)] for indices in product_basis]
        inversions = sum(left_slots) - p * (p - 1) // 2
        shuffles.append(_Shuffle(left, right, (-1) ** inversions))
    return shuffles


def _wedge_components(left: Tensor, right: Tensor, n: int, p: int, q: int) -> Tensor:
    """Return the wedge product of components: `[..., C(n, p)]`, `[..., C(n, q)]` -> `[..., C(n, p + q)]`."""
    terms = [shuffle.sign * left[..., shuffle.left] * right[..., shuffle.right] for shuffle in _shuffles(n, p, q)]
    return sum(terms[1:], terms[0])


def minors(vectors: Tensor) -> Tensor:
    """Return the k x k minors of k vectors, which are their wedge product: `[..., k, n]` -> `[..., C(n, k)]`.

    They are computed as polynomials, so unlike `torch.det` they have correct derivatives where the vectors are
    linearly dependent.
    """
    k, n = vectors.shape[-2:]
    result = vectors[..., 0, :] if k else vectors.new_ones(*vectors.shape[:-2], 1)
    for p in range(1, k):
        result = _wedge_components(result, vectors[..., p, :], n, p, 1)
    return result


def wedge(first: Form, second: Form, p: int, q: int) -> Form:
    """Return the wedge product of the p-forms `first` and the q-forms `second`.

    The forms are multiplied in pairs. If one side has a single form, that form is multiplied with each of the others.

    >>> dx, dy = (lambda x: torch.tensor([[[1.0, 0.0]]])), (lambda x: torch.tensor([[[0.0, 1.0]]]))
    >>> wedge(dy, dx, 1, 1)(torch.zeros(1, 2))
    tensor([[[-1.]]])
    """
    return lambda x: _wedge_components(components(first, x, p), components(second, x, q), x.size(1), p, q)


def exterior_derivative(form: Form, k: int) -> Form:
    """Return the exterior derivatives of k-forms, which are (k + 1)-forms.

    They are computed by forward-mode autograd, and can be differentiated again and trained.
    """

    def derivative(x: Tensor) -> Tensor:
        # d(form) is the sum over i of dx_i ^ (the partial derivative of the form along axis i).
        partials = partial_derivatives(lambda points: components(form, points, k), x)
        jacobian = torch.stack(partials, -2)  # [P, L, n, C(n, k)]
        terms = [shuffle.sign * jacobian[..., shuffle.left, shuffle.right] for shuffle in _shuffles(x.size(1), 1, k)]
        return sum(terms[1:], terms[0])

    return derivative


def partial_derivatives(function: Callable[[Tensor], Tensor], x: Tensor) -> list[Tensor]:
    """Return the n partial derivatives at `[P, n]` points of a function that treats each point independently."""
    axes = torch.eye(x.size(1), dtype=x.dtype, device=x.device)
    return [torch.func.jvp(function, (x.contiguous(),), (axis.repeat(len(x), 1),))[1] for axis in axes]
