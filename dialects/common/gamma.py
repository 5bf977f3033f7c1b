"""The logarithm of the gamma function, which NumPy lacks, and its derivative."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from ...core.dtypes import F64, working_type
from .derivatives import Differentiable

_STEPS = 10
_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)
"""Bernoulli's ``B(2n) / 2n``. From ``_STEPS`` on, the next term is below float64's last place."""


def lgamma(x: np.ndarray) -> np.ndarray:
    """C's. Python's own raises at the poles, and loses its digits near the zeros at 1 and 2."""
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.POINTER(ctypes.c_int))
    function, sign = kind(("lgamma_r", ctypes.CDLL(None))), ctypes.c_int()
    return np.vectorize(lambda number: function(number, sign), [F64])(x)


def digamma(given: Differentiable) -> Any:
    """By reflection to a positive number, steps of 1 from there, and the asymptotic series."""
    x = given.astype(working_type(given.dtype))
    is_negative = x.apply("lt", 0)
    z = is_negative.select(1 - x, x)
    inverse = 1 / (z + _STEPS)
    square = inverse * inverse
    tail = square * _SERIES[-1]
    for coefficient in reversed(_SERIES[:-1]):
        tail = square * (tail + coefficient)
    tail += inverse * 0.5
    for step in reversed(range(1, _STEPS)):
        tail += 1 / (z + step)
    positive = (z + _STEPS).apply("log") - tail - 1 / z
    # The cotangent has a period of 1, and taking that off is exact.
    angle = is_negative.select(x - x.apply("round"), 0.5) * math.pi
    reflected = positive - angle.apply("cos") * math.pi / angle.apply("sin")
    result = is_negative.select(angle.apply("eq", 0).select(math.nan, reflected), positive)
    return result.astype(given.dtype)
