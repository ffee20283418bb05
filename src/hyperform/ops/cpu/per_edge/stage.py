"""One stage of a message: K linear maps of a point (Eq. 8), and the centroid of their results (Eq. 9 and 10).

The linear map that Eq. 12 applies to each message is a second stage, with K = 1. `hkconv.StageWeights` describes the
weights, and `layout.FusedInputs` the scalars of each map.
"""

from typing import NamedTuple

import numpy as np

from hyperform.ops.activations import ELU, LEAKY_RELU, SILU, TANH, KernelTau
from hyperform.ops.cpu.backward import rescale_spatial_backward, rescale_tangent_backward
from hyperform.ops.cpu.dropout import dropout_mask
from hyperform.ops.cpu.functions import Pack, distance_from_excess, distance_over_sinh, exp
from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.messages import rescale_spatial, rescale_tangent
from hyperform.ops.cpu.products import multiply, transpose
from hyperform.ops.cpu.simd import (
    LANES,
    add_to,
    broadcast,
    cast_like,
    full_like,
    if_less,
    load,
    sqrt,
    store,
    total,
    widen,
)

# The columns at which the packs in row k of `Stage.map_scalars` begin. They are as in `messages.Tile`.
SQUARE, GATE, PRODUCT, SCALE, EXCESS, WEIGHT, SLOPE, COEFFICIENT, MAP_SCALARS_WIDTH = range(0, 9 * LANES, LANES)
# The rows of `Stage.scalars`: the factor of logmap0 at the input and its derivative, and as in `messages.Messages`.
LOG_FACTOR, LOG_FACTOR_SLOPE, INVERSE_SUM, INVERSE_NORM, MESSAGE_TIME, NUM_SCALARS = range(6)


class Stage(NamedTuple):
    """A stage's options and weights, and one thread's intermediate values for the tile that it is processing.

    The arrays that are marked with * have the dtype of the matrix products.
    """

    in_channels: int  # m
    tangent_map: bool
    point_correlation: bool
    tau: KernelTau
    matrix: np.ndarray  # * [K n, F]
    transposed: np.ndarray  # * [F, K n]
    gate: np.ndarray  # * [K, F], or [K, 0]
    shift: np.ndarray  # [K, n]
    kernel_points: np.ndarray
    constants: np.ndarray  # [3, K]
    features: np.ndarray  # * [F, LANES], before tau
    tau_slope: np.ndarray  # * [F, LANES]: the derivative of tau, which is 1 in the rows that tau does not change
    activated: np.ndarray  # * [F, LANES], after tau
    y: np.ndarray  # * [padded K n, LANES]: `matrix @ activated`
    map_scalars: np.ndarray  # [K, MAP_SCALARS_WIDTH]
    scalars: np.ndarray  # [NUM_SCALARS, LANES]
    message: np.ndarray  # [padded n, LANES]: the stage's result


class StageGradients(NamedTuple):
    """One thread's gradients of a stage's weights, and its scratch arrays for the backward pass."""

    transposed: np.ndarray
    gate: np.ndarray
    shift: np.ndarray
    kernel_points: np.ndarray  # empty unless it is needed
    constants: np.ndarray
    recent_transposed: np.ndarray  # the last few tiles' share of `transposed`, in the dtype of the products
    y_rows: np.ndarray  # scratch, [LANES, padded K n]
    activated: np.ndarray  # scratch
    features: np.ndarray  # scratch
    message: np.ndarray  # scratch


@helper
def _activation(x: Pack, tau: KernelTau) -> tuple[Pack, Pack]:
    """Return the activation of x and its derivative."""
    if tau.kind == LEAKY_RELU:
        slope = if_less(0 - x, 0, 1, tau.parameter)
        return slope * x, slope
    magnitude = if_less(x, 0, 0 - x, x)
    decay = exp(magnitude * (-2 if tau.kind == TANH else -1))
    if tau.kind == ELU:
        return if_less(0 - x, 0, x, tau.parameter * (decay - 1)), if_less(0 - x, 0, 1, tau.parameter * decay)
    sigmoid = if_less(x, 0, decay, 1) / (1 + decay)
    sigmoid_slope = sigmoid * (1 - sigmoid)
    if tau.kind == TANH:  # tanh(x) = 2 sigmoid(2 x) - 1
        return 2 * sigmoid - 1, 4 * sigmoid_slope
    if tau.kind == SILU:
        return x * sigmoid, sigmoid + x * sigmoid_slope
    return sigmoid, sigmoid_slope


