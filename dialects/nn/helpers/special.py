"""The complement and the inverse of the error function. Both are computed in float64."""

from __future__ import annotations

import math

from ....core.dtypes import F64
from ..builder import Tensor
from .functions import sign, where

_TAIL = 2.0
"""From here on, ``1 - erf(x)`` would lose its digits."""


def erfc(given: Tensor) -> Tensor:
    """In the tail, by Laplace's continued fraction."""
    x = given.astype(F64)
    far = x.apply("max", _TAIL)
    denominator = far
    for term in reversed(range(1, 60 if given.dtype == F64 else 20)):
        denominator = far + (term / 2) / denominator
    tail = (-(far * far)).apply("exp") / (denominator * math.sqrt(math.pi))
    return where(x < _TAIL, 1 - x.apply("erf"), tail).astype(given.dtype)


def erfinv(given: Tensor) -> Tensor:
    """Halley's steps from Winitzki's estimate, which is within 0.2%."""
    y, a = abs(given.astype(F64)), 0.147
    logarithm = ((1 - y) * (1 + y)).apply("log")
    middle = 2 / (math.pi * a) + logarithm / 2
    x = ((middle * middle - logarithm / a).apply("sqrt") - middle).apply("max", 0).apply("sqrt")
    for _ in range(3 if given.dtype == F64 else 2):
        excess = x.apply("erf") - y
        if given.dtype == F64:
            excess = where(x < _TAIL, excess, (1 - y) - erfc(x))
        step = excess * (x * x).apply("exp") * (math.sqrt(math.pi) / 2)
        x -= step / (1 + x * step)
    return sign(given) * where(y.apply("eq", 1), math.inf, x).astype(given.dtype)
