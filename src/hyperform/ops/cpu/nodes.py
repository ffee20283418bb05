"""The kernels of `hyperform.ops.nodes`, for the rows from `start` to `stop`. `d_name` is the gradient in `name`."""

import math

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, full_like, load, store, total, widen
from hyperform.ops.linear import NO_DIRECTION

Array = np.ndarray


@helper
def _dot_in(x: Array, y: Array, i: int, first: int, n: int, skip: int = 0) -> float:
    """`x[i] . y[i, skip:]` over n columns from the `first`."""
    whole, products = first + n // LANES * LANES, full_like(x, 0)
    for c in range(first, whole, LANES):
        products += load(x, i, c) * load(y, i, c + skip)
    result = total(products)
    for c in range(whole, first + n):
        result += x[i, c] * y[i, c + skip]
    return result


@helper
def _dot(x: Array, y: Array, i: int) -> float:
    """`x[i] . y[i]`, in float64: the square of a far point is out of the range of float32."""
    whole, products = x.shape[1] // LANES * LANES, widen(full_like(x, 0))
    for c in range(0, whole, LANES):
        products += widen(load(x, i, c)) * widen(load(y, i, c))
    result = total(products)
    for c in range(whole, x.shape[1]):
        result += np.float64(x[i, c]) * y[i, c]
    return result


@helper
def _combine(a: float, x: Array, b: float, y: Array, out: Array, i: int, first: int, n: int) -> None:
    """`out[i] = a x[i] + b y[i]` in n columns from the `first`."""
    whole = first + n // LANES * LANES
    for c in range(first, whole, LANES):
        store(out, i, c, a * load(x, i, c) + b * load(y, i, c))
    for c in range(whole, first + n):
        out[i, c] = a * x[i, c] + b * y[i, c]


@helper
def _mix(a: float, x: Array, b: float, y: Array, out: Array, i: int) -> None:
    """`out[i] = a x[i] + b y[i]`."""
    _combine(a, x, b, y, out, i, 0, out.shape[1])


