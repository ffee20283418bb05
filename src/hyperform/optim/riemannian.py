"""Riemannian SGD (Bonnabel, 2013) and Adam (Becigneul and Ganea, 2019)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypedDict, TypeVar, cast, runtime_checkable

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT, StateDict

from hyperform.geometry.spaces import Space, as_space

Loss = TypeVar("Loss")


class _Group(TypedDict):
    """The keys of a parameter group. SGD has no `betas` or `eps`, and Adam has no `momentum`."""

    params: list[Tensor]
    manifold: str | Space | None
    lr: float
    weight_decay: float
    momentum: float
    betas: tuple[float, float]
    eps: float


class _Ordinary:
    """The geometry of ordinary parameters. Each element is its own line, which gives the updates of `torch.optim`."""

    def gradient(self, x: Tensor, gradient: Tensor, weight_decay: float) -> Tensor:
        """Return the Riemannian gradient at `x`, including the weight decay."""
        return gradient.add(x, alpha=weight_decay) if weight_decay else gradient

    def squared_norm(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the squared norm of each tangent vector in `v`, in a shape that broadcasts against `v`."""
        return v.square()

    def move(self, x: Tensor, step: Tensor, momentum: Tensor | None) -> None:
        """Move `x` along `step`, and transport `momentum` to the new position. Both change in place."""
        x.add_(step)


class _Points:
    """The methods of `_Ordinary` for a parameter in which each row is a point of a `Space`."""

    def __init__(self, manifold: str | Space) -> None:
        self.space = as_space(manifold)

    def gradient(self, x: Tensor, gradient: Tensor, weight_decay: float) -> Tensor:
        gradient = self.space.riemannian_gradient(x, gradient)
        if not weight_decay:
            return gradient
        # The decay penalises d(origin, x)^2 / 2, whose gradient is -logmap(x, origin).
        return gradient - weight_decay * self.space.logmap(x, torch.zeros_like(x))

    def squared_norm(self, x: Tensor, v: Tensor) -> Tensor:
        return self.space.inner(x, v, v).unsqueeze(-1)

    def move(self, x: Tensor, step: Tensor, momentum: Tensor | None) -> None:
        end = self.space.expmap(x, step)
        if momentum is not None:
            momentum.copy_(self.space.transport(x, end, momentum))
        x.copy_(end)


@runtime_checkable
class _GeooptManifold(Protocol):
    """The methods of a manifold of geoopt that an optimiser needs. geoopt itself is not imported."""

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor: ...
    def component_inner(self, x: Tensor, u: Tensor) -> Tensor: ...
    def retr(self, x: Tensor, u: Tensor) -> Tensor: ...
    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]: ...


class _GeooptPoints:
    """The methods of `_Ordinary` for geoopt's `ManifoldParameter`, which moves as it does in geoopt's optimisers."""

    def __init__(self, manifold: object) -> None:
        if not isinstance(manifold, _GeooptManifold):
            raise TypeError(
                f"A parameter has the manifold {manifold!r}, which is not one of geoopt's. For points of a hyperform "
                'space, pass a parameter group such as {"params": [points], "manifold": space}.'
            )
        self.manifold = manifold

    def gradient(self, x: Tensor, gradient: Tensor, weight_decay: float) -> Tensor:
        # Some of geoopt's manifolds change the gradient in place, so they get a new tensor even without a decay.
        return self.manifold.egrad2rgrad(x, gradient.add(x, alpha=weight_decay))

    def squared_norm(self, x: Tensor, v: Tensor) -> Tensor:
        return self.manifold.component_inner(x, v)

    def move(self, x: Tensor, step: Tensor, momentum: Tensor | None) -> None:
        if momentum is None:
            end = self.manifold.retr(x, step)
        else:
            end, transported = self.manifold.retr_transp(x, step, momentum)
            momentum.copy_(transported)
        x.copy_(end)


_Geometry = _Ordinary | _Points | _GeooptPoints


