"""The functions of `hyperform.ops.cpu.functions`, and the two linear maps' rescalings with their gradients."""

import triton
import triton.language as tl

from hyperform.ops import linear

NO_DIRECTION = tl.constexpr(linear.NO_DIRECTION)


@triton.jit
def dot(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.sum(left * right, 2, keep_dims=True)


@triton.jit
def sigmoid(x: tl.tensor) -> tl.tensor:
    small = tl.exp(-tl.abs(x))
    return tl.where(x < 0, small, 1) / (1 + small)


@triton.jit
def arc(excess: tl.tensor) -> tl.tuple:
    """d and 1 / sinh d from cosh d - 1. At d = 0, where the distance has a kink, both are 0."""
    flat = excess < 1e-30
    excess = tl.where(flat, 1, excess)
    sinh = tl.sqrt(excess * (excess + 2))
    # log1p, which the interpreter lacks: the quotient undoes the rounding of the sum.
    grown = 1 + (excess + sinh)
    distance = (excess + sinh) * tl.where(grown == 1, 1, tl.log(grown) / tl.where(grown == 1, 1, grown - 1))
    return tl.where(flat, 0, distance), tl.where(flat, 0, 1 / sinh)


@triton.jit
def arc_ratio(excess: tl.tensor) -> tl.tuple:
    """d / sinh d, the factor of logmap0, and its derivative, from cosh d - 1."""
    distance, inverse_sinh = arc(excess)
    ratio, near = distance * inverse_sinh, excess < 0.1
    small, series, series_slope = tl.where(near, excess, 0), 1 + 0 * excess, 0 * excess
    for n in tl.static_range(13, 0, -1):
        series_slope = (series + small * series_slope) * (-n / (2 * n + 1))
        series = 1 + small * series * (-n / (2 * n + 1))
    slope = (1 - (1 + excess) * ratio) * inverse_sinh * inverse_sinh
    return tl.where(near, series, ratio), tl.where(near, series_slope, slope)


@triton.jit
def sinhc(square: tl.tensor) -> tl.tuple:
    """sinh r / r, the factor of expmap0, its derivative in r^2, and cosh r - 1, from r^2."""
    near = square < 1
    small, series, series_slope = tl.where(near, square, 0), 1 + 0 * square, 0 * square
    for n in tl.static_range(9, 0, -1):
        series_slope = (series + small * series_slope) * (1 / (2 * n * (2 * n + 1)))
        series = 1 + small * series * (1 / (2 * n * (2 * n + 1)))
    r = tl.sqrt(tl.where(near, 1, square))
    grown = tl.exp(r)
    ratio = tl.where(near, series, (grown - 1 / grown) / (2 * r))
    cosh = tl.where(near, tl.sqrt(1 + series * series * small), (grown + 1 / grown) / 2)
    return ratio, tl.where(near, series_slope, (cosh - ratio) / (2 * r * r)), ratio * square * (ratio / (1 + cosh))


@triton.jit
def rescale(square: tl.tensor, gate: tl.tensor, size: tl.tensor, TANGENT: tl.constexpr) -> tl.tuple:
    """The factor of y and the excess of the mapped point's time: by Eq. 1, or by Eq. 4."""
    if TANGENT:
        ratio, _, excess = sinhc(square)
        overlap = ratio * gate
        return ratio * (1 + size + overlap / (2 + excess)), excess * (1 + size) + size + overlap
    else:
        norm = tl.where(square < NO_DIRECTION, 0, size * sigmoid(gate))
        return norm / tl.sqrt(tl.maximum(square, NO_DIRECTION)), norm * norm / (1 + tl.sqrt(1 + norm * norm))


@triton.jit
def through_rescale(
    square: tl.tensor, gate: tl.tensor, size: tl.tensor, d_scale: tl.tensor, d_excess: tl.tensor, TANGENT: tl.constexpr
) -> tl.tuple:
    """The gradients in the arguments of `rescale`."""
    if TANGENT:
        ratio, ratio_slope, excess = sinhc(square)
        fraction = ratio / (2 + excess)
        d_overlap = d_scale * fraction + d_excess
        d_ratio = d_scale * (1 + size + fraction * gate) + d_overlap * gate
        d_cosh = d_excess * (1 + size) - d_scale * fraction * fraction * gate
        return d_ratio * ratio_slope + d_cosh * ratio / 2, d_overlap * ratio, d_scale * ratio + d_excess * (1 + excess)
    else:
        scale, excess = rescale(square, gate, size, TANGENT)
        d_log_norm = d_scale * scale + d_excess * excess * (2 + excess) / (1 + excess)
        return -d_scale * scale / (2 * tl.maximum(square, NO_DIRECTION)), d_log_norm * sigmoid(-gate), d_log_norm / size
