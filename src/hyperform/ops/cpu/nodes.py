"""The CPU kernels of `hyperform.ops.nodes`, which has the formula that each of them computes.

A forward kernel takes the formula's arguments, and fills `out`. A backward kernel takes the same arguments and `d_out`,
and fills the gradient of each argument. Rows are not padded here, so the last columns are processed one at a time.
"""

import math

import numpy as np

from hyperform.ops.cpu.jit import helper, kernel
from hyperform.ops.cpu.simd import LANES, full_like, load, store, total, widen
from hyperform.ops.linear import MIN_SQUARED_NORM

Array = np.ndarray


@helper
def _partial_dot(x: Array, y: Array, i: int, first: int, n: int, y_offset: int = 0) -> float:
    """Return the dot product of `x[i]` and `y[i, y_offset:]` over the n columns that begin at `first`."""
    packed_end = first + n // LANES * LANES
    products = full_like(x, 0)
    for c in range(first, packed_end, LANES):
        products += load(x, i, c) * load(y, i, c + y_offset)
    result = total(products)
    for c in range(packed_end, first + n):
        result += x[i, c] * y[i, c + y_offset]
    return result


@helper
def _dot(x: Array, y: Array, i: int) -> float:
    """Return `x[i] . y[i]` in float64, because the squared norm of a distant point overflows float32."""
    packed_end = x.shape[1] // LANES * LANES
    products = widen(full_like(x, 0))
    for c in range(0, packed_end, LANES):
        products += widen(load(x, i, c)) * widen(load(y, i, c))
    result = total(products)
    for c in range(packed_end, x.shape[1]):
        result += np.float64(x[i, c]) * y[i, c]
    return result


@helper
def _partial_axpby(a: float, x: Array, b: float, y: Array, out: Array, i: int, first: int, n: int) -> None:
    """Compute `out[i] = a x[i] + b y[i]` in the n columns that begin at `first`."""
    packed_end = first + n // LANES * LANES
    for c in range(first, packed_end, LANES):
        store(out, i, c, a * load(x, i, c) + b * load(y, i, c))
    for c in range(packed_end, first + n):
        out[i, c] = a * x[i, c] + b * y[i, c]


@helper
def _axpby(a: float, x: Array, b: float, y: Array, out: Array, i: int) -> None:
    """Compute `out[i] = a x[i] + b y[i]`."""
    _partial_axpby(a, x, b, y, out, i, 0, out.shape[1])


@kernel
def bound(x: Array, limit: Array, out: Array, start: int, stop: int) -> None:
    """Compute x / sqrt(1 + |x|^2 / limit^2)."""
    for i in range(start, stop):
        factor = 1 / math.sqrt(1.0 + _dot(x, x, i) / limit[i, 0] ** 2)
        _axpby(factor, x, 0.0, x, out, i)


@kernel
def bound_backward(x: Array, limit: Array, d_out: Array, d_x: Array, d_limit: Array, start: int, stop: int) -> None:
    """Fill the gradients of `bound`'s arguments."""
    for i in range(start, stop):
        square = _dot(x, x, i)
        factor = 1 / math.sqrt(1.0 + square / limit[i, 0] ** 2)
        shrink = _dot(x, d_out, i) * factor**3 / limit[i, 0] ** 2
        d_limit[i, 0] = shrink * square / limit[i, 0]
        _axpby(factor, d_out, -shrink, x, d_x, i)


@helper
def _asinhc(square: float) -> tuple[float, float]:
    """Return asinh(r) / r and twice its derivative in r^2, given r^2."""
    if square < 1e-4:
        # Taylor series
        ratio = 1 + square * (square * (3 / 40 - 5 / 112 * square) - 1 / 6)
        slope = square * (0.3 - 15 / 56 * square) - 1 / 3
        return ratio, slope
    r = math.sqrt(square)
    time = math.sqrt(1 + square)
    ratio = math.log1p(r + square / (1 + time)) / r
    return ratio, (1 / time - ratio) / square


@kernel
def logmap0(x: Array, out: Array, start: int, stop: int) -> None:
    """Compute x asinh(|x|) / |x|."""
    for i in range(start, stop):
        ratio, _ = _asinhc(_dot(x, x, i))
        _axpby(ratio, x, 0.0, x, out, i)


@kernel
def logmap0_backward(x: Array, d_out: Array, d_x: Array, start: int, stop: int) -> None:
    """Fill the gradient of `logmap0`'s argument."""
    for i in range(start, stop):
        ratio, slope = _asinhc(_dot(x, x, i))
        _axpby(ratio, d_out, slope * _dot(x, d_out, i), x, d_x, i)


@kernel
def ambient(x: Array, out: Array, start: int, stop: int) -> None:
    """Compute [sqrt(1 + |x|^2); x]."""
    for i in range(start, stop):
        out[i, 0] = math.sqrt(1 + _dot(x, x, i))
        for c in range(x.shape[1]):
            out[i, 1 + c] = x[i, c]


@kernel
def ambient_backward(x: Array, d_out: Array, d_x: Array, start: int, stop: int) -> None:
    """Fill the gradient of `ambient`'s argument."""
    for i in range(start, stop):
        radial = x.dtype.type(d_out[i, 0] / math.sqrt(1 + _dot(x, x, i)))
        for c in range(x.shape[1]):
            d_x[i, c] = d_out[i, 1 + c] + radial * x[i, c]


