"""Elementary functions of a whole pack at once, accurate to the last digits of float32 and of float64."""

import math
from typing import Any

from hyperform.ops.cpu.jit import helper
from hyperform.ops.cpu.simd import exponent, floor, if_less, polynomial, power_of_two, sqrt
from hyperform.ops.linear import MAX_TANGENT_NORM

# The annotation of a `simd.PackType` value, which exists only inside compiled code.
Pack = Any

# log(2) as a sum of two numbers. The first has so few digits that its integer multiples are exact.
_LOG2_HEAD = 0.693359375
_LOG2_TAIL = -2.121944400546905827679e-4


def _derivative(series: tuple[float, ...]) -> tuple[float, ...]:
    """Return the coefficients of the derivative of a power series."""
    return tuple(n * term for n, term in enumerate(series))[1:]


# Taylor coefficients, lowest power first: of exp(x) in x, of artanh(s) / s in s^2, of sinh(r) / r in r^2, and of
# d / sinh(d) in cosh(d) - 1.
_EXP = tuple(1 / math.factorial(n) for n in range(16))
_ARTANH = tuple(1 / (2 * n + 1) for n in range(10))
_SINHC = tuple(1 / math.factorial(2 * n + 1) for n in range(11))
_DISTANCE_OVER_SINH = tuple((-2) ** n * math.factorial(n) ** 2 / math.factorial(2 * n + 1) for n in range(15))
_SINHC_SLOPE = _derivative(_SINHC)
_DISTANCE_OVER_SINH_SLOPE = _derivative(_DISTANCE_OVER_SINH)


@helper
def exp(x: Pack) -> Pack:
    """Return e^x, as 2^k e^remainder for the integer k that is nearest to x / log(2)."""
    k = floor(x * (1 / math.log(2)) + 0.5)
    remainder = x - k * _LOG2_HEAD - k * _LOG2_TAIL
    return if_less(x, -1000, 0, polynomial(remainder, _EXP) * power_of_two(k))


@helper
def log1p(x: Pack) -> Pack:
    """Return log(1 + x) for x >= 0, from 1 + x = 2^k (1 + reduced) and log(1 + reduced) = 2 artanh(s)."""
    k = exponent((1 + x) * math.sqrt(2))
    reduced = if_less(k, 1, x, (1 + x) * power_of_two(0 - k) - 1)
    s = reduced / (2 + reduced)
    return k * math.log(2) + 2 * s * polynomial(s * s, _ARTANH)


@helper
def sigmoid(x: Pack) -> Pack:
    """Return 1 / (1 + e^-x)."""
    return 1 / (1 + exp(if_less(x, -1000, 1000, 0 - x)))


@helper
def distance_from_excess(excess: Pack) -> tuple[Pack, Pack]:
    """Return d and 1 / sinh d, given cosh d - 1. At d = 0, where a distance is not differentiable, both are 0."""
    clamped = if_less(excess, 1e-30, 0, excess)
    sinh = sqrt(clamped * (clamped + 2))
    return log1p(clamped + sinh), if_less(excess, 1e-30, 0, 1 / sinh)


@helper
def distance_over_sinh(excess: Pack) -> tuple[Pack, Pack]:
    """Return d / sinh d, which is the factor of logmap0, and its derivative in cosh d, given cosh d - 1."""
    distance, inverse_sinh = distance_from_excess(excess)
    ratio = distance * inverse_sinh
    slope = (1 - (1 + excess) * ratio) * inverse_sinh * inverse_sinh
    return (
        if_less(excess, 0.1, polynomial(excess, _DISTANCE_OVER_SINH), ratio),
        if_less(excess, 0.1, polynomial(excess, _DISTANCE_OVER_SINH_SLOPE), slope),
    )


@helper
def bounded_expmap0(square: Pack) -> tuple[Pack, Pack, Pack, Pack]:
    """Describe expmap0 of a vector that is first shortened to `MAX_TANGENT_NORM`, given its squared norm r^2.

    Returns the factor that turns the vector into the point, the point's excess, and their derivatives in r^2. Within
    the bound, the first two are sinh(r) / r and cosh r - 1.
    """
    r = sqrt(square)
    exp_r = exp(if_less(r, MAX_TANGENT_NORM, r, MAX_TANGENT_NORM))
    ratio = if_less(square, 1, polynomial(square, _SINHC), (exp_r - 1 / exp_r) / (2 * r))
    cosh = (exp_r + 1 / exp_r) * 0.5
    excess = ratio * square * (ratio / (1 + cosh))
    sinh_slope = if_less(r, MAX_TANGENT_NORM, cosh, 0)
    ratio_slope = if_less(square, 1, polynomial(square, _SINHC_SLOPE), (sinh_slope - ratio) / (2 * square))
    return ratio, excess, ratio_slope, if_less(r, MAX_TANGENT_NORM, 0.5 * ratio, 0)
