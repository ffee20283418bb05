"""What a back end needs to know of an HKConv layer."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.func import functional_call

from hyperform.ops.linear import Maps, Transform


class Filter(NamedTuple):
    """A layer's weights and options, on the hyperboloid of curvature -1 and in the widest type."""

    maps: Maps  # Eq. 8
    kernel_points: Tensor  # [K, m] for Eq. 9, [K, n] for Eq. 10
    point_correlation: bool  # Eq. 9, or else Eq. 10
    attention: Tensor | None = None  # [n]: scores logmap0 of each message
    relative: bool = True  # False: the "direct" ablation
    tau: Transform | None = None  # activation and dropout on the relative feature
    message_map: Maps | None = None  # Eq. 12's network on each message: a single map

    def obstacle(self) -> str | None:
        """The option, if any, that stops the product with W from being taken once for each node."""
        if self.tau is not None:
            return "act or dropout"
        if self.message_map is not None:
            return 'aggr="gin"'
        return 'relative=False with correlation="point"' if self.point_correlation and not self.relative else None

    def tensors(self) -> list[Tensor | None]:
        """All that may take a gradient."""
        return [
            self.kernel_points,
            self.attention,
            *self.maps,
            *(self.message_map or ()),
            *self._tau_weights().values(),
        ]

    def with_tensors(self, tensors: Iterable[Any]) -> "Filter":
        """The layer with these in the place of `tensors()`."""
        rest = iter(tensors)
        kernel_points, attention = next(rest), next(rest)
        maps: list[Any] = [m and type(m)(*[next(rest) for _ in m]) for m in (self.maps, self.message_map)]
        weights, module = {name: next(rest) for name in self._tau_weights()}, self.tau
        tau = (lambda x: functional_call(module, weights, x)) if weights and isinstance(module, nn.Module) else module
        return Filter(maps[0], kernel_points, self.point_correlation, attention, self.relative, tau, maps[1])

    def _tau_weights(self) -> dict[str, nn.Parameter]:
        return dict(self.tau.named_parameters()) if isinstance(self.tau, nn.Module) else {}
