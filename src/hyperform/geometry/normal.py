"""The wrapped normal distribution (Nagano et al., 2019)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch.distributions import Distribution, MultivariateNormal, Normal, constraints

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space


class WrappedNormal(Distribution):
    """A Euclidean normal at the origin, transported to `loc` and wrapped onto the space by `expmap`.

    Its spread is measured in geodesic distance, so it is the same distribution in all three models.

    Args:
        loc: The centre, `[..., n]`.
        scale: The standard deviation, one in all or one for each direction.
        manifold: A space, or the name of a model.
        covariance: A full `[..., n, n]` covariance, in place of `scale`.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        scale: Tensor | float = 1.0,
        manifold: str | Space = "lorentz",
        covariance: Tensor | None = None,
    ) -> None:
        self.loc, self.space = loc, as_space(manifold)
        zero = torch.zeros_like(loc)
        self._tangent: Distribution = (
            torch.distributions.Independent(Normal(zero, scale), 1)
            if covariance is None
            else MultivariateNormal(zero, covariance)
        )
        super().__init__(self._tangent.batch_shape, self._tangent.event_shape, validate_args=False)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        step = self.space._scale(widen(self._tangent.rsample(torch.Size(sample_shape))), 1)
        lifted = hyperboloid.translate(self.space.lift(self.loc), hyperboloid.expmap0(step))
        return self.space.lower(lifted, result_type(self.loc), counted=True)

    def log_prob(self, value: Tensor) -> Tensor:
        """The log density with respect to hyperbolic volume."""
        step = hyperboloid.logmap0(hyperboloid.relative(self.space.lift(value), self.space.lift(self.loc)))
        stretch = (value.size(-1) - 1) * hyperboloid.sinhc(hyperboloid.dot(step, step)).log().squeeze(-1)
        dtype = result_type(self.loc)
        return self._tangent.log_prob(self.space._scale(step, -1).to(dtype)) - stretch.to(dtype)
