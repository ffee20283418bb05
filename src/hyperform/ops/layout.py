"""The arguments of the fused HKConv kernels on every device, and how a layer's weights are packed for them."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hyperform.geometry.hyperboloid import dot, time
from hyperform.ops.filter import Filter
from hyperform.ops.linear import Maps, SpatialMaps

# Rows are padded with zeros to a multiple of this, so that a kernel needs no loop for the remainder.
ALIGNMENT = 16

Array = TypeVar("Array", Tensor, np.ndarray)


class FusedInputs(NamedTuple, Generic[Array]):
    """The inputs of one HKConv call, arranged so that the matrix product is taken per node instead of per edge.

    The layer has K kernel points, m input channels, n output channels and D edge features. For an edge j -> i, let
    h = cosh d(x_i, x_j) - 1, and let r = relative(x_j, x_i), or logmap0 of that for the tangent map. The kernel
    computes one row for the edge:

        y = projection @ r + h table[0] + table[1] + edge_attr @ table[2:]

    The row y holds, in this order:

    - K padded vectors y_k. The k-th mapped point (Eq. 8) is scale_k y_k + shift[k], for a scalar scale_k.
    - K gates. For the tangent map, which has no gate, these columns hold y_k . shift[k].
    - K dot products with the kernel points: of y_k for Eq. 10, and of the relative point itself for Eq. 9.

    The excess of a point is its time coordinate minus 1. The distance d_k between a point and the k-th kernel point
    then follows from

        cosh d_k - 1 = (the point's excess) constants[0, k] + constants[1, k] - (the k-th dot product),

    where for Eq. 10 the dot product is first multiplied by scale_k. `constants[2, k]` is lambda of Eq. 4 for the
    spatial map, and the excess of the bias point for the tangent map.
    """

    x: Array  # [N, m]: the source points, and from row `first_target` on the target points
    edge_weight: Array | None  # [E]
    edge_attr: Array | None  # [E, D]
    projection: Array  # [length of y, m]
    table: Array  # [2 + D, length of y]
    shift: Array  # [K, padded n]
    constants: Array  # [3, K]
    attention: Array | None  # [1, padded n]
    edge_index: Array  # [2, E]: sources and targets, known to be in range
    first_target: int
    out_channels: int  # n
    tangent_map: bool  # Eq. 1 to 3, or else the spatial map of Eq. 4
    point_correlation: bool  # Eq. 9, or else Eq. 10


# The first so many fields of `FusedInputs` can have a gradient.
NUM_DIFFERENTIABLE = 8


class PackedWeights(NamedTuple):
    """The fields of `FusedInputs` that are computed from a layer's linear maps and kernel points."""

    projection: Tensor
    table: Tensor
    shift: Tensor
    constants: Tensor


def pad_to_alignment(x: Tensor) -> Tensor:
    """Pad the last dimension with zeros to a multiple of `ALIGNMENT`."""
    return pad(x, (0, -x.size(-1) % ALIGNMENT))


def _excess(x: Tensor) -> Tensor:
    """Return t(x) - 1, without cancellation near the origin."""
    return dot(x, x) / (1 + time(x))


def pack_constants(maps: Maps, kernel_points: Tensor, point_correlation: bool) -> tuple[Tensor, Tensor]:
    """Return the `shift` of `FusedInputs` without its padding, and the `constants`."""
    if isinstance(maps, SpatialMaps):
        shift = torch.zeros_like(maps.bias)
        map_constant = maps.scale
    else:
        shift = maps.bounded_bias()
        map_constant = _excess(shift)
    offset = _excess(kernel_points)
    if not point_correlation:
        offset = offset - dot(shift, kernel_points)
    return shift, torch.cat([time(kernel_points), offset, map_constant], 1).T


def pack_weights(layer: Filter, with_edge_attr: bool) -> PackedWeights:
    """Pack a layer's weights as `FusedInputs` describes. Autograd carries the gradients back to the weights."""
    maps = layer.maps
    kernel_points = layer.kernel_points
    shift, constants = pack_constants(maps, kernel_points, layer.point_correlation)

    # The last dimension of `vectors` [K, n, m + 2 + D] and of `gates` [K, m + 2 + D] holds the coefficients of r, of h,
    # of the constant 1 and of the edge features.
    if isinstance(maps, SpatialMaps):
        weight = torch.cat([maps.weight, maps.gate_weight], 1)
        bias = torch.cat([maps.bias, maps.gate_bias], 1).unsqueeze(2)
        in_channels = weight.size(2) - 1
        # Column 0 of the weight multiplies the relative point's time coordinate, which is h + 1.
        columns = [weight[..., 1:], weight[..., :1], weight[..., :1] + bias]
    else:
        in_channels = maps.weight.size(2)
        columns = [pad(maps.weight, (0, 2))]
    if with_edge_attr and maps.edge_weight is not None:
        columns.append(maps.edge_weight)
    coefficients = torch.cat(columns, 2)
    if isinstance(maps, SpatialMaps):
        vectors = coefficients[:, :-1]
        gates = coefficients[:, -1]
    else:
        vectors = coefficients
        gates = (shift.unsqueeze(2) * vectors).sum(1)

    if layer.point_correlation:
        products = pad(kernel_points, (0, vectors.size(2) - in_channels))
    else:
        products = (kernel_points.unsqueeze(2) * vectors).sum(1)

    padded_vectors = pad_to_alignment(vectors.permute(2, 0, 1)).flatten(1)
    rows = pad_to_alignment(torch.cat([padded_vectors, gates.T, products.T], 1))
    return PackedWeights(rows[:in_channels].T, rows[in_channels:], pad_to_alignment(shift), constants)