@helper
def _fill_features(stage: Stage, point: np.ndarray, excess: Pack, dropout_keys: np.ndarray) -> None:
    """Compute the features of a point, before and after tau. The constant 1 and the edge features are already there."""
    m = stage.in_channels
    factor = full_like(point, 1)
    if stage.tangent_map:
        factor, factor_slope = distance_over_sinh(excess)
        store(stage.scalars, LOG_FACTOR, 0, factor)
        store(stage.scalars, LOG_FACTOR_SLOPE, 0, factor_slope)
    else:
        store(stage.features, m, 0, 1 + excess)
    for c in range(m):
        store(stage.features, c, 0, factor * load(point, c, 0))

    num_activated = m if stage.tangent_map else m + 1
    for row in range(stage.features.shape[0]):
        value = load(stage.features, row, 0)
        if row < num_activated:
            value, slope = _activation(value, stage.tau)
            if stage.tau.dropout:
                mask = dropout_mask(value, dropout_keys, row, stage.tau.dropout)
                value *= mask
                slope *= mask
            store(stage.tau_slope, row, 0, slope)
        store(stage.activated, row, 0, value)


@helper
def dot_with_row(table: np.ndarray, row: int, columns: np.ndarray) -> Pack:
    """Return `table[row] @ columns`."""
    result = full_like(table, 0)
    for c in range(table.shape[1]):
        result += broadcast(table, row, c) * load(columns, c, 0)
    return result


@helper
def _reduce_vector(stage: Stage, k: int) -> tuple[Pack, Pack, Pack]:
    """Return |y_k|^2, the gate, and for Eq. 10 the dot product of y_k with its kernel point."""
    n = stage.shift.shape[1]
    square = gate = product = full_like(stage.shift, 0)
    # For Eq. 9 the product is not used, and any table of this width will do.
    compared = stage.shift if stage.point_correlation else stage.kernel_points
    for c in range(n):
        y = widen(load(stage.y, k * n + c, 0))
        square += y * y
        product += y * broadcast(compared, k, c)
    if stage.tangent_map:
        for c in range(n):
            gate += widen(load(stage.y, k * n + c, 0)) * broadcast(stage.shift, k, c)
    else:
        gate = widen(dot_with_row(stage.gate, k, stage.features))
    return square, gate, product


