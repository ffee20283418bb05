"""What a back end needs to know of an HKConv layer."""

from dataclasses import dataclass

from torch import Tensor

from hyperform.ops.linear import Maps, Transform


@dataclass(frozen=True)
class Filter:
    """A layer's weights and options, on the hyperboloid of curvature -1 and in the widest type."""

    maps: Maps  # Eq. 8
    kernel_points: Tensor  # [K, m] for Eq. 9, [K, n] for Eq. 10
    point_correlation: bool  # Eq. 9, or else Eq. 10
    attention: Tensor | None = None  # [n]: scores logmap0 of each message
    relative: bool = True  # False: the "direct" ablation
    tau: Transform | None = None  # activation and dropout on the relative feature
    message_map: Transform | None = None  # Eq. 12's network on each message

    def obstacle(self) -> str | None:
        """The option, if any, that stops the product with W from being taken once for each node."""
        if self.tau is not None:
            return "act or dropout"
        if self.message_map is not None:
            return 'aggr="gin"'
        return None if self.relative else "relative=False"
