"""The Lorentz, Poincare and Klein models behind one interface."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry import hyperboloid
from hyperform.geometry.hyperboloid import dot, time
from hyperform.geometry.precision import result_type, widen

# A step this long leaves what a disk can hold from anywhere in it. Past 355 its square would overflow float64.
_LONGEST_STEP = 100.0


class Space(nn.Module, ABC):
    """Hyperbolic space of curvature `-c`, in the coordinates of a subclass.

    Points and tangent vectors are `[..., n]` tensors that broadcast; a tangent vector is the velocity of the
    coordinates. Each operation lifts its points to the hyperboloid of curvature -1, works there in float64,
    and returns the type of its inputs (at least float32). A result that the type cannot hold inside the rim of the
    ball or of Klein's model is moved in, with a warning unless the attribute `warns` is set to False.

    Args:
        c: The negated curvature, above 0.
        learnable: Learn `c`, through its logarithm.
    """

    undecayed_parameters = ("log_c",)
    warns = True

    def __init__(self, c: float = 1.0, learnable: bool = False) -> None:
        super().__init__()
        if not 0 < c < math.inf:
            raise ValueError(f"c must be positive and finite (the curvature is -c), not {c}.")
        self._initial_c = float(c)
        self.log_c = nn.Parameter(torch.tensor(math.log(c))) if learnable else None

    def reset_parameters(self) -> None:
        if self.log_c is not None:
            nn.init.constant_(self.log_c, math.log(self._initial_c))

    def forward(self, method: str, *arguments: Any) -> Tensor:
        """Call a method by its name, which is how one that `torch.fx` traces can reach a learned curvature."""
        return getattr(self, method)(*arguments)

    @property
    def c(self) -> Tensor:
        """The negated curvature."""
        return torch.tensor(self._initial_c, dtype=torch.float64) if self.log_c is None else self.log_c.exp()

    @property
    def _sqrt_c(self) -> Tensor | float:
        return math.sqrt(self._initial_c) if self.log_c is None else (widen(self.log_c) / 2).exp()

    def _scale(self, x: Tensor, power: int) -> Tensor:
        """x sqrt(c)^power."""
        return x if self.log_c is None and self._initial_c == 1 else x * self._sqrt_c**power

    @abstractmethod
    def _lift(self, x: Tensor) -> Tensor:
        """Points of this model at c = 1, on the hyperboloid."""

    @abstractmethod
    def _lower(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        """The inverse of `_lift`, for points that are about to be rounded to `dtype`."""

    @abstractmethod
    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        """A velocity at a point, in the orthonormal frame that is carried there from the origin."""

    @abstractmethod
    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        """The inverse of `_to_frame`."""

    def lift(self, x: Tensor) -> Tensor:
        """Points in Lorentz coordinates at curvature -1, in float64."""
        return self._lift(self._scale(widen(x), 1))

    def _is_lifted(self, x: Tensor) -> bool:
        """Whether the CPU's kernels can take `x` as it is. They widen what needs it in their registers."""
        return self._is_standard and x.dtype == torch.float32 and x.is_cpu and not torch.compiler.is_compiling()

    def _lift_for_kernels(self, x: Tensor) -> Tensor:
        return x if self._is_lifted(x) else self.lift(x)

    @property
    def _is_standard(self) -> bool:
        return type(self) is Lorentz and self.log_c is None and self._initial_c == 1

    def _exp(self, step: Tensor) -> Tensor:
        """`expmap0` on the hyperboloid, for a result that is to be lowered."""
        return hyperboloid.expmap0(step)

    def _warn_if_far(self, lifted: Tensor, dtype: torch.dtype, counted: bool) -> None:
        """Warn of the points that `_lower` will move."""

    def lower(self, lifted: Tensor, dtype: torch.dtype, counted: bool = False) -> Tensor:
        """The inverse of `lift`, rounded to `dtype`.

        With `counted`, a warning says how many points were clamped, which makes a GPU wait. Layers leave it off:
        they then warn on the CPU alone, and in the same words at each step, which Python shows once.
        """
        if self._is_standard:
            return lifted.to(dtype)
        if self.warns and (counted or lifted.is_cpu):
            self._warn_if_far(lifted, dtype, counted)
        return self._scale(self._lower(widen(lifted), dtype), -1).to(dtype)

    def lower_tangent(self, lifted: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        """The velocity of `lower(lifted)`, from the velocity `v` of `lifted`."""
        return self._scale(self._from_frame(lifted, hyperboloid.to_origin(lifted, v)), -1).to(dtype)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """The geodesic distance: `[..., n]`, `[..., n]` -> `[...]`."""
        distance = hyperboloid.dist(self.lift(x), self.lift(y))
        return self._scale(distance, -1).squeeze(-1).to(result_type(x, y))

    def inner(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """The metric at `x` on the tangent vectors `u` and `v`: `[...]`."""
        lifted = self.lift(x)
        product = dot(self._to_frame(lifted, widen(u)), self._to_frame(lifted, widen(v)))
        return product.squeeze(-1).to(result_type(x, u, v))

    def expmap0(self, v: Tensor) -> Tensor:
        """The exponential map at the origin."""
        step = self._to_frame(widen(v.new_zeros(1)), self._scale(widen(v), 1))
        return self.lower(self._exp(step), result_type(v), counted=True)

    def logmap0(self, x: Tensor) -> Tensor:
        """The logarithmic map at the origin."""
        step = hyperboloid.logmap0(self.lift(x))
        return self._scale(self._from_frame(step.new_zeros(1), step), -1).to(result_type(x))

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        """The end of the geodesic that leaves `x` with velocity `v`."""
        lifted = self.lift(x)
        step = self._exp(self._to_frame(lifted, self._scale(widen(v), 1)))
        return self.lower(hyperboloid.translate(lifted, step), result_type(x, v), counted=True)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """The velocity at `x` of the geodesic to `y`."""
        lifted = self.lift(x)
        step = hyperboloid.logmap0(hyperboloid.relative(self.lift(y), lifted))
        return self._scale(self._from_frame(lifted, step), -1).to(result_type(x, y))

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of `v` along the geodesic from `x` to `y`."""
        start, end = self.lift(x), self.lift(y)
        framed, seen = self._to_frame(start, widen(v)), hyperboloid.relative(end, start)
        # v + <y, v> (x + y) / (1 + cosh d), with both products taken as seen from x, where nothing cancels.
        moved = hyperboloid.from_origin(start, framed) + (start + end) * dot(seen, framed) / (1 + time(seen))
        return self._from_frame(end, hyperboloid.to_origin(end, moved)).to(result_type(x, y, v))

    def relative(self, u: Tensor, x: Tensor) -> Tensor:
        """Eq. 7: `u` as seen from `x`."""
        return self.lower(hyperboloid.relative(self.lift(u), self.lift(x)), result_type(u, x), counted=True)

    def translate(self, x: Tensor, u: Tensor) -> Tensor:
        """The inverse of `relative`: `translate(x, relative(u, x)) == u`."""
        return self.lower(hyperboloid.translate(self.lift(x), self.lift(u)), result_type(x, u), counted=True)

    def mobius_add(self, x: Tensor, y: Tensor) -> Tensor:
        """Mobius addition in the ball (Einstein's in the Klein model). It is `translate` by another name."""
        return self.translate(x, y)

    def mobius_matvec(self, matrix: Tensor, x: Tensor) -> Tensor:
        """The Mobius product `expmap0(matrix @ logmap0(x))`: `[n, m]`, `[..., m]` -> `[..., n]`."""
        step = hyperboloid.logmap0(self.lift(x)) @ widen(matrix).mT
        return self.lower(self._exp(step), result_type(matrix, x), counted=True)

    def centroid(self, x: Tensor, weight: Tensor | None = None, dim: int = -2) -> Tensor:
        """The Lorentz centroid over `dim`, which in Klein coordinates is the Klein midpoint.

        `weight` is non-negative and broadcasts against `x` without its last dimension. Weights that are all
        zero count as equal.
        """
        if dim in (-1, x.dim() - 1):
            raise ValueError("dim must not be the last dimension, which holds the coordinates.")
        dim = dim - x.dim() if dim >= 0 else dim
        lifted = self.lift(x)
        weights = torch.ones_like(lifted[..., :1])
        if weight is not None:
            weights = weights * widen(weight).unsqueeze(-1)
            weights = weights + (weights == 0).all(dim, keepdim=True)
        centre = hyperboloid.centroid(lifted, weights, lambda terms: terms.sum(dim, keepdim=True))
        return self.lower(centre.squeeze(dim), result_type(x))

    def riemannian_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        """The tangent vector at `x` that the metric pairs with a gradient in these coordinates."""
        lifted = self.lift(x)
        # The frame's matrix is symmetric, so applying it twice gives the inverse of the metric.
        return self._from_frame(lifted, self._from_frame(lifted, widen(gradient))).to(result_type(x))

    def extra_repr(self) -> str:
        return f"c={self.c.item():g}" + ("" if self.log_c is None else ", learnable=True")


class Lorentz(Space):
    """The hyperboloid. A point is its n spatial coordinates, so every vector is a point.

    >>> space = Lorentz(c=2.0)
    >>> space.dist(torch.zeros(2), space.expmap0(torch.tensor([3.0, 4.0])))
    tensor(5.)
    """

    def _lift(self, x: Tensor) -> Tensor:
        return x

    def _lower(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        return lifted

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.to_origin(lifted, v)

    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.from_origin(lifted, v)

    def to_ambient(self, x: Tensor) -> Tensor:
        """`[..., n]` -> `[..., n + 1]` with the time coordinate first, as geoopt stores points."""
        return self.lower(hyperboloid.ambient(self.lift(x)), result_type(x))

    def from_ambient(self, x: Tensor) -> Tensor:
        """The inverse of `to_ambient`."""
        return x[..., 1:]


class _Disk(Space):
    """A model inside the ball of radius 1 / sqrt(c), whose rim floating point cannot resolve."""

    @abstractmethod
    def reach(self, dtype: torch.dtype) -> float:
        """The largest lifted norm whose point stays inside the rim when rounded to `dtype`."""

    def _rim_gap(self, x: Tensor) -> Tensor:
        """1 - |x|^2. A point that rounding has put on the rim counts as just inside it."""
        gap = 1 - dot(x, x)
        if not torch.compiler.is_compiling() and (gap < -1e-5).any():
            raise ValueError(
                f"A point lies outside {self}, whose radius is 1 / sqrt(c). "
                "Map Euclidean features into the space with expmap0."
            )
        return gap.clamp_min(torch.finfo(x.dtype).eps)

    def _exp(self, step: Tensor) -> Tensor:
        return hyperboloid.expmap0(_clamped(step, _LONGEST_STEP))

    def _warn_if_far(self, lifted: Tensor, dtype: torch.dtype, counted: bool) -> None:
        if _has_values(lifted) and (beyond := int((lifted.detach().norm(dim=-1) > self.reach(dtype)).sum())):
            radius = math.asinh(self.reach(dtype)) / math.sqrt(self.c.item())
            limit = f"{type(self).__name__} cannot hold points past radius {radius:.1f} in {dtype}"
            warnings.warn(f"{limit}: {beyond if counted else 'some'} clamped to it.", stacklevel=4)


def _clamped(x: Tensor, norm: float) -> Tensor:
    return x * (dot(x, x) / norm**2).clamp_min(1).rsqrt()


def _has_values(x: Tensor) -> bool:
    """Whether Python can branch on `x`, as it cannot while a graph is recorded or under `vmap`."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    return not (x.is_meta or (x.is_cuda and torch.cuda.is_current_stream_capturing()))


class PoincareBall(_Disk):
    """The conformal model. `expmap0(v)` lies at distance `2 |v|` from the origin."""

    def reach(self, dtype: torch.dtype) -> float:
        return 1 / (2 * torch.finfo(dtype).eps)

    def _lift(self, x: Tensor) -> Tensor:
        return x * (2 / self._rim_gap(x))

    def _lower(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        lifted = _clamped(lifted, self.reach(dtype))
        return lifted / (1 + time(lifted))

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return v * (1 + time(lifted))

    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return v / (1 + time(lifted))


class Klein(_Disk):
    """The projective model, in which geodesics are straight."""

    def reach(self, dtype: torch.dtype) -> float:
        return 1 / (2 * math.sqrt(torch.finfo(dtype).eps))

    def _lift(self, x: Tensor) -> Tensor:
        return x * self._rim_gap(x).rsqrt()

    def _lower(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        lifted = _clamped(lifted, self.reach(dtype))
        return lifted / time(lifted)

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.from_origin(lifted, v) * time(lifted)

    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.to_origin(lifted, v) / time(lifted)


_MODELS: dict[str, type[Lorentz | PoincareBall | Klein]] = {
    "lorentz": Lorentz,
    "poincare": PoincareBall,
    "klein": Klein,
}


def as_space(manifold: str | Space, c: float = 1.0, learnable: bool = False) -> Space:
    """The space itself, or a new one of the named model."""
    if isinstance(manifold, Space):
        return manifold
    check_choice("manifold", manifold, _MODELS)
    return _MODELS[manifold](c, learnable)


def convert(x: Tensor, source: str | Space, target: str | Space) -> Tensor:
    """The same points in another model of the same curvature.

    Float32 holds a Klein point up to distance 8 from the origin, and one in the ball up to 16 (at c = 1).
    Points beyond are moved in to that distance, with a warning.

    >>> convert(torch.tensor([0.75, 0.0]), "lorentz", "klein")
    tensor([0.6000, 0.0000])
    """
    source, target = as_space(source), as_space(target)
    if not math.isclose(source.c.item(), target.c.item(), rel_tol=1e-6):
        raise ValueError(f"convert needs two spaces of one curvature, not {source} and {target}.")
    return target.lower(source.lift(x), result_type(x), counted=True)
