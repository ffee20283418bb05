"""Integration of forms over simplices.

An integral is a weighted sum over quadrature points. At each point, the form's components are multiplied with the
minors of the simplex's tangent frame.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

from hyperform.forms.exterior import Form, components, minors, partial_derivatives
from hyperform.forms.geodesic import geodesic_frames
from hyperform.forms.quadrature import quadrature
from hyperform.geometry.spaces import Space, as_space
from hyperform.recompute import recomputed

# The number of quadrature points in a chunk of simplices.
CHUNK = {"cpu": 2**14, "other": 2**18}
# So many chunks keep their activations. Later chunks keep only their vertices, and are recomputed in the backward pass.
_CHUNKS_KEPT = 8


class FactoredForm(nn.Module, ABC):
    """Forms that compute their own quadrature sum, which they can do without materialising their components.

    Every tensor that needs a gradient must be one of the module's parameters.
    """

    @abstractmethod
    def forward(self, points: Tensor, frames: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """Return the components at `[P, n]` points or, given `frames` and `weights`, their `_quadrature_sum`."""


def integrate(form: Form, simplices: Tensor, degree: int = 5, manifold: str | Space | None = None) -> Tensor:
    """Integrate each form over each oriented simplex: `[S, k + 1, n]` -> `[S, L]`.

    For k = 0 this evaluates the forms. The result is differentiable in the forms and in the vertices, and its
    time and memory are linear in S.

    Args:
        form: L forms of degree k: `[P, n]` -> `[P, L, C(n, k)]`.
        simplices: The vertices of each simplex. Swapping two vertices changes the sign of the integral.
        degree: Components that are polynomials up to this degree are integrated exactly on a flat simplex.
        manifold: A space, or the name of a model. The simplices are then geodesic, and the vertices and
            the forms are in its coordinates.

    >>> x_dy = lambda p: torch.stack([0 * p[:, 0], p[:, 0]], 1).unsqueeze(1)
    >>> integrate(x_dy, torch.tensor([[[0.0, 0.0], [1.0, 1.0]]]))
    tensor([[0.5000]])
    """
    if simplices.dim() != 3 or not 1 <= simplices.size(1) <= simplices.size(2) + 1:
        raise ValueError(f"simplices must be [S, k + 1, n] with 0 <= k <= n, not {list(simplices.shape)}.")
    if not simplices.is_floating_point():
        simplices = simplices.to(torch.get_default_dtype())
    k = simplices.size(1) - 1
    space = None if manifold is None or k == 0 else as_space(manifold)
    barycentric, weights = _standard_simplex_rule(k, degree, like=simplices)

    def integrate_chunk(form: Form, vertices: Tensor) -> Tensor:
        if space is None or space.is_flat:
            points, frames = _flat_frames(vertices, barycentric)
        else:
            points, frames = geodesic_frames(space, vertices, barycentric)
        return _quadrature_sum(form, points, frames, weights)

    points_per_chunk = CHUNK["cpu" if simplices.is_cpu else "other"]
    chunks = simplices.split(max(1, points_per_chunk // len(weights)))
    integrals = [integrate_chunk(form, chunk) for chunk in chunks[:_CHUNKS_KEPT]]
    for chunk in chunks[_CHUNKS_KEPT:]:
        if isinstance(form, FactoredForm) and (space is None or space.log_c is None):
            integrals.append(_integrate_recomputed(integrate_chunk, form, chunk))
        else:
            # `recomputed` would miss the gradients of an arbitrary function's weights, and of a learned curvature.
            integrals.append(checkpoint(integrate_chunk, form, chunk, use_reentrant=False))
    return torch.cat(integrals)


def integrate_singular(form: Form, simplices: Callable[[Tensor], Tensor], k: int, degree: int = 5) -> Tensor:
    """Integrate each form over curved simplices, by pulling it back to the standard simplex. Returns `[S, L]`.

    Args:
        form: As for `integrate`.
        simplices: Smooth maps from the standard simplex, `[Q, k]` -> `[S, Q, n]`, or one map to `[Q, n]`. A point
            of the standard simplex is k non-negative numbers whose sum is at most 1. The points are passed with the
            dtype and device of the form's parameters or, if it has none, with torch's defaults.
        k: The dimension of the simplices.
        degree: A pulled-back form that is a polynomial up to this degree is integrated exactly.

    >>> x_dy = lambda p: torch.stack([0 * p[:, 0], p[:, 0]], 1).unsqueeze(1)
    >>> circle = lambda t: torch.cat([torch.cos(2 * torch.pi * t), torch.sin(2 * torch.pi * t)], 1)
    >>> integrate_singular(x_dy, circle, k=1, degree=25)
    tensor([[3.1416]])
    """
    like = next(form.parameters(), torch.empty(0)) if isinstance(form, nn.Module) else torch.empty(0)
    barycentric, weights = _standard_simplex_rule(k, degree, like)

    def map_points(standard_points: Tensor) -> Tensor:
        """Apply the maps, and check their result: `[Q, k]` -> `[Q, S, n]`."""
        points = simplices(standard_points)
        if points.dim() not in (2, 3) or points.size(-2) != len(standard_points) or points.size(-1) < k:
            raise ValueError(f"simplices must map [Q, {k}] to [S, Q, n] with n >= {k}, not to {list(points.shape)}.")
        return points.transpose(0, 1) if points.dim() == 3 else points.unsqueeze(1)

    points = map_points(barycentric[:, 1:])
    tangents = partial_derivatives(map_points, barycentric[:, 1:])
    frames = torch.stack(tangents, 2) if k else points.unsqueeze(2)[:, :, :0]
    return _quadrature_sum(form, points, frames, weights.to(points))


def _standard_simplex_rule(k: int, degree: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Return `quadrature` with weights that sum to the standard simplex's volume, in the dtype and device of `like`."""
    barycentric, weights = quadrature(k, degree)
    return barycentric.to(like), (weights / math.factorial(k)).to(like)


