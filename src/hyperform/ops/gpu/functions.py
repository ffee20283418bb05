"""The functions of `hyperform.ops.cpu.functions` in Triton, and the rescaling of Eq. 1 and Eq. 4 with its gradients."""

import triton
import triton.language as tl

from hyperform.ops import linear

MIN_SQUARED_NORM = tl.constexpr(linear.MIN_SQUARED_NORM)
MAX_TANGENT_NORM = tl.constexpr(linear.MAX_TANGENT_NORM)


@triton.jit
def dot(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """Return the dot product over the channel axis, which is kept."""
    return tl.sum(left * right, 2, keep_dims=True)


@triton.jit
def sigmoid(x: tl.tensor) -> tl.tensor:
    """Return 1 / (1 + e^-x), without overflow."""
    small = tl.exp(-tl.abs(x))
    return tl.where(x < 0, small, 1) / (1 + small)


@triton.jit
def distance_from_excess(excess: tl.tensor) -> tl.tuple:
    """Return d and 1 / sinh d, given cosh d - 1. At d = 0, where a distance is not differentiable, both are 0."""
    is_zero = excess < 1e-30
    excess = tl.where(is_zero, 1, excess)
    sinh = tl.sqrt(excess * (excess + 2))
    # This is log1p, which Triton's interpreter lacks. The quotient corrects for the rounding of 1 + (excess + sinh).
    exp_d = 1 + (excess + sinh)
    distance = (excess + sinh) * tl.where(exp_d == 1, 1, tl.log(exp_d) / tl.where(exp_d == 1, 1, exp_d - 1))
    return tl.where(is_zero, 0, distance), tl.where(is_zero, 0, 1 / sinh)


@triton.jit
def distance_over_sinh(excess: tl.tensor) -> tl.tuple:
    """Return d / sinh d, which is the factor of logmap0, and its derivative in cosh d, given cosh d - 1."""
    distance, inverse_sinh = distance_from_excess(excess)
    ratio = distance * inverse_sinh
    use_series = excess < 0.1
    small = tl.where(use_series, excess, 0)
    series = 1 + 0 * excess
    series_slope = 0 * excess
    # Horner's rule for the Taylor series and its derivative.
    for n in tl.static_range(13, 0, -1):
        series_slope = (series + small * series_slope) * (-n / (2 * n + 1))
        series = 1 + small * series * (-n / (2 * n + 1))
    slope = (1 - (1 + excess) * ratio) * inverse_sinh * inverse_sinh
    return tl.where(use_series, series, ratio), tl.where(use_series, series_slope, slope)


@triton.jit
def bounded_expmap0(square: tl.tensor) -> tl.tuple:
    """Return the factor of expmap0 after the bound, the point's excess, and their derivatives in r^2, given r^2."""
    use_series = square < 1
    small = tl.where(use_series, square, 0)
    series = 1 + 0 * square
    series_slope = 0 * square
    # Horner's rule for the Taylor series and its derivative.
    for n in tl.static_range(9, 0, -1):
        series_slope = (series + small * series_slope) * (1 / (2 * n * (2 * n + 1)))
        series = 1 + small * series * (1 / (2 * n * (2 * n + 1)))
    r = tl.sqrt(tl.where(use_series, 1, square))
    is_within_bound = r < MAX_TANGENT_NORM
    exp_r = tl.exp(tl.where(is_within_bound, r, MAX_TANGENT_NORM))
    ratio = tl.where(use_series, series, (exp_r - 1 / exp_r) / (2 * r))
    cosh = tl.where(use_series, tl.sqrt(1 + series * series * small), (exp_r + 1 / exp_r) / 2)
    slope = tl.where(use_series, series_slope, (tl.where(is_within_bound, cosh, 0) - ratio) / (2 * r * r))
    return ratio, ratio * square * (ratio / (1 + cosh)), slope, tl.where(is_within_bound, ratio / 2, 0)


@triton.jit
def rescale(square: tl.tensor, gate: tl.tensor, map_constant: tl.tensor, TANGENT: tl.constexpr) -> tl.tuple:
    """Return the scale of y_k and the excess of the mapped point, by Eq. 1 if `TANGENT` and otherwise by Eq. 4.

    `square` is |y_k|^2. `layout.FusedInputs` describes the gate, and `map_constant` is its `constants[2, k]`.
    """
    if TANGENT:
        ratio, excess, _, _ = bounded_expmap0(square)
        overlap = ratio * gate
        return ratio * (1 + map_constant + overlap / (2 + excess)), excess * (1 + map_constant) + map_constant + overlap
    else:
        new_norm = tl.where(square < MIN_SQUARED_NORM, 0, map_constant * sigmoid(gate))
        return new_norm / tl.sqrt(tl.maximum(square, MIN_SQUARED_NORM)), new_norm * new_norm / (
            1 + tl.sqrt(1 + new_norm * new_norm)
        )


@triton.jit
def rescale_backward(
    square: tl.tensor,
    gate: tl.tensor,
    map_constant: tl.tensor,
    d_scale: tl.tensor,
    d_excess: tl.tensor,
    TANGENT: tl.constexpr,
) -> tl.tuple:
    """Return the gradients of the first three arguments of `rescale`, given the gradients of its results."""
    if TANGENT:
        ratio, excess, ratio_slope, excess_slope = bounded_expmap0(square)
        fraction = ratio / (2 + excess)
        d_overlap = d_scale * fraction + d_excess
        d_ratio = d_scale * (1 + map_constant + fraction * gate) + d_overlap * gate
        d_cosh = d_excess * (1 + map_constant) - d_scale * fraction * fraction * gate
        d_square = d_ratio * ratio_slope + d_cosh * excess_slope
        return d_square, d_overlap * ratio, d_scale * ratio + d_excess * (1 + excess)
    else:
        scale, excess = rescale(square, gate, map_constant, TANGENT)
        d_log_norm = d_scale * scale + d_excess * excess * (2 + excess) / (1 + excess)
        d_square = -d_scale * scale / (2 * tl.maximum(square, MIN_SQUARED_NORM))
        return d_square, d_log_norm * sigmoid(-gate), d_log_norm / map_constant
