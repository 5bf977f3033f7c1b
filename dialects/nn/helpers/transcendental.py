"""The functions that ``nn`` lacks, from those it has, in forms that stay accurate near zero."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....core.dtypes import BOOL
from ..builder import Tensor
from ..sequential import prefixes
from .functions import rounded_once, where

_HUGE = 1e9
"""Beyond this, adding 1 to a square changes nothing, and the square may overflow."""


def _odd(x: Tensor, of_magnitude: Tensor) -> Tensor:
    """An odd function of ``x``, given its value at ``abs(x)``. Zero keeps its sign."""
    return where(x < 0, -of_magnitude, where(x > 0, of_magnitude, x))


@rounded_once
def expm1(x: Tensor) -> Tensor:
    half = (x * 0.5).apply("tanh")
    return where(abs(x) < 0.5, 2 * half / (1 - half), x.apply("exp") - 1)


@rounded_once
def log1p(x: Tensor) -> Tensor:
    rounded = 1 + x
    plain = rounded.apply("log")
    is_tiny = rounded.apply("eq", 1)
    # This undoes the rounding of the sum. Even unused, 0 / 0 would reach a gradient.
    correction = x / where(is_tiny, 1, rounded - 1)
    return where(is_tiny, x, where(x < 1, plain * correction, plain))


@rounded_once
def tan(x: Tensor) -> Tensor:
    return x.apply("sin") / x.apply("cos")


@rounded_once
def sinh(x: Tensor) -> Tensor:
    return x.apply("tanh") * cosh(x)


@rounded_once
def cosh(x: Tensor) -> Tensor:
    size = where(x < 0, -x, x)  # With abs, the curvature at zero would be lost.
    root = (size * 0.5).apply("exp")  # exp(x) overflows a little before cosh(x) does.
    return root * (root * 0.5) + 0.5 / (root * root)


@rounded_once
def atan(x: Tensor) -> Tensor:
    is_steep = abs(x) > 1
    slope = where(is_steep, 1 / abs(x), abs(x))
    guess = slope / (1 + 0.28 * slope * slope)
    # The guess is within 0.005, so three terms of the series give the rest to 1e-17.
    sin, cos = guess.apply("sin"), guess.apply("cos")
    rest = (slope * cos - sin) / (cos + slope * sin)
    angle = guess + rest * (1 - rest * rest * (1 / 3 - rest * rest * 0.2))
    return _odd(x, where(is_steep, math.pi / 2 - angle, angle))


def _has_minus(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


@rounded_once
def atan2(y: Tensor, x: Tensor) -> Tensor:
    # Two zeros, or two infinities, have no ratio.
    slope = where(abs(y).apply("eq", abs(x)), abs(y).astype(BOOL).astype(y.dtype), abs(y / x))
    angle = where(_has_minus(x), math.pi - atan(slope), atan(slope))
    return where(_has_minus(y), -angle, angle)


@rounded_once
def hypot(a: Tensor, b: Tensor) -> Tensor:
    """No square overflows, and an infinity wins over a NaN."""
    larger, smaller = abs(a).apply("max", abs(b)), abs(a).apply("min", abs(b))
    ratio = smaller / where(larger > 0, larger, 1)
    is_infinite = abs(a).apply("eq", math.inf) | abs(b).apply("eq", math.inf)
    return where(is_infinite, math.inf, larger * (1 + ratio * ratio).apply("sqrt"))


@rounded_once
def asin(x: Tensor) -> Tensor:
    return atan(x / ((1 - x) * (1 + x)).apply("sqrt"))


@rounded_once
def acos(x: Tensor) -> Tensor:
    return 2 * atan(((1 - x) / (1 + x)).apply("sqrt"))


def _log_of_double(x: Tensor) -> Tensor:
    return x.apply("log") + math.log(2)


@rounded_once
def asinh(x: Tensor) -> Tensor:
    size = abs(x)
    bounded = size.apply("min", 2 * _HUGE)  # Even unused, an overflow would reach a gradient.
    square = bounded * bounded
    moderate = log1p(size + square / (1 + (1 + square).apply("sqrt")))
    return _odd(x, where(size > _HUGE, _log_of_double(size), moderate))


@rounded_once
def acosh(x: Tensor) -> Tensor:
    excess = x - 1
    moderate = log1p(excess + excess.apply("sqrt") * (x + 1).apply("sqrt"))
    return where(x > _HUGE, _log_of_double(x), moderate)


@rounded_once
def atanh(x: Tensor) -> Tensor:
    return _odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x))))


ELEMENTARY = (expm1, log1p, tan, sinh, cosh, asin, acos, atan, asinh, acosh, atanh)
"""Functions of one float, which ONNX and ATen know by these names."""


@rounded_once
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + (-x).apply("exp"))


@rounded_once
def softplus(x: Tensor) -> Tensor:
    # One test picks the side of both terms, so that their kinks at zero cancel in a gradient.
    is_negative = x < 0
    return where(is_negative, 0, x) + log1p(where(is_negative, x, -x).apply("exp"))


def log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    larger = a.apply("max", b)
    return where(abs(larger) < math.inf, larger + log1p((-abs(a - b)).apply("exp")), larger)


@rounded_once
def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = x.reduce("max", axes, keepdims=True)
    shift = where(abs(peak) < math.inf, peak, 0)  # Taking inf from itself would give NaN.
    total = (x - shift).apply("exp").reduce("add", axes).apply("log")
    return total + shift.reshape(total.shape)


@rounded_once
def cumulative_log_sum_exp(x: Tensor, axis: int) -> Tensor:
    return prefixes(x, axis, -math.inf, log_add_exp)


@rounded_once
def log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = x - x.reduce("max", [axis], keepdims=True)
    # The peak's 1 stays out of the sum, where it would absorb the loss of a confident answer.
    is_peak = shifted.apply("eq", 0)
    others = where(is_peak, 0, shifted.apply("exp")).reduce("add", [axis], keepdims=True)
    ties = is_peak.astype(x.dtype).reduce("add", [axis], keepdims=True) - 1
    return shifted - log1p(others + ties)
