"""The integral of forms over simplices: a quadrature of the components against the minors of a tangent frame."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

from hyperform.forms.exterior import Form, components, minors, partial_derivatives
from hyperform.forms.geodesic import geodesic_frames
from hyperform.forms.quadrature import quadrature
from hyperform.geometry.spaces import Space, as_space
from hyperform.recompute import recomputed

# Quadrature points in a chunk. Past the first few chunks, only the vertices are kept for the backward pass.
CHUNK = {"cpu": 2**14, "other": 2**18}
_CHUNKS_KEPT = 8


class FactoredForm(nn.Module, ABC):
    """Forms that can be integrated without their components being formed. Their weights are their parameters."""

    @abstractmethod
    def forward(self, points: Tensor, frames: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """The components at `[P, n]` points, or with frames and weights what `_pair` gives."""


def integrate(form: Form, simplices: Tensor, degree: int = 5, manifold: str | Space | None = None) -> Tensor:
    """Each form's integral over each oriented simplex: `[S, k + 1, n]` -> `[S, L]`.

    For k = 0 this evaluates the forms. The result is differentiable in the forms and in the vertices, and its
    time and memory are linear in S.

    Args:
        form: L forms of degree k: `[P, n]` -> `[P, L, C(n, k)]`.
        simplices: Each simplex's vertices. Swapping two changes the sign.
        degree: Components that are polynomials up to this degree are integrated exactly on a flat simplex.
        manifold: A hyperbolic space, or the name of a model. The simplices are then geodesic, and the vertices and
            the forms are in its coordinates.

    >>> x_dy = lambda p: torch.stack([0 * p[:, 0], p[:, 0]], 1).unsqueeze(1)
    >>> integrate(x_dy, torch.tensor([[[0.0, 0.0], [1.0, 1.0]]]))
    tensor([[0.5000]])
    """
    if simplices.dim() != 3 or not 1 <= simplices.size(1) <= simplices.size(2) + 1:
        raise ValueError(f"simplices must be [S, k + 1, n] with 0 <= k <= n, not {list(simplices.shape)}.")
    simplices = simplices if simplices.is_floating_point() else simplices.to(torch.get_default_dtype())
    space = None if manifold is None or simplices.size(1) == 1 else as_space(manifold)
    barycentric, weights = (part.to(simplices) for part in _rule(simplices.size(1) - 1, degree))

    def integrals(form: Form, vertices: Tensor) -> Tensor:
        if space is not None:
            return _pair(form, *geodesic_frames(space, vertices, barycentric), weights)
        first, *others = vertices.transpose(0, 1).contiguous()
        sides, points = [other - first for other in others], first.unsqueeze(0)
        # No matrix product, which TF32 or autocast would round.
        for share, side in zip(barycentric.T[1:], sides, strict=True):
            points = points.addcmul(share.view(-1, 1, 1), side)
        return _pair(form, points, (torch.stack(sides, 1) if sides else vertices[:, :0]).unsqueeze(0), weights)

    chunks = simplices.split(max(1, CHUNK["cpu" if simplices.is_cpu else "other"] // len(weights)))
    kept = [integrals(form, chunk) for chunk in chunks[:_CHUNKS_KEPT]]
    # `recomputed` would miss the gradients in an unknown form's weights, and in a learned curvature.
    explicit = isinstance(form, FactoredForm) and (space is None or space.log_c is None)
    again = _recomputed if explicit else partial(checkpoint, use_reentrant=False)
    return torch.cat([*kept, *(again(integrals, form, chunk) for chunk in chunks[_CHUNKS_KEPT:])])


def integrate_singular(form: Form, simplices: Callable[[Tensor], Tensor], k: int, degree: int = 5) -> Tensor:
    """Each form's integral over curved simplices, by pull-back: `[S, L]`.

    Args:
        form: As for `integrate`.
        simplices: Smooth maps from the standard simplex, `[Q, k]` -> `[S, Q, n]`, or one map to `[Q, n]`. A
            point of that simplex is k numbers of 0 or more, whose sum is at most 1. They come in the type
            and on the device of the form's parameters, or else in torch's defaults.
        k: The dimension of the simplices.
        degree: A pulled-back form that is a polynomial up to this degree is integrated exactly.

    >>> x_dy = lambda p: torch.stack([0 * p[:, 0], p[:, 0]], 1).unsqueeze(1)
    >>> circle = lambda t: torch.cat([torch.cos(2 * torch.pi * t), torch.sin(2 * torch.pi * t)], 1)
    >>> integrate_singular(x_dy, circle, k=1, degree=25)
    tensor([[3.1416]])
    """
    like = next(form.parameters(), torch.empty(0)) if isinstance(form, nn.Module) else torch.empty(0)
    barycentric, weights = (part.to(like) for part in _rule(k, degree))

    def mapped(standard: Tensor) -> Tensor:
        points = simplices(standard)
        if points.dim() not in (2, 3) or points.size(-2) != len(standard) or points.size(-1) < k:
            raise ValueError(f"simplices must map [Q, {k}] to [S, Q, n] with n >= {k}, not to {list(points.shape)}.")
        return points.transpose(0, 1) if points.dim() == 3 else points.unsqueeze(1)

    points, slopes = mapped(barycentric[:, 1:]), partial_derivatives(mapped, barycentric[:, 1:])
    frames = torch.stack(slopes, 2) if k else points.unsqueeze(2)[:, :, :0]
    return _pair(form, points, frames, weights.to(points))


def _rule(k: int, degree: int) -> tuple[Tensor, Tensor]:
    """The quadrature, with weights that sum to the volume of the standard simplex."""
    barycentric, weights = quadrature(k, degree)
    return barycentric, weights / math.factorial(k)


def _pair(form: Form, points: Tensor, frames: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum over `[Q, S, n]` points of the forms on their frames, `[Q or 1, S, k, n]`: `[S, L]`."""
    if isinstance(form, FactoredForm | _Rebound):
        return form(points, frames, weights)
    values = components(form, points.flatten(0, 1), frames.size(2)).unflatten(0, points.shape[:2])
    return (values * (minors(frames) * weights.view(-1, 1, 1)).unsqueeze(2)).sum((0, 3))


class _Rebound:
    """A factored form with other tensors for its parameters."""

    def __init__(self, form: FactoredForm, weights: tuple[Tensor, ...]) -> None:
        self.form, self.weights = form, dict(zip(dict(form.named_parameters()), weights, strict=True))

    def __call__(self, *arguments: Tensor) -> Tensor:
        return functional_call(self.form, self.weights, arguments)


def _recomputed(integrals: Callable[[Form, Tensor], Tensor], form: Any, vertices: Tensor) -> Tensor:
    """`integrals(form, vertices)`, computed again in the backward pass."""
    return recomputed(lambda v, *weights: (integrals(_Rebound(form, weights), v),), vertices, *form.parameters())[0]
