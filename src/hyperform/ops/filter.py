"""The description of an HKConv layer that is passed to its implementations."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple, cast

from torch import Tensor, nn
from torch.func import functional_call

from hyperform.ops.activations import IDENTITY, KernelTau
from hyperform.ops.linear import Maps, Transform


class Filter(NamedTuple):
    """An HKConv layer's options, and its weights in float64 on the hyperboloid of curvature -1."""

    maps: Maps  # Eq. 8
    kernel_points: Tensor  # [K, m] for Eq. 9, [K, n] for Eq. 10
    point_correlation: bool  # Eq. 9, or else Eq. 10
    attention: Tensor | None = None  # [n]: its dot product with logmap0 of a message is the message's score
    relative: bool = True  # False: the "direct" ablation
    tau: Transform | None = None  # activation and dropout on the relative feature
    message_map: Maps | None = None  # the single linear map that Eq. 12 applies to each message
    kernel_tau: KernelTau | None = IDENTITY  # `tau` as the kernels apply it, or None if they lack its activation

    @property
    def needs_product_per_edge(self) -> bool:
        """Whether the options rule out taking the matrix product once per node."""
        is_direct_eq_9 = self.point_correlation and not self.relative
        return self.tau is not None or self.message_map is not None or is_direct_eq_9

    def tensors(self) -> list[Tensor | None]:
        """Return every tensor that can have a gradient, with None for those that the layer lacks."""
        return [
            self.kernel_points,
            self.attention,
            *self.maps,
            *(self.message_map or ()),
            *self._tau_parameters().values(),
        ]

    def with_tensors(self, tensors: Iterable[Tensor | None]) -> "Filter":
        """Return a copy that uses the given tensors, which are in the order of `tensors()`."""
        remaining = iter(tensors)
        kernel_points = cast(Tensor, next(remaining))
        attention = next(remaining)
        maps = _take_maps(self.maps, remaining)
        message_map = None if self.message_map is None else _take_maps(self.message_map, remaining)
        tau = self.tau
        tau_parameters = {name: cast(Tensor, next(remaining)) for name in self._tau_parameters()}
        if tau_parameters and isinstance(tau, nn.Module):
            tau = partial(functional_call, tau, tau_parameters)
        return self._replace(
            maps=maps, kernel_points=kernel_points, attention=attention, tau=tau, message_map=message_map
        )

    def _tau_parameters(self) -> dict[str, nn.Parameter]:
        return dict(self.tau.named_parameters()) if isinstance(self.tau, nn.Module) else {}


def _take_maps(like: Maps, tensors: Iterator[Tensor | None]) -> Maps:
    """Build maps of the same kind as `like` from the next tensors of the iterator."""
    fields = [cast(Tensor, next(tensors)) for _ in like]
    return type(like)(*fields)
