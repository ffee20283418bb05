"""The arguments of the fast path on either device."""

from typing import NamedTuple

from torch import Tensor

# The nodes' products are kept for the backward pass if they have at most this many elements, and else recomputed.
MAX_KEPT_ELEMENTS = 2**24


class Parameters(NamedTuple):
    """The parameters of `nn.maps.LinearMaps`. The last of the n + 1 rows of each belongs to the gate."""

    weight: Tensor  # [K, n + 1, 1 + m]
    bias: Tensor  # [K, n + 1]
    log_scale: Tensor  # [K, 1]
    attr_weight: Tensor | None  # [K, n + 1, D], which multiplies the edge features


class Settings(NamedTuple):
    """The arguments that have no gradient."""

    kernel_points: Tensor
    edge_index: Tensor
    num_targets: int
    largest_degree: int
    relative: bool
    use_float64: bool
    is_bounded: bool  # whether the points are known to be within `precision.FLOAT32_NORM`