@helper
def apply_stage(
    stage: Stage, point: np.ndarray, excess: Pack, relative: np.ndarray, h: Pack, dropout_keys: np.ndarray
) -> Pack:
    """Map each edge's point, given with its excess, to `stage.message`, and return the message's time.

    Eq. 9 measures its distances from `relative`, whose excess is h.
    """
    kernel_size, n = stage.shift.shape
    scalars = stage.map_scalars
    zero = full_like(point, 0)
    _fill_features(stage, point, excess, dropout_keys)
    multiply(stage.matrix, stage.activated, stage.y, False, False)

    # Eq. 8: rescale each vector y_k to a point.
    for k in range(kernel_size):
        square, gate, product = _reduce_vector(stage, k)
        store(scalars, k, SQUARE, square)
        store(scalars, k, GATE, gate)
        store(scalars, k, PRODUCT, product)
    for k in range(kernel_size):
        square = load(scalars, k, SQUARE)
        gate = load(scalars, k, GATE)
        if stage.tangent_map:
            scale, mapped_excess = rescale_tangent(square, gate, stage.constants[2, k])
        else:
            scale, mapped_excess = rescale_spatial(square, gate, stage.constants[2, k])
        store(scalars, k, SCALE, scale)
        store(scalars, k, EXCESS, mapped_excess)

    # The distance to each kernel point. A single kernel point has all the weight wherever it lies.
    distance_sum = zero
    for k in range(kernel_size if kernel_size > 1 else 0):
        if stage.point_correlation:
            compared_excess = h
            product = dot_with_row(stage.kernel_points, k, relative)
        else:
            compared_excess = load(scalars, k, EXCESS)
            product = load(scalars, k, SCALE) * load(scalars, k, PRODUCT)
        distance, slope = distance_from_excess(
            compared_excess * stage.constants[0, k] + stage.constants[1, k] - product
        )
        distance_sum += distance
        store(scalars, k, WEIGHT, distance)
        store(scalars, k, SLOPE, slope)

    # The centroid of the K mapped points, weighted by those distances.
    inverse_sum = if_less(distance_sum, 1e-30, 0, 1 / distance_sum)
    time = zero + 1
    for k in range(kernel_size):
        weight = if_less(distance_sum, 1e-30, 1 / kernel_size, load(scalars, k, WEIGHT) * inverse_sum)
        store(scalars, k, WEIGHT, weight)
        store(scalars, k, COEFFICIENT, weight * load(scalars, k, SCALE))
        time += weight * load(scalars, k, EXCESS)
    square = zero
    for c in range(n):
        mixed = zero
        for k in range(kernel_size):
            mixed += load(scalars, k, COEFFICIENT) * widen(load(stage.y, k * n + c, 0))
        for k in range(kernel_size if stage.tangent_map else 0):
            mixed += load(scalars, k, WEIGHT) * broadcast(stage.shift, k, c)
        store(stage.message, c, 0, mixed)
        square += mixed * mixed
    minkowski_square = time * time - square
    inverse_norm = 1 / sqrt(if_less(minkowski_square, 0.25, 0.25, minkowski_square))
    for c in range(n):
        store(stage.message, c, 0, inverse_norm * load(stage.message, c, 0))
    store(stage.scalars, INVERSE_SUM, 0, inverse_sum)
    store(stage.scalars, INVERSE_NORM, 0, inverse_norm)
    store(stage.scalars, MESSAGE_TIME, 0, inverse_norm * time)
    return inverse_norm * time


@helper
def _normalise_backward(stage: Stage, d_message_time: Pack, d: StageGradients) -> Pack:
    """Turn `d.message` into the gradient of the sum before it was normalised, and return that of the sum's time."""
    n = stage.shift.shape[1]
    inverse_norm = load(stage.scalars, INVERSE_NORM, 0)
    time = load(stage.scalars, MESSAGE_TIME, 0)
    # Normalising removes the part of the gradient that would only stretch [time; message].
    radial = d_message_time * time
    for c in range(n):
        radial += load(d.message, c, 0) * load(stage.message, c, 0)
    for c in range(n):
        store(d.message, c, 0, inverse_norm * (load(d.message, c, 0) + radial * load(stage.message, c, 0)))
    return inverse_norm * (d_message_time - radial * time)


