"""The wrapped normal distribution (Nagano et al., 2019)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch.distributions import Distribution, MultivariateNormal, Normal, constraints

from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space


class WrappedNormal(Distribution):
    """A normal distribution of tangent vectors at the origin, transported to `loc` and mapped to points by `expmap`.

    Its spread is measured in geodesic distance, so it is the same distribution in all three models.

    Args:
        loc: The centre, `[..., n]`.
        scale: The standard deviation: a single number, or one for each coordinate.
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
        self.loc = loc
        self.space = as_space(manifold)
        zero = torch.zeros_like(loc)
        self._base_distribution: Distribution = (
            torch.distributions.Independent(Normal(zero, scale), 1)
            if covariance is None
            else MultivariateNormal(zero, covariance)
        )
        super().__init__(self._base_distribution.batch_shape, self._base_distribution.event_shape, validate_args=False)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw `[*sample_shape, ..., n]` points, differentiably in `loc` and in the scale."""
        tangent = self.space._scale(widen(self._base_distribution.rsample(torch.Size(sample_shape))), 1)
        formulas = self.space.formulas
        points = formulas.translate(self.space.lift(self.loc), formulas.expmap0(tangent))
        return self.space.lower(points, result_type(self.loc), count_clamped=True)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log density with respect to the space's volume: `[..., n]` -> `[...]`."""
        formulas = self.space.formulas
        tangent = formulas.logmap0(formulas.relative(self.space.lift(value), self.space.lift(self.loc)))
        log_jacobian = formulas.expmap_volume(tangent).squeeze(-1)
        dtype = result_type(self.loc)
        return self._base_distribution.log_prob(self.space._scale(tangent, -1).to(dtype)) - log_jacobian.to(dtype)
