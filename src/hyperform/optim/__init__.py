"""Optimisers for models that hold hyperbolic points among their parameters."""

from hyperform.optim.groups import param_groups
from hyperform.optim.riemannian import RiemannianAdam, RiemannianSGD

__all__ = ["RiemannianAdam", "RiemannianSGD", "param_groups"]