@kernel
def bound(x: Array, limit: Array, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        _mix(1 / math.sqrt(1.0 + _dot(x, x, i) / limit[i, 0] ** 2), x, 0.0, x, out, i)


@kernel
def through_bound(x: Array, limit: Array, d_out: Array, d_x: Array, d_limit: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        square = _dot(x, x, i)
        factor = 1 / math.sqrt(1.0 + square / limit[i, 0] ** 2)
        shrink = _dot(x, d_out, i) * factor**3 / limit[i, 0] ** 2
        d_limit[i, 0] = shrink * square / limit[i, 0]
        _mix(factor, d_out, -shrink, x, d_x, i)


@helper
def _asinhc(square: float) -> tuple[float, float]:
    """asinh(r) / r and twice its derivative in r^2, from r^2."""
    if square < 1e-4:
        return 1 + square * (square * (3 / 40 - 5 / 112 * square) - 1 / 6), square * (0.3 - 15 / 56 * square) - 1 / 3
    r, time = math.sqrt(square), math.sqrt(1 + square)
    ratio = math.log1p(r + square / (1 + time)) / r
    return ratio, (1 / time - ratio) / square


@kernel
def logmap0(x: Array, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        _mix(_asinhc(_dot(x, x, i))[0], x, 0.0, x, out, i)


@kernel
def through_logmap0(x: Array, d_out: Array, d_x: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        ratio, slope = _asinhc(_dot(x, x, i))
        _mix(ratio, d_out, slope * _dot(x, d_out, i), x, d_x, i)


@kernel
def ambient(x: Array, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        out[i, 0] = math.sqrt(1 + _dot(x, x, i))
        for c in range(x.shape[1]):
            out[i, 1 + c] = x[i, c]


@kernel
def through_ambient(x: Array, d_out: Array, d_x: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        radial = x.dtype.type(d_out[i, 0] / math.sqrt(1 + _dot(x, x, i)))
        for c in range(x.shape[1]):
            d_x[i, c] = d_out[i, 1 + c] + radial * x[i, c]


@kernel
def centroid(sums: Array, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        inverse_norm = sums.dtype.type(
            1 / math.sqrt(max(sums[i, 0] ** 2 - _dot_in(sums, sums, i, 1, out.shape[1]), 0.25))
        )
        for c in range(out.shape[1]):
            out[i, c] = inverse_norm * sums[i, 1 + c]


@kernel
def through_centroid(sums: Array, d_out: Array, d_sums: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        square = sums[i, 0] ** 2 - _dot_in(sums, sums, i, 1, d_out.shape[1])
        inverse_norm = sums.dtype.type(1 / math.sqrt(max(square, 0.25)))
        radial = sums.dtype.type(
            0.0 if square < 0.25 else _dot_in(d_out, sums, i, 0, d_out.shape[1], 1) * inverse_norm**3
        )
        d_sums[i, 0] = -radial * sums[i, 0]
        for c in range(d_out.shape[1]):
            d_sums[i, 1 + c] = inverse_norm * d_out[i, c] + radial * sums[i, 1 + c]


@kernel
def gated(y: Array, scale: Array, added: Array, out: Array, start: int, stop: int) -> None:
    width, n, adding = out.shape[1], out.shape[1] // scale.shape[1], added.shape[1] > 0
    for i in range(start, stop):
        _combine(1.0, y, 1.0 * adding, added if adding else y, out, i, 0, width)
        for head in range(scale.shape[1]):
            norm = math.sqrt(max(_dot_in(out, out, i, head * n, n), NO_DIRECTION))
            _combine(scale[i, head] / (1 + math.exp(-y[i, width + head])) / norm, out, 0.0, out, out, i, head * n, n)


@kernel
def through_gated(
    y: Array,
    scale: Array,
    added: Array,
    d_out: Array,
    d_y: Array,
    d_scale: Array,
    d_added: Array,
    start: int,
    stop: int,
) -> None:
    width, n, adding = d_out.shape[1], d_out.shape[1] // scale.shape[1], added.shape[1] > 0
    for i in range(start, stop):
        # The row of d_y holds first the vectors, and then the gradient in them.
        _combine(1.0, y, 1.0 * adding, added if adding else y, d_y, i, 0, width)
        for head in range(scale.shape[1]):
            square = max(_dot_in(d_y, d_y, i, head * n, n), NO_DIRECTION)
            along, gate = _dot_in(d_y, d_out, i, head * n, n), 1 / (1 + math.exp(-y[i, width + head]))
            d_scale[i, head] = along * gate / math.sqrt(square)
            d_y[i, width + head] = d_scale[i, head] * scale[i, head] * (1 - gate)
            factor = scale[i, head] * gate / math.sqrt(square)
            _combine(factor, d_out, -factor * along / square, d_y, d_y, i, head * n, n)
        _combine(1.0, d_y, 0.0, d_y, d_added, i, 0, added.shape[1])


@helper
def _boost(base: Array, update: Array, step: float, i: int) -> tuple[float, float, float]:
    """The two points' times, and their product over 1 + the base's time."""
    base_time = math.sqrt(1 + _dot(base, base, i))
    time = math.sqrt(1 + step * step * _dot(update, update, i))
    return base_time, time, step * _dot(base, update, i) / (1 + base_time)


@kernel
def carry(base: Array, update: Array, step: Array, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        s = step[i, 0]
        _, time, overlap = _boost(base, update, s, i)
        _mix(np.float64(s), update, time + overlap, base, out, i)


@kernel
def through_carry(
    base: Array,
    update: Array,
    step: Array,
    d_out: Array,
    d_base: Array,
    d_update: Array,
    d_step: Array,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        s, d_factor = step[i, 0], _dot(base, d_out, i)
        base_time, time, overlap = _boost(base, update, s, i)
        crossed, on_update = d_factor / (1 + base_time), d_factor * s / time
        on_base = crossed * overlap / base_time
        _mix(crossed * s, update, -on_base, base, d_base, i)
        _mix(time + overlap, d_out, 1.0, d_base, d_base, i)
        _mix(on_update, update, crossed, base, d_update, i)
        d_step[i, 0] = _dot(d_update, update, i) + _dot(d_out, update, i)
        _mix(np.float64(s), d_out, np.float64(s), d_update, d_update, i)
