"""Riemannian SGD (Bonnabel, 2013) and Adam (Becigneul and Ganea, 2019)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from hyperform.geometry.spaces import as_space


class _Flat:
    """Euclidean space as a product of lines, so that ordinary parameters take the ordinary update."""

    def gradient(self, x: Tensor, gradient: Tensor, decay: float) -> Tensor:
        return gradient.add(x, alpha=decay) if decay else gradient

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        return v.square()

    def move(self, x: Tensor, step: Tensor, momentum: Tensor | None) -> None:
        x.add_(step)


class _Curved(_Flat):
    """A hyperbolic space, in which each row of a parameter is one point."""

    def __init__(self, manifold: Any) -> None:
        self.space = as_space(manifold)

    def gradient(self, x: Tensor, gradient: Tensor, decay: float) -> Tensor:
        gradient = self.space.riemannian_gradient(x, gradient)
        # The gradient of d(o, x)^2 / 2 is -logmap(x, o).
        return gradient - decay * self.space.logmap(x, torch.zeros_like(x)) if decay else gradient

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        return self.space.inner(x, v, v).unsqueeze(-1)

    def move(self, x: Tensor, step: Tensor, momentum: Tensor | None) -> None:
        end = self.space.expmap(x, step)
        if momentum is not None:
            momentum.copy_(self.space.transport(x, end, momentum))
        x.copy_(end)


class _RiemannianOptimizer(Optimizer):
    """The walk over parameter groups. A group with a `manifold`, a name or a space, holds points of it."""

    def __init__(self, params: ParamsT, **defaults: Any) -> None:
        for name, value in defaults.items():
            if isinstance(value, float | int) and not value >= 0:
                raise ValueError(f"{name} must not be negative, but is {value}.")
        super().__init__(params, {**defaults, "manifold": None})

    def _update(self, x: Tensor, gradient: Tensor, geometry: _Flat, group: dict[str, Any]) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            geometry = _Flat() if group["manifold"] is None else _Curved(group["manifold"])
            self._update_all([x for x in group["params"] if x.grad is not None], geometry, group)
        return loss

    def _update_all(self, parameters: list[Any], geometry: _Flat, group: dict[str, Any]) -> None:
        for x in parameters:
            self._update(x, geometry.gradient(x, x.grad.to_dense(), group["weight_decay"]), geometry, group)

    def state_dict(self) -> dict[str, Any]:
        # A space belongs to the model: a stored copy would need a pickle, and miss a learned curvature.
        state = super().state_dict()
        for group in state["param_groups"]:
            del group["manifold"]
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        manifolds = [group["manifold"] for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, manifold in zip(self.param_groups, manifolds, strict=True):
            group["manifold"] = manifold


class RiemannianSGD(_RiemannianOptimizer):
    """Gradient descent along geodesics, with transported momentum. Elsewhere it is `torch.optim.SGD`.

    Args:
        params: Parameters or groups, as `param_groups(model)` gives them.
        lr: The learning rate.
        momentum: The share of the last step that is kept.
        weight_decay: The pull towards the origin.
    """

    def __init__(self, params: ParamsT, lr: float = 1e-3, momentum: float = 0.0, weight_decay: float = 0.0) -> None:
        super().__init__(params, lr=lr, momentum=momentum, weight_decay=weight_decay)

    def _update(self, x: Tensor, gradient: Tensor, geometry: _Flat, group: dict[str, Any]) -> None:
        velocity = None
        if group["momentum"]:
            velocity = self.state[x].setdefault("momentum_buffer", torch.zeros_like(x))
            gradient = velocity.mul_(group["momentum"]).add_(gradient)
        geometry.move(x, -group["lr"] * gradient, velocity)


class RiemannianAdam(_RiemannianOptimizer):
    """Adam along geodesics, with one second moment for each point. Elsewhere it is `torch.optim.Adam`.

    Args:
        params: Parameters or groups, as `param_groups(model)` gives them.
        lr: The learning rate, which for a point is about the length of a step.
        betas: The decay of the first and second moments.
        eps: Added to the root of the second moment.
        weight_decay: The pull towards the origin.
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

    def _update_all(self, parameters: list[Any], geometry: _Flat, group: dict[str, Any]) -> None:
        states, (beta1, beta2) = [self.state[x] for x in parameters], group["betas"]
        if isinstance(geometry, _Curved) or not (states and all(states)):
            return super()._update_all(parameters, geometry, group)
        # The same arithmetic as `_update`, in a few calls for all parameters: most are so small that calls dominate.
        gradients: Any = [x.grad.to_dense() for x in parameters]
        if group["weight_decay"]:
            gradients = torch._foreach_add(gradients, parameters, alpha=group["weight_decay"])
        for state in states:
            state["step"] += 1
        first, second, steps = ([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step"))
        torch._foreach_lerp_(first, gradients, 1 - beta1)
        torch._foreach_lerp_(second, torch._foreach_mul(gradients, gradients), 1 - beta2)
        scales = torch._foreach_div(second, [1 - beta2**step for step in steps])
        torch._foreach_sqrt_(scales)
        torch._foreach_add_(scales, group["eps"])
        return torch._foreach_addcdiv_(parameters, first, scales, [-group["lr"] / (1 - beta1**step) for step in steps])

    def _update(self, x: Tensor, gradient: Tensor, geometry: _Flat, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[x], group["betas"]
        square = geometry.square(x, gradient)
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(x), exp_avg_sq=torch.zeros_like(square))
        state["step"] += 1
        first = state["exp_avg"].lerp_(gradient, 1 - beta1)
        second = state["exp_avg_sq"].lerp_(square, 1 - beta2)
        scale = (second / (1 - beta2 ** state["step"])).sqrt_().add_(group["eps"])
        geometry.move(x, (first / scale).mul_(-group["lr"] / (1 - beta1 ** state["step"])), first)
