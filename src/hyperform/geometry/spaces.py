"""Hyperbolic space in the Lorentz, Poincare and Klein models, and Euclidean space, behind one interface."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.geometry import flat, hyperboloid
from hyperform.geometry.formulas import Formulas
from hyperform.geometry.hyperboloid import dot, time
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.tracing import can_branch_on, is_transformed

# In the ball models, tangent vectors are clamped to this norm. From any point, a geodesic of this length already ends
# beyond what the models can represent. Above a length of 355, the squared norm of its end would overflow float64.
_MAX_TANGENT_NORM = 100.0


class Space(nn.Module, ABC):
    """A space of constant curvature `-c`: a coordinate model of hyperbolic space, or `Euclidean`.

    Points and tangent vectors are `[..., n]` tensors that broadcast. A tangent vector is the velocity of a point's
    coordinates.

    A hyperbolic space first converts its points to float64 coordinates on the hyperboloid of curvature -1 (`lift`). It
    computes there, and then converts the result back (`lower`), to the dtype of its inputs (at least float32). In the
    Poincare and Klein models, a result that would be rounded onto the boundary of the ball is clamped towards the
    origin. That gives a warning unless the attribute `warns` is set to False.

    Args:
        c: The negated curvature, above 0.
        learnable: Whether to learn `c`. The parameter is its logarithm.
    """

    undecayed_parameters = ("log_c",)
    warns = True
    is_flat: ClassVar[bool] = False
    # The formulas that apply to the result of `lift`.
    formulas: ClassVar[Formulas] = hyperboloid

    def __init__(self, c: float = 1.0, learnable: bool = False) -> None:
        super().__init__()
        if not 0 < c < math.inf:
            raise ValueError(f"c must be positive and finite (the curvature is -c), not {c}.")
        self._initial_c = float(c)
        self.log_c = nn.Parameter(torch.tensor(math.log(c))) if learnable else None

    def reset_parameters(self) -> None:
        if self.log_c is not None:
            nn.init.constant_(self.log_c, math.log(self._initial_c))

    def forward(self, method: str, *arguments: Tensor | float | torch.dtype) -> Tensor:
        """Call the method with the given name.

        `torch.fx` records calls of modules but not of their methods, so a traced network needs this to use a learned
        curvature.
        """
        return getattr(self, method)(*arguments)

    @property
    def c(self) -> Tensor:
        """The negated curvature."""
        return torch.tensor(self._initial_c, dtype=torch.float64) if self.log_c is None else self.log_c.exp()

    @property
    def _sqrt_c(self) -> Tensor | float:
        return math.sqrt(self._initial_c) if self.log_c is None else (widen(self.log_c) / 2).exp()

    def _scale(self, x: Tensor, power: int) -> Tensor:
        """Return x sqrt(c)^power. A power of 1 converts lengths to curvature -1, and a power of -1 converts back."""
        return x if self.log_c is None and self._initial_c == 1 else x * self._sqrt_c**power

    @abstractmethod
    def _to_hyperboloid(self, x: Tensor) -> Tensor:
        """Convert points from this model at c = 1 to spatial coordinates on the hyperboloid."""

    @abstractmethod
    def _from_hyperboloid(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        """Invert `_to_hyperboloid`, clamping points that would leave the model when rounded to `dtype`."""

    @abstractmethod
    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        """Express the tangent vector `v` at the point `lifted` in an orthonormal frame.

        The frame is the standard basis at the origin, parallel-transported to the point.
        """

    @abstractmethod
    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        """Invert `_to_frame`."""

    def lift(self, x: Tensor) -> Tensor:
        """Convert points of this space to float64 spatial coordinates on the hyperboloid of curvature -1.

        The points of `Euclidean` are only cast to float64.
        """
        return self._to_hyperboloid(self._scale(widen(x), 1))

    def _kernels_accept(self, x: Tensor) -> bool:
        """Return whether the CPU kernels can take `x` without `lift`. They cast to float64 where they need it."""
        is_eager = not torch.compiler.is_compiling() and not is_transformed()
        return self._is_unit_lorentz and x.dtype == torch.float32 and x.is_cpu and is_eager

    def _lift_for_kernels(self, x: Tensor) -> Tensor:
        """Return `lift(x)`, or `x` itself if the CPU kernels accept it, which saves a copy."""
        return x if self._kernels_accept(x) else self.lift(x)

    @property
    def _is_unit_lorentz(self) -> bool:
        """Whether this is the Lorentz model with c fixed at 1, in which `lift` changes only the dtype."""
        return type(self) is Lorentz and self.log_c is None and self._initial_c == 1

    def _safe_expmap0(self, tangent: Tensor) -> Tensor:
        """Return `formulas.expmap0(tangent)`. The ball models first clamp the vector, to avoid overflow."""
        return self.formulas.expmap0(tangent)

    def _warn_if_clamped(self, lifted: Tensor, dtype: torch.dtype, count_clamped: bool) -> None:
        """Warn if `_from_hyperboloid` will clamp any of these points. The Lorentz model never does."""

    def lower(self, lifted: Tensor, dtype: torch.dtype, count_clamped: bool = False) -> Tensor:
        """Invert `lift`, and round the result to `dtype`.

        With `count_clamped`, the warning about clamped points is given on every device and says how many there are,
        which synchronises a GPU. Layers leave it off. They then warn only on the CPU, and with the same text at each
        step, which Python shows once.
        """
        if self._is_unit_lorentz:
            return lifted.to(dtype)
        if self.warns and (count_clamped or lifted.is_cpu):
            self._warn_if_clamped(lifted, dtype, count_clamped)
        return self._scale(self._from_hyperboloid(widen(lifted), dtype), -1).to(dtype)

    def lower_tangent(self, lifted: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        """Convert the tangent vector `v` at the point `lifted` to a tangent vector at `lower(lifted)`."""
        return self._scale(self._from_frame(lifted, self.formulas.transport_to_origin(lifted, v)), -1).to(dtype)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distance: `[..., n]`, `[..., n]` -> `[...]`."""
        distance = self.formulas.dist(self.lift(x), self.lift(y))
        return self._scale(distance, -1).squeeze(-1).to(result_type(x, y))

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distances of all pairs: `[..., P, n]`, `[..., R, n]` -> `[..., P, R]`.

        No vector is stored for a pair. Like `torch.cdist`, this has no second derivative.

        >>> Lorentz().cdist(torch.zeros(1, 1), torch.tensor([[0.0], [2.0]]).sinh())
        tensor([[0., 2.]])
        """
        if min(x.dim(), y.dim()) < 2 or x.size(-1) != y.size(-1):
            raise ValueError(f"cdist needs [..., P, n] and [..., R, n], not {list(x.shape)} and {list(y.shape)}.")
        return self._scale(self.formulas.cdist(self.lift(x), self.lift(y)), -1).to(result_type(x, y))

    def geodesic(self, x: Tensor, y: Tensor, t: Tensor | float) -> Tensor:
        """Return the point at time `t` on the geodesic that is at `x` at time 0 and at `y` at time 1.

        `t` broadcasts against the points without their last dimension. Outside [0, 1], the geodesic is extended.

        >>> Euclidean().geodesic(torch.zeros(2), torch.tensor([2.0, 4.0]), torch.tensor([0.5, 2.0]))
        tensor([[1., 2.],
                [4., 8.]])
        """
        start = self.lift(x)
        times = torch.as_tensor(t, dtype=start.dtype, device=start.device).unsqueeze(-1)
        return self.lower(self.formulas.geodesic(start, self.lift(y), times), result_type(x, y), count_clamped=True)

    def inner(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """Return the Riemannian inner product of the tangent vectors `u` and `v` at `x`, of shape `[...]`."""
        lifted = self.lift(x)
        product = dot(self._to_frame(lifted, widen(u)), self._to_frame(lifted, widen(v)))
        return product.squeeze(-1).to(result_type(x, u, v))

    def expmap0(self, v: Tensor) -> Tensor:
        """Map tangent vectors at the origin to points (the exponential map)."""
        tangent = self._to_frame(widen(v.new_zeros(1)), self._scale(widen(v), 1))
        return self.lower(self._safe_expmap0(tangent), result_type(v), count_clamped=True)

    def logmap0(self, x: Tensor) -> Tensor:
        """Map points to tangent vectors at the origin (the logarithmic map)."""
        tangent = self.formulas.logmap0(self.lift(x))
        return self._scale(self._from_frame(tangent.new_zeros(1), tangent), -1).to(result_type(x))

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the point that the geodesic from `x` with initial velocity `v` reaches at time 1."""
        lifted = self.lift(x)
        tangent = self._safe_expmap0(self._to_frame(lifted, self._scale(widen(v), 1)))
        return self.lower(self.formulas.translate(lifted, tangent), result_type(x, v), count_clamped=True)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the initial velocity of the geodesic from `x` that reaches `y` at time 1."""
        lifted = self.lift(x)
        tangent = self.formulas.logmap0(self.formulas.relative(self.lift(y), lifted))
        return self._scale(self._from_frame(lifted, tangent), -1).to(result_type(x, y))

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Parallel-transport the tangent vector `v` along the geodesic from `x` to `y`."""
        start = self.lift(x)
        end = self.lift(y)
        transported = self.formulas.transport(start, end, self._to_frame(start, widen(v)))
        return self._from_frame(end, self.formulas.transport_to_origin(end, transported)).to(result_type(x, y, v))

    def relative(self, u: Tensor, x: Tensor) -> Tensor:
        """Return the position of `u` relative to `x` (Eq. 7): `u` under the translation of `x` to the origin."""
        return self.lower(self.formulas.relative(self.lift(u), self.lift(x)), result_type(u, x), count_clamped=True)

    def translate(self, x: Tensor, u: Tensor) -> Tensor:
        """Apply to `u` the translation of the origin to `x`, so that `translate(x, relative(u, x)) == u`."""
        return self.lower(self.formulas.translate(self.lift(x), self.lift(u)), result_type(x, u), count_clamped=True)

    def mobius_add(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the Mobius sum (Einstein's sum in the Klein model). This is another name for `translate`."""
        return self.translate(x, y)

    def mobius_matvec(self, matrix: Tensor, x: Tensor) -> Tensor:
        """Return the Mobius product `expmap0(matrix @ logmap0(x))`: `[n, m]`, `[..., m]` -> `[..., n]`."""
        tangent = self.formulas.logmap0(self.lift(x)) @ widen(matrix).mT
        return self.lower(self._safe_expmap0(tangent), result_type(matrix, x), count_clamped=True)

    def centroid(self, x: Tensor, weight: Tensor | None = None, dim: int = -2) -> Tensor:
        """Return the Lorentz centroid over `dim`, which in Klein coordinates is the Klein midpoint.

        `weight` is non-negative and broadcasts against `x` without its last dimension. Weights that are all
        zero count as equal.
        """
        if dim in (-1, x.dim() - 1):
            raise ValueError("dim must not be the last dimension, which holds the coordinates.")
        if dim >= 0:
            dim -= x.dim()
        lifted = self.lift(x)
        weights = torch.ones_like(lifted[..., :1])
        if weight is not None:
            weights = weights * widen(weight).unsqueeze(-1)
            all_zero = (weights == 0).all(dim, keepdim=True)
            weights = weights + all_zero
        centre = self.formulas.centroid(lifted, weights, lambda terms: terms.sum(dim, keepdim=True))
        return self.lower(centre.squeeze(dim), result_type(x))

    def riemannian_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        """Convert the Euclidean gradient in the coordinates of `x` to the Riemannian gradient at `x`."""
        lifted = self.lift(x)
        # The frame's matrix is symmetric, so applying it twice gives the inverse of the metric.
        return self._from_frame(lifted, self._from_frame(lifted, widen(gradient))).to(result_type(x))

    def extra_repr(self) -> str:
        return f"c={self.c.item():g}" + ("" if self.log_c is None else ", learnable=True")


class Lorentz(Space):
    """The Lorentz (hyperboloid) model. A point is stored as its n spatial coordinates, so every vector is a point.

    >>> space = Lorentz(c=2.0)
    >>> space.dist(torch.zeros(2), space.expmap0(torch.tensor([3.0, 4.0])))
    tensor(5.)
    """

    def _to_hyperboloid(self, x: Tensor) -> Tensor:
        return x

    def _from_hyperboloid(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        return lifted

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.transport_to_origin(lifted, v)

    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.transport_from_origin(lifted, v)

    def to_ambient(self, x: Tensor) -> Tensor:
        """Prepend the time coordinate, as geoopt stores points: `[..., n]` -> `[..., n + 1]`."""
        return self.lower(hyperboloid.ambient(self.lift(x)), result_type(x))

    def from_ambient(self, x: Tensor) -> Tensor:
        """Drop the time coordinate: `[..., n + 1]` -> `[..., n]`."""
        return x[..., 1:]


class _BallModel(Space):
    """A model inside the ball of radius 1 / sqrt(c). Rounding would put distant points on the ball's boundary."""

    @abstractmethod
    def _max_lifted_norm(self, dtype: torch.dtype) -> float:
        """Return the largest norm of a lifted point that stays inside the ball when lowered to `dtype`."""

    def _boundary_gap(self, x: Tensor) -> Tensor:
        """Return 1 - |x|^2. A point that rounding has put on the boundary counts as just inside it."""
        gap = 1 - dot(x, x)
        if can_branch_on(gap) and (gap < -1e-5).any():
            raise ValueError(
                f"A point lies outside {self}, whose radius is 1 / sqrt(c). "
                "Map Euclidean features into the space with expmap0."
            )
        return gap.clamp_min(torch.finfo(x.dtype).eps)

    def _safe_expmap0(self, tangent: Tensor) -> Tensor:
        return hyperboloid.expmap0(_clamp_norm(tangent, _MAX_TANGENT_NORM))

    def _warn_if_clamped(self, lifted: Tensor, dtype: torch.dtype, count_clamped: bool) -> None:
        if not can_branch_on(lifted):
            return
        max_norm = self._max_lifted_norm(dtype)
        num_clamped = int((lifted.detach().norm(dim=-1) > max_norm).sum())
        if num_clamped:
            radius = math.asinh(max_norm) / math.sqrt(self.c.item())
            limit = f"{type(self).__name__} cannot hold points past radius {radius:.1f} in {dtype}"
            how_many = num_clamped if count_clamped else "some"
            warnings.warn(f"{limit}: {how_many} clamped to it.", stacklevel=4)


def _clamp_norm(x: Tensor, norm: float) -> Tensor:
    """Scale down the vectors of `x` that are longer than `norm` to that length."""
    return x * (dot(x, x) / norm**2).clamp_min(1).rsqrt()


class PoincareBall(_BallModel):
    """The Poincare ball, which preserves angles. `expmap0(v)` lies at distance `2 |v|` from the origin."""

    def _max_lifted_norm(self, dtype: torch.dtype) -> float:
        return 1 / (2 * torch.finfo(dtype).eps)

    def _to_hyperboloid(self, x: Tensor) -> Tensor:
        return x * (2 / self._boundary_gap(x))

    def _from_hyperboloid(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        lifted = _clamp_norm(lifted, self._max_lifted_norm(dtype))
        return lifted / (1 + time(lifted))

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return v * (1 + time(lifted))

    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return v / (1 + time(lifted))


class Klein(_BallModel):
    """The Klein model, in which geodesics are straight lines."""

    def _max_lifted_norm(self, dtype: torch.dtype) -> float:
        return 1 / (2 * math.sqrt(torch.finfo(dtype).eps))

    def _to_hyperboloid(self, x: Tensor) -> Tensor:
        return x * self._boundary_gap(x).rsqrt()

    def _from_hyperboloid(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        lifted = _clamp_norm(lifted, self._max_lifted_norm(dtype))
        return lifted / time(lifted)

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.transport_from_origin(lifted, v) * time(lifted)

    def _from_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        return hyperboloid.transport_to_origin(lifted, v) / time(lifted)


class Euclidean(Space):
    """Flat space, with the methods of the hyperbolic spaces. A layer or network in it is the Euclidean twin of itself.

    The twin has the same parameters, with each hyperbolic operation replaced by its limit at curvature 0. A small `c`
    does not give that limit, because a layer's weights act at curvature -1 whatever its space.

    >>> Euclidean().dist(torch.zeros(2), torch.tensor([3.0, 4.0]))
    tensor(5.)
    """

    is_flat = True
    formulas: ClassVar[Formulas] = flat

    def __init__(self) -> None:
        # The base class scales coordinates by sqrt(c), which for c = 1 leaves them as they are.
        super().__init__(c=1.0)

    @property
    def c(self) -> Tensor:
        """The negated curvature, which is 0."""
        return torch.zeros((), dtype=torch.float64)

    def _to_hyperboloid(self, x: Tensor) -> Tensor:
        return x

    def _from_hyperboloid(self, lifted: Tensor, dtype: torch.dtype) -> Tensor:
        return lifted

    def _to_frame(self, lifted: Tensor, v: Tensor) -> Tensor:
        # A copy, so that no method returns its own argument or an expanded view of it.
        return v + torch.zeros_like(lifted)

    _from_frame = _to_frame

    def extra_repr(self) -> str:
        return ""


_MODELS: dict[str, type[Lorentz | PoincareBall | Klein]] = {
    "lorentz": Lorentz,
    "poincare": PoincareBall,
    "klein": Klein,
}


def as_space(manifold: str | Space, c: float = 1.0, learnable: bool = False) -> Space:
    """Return `manifold` if it is a `Space`, and otherwise a new space of the kind that it names."""
    if isinstance(manifold, Space):
        return manifold
    check_choice("manifold", manifold, [*_MODELS, "euclidean"])
    if manifold in _MODELS:
        return _MODELS[manifold](c, learnable)
    if c != 1 or learnable:
        raise ValueError("Euclidean space has no curvature to set or to learn.")
    return Euclidean()


def convert(x: Tensor, source: str | Space, target: str | Space) -> Tensor:
    """Convert points to another model of the same curvature.

    Float32 holds a Klein point up to distance 8 from the origin, and one in the ball up to 16 (at c = 1).
    Points beyond are clamped to that distance, with a warning.

    >>> convert(torch.tensor([0.75, 0.0]), "lorentz", "klein")
    tensor([0.6000, 0.0000])
    """
    source = as_space(source)
    target = as_space(target)
    if not math.isclose(source.c.item(), target.c.item(), rel_tol=1e-6):
        raise ValueError(f"convert needs two spaces of one curvature, not {source} and {target}.")
    return target.lower(source.lift(x), result_type(x), count_clamped=True)
