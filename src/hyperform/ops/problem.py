"""One call of a fused kernel: the same on every device."""

from typing import NamedTuple

from torch import Tensor

# Rows are padded with zeros to a multiple of this, so that a kernel needs no tail loop.
ALIGNMENT = 16


class Problem(NamedTuple):
    """HKConv with its product taken once for each node.

    For an edge j -> i, let h = cosh d(x_i, x_j) - 1 and r = relative(x_j, x_i), or logmap0 of that for the
    tangent map. The kernel forms the row

        y = projection @ r + h table[0] + table[1] + edge_attr @ table[2:],

    which holds K padded vectors y_k, then K gates, then K products with the kernel points. The k-th mapped
    point is a multiple of y_k, plus `shift[k]`. For the tangent map, the gate is y_k . shift[k]. For Eq. 9 the
    product is that of the kernel point with the relative point itself. Then cosh - 1 of the k-th distance is

        (the point's time - 1) constants[0, k] + constants[1, k] - (the product, as scaled).

    `constants[2, k]` is lambda for the spatial map, and the bias point's time - 1 for the tangent map.
    """

    x: Tensor  # [N, m]: sources, and from `first_target` on the targets
    edge_weight: Tensor | None  # [E]
    edge_attr: Tensor | None  # [E, D]
    projection: Tensor  # [row, m]
    table: Tensor  # [2 + D, row]
    shift: Tensor  # [K, padded n]
    constants: Tensor  # [3, K]
    attention: Tensor | None  # [1, padded n]
    ends: Tensor  # [2, E]: sources and targets, checked
    first_target: int
    width: int  # n
    tangent: bool
    point: bool


# The fields of a problem that take a gradient come first.
DIFFERENTIABLE = 8