def _dense_gradient(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad.to_dense()


class _RiemannianOptimizer(Optimizer, ABC):
    """The loop over parameter groups. If a group has a `manifold`, a space or its name, its parameters are points.

    A parameter with its own attribute `manifold` moves on that manifold, whatever its group.
    """

    def __init__(self, params: ParamsT, **defaults: float | tuple[float, float]) -> None:
        for name, value in defaults.items():
            if isinstance(value, float | int) and not value >= 0:
                raise ValueError(f"{name} must not be negative, but is {value}.")
        super().__init__(params, {**defaults, "manifold": None})

    @abstractmethod
    def _update(self, x: Tensor, gradient: Tensor, geometry: _Geometry, group: _Group) -> None:
        """Update one parameter and its state in place, given its Riemannian gradient."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Loss] | None = None) -> Loss | None:  # type: ignore[override]
        """Update every parameter that has a gradient. Returns the loss of `closure`, if one is given."""
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in cast(list[_Group], self.param_groups):
            parameters = []
            for x in (x for x in group["params"] if x.grad is not None):
                if (manifold := getattr(x, "manifold", None)) is None:
                    parameters.append(x)
                else:
                    self._update_all([x], _GeooptPoints(manifold), group)
            geometry = _Ordinary() if group["manifold"] is None else _Points(group["manifold"])
            self._update_all(parameters, geometry, group)
        return loss

    def _update_all(self, parameters: list[Tensor], geometry: _Geometry, group: _Group) -> None:
        """Update the given parameters of one group."""
        for x in parameters:
            gradient = geometry.gradient(x, _dense_gradient(x), group["weight_decay"])
            self._update(x, gradient, geometry, group)

    def state_dict(self) -> StateDict:
        """Return the state without the groups' manifolds.

        A space belongs to the model. A stored copy would need a pickle, and would not follow a learned curvature.
        """
        state = super().state_dict()
        for group in state["param_groups"]:
            del group["manifold"]
        return state

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Load a state, and keep the manifolds that the groups have now."""
        manifolds = [group["manifold"] for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, manifold in zip(self.param_groups, manifolds, strict=True):
            group["manifold"] = manifold


class RiemannianSGD(_RiemannianOptimizer):
    """Gradient descent along geodesics, with parallel-transported momentum.

    Parameters that are not points are updated as by `torch.optim.SGD`. geoopt's `ManifoldParameter` moves by the
    retraction of its own manifold.

    Args:
        params: Parameters or groups, as `param_groups(model)` gives them.
        lr: The learning rate.
        momentum: The momentum factor.
        weight_decay: The factor of an L2 penalty, which for a point is on its distance from the origin.
    """

    def __init__(self, params: ParamsT, lr: float = 1e-3, momentum: float = 0.0, weight_decay: float = 0.0) -> None:
        super().__init__(params, lr=lr, momentum=momentum, weight_decay=weight_decay)

    def _update(self, x: Tensor, gradient: Tensor, geometry: _Geometry, group: _Group) -> None:
        velocity = None
        if group["momentum"]:
            velocity = self.state[x].setdefault("momentum_buffer", torch.zeros_like(x))
            gradient = velocity.mul_(group["momentum"]).add_(gradient)
        geometry.move(x, -group["lr"] * gradient, velocity)


class RiemannianAdam(_RiemannianOptimizer):
    """Adam along geodesics, with one second moment for each point.

    Parameters that are not points are updated as by `torch.optim.Adam`. geoopt's `ManifoldParameter` moves by the
    retraction of its own manifold, as under geoopt's `RiemannianAdam`.

    Args:
        params: Parameters or groups, as `param_groups(model)` gives them.
        lr: The learning rate, which for a point is about the length of a step.
        betas: The decay of the first and second moments.
        eps: Added to the root of the second moment.
        weight_decay: The factor of an L2 penalty, which for a point is on its distance from the origin.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must lie in [0, 1), not {betas}.")
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _update(self, x: Tensor, gradient: Tensor, geometry: _Geometry, group: _Group) -> None:
        state = self.state[x]
        beta1, beta2 = group["betas"]
        squared_norm = geometry.squared_norm(x, gradient)
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(x), exp_avg_sq=torch.zeros_like(squared_norm))
        state["step"] += 1
        first_moment = state["exp_avg"].lerp_(gradient, 1 - beta1)
        second_moment = state["exp_avg_sq"].lerp_(squared_norm, 1 - beta2)
        denominator = (second_moment / (1 - beta2 ** state["step"])).sqrt_().add_(group["eps"])
        step_size = -group["lr"] / (1 - beta1 ** state["step"])
        geometry.move(x, (first_moment / denominator).mul_(step_size), first_moment)

    def _update_all(self, parameters: list[Tensor], geometry: _Geometry, group: _Group) -> None:
        """Update ordinary parameters together, with the same arithmetic as `_update`.

        Most parameters are so small that the overhead of each call dominates, which `torch._foreach_*` avoids. Points,
        and parameters that have no state yet, are updated one at a time.
        """
        states = [self.state[x] for x in parameters]
        if not isinstance(geometry, _Ordinary) or not states or not all(states):
            super()._update_all(parameters, geometry, group)
            return

        beta1, beta2 = group["betas"]
        gradients = [_dense_gradient(x) for x in parameters]
        if group["weight_decay"]:
            gradients = list(torch._foreach_add(gradients, parameters, alpha=group["weight_decay"]))
        for state in states:
            state["step"] += 1
        first_moments = [state["exp_avg"] for state in states]
        second_moments = [state["exp_avg_sq"] for state in states]
        torch._foreach_lerp_(first_moments, gradients, 1 - beta1)
        torch._foreach_lerp_(second_moments, torch._foreach_mul(gradients, gradients), 1 - beta2)
        denominators = torch._foreach_div(second_moments, [1 - beta2 ** state["step"] for state in states])
        torch._foreach_sqrt_(denominators)
        torch._foreach_add_(denominators, group["eps"])
        step_sizes = [-group["lr"] / (1 - beta1 ** state["step"]) for state in states]
        torch._foreach_addcdiv_(parameters, first_moments, denominators, step_sizes)