@kernel
def centroid(sums: Array, out: Array, start: int, stop: int) -> None:
    """Divide the spatial part of each row [t; x] by the row's Minkowski norm, which is clamped to at least 1 / 2."""
    for i in range(start, stop):
        square = sums[i, 0] ** 2 - _partial_dot(sums, sums, i, 1, out.shape[1])
        inverse_norm = sums.dtype.type(1 / math.sqrt(max(square, 0.25)))
        for c in range(out.shape[1]):
            out[i, c] = inverse_norm * sums[i, 1 + c]


@kernel
def centroid_backward(sums: Array, d_out: Array, d_sums: Array, start: int, stop: int) -> None:
    """Fill the gradient of `centroid`'s argument. A clamped norm counts as a constant."""
    for i in range(start, stop):
        square = sums[i, 0] ** 2 - _partial_dot(sums, sums, i, 1, d_out.shape[1])
        inverse_norm = sums.dtype.type(1 / math.sqrt(max(square, 0.25)))
        radial = sums.dtype.type(
            0.0 if square < 0.25 else _partial_dot(d_out, sums, i, 0, d_out.shape[1], 1) * inverse_norm**3
        )
        d_sums[i, 0] = -radial * sums[i, 0]
        for c in range(d_out.shape[1]):
            d_sums[i, 1 + c] = inverse_norm * d_out[i, c] + radial * sums[i, 1 + c]


@kernel
def gated(y: Array, scale: Array, added: Array, out: Array, start: int, stop: int) -> None:
    """Rescale each head's n columns of y + added to the norm scale * sigmoid(gate). The gates are y's last columns."""
    width = out.shape[1]
    n = out.shape[1] // scale.shape[1]
    has_added = added.shape[1] > 0
    for i in range(start, stop):
        _partial_axpby(1.0, y, 1.0 * has_added, added if has_added else y, out, i, 0, width)
        for head in range(scale.shape[1]):
            norm = math.sqrt(max(_partial_dot(out, out, i, head * n, n), MIN_SQUARED_NORM))
            factor = scale[i, head] / (1 + math.exp(-y[i, width + head])) / norm
            _partial_axpby(factor, out, 0.0, out, out, i, head * n, n)


@kernel
def gated_backward(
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
    """Fill the gradients of `gated`'s arguments."""
    width = d_out.shape[1]
    n = d_out.shape[1] // scale.shape[1]
    has_added = added.shape[1] > 0
    for i in range(start, stop):
        # The row of d_y temporarily holds the vectors y + added, which are then overwritten with their gradients.
        _partial_axpby(1.0, y, 1.0 * has_added, added if has_added else y, d_y, i, 0, width)
        for head in range(scale.shape[1]):
            square = max(_partial_dot(d_y, d_y, i, head * n, n), MIN_SQUARED_NORM)
            d_out_dot_vector = _partial_dot(d_y, d_out, i, head * n, n)
            gate = 1 / (1 + math.exp(-y[i, width + head]))
            d_scale[i, head] = d_out_dot_vector * gate / math.sqrt(square)
            d_y[i, width + head] = d_scale[i, head] * scale[i, head] * (1 - gate)
            factor = scale[i, head] * gate / math.sqrt(square)
            _partial_axpby(factor, d_out, -factor * d_out_dot_vector / square, d_y, d_y, i, head * n, n)
        _partial_axpby(1.0, d_y, 0.0, d_y, d_added, i, 0, added.shape[1])


@helper
def _translation_scalars(base: Array, update: Array, step: float, i: int) -> tuple[float, float, float, float, float]:
    """With u = step * update[i], return t(base), t(u), base . u / (1 + t(base)), |update|^2 and base . update."""
    base_time = math.sqrt(1 + _dot(base, base, i))
    square = _dot(update, update, i)
    product = _dot(base, update, i)
    return base_time, math.sqrt(1 + step * step * square), step * product / (1 + base_time), square, product


@helper
def _combine(a: float, x: Array, b: float, y: Array, c: float, z: Array, out: Array, i: int) -> None:
    """Compute `out[i] = a x[i] + b y[i] + c z[i]`."""
    packed_end = out.shape[1] // LANES * LANES
    for column in range(0, packed_end, LANES):
        store(out, i, column, a * load(x, i, column) + b * load(y, i, column) + c * load(z, i, column))
    for column in range(packed_end, out.shape[1]):
        out[i, column] = a * x[i, column] + b * y[i, column] + c * z[i, column]


@kernel
def translate_scaled(base: Array, update: Array, step: Array, out: Array, start: int, stop: int) -> None:
    """Compute u + base (t(u) + base . u / (1 + t(base))), where u = step * update."""
    for i in range(start, stop):
        s = step[i, 0]
        _, time, overlap, _, _ = _translation_scalars(base, update, s, i)
        _axpby(np.float64(s), update, time + overlap, base, out, i)


@kernel
def translate_scaled_backward(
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
    """Fill the gradients of `translate_scaled`'s arguments."""
    for i in range(start, stop):
        s = step[i, 0]
        d_factor = _dot(base, d_out, i)
        base_time, time, overlap, update_square, base_dot_update = _translation_scalars(base, update, s, i)
        d_dot = d_factor / (1 + base_time)
        update_factor = d_factor * s / time
        base_factor = d_dot * overlap / base_time
        _combine(time + overlap, d_out, -base_factor, base, d_dot * s, update, d_base, i)
        _combine(np.float64(s), d_out, d_dot * s, base, update_factor * s, update, d_update, i)
        d_step[i, 0] = _dot(d_out, update, i) + d_dot * base_dot_update + update_factor * update_square
