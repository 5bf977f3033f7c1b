"""The functions that ``nn`` lacks, from those it has, in forms that stay accurate near zero."""

from __future__ import annotations

import math

from ....dialects.nn import Tensor
from ..rules import RuleTable, rounded_once
from .arithmetic import where

rule = RuleTable()

_HUGE = 1e9
"""Beyond this, adding 1 to a square changes nothing, and the square may overflow."""


def _odd(x: Tensor, of_magnitude: Tensor) -> Tensor:
    """An odd function of ``x``, given its value at ``abs(x)``. Zero keeps its sign."""
    return where(x < 0, -of_magnitude, where(x > 0, of_magnitude, x))


@rule("Expm1")
@rounded_once
def expm1(x: Tensor) -> Tensor:
    half = (x * 0.5).apply("tanh")
    return where(abs(x) < 0.5, 2 * half / (1 - half), x.apply("exp") - 1)


@rule("Log1p")
@rounded_once
def log1p(x: Tensor) -> Tensor:
    rounded = 1 + x
    plain = rounded.apply("log")
    is_tiny = rounded.apply("eq", 1)
    # This undoes the rounding of the sum. Even unused, 0 / 0 would reach a gradient.
    correction = x / where(is_tiny, 1, rounded - 1)
    return where(is_tiny, x, where(x < 1, plain * correction, plain))


@rule("Tan")
@rounded_once
def tan(x: Tensor) -> Tensor:
    return x.apply("sin") / x.apply("cos")


@rule("Sinh")
@rounded_once
def sinh(x: Tensor) -> Tensor:
    return x.apply("tanh") * cosh(x)


@rule("Cosh")
@rounded_once
def cosh(x: Tensor) -> Tensor:
    size = where(x < 0, -x, x)  # With abs, the curvature at zero would be lost.
    root = (size * 0.5).apply("exp")  # exp(x) overflows a little before cosh(x) does.
    return root * (root * 0.5) + 0.5 / (root * root)


@rule("Atan")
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


@rule("Asin")
@rounded_once
def asin(x: Tensor) -> Tensor:
    return atan(x / ((1 - x) * (1 + x)).apply("sqrt"))


@rule("Acos")
@rounded_once
def acos(x: Tensor) -> Tensor:
    return 2 * atan(((1 - x) / (1 + x)).apply("sqrt"))


def _log_of_double(x: Tensor) -> Tensor:
    return x.apply("log") + math.log(2)


@rule("Asinh")
@rounded_once
def asinh(x: Tensor) -> Tensor:
    size = abs(x)
    bounded = size.apply("min", 2 * _HUGE)  # Even unused, an overflow would reach a gradient.
    square = bounded * bounded
    moderate = log1p(size + square / (1 + (1 + square).apply("sqrt")))
    return _odd(x, where(size > _HUGE, _log_of_double(size), moderate))


@rule("Acosh")
@rounded_once
def acosh(x: Tensor) -> Tensor:
    excess = x - 1
    moderate = log1p(excess + excess.apply("sqrt") * (x + 1).apply("sqrt"))
    return where(x > _HUGE, _log_of_double(x), moderate)


@rule("Atanh")
@rounded_once
def atanh(x: Tensor) -> Tensor:
    return _odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x))))
