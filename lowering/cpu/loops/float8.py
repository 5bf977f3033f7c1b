"""Conversions of 8-bit floats, in integer arithmetic that follows from their format."""

from __future__ import annotations

from ....core.dtypes import F32, F64, I32, U8, U64, FloatFormat
from ....dialects.common.scalar import DROPPED_BITS
from ....dialects.simd.builder import Value

_INFINITY = 0x7F800000


def widen(stored: Value, format: FloatFormat) -> Value:
    bits = stored.convert("zext", I32)
    magnitude = bits & 0x7F
    placed = magnitude << format.shift
    normal = (magnitude < format.overflow).select(placed + format.rebias, placed | _INFINITY)
    subnormal = (magnitude.convert("sitofp", F32) * format.smallest_subnormal).view(I32)
    is_subnormal = magnitude < 1 << format.mantissa_bits
    return (is_subnormal.select(subnormal, normal) | (bits ^ magnitude) << 24).view(F32)


def narrow(x: Value, format: FloatFormat) -> Value:
    """To the nearest, and ties to even. A NaN keeps what fits of its payload."""
    bits, shift = x.view(I32) & 0x7FFFFFFF, format.shift
    to_even = bits - format.rebias + ((1 << shift - 1) - 1) + (bits >> shift & 1)
    normal = x.builder.binary("min", to_even >> shift, format.overflow)
    # The last place of this sum is worth one subnormal step.
    rounded = (bits.view(F32) + format.smallest_subnormal * 2**23).view(I32) & 0x7F
    number = (bits < format.rebias + (1 << 23)).select(rounded, normal)
    payload = x.builder.binary("max", bits >> shift & (1 << format.mantissa_bits) - 1, 1)
    magnitude = (bits > _INFINITY).select(payload | format.overflow, number)
    return (magnitude | x.view(I32) >> 24 & 0x80).convert("trunc", U8)


def round_to_odd(x: Value) -> Value:
    """As ``scalar.round_to_odd``."""
    bits = x.view(U64)
    return ((bits | (bits & DROPPED_BITS) + DROPPED_BITS) & ~DROPPED_BITS).view(F64)
