"""The elementwise functions that ``nn`` lacks, from those it has. Every front end uses them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import ml_dtypes
from xdsl.dialects.builtin import FloatAttr, f64

from ....core.dtypes import F32, F64, DType, is_float, working_type
from ..builder import Operand, Tensor, small_constant
from ..composites import GeluOp, LayerNormOp

P = ParamSpec("P")


def widened(x: Tensor) -> Tensor:
    """A narrow float as float32, and any other tensor as it is."""
    return x.astype(working_type(x.dtype))


def rounded_once(formula: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Runs a formula of several steps in float32 when its first input is a 16-bit float."""

    @wraps(formula)
    def rule(*inputs: Any, **attributes: Any) -> Tensor:
        wide: Any = [widened(x) if isinstance(x, Tensor) else x for x in inputs]
        return formula(*wide, **attributes).astype(inputs[0].dtype)

    return rule


def saturating_cast(x: Tensor, dtype: DType) -> Tensor:
    """To a float, where whatever is beyond the largest number becomes that number."""
    wide, largest = x.astype(F64 if x.dtype == F64 else F32), float(ml_dtypes.finfo(dtype).max)
    return clamp(wide, -largest, largest).astype(dtype)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return condition.graph.where(condition, a, b)


def clamp(x: Tensor, low: Operand | None, high: Operand | None = None) -> Tensor:
    x = x if low is None else x.apply("max", low)
    return x if high is None else x.apply("min", high)


def scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


def biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.astype(x.dtype)


def relu(x: Tensor) -> Tensor:
    return x.apply("max", 0)


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return x.emit(GeluOp, x.shape, approximate=approximate)


def standardised(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """A layer norm with no scale or shift."""
    return x.emit(LayerNormOp, x.shape, axes=axes, epsilon=FloatAttr(epsilon, f64))


def is_nan(x: Tensor) -> Tensor:
    return ~x.apply("eq", x)


def sign(x: Tensor) -> Tensor:
    flat = x * 0  # It keeps a zero's sign and NaN, and has no slope.
    not_positive = flat if x.dtype.kind == "u" else where(x < 0, -1, flat)
    return where(x > 0, 1, not_positive)


def floor_mod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder that has the sign of the divisor."""
    remainder = a.apply("rem", b)
    if a.dtype.kind == "u":
        return remainder
    if not is_float(b.dtype) and (divisor := small_constant(b)) is not None and (divisor > 0).all():
        return where(remainder < 0, remainder + b, remainder)  # On extents, this needs no guard.
    result = where((remainder < 0) ^ (b < 0), remainder + b, remainder)
    return where(remainder.apply("eq", 0), sign(b) * 0, result)


def integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, since floating point would lose the bits above 2**53."""
    bits = exponent.dtype.itemsize * 8 - (exponent.dtype.kind == "i")
    if (constant := small_constant(exponent)) is not None:
        bits = min(
            bits, max((abs(n) for n in constant.reshape(-1).tolist()), default=0).bit_length()
        )
    shape = base.graph.broadcast_shapes(base.shape, exponent.shape)
    result, square = base.graph.full(shape, 1, base.dtype), base
    for bit in range(bits):
        result = where((exponent & (1 << bit)).apply("eq", 0), result, result * square)
        square = square * square
    return where((exponent < 0) & ~abs(base).apply("eq", 1), 0, result)


def truncated(x: Tensor) -> Tensor:
    """Rounds towards zero."""
    return where(x < 0, x.apply("ceil"), x.apply("floor")) if is_float(x.dtype) else x
