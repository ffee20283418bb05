"""Elementary functions of a whole pack at once, to the last digits of float32 and of float64."""

import math
from typing import Any

from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import exponent, floor, if_less, polynomial, power_of_two, sqrt

Pack = Any

# log(2) in two parts, the first so short that its multiples are exact.
_LOG2_HEAD = 0.693359375
_LOG2_TAIL = -2.121944400546905827679e-4


def _derivative(series: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(n * term for n, term in enumerate(series))[1:]


_EXP = tuple(1 / math.factorial(n) for n in range(16))
_ARTANH = tuple(1 / (2 * n + 1) for n in range(10))
_SINHC = tuple(1 / math.factorial(2 * n + 1) for n in range(11))
_ARC_RATIO = tuple((-2) ** n * math.factorial(n) ** 2 / math.factorial(2 * n + 1) for n in range(15))
_SINHC_SLOPE, _ARC_RATIO_SLOPE = _derivative(_SINHC), _derivative(_ARC_RATIO)


@helper
def exp(x: Pack) -> Pack:
    k = floor(x * (1 / math.log(2)) + 0.5)
    return if_less(x, -1000, 0, polynomial(x - k * _LOG2_HEAD - k * _LOG2_TAIL, _EXP) * power_of_two(k))


@helper
def log1p(x: Pack) -> Pack:
    """log(1 + x) for x >= 0."""
    k = exponent((1 + x) * math.sqrt(2))
    reduced = if_less(k, 1, x, (1 + x) * power_of_two(0 - k) - 1)
    s = reduced / (2 + reduced)
    return k * math.log(2) + 2 * s * polynomial(s * s, _ARTANH)


@helper
def sigmoid(x: Pack) -> Pack:
    return 1 / (1 + exp(if_less(x, -1000, 1000, 0 - x)))


@helper
def arc(excess: Pack) -> tuple[Pack, Pack]:
    """d and 1 / sinh d from cosh d - 1. At d = 0, where the distance has a kink, both are 0."""
    flat = if_less(excess, 1e-30, 0, excess)
    sinh = sqrt(flat * (flat + 2))
    return log1p(flat + sinh), if_less(excess, 1e-30, 0, 1 / sinh)


@helper
def arc_ratio(excess: Pack) -> tuple[Pack, Pack]:
    """d / sinh d, the factor of logmap0, and its derivative, from cosh d - 1."""
    distance, inverse_sinh = arc(excess)
    ratio = distance * inverse_sinh
    slope = (1 - (1 + excess) * ratio) * inverse_sinh * inverse_sinh
    return (
        if_less(excess, 0.1, polynomial(excess, _ARC_RATIO), ratio),
        if_less(excess, 0.1, polynomial(excess, _ARC_RATIO_SLOPE), slope),
    )


@helper
def sinhc(square: Pack) -> tuple[Pack, Pack, Pack]:
    """sinh r / r, the factor of expmap0, its derivative in r^2, and cosh r - 1, from r^2."""
    r = sqrt(square)
    grown = exp(r)
    ratio = if_less(square, 1, polynomial(square, _SINHC), (grown - 1 / grown) / (2 * r))
    cosh = (grown + 1 / grown) * 0.5
    slope = if_less(square, 1, polynomial(square, _SINHC_SLOPE), (cosh - ratio) / (2 * square))
    return ratio, slope, ratio * square * (ratio / (1 + cosh))