def _flat_frames(vertices: Tensor, barycentric: Tensor) -> tuple[Tensor, Tensor]:
    """Return the `[Q, S, n]` quadrature points of flat simplices, and their constant `[1, S, k, n]` tangent frames."""
    first_vertex, *other_vertices = vertices.transpose(0, 1).contiguous()
    sides = [vertex - first_vertex for vertex in other_vertices]
    points = first_vertex.unsqueeze(0)
    # A loop instead of a matrix product, which TF32 or autocast would round.
    for coordinate, side in zip(barycentric.T[1:], sides, strict=True):
        points = points.addcmul(coordinate.view(-1, 1, 1), side)
    frames = torch.stack(sides, 1) if sides else vertices[:, :0]
    return points, frames.unsqueeze(0)


def _quadrature_sum(form: Form, points: Tensor, frames: Tensor, weights: Tensor) -> Tensor:
    """Apply the forms at each point to its tangent frame, and take the weighted sum over each simplex's points.

    Shapes: `points` is `[Q, S, n]`, `frames` is `[Q or 1, S, k, n]`, `weights` is `[Q]`, and the result is `[S, L]`.
    """
    if isinstance(form, FactoredForm | _FunctionalForm):
        return form(points, frames, weights)
    values = components(form, points.flatten(0, 1), frames.size(2)).unflatten(0, points.shape[:2])
    weighted_minors = minors(frames) * weights.view(-1, 1, 1)
    return (values * weighted_minors.unsqueeze(2)).sum((0, 3))


class _FunctionalForm:
    """Calls a `FactoredForm` with the given tensors in place of its parameters."""

    def __init__(self, form: FactoredForm, parameters: tuple[Tensor, ...]) -> None:
        names = [name for name, _ in form.named_parameters()]
        self.form = form
        self.parameters = dict(zip(names, parameters, strict=True))

    def __call__(self, *arguments: Tensor) -> Tensor:
        return functional_call(self.form, self.parameters, arguments)


def _integrate_recomputed(
    integrate_chunk: Callable[[Form, Tensor], Tensor], form: FactoredForm, vertices: Tensor
) -> Tensor:
    """Return `integrate_chunk(form, vertices)`, and compute it again in the backward pass to save memory."""

    def with_parameters(vertices: Tensor, *parameters: Tensor) -> tuple[Tensor]:
        return (integrate_chunk(_FunctionalForm(form, parameters), vertices),)

    (integrals,) = recomputed(with_parameters, vertices, *form.parameters())
    return integrals
