"""Float32 functions as straight-line vector code.

Coefficients are minimax fits for relative error, lowest power first. Each bound holds over all
finite inputs; infinities, NaN and the sign of zero come out as C's do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.math import AbsFOp, CosOp, SinOp

from ...core.dtypes import F32, F64, I32, I64
from ...dialects.simd.builder import Value
from ...dialects.simd.ops import LdexpOp

_LN2_HIGH = 0.693359375  # Few enough bits that a multiple of it is exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = math.floor(math.pi * 2**30) / 2**30
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)  # The last term is what a double drops of pi.
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.muladd(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total.muladd(x, coefficient)
    return total


def _clamp(x: Value, low: float, high: float) -> Value:
    """NaN passes through."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def exp(x: Value, *, has_ldexp: bool) -> Value:
    """Within 2 ulp: ``2**n * exp(r)``, where ``x = n * ln 2 + r``."""
    # A result that underflows is chosen, not computed, since computing it is slow on some CPUs.
    vanishes = x < -103.98
    x = vanishes.select(0, (x > 89).select(89, x))
    rounder = 1.5 * 2**_MANTISSA_BITS + 2 * _EXPONENT_BIAS  # Leaves n + 254 in the low bits.
    shifted = x.muladd(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.muladd(-_LN2_LOW, n.muladd(-_LN2_HIGH, x))
    near_one = _polynomial(
        r, (1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873557, 0.00138145598)
    )
    if has_ldexp and x.lanes > 1:
        exponent = shifted.view(I32) - int(np.float32(rounder).view(I32))
        return vanishes.select(0, x.builder.emit(LdexpOp, [near_one, exponent], F32, x.lanes))
    # In two factors, so that each is a normal number.
    half = shifted.view(I32) >> 1
    first, second = ((e << _MANTISSA_BITS).view(F32) for e in (half, shifted.view(I32) - half))
    return vanishes.select(0, near_one * first * second)


def log(x: Value) -> Value:
    """Within 2 ulp: ``e * ln 2 + log(1 + f)``, where ``1 + f`` is within a factor √2 of 1."""
    is_subnormal = x < float(np.finfo(F32).smallest_normal)
    bits = is_subnormal.select(x * 2.0**_MANTISSA_BITS, x).view(I32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(I32))) >> _MANTISSA_BITS
    f = (bits - (exponent << _MANTISSA_BITS)).view(F32) - 1
    e = is_subnormal.select(exponent - _MANTISSA_BITS, exponent).convert("sitofp", F32)
    low = (-0.499999883, 0.333333257, -0.250015831, 0.200019746, -0.166090814)
    tail = _polynomial(f, (*low, 0.141818142, -0.13242985, 0.12904494, -0.0762185594))
    result = e.muladd(_LN2_HIGH, f + (f * f).muladd(tail, e * _LN2_LOW))
    result = (x > 0).select(result, x.equals(0).select(-math.inf, x * 0 + math.nan))
    return x.equals(math.inf).select(x, result)


class Saturating(NamedTuple):
    """An odd rational function, which gives 1 at ``limit``, with FMA and without."""

    limit: float
    above: Sequence[float]
    below: Sequence[float]

    def __call__(self, x: Value) -> Value:
        x = _clamp(x, -self.limit, self.limit)
        square = x * x
        return _clamp(x * _polynomial(square, self.above) / _polynomial(square, self.below), -1, 1)


TANH = Saturating(
    8.95,
    (1, 0.13379721, 0.00349403805, 2.0583535e-05, 1.33191397e-08),
    (1, 0.467130362, 0.0258710867, 0.000328309838, 7.7620486e-07),
)
ERF = Saturating(
    3.87,
    (1.12837915, 0.190406692, 0.0527487591, 0.00376562818, 0.00028488324, 2.05008906e-06),
    (1, 0.502076279, 0.114109211, 0.0149692391, 0.00116253871, 3.80917602e-05),
)
SINE = (1, -0.166666666, 0.0083333311, -0.000198408667, 2.75253024e-06, -2.38874314e-08)
"""``sin(r) / r`` in powers of ``r * r``, up to a quarter of a turn."""


def tanh(x: Value) -> Value:
    """Within 7 ulp."""
    return TANH(x)


def erf(x: Value) -> Value:
    """Within 8 ulp."""
    return ERF(x)


def _periodic(x: Value, *, is_cosine: bool) -> Value:
    """Within 1 ulp: ``±sin(r)``, where ``r`` is the distance to the nearest zero, in float64."""
    wide, rounder = x.convert("fpext", F64), 1.5 * 2**52
    shifted = wide.muladd(1 / math.pi, 0.5 * is_cosine) + rounder
    turns = shifted - rounder - 0.5 * is_cosine
    r = turns.muladd(-_PI_LOW, turns.muladd(-_PI_HIGH, wide))
    sine = r * _polynomial(r * r, SINE)
    small = (sine.view(I64) ^ (shifted.view(I64) << 63)).view(F64).convert("fptrunc", F32)
    is_huge = x.apply(AbsFOp) > 2**20  # Past this, a multiple of pi's first part is not exact.

    def by_library() -> list[Value]:
        exact = wide.apply(CosOp if is_cosine else SinOp).convert("fptrunc", F32)
        return [is_huge.select(exact, small)]

    return x.builder.branch(is_huge.any(), by_library, lambda: [small])[0]


def sin(x: Value) -> Value:
    return _periodic(x, is_cosine=False)


def cos(x: Value) -> Value:
    return _periodic(x, is_cosine=True)