@helper
def _map_backward(
    stage: Stage, k: int, d_time: Pack, relative: np.ndarray, h: Pack, d_relative: np.ndarray, d: StageGradients
) -> Pack:
    """Differentiate the k-th map's term of the centroid, and overwrite y_k with its gradient. Returns that of h."""
    n = stage.shift.shape[1]
    scalars = stage.map_scalars
    zero = full_like(d_time, 0)
    square = load(scalars, k, SQUARE)
    gate = load(scalars, k, GATE)
    scale = load(scalars, k, SCALE)
    excess = load(scalars, k, EXCESS)
    weight = load(scalars, k, WEIGHT)

    d_coefficient = d_shift_weight = zero
    for c in range(n):
        d_coefficient += load(d.message, c, 0) * widen(load(stage.y, k * n + c, 0))
    for c in range(n if stage.tangent_map else 0):
        d_shift_weight += load(d.message, c, 0) * broadcast(stage.shift, k, c)
    d_weight = d_coefficient * scale + d_shift_weight + d_time * (1 + excess)
    d_distance_excess = d_weight * load(stage.scalars, INVERSE_SUM, 0) * load(scalars, k, SLOPE)
    d_scale = d_coefficient * weight
    d_excess = d_time * weight
    d_h = d_product = zero
    if stage.point_correlation:
        d_h = d_distance_excess * stage.constants[0, k]
        for c in range(stage.kernel_points.shape[1]):
            add_to(d_relative, c, 0, d_distance_excess * -stage.kernel_points[k, c])
        for c in range(d.kernel_points.shape[1]):
            d.kernel_points[k, c] -= total(d_distance_excess * load(relative, c, 0))
    else:
        d_scale -= d_distance_excess * load(scalars, k, PRODUCT)
        d_excess += d_distance_excess * stage.constants[0, k]
        d_product = 0 - d_distance_excess * scale
        for c in range(d.kernel_points.shape[1]):
            d.kernel_points[k, c] += total(d_product * widen(load(stage.y, k * n + c, 0)))

    map_constant = stage.constants[2, k]
    if stage.tangent_map:
        d_square, d_gate, d_map_constant = rescale_tangent_backward(square, gate, map_constant, d_scale, d_excess)
        for c in range(n):
            d.shift[k, c] += total(weight * load(d.message, c, 0) + d_gate * widen(load(stage.y, k * n + c, 0)))
    else:
        d_square, d_gate, d_map_constant = rescale_spatial_backward(
            square, gate, map_constant, scale, excess, d_scale, d_excess
        )
        d_gate_rounded = cast_like(stage.gate, d_gate)
        for row in range(stage.gate.shape[1]):
            d.gate[k, row] += total(d_gate_rounded * load(stage.features, row, 0))
            add_to(d.features, row, 0, d_gate_rounded * broadcast(stage.gate, k, row))
    d.constants[0, k] += total(d_distance_excess * (h if stage.point_correlation else excess))
    d.constants[1, k] += total(d_distance_excess)
    d.constants[2, k] += total(d_map_constant)

    coefficient = load(scalars, k, COEFFICIENT)
    y_factor = 2 * d_square
    compared = stage.shift if stage.point_correlation else stage.kernel_points
    for c in range(n):
        d_y = coefficient * load(d.message, c, 0) + y_factor * widen(load(stage.y, k * n + c, 0))
        d_y += d_product * broadcast(compared, k, c)
        if stage.tangent_map:
            d_y += d_gate * broadcast(stage.shift, k, c)
        store(stage.y, k * n + c, 0, d_y)
    return d_h


@helper
def stage_backward(
    stage: Stage,
    point: np.ndarray,
    relative: np.ndarray,
    h: Pack,
    d_message_time: Pack,
    d_point: np.ndarray,
    d_relative: np.ndarray,
    d: StageGradients,
) -> tuple[Pack, Pack]:
    """Differentiate `apply_stage`, given `d.message` and the gradient of the message's time.

    Adds to `d_point`, `d_relative` and the weights' gradients, and fills `d.features`. Returns the gradients of the
    point's excess and of h.
    """
    m = stage.in_channels
    zero = full_like(point, 0)
    d_time = _normalise_backward(stage, d_message_time, d)
    for row in range(stage.features.shape[0]):
        store(d.features, row, 0, zero)
    d_h = zero
    for k in range(stage.shift.shape[0]):
        d_h += _map_backward(stage, k, d_time, relative, h, d_relative, d)

    # `stage.y` now holds its gradient.
    multiply(stage.transposed, stage.y, d.activated, False, False)
    transpose(stage.y, d.y_rows)
    multiply(stage.activated, d.y_rows, d.recent_transposed, True, False)
    for row in range(stage.features.shape[0]):
        add_to(d.features, row, 0, load(stage.tau_slope, row, 0) * load(d.activated, row, 0))

    if not stage.tangent_map:
        for c in range(m):
            add_to(d_point, c, 0, load(d.features, c, 0))
        return widen(load(d.features, m, 0)), d_h
    factor = load(stage.scalars, LOG_FACTOR, 0)
    d_factor = zero
    for c in range(m):
        d_feature = widen(load(d.features, c, 0))
        d_factor += d_feature * load(point, c, 0)
        add_to(d_point, c, 0, factor * d_feature)
    return d_factor * load(stage.scalars, LOG_FACTOR_SLOPE, 0), d_h


@helper
def flush_gradients(d: StageGradients) -> None:
    """Move `d.recent_transposed` into the float64 sum. In float32, a sum over all edges would lose digits."""
    for row in range(d.transposed.shape[0]):
        for c in range(0, d.transposed.shape[1], LANES):
            add_to(d.transposed, row, c, load(d.recent_transposed, row, c))
            store(d.recent_transposed, row, c, full_like(d.recent_transposed, 0))
