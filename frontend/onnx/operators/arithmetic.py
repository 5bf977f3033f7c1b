"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ....dialects.nn import BitcastOp, Tensor
from ....dialects.nn.builder import Operand
from ....dialects.syntax import require
from ....runtime.dtypes import F64, is_float, is_integer, working_type
from ..operands import require_choice, scalar, small_constant
from ..rules import RuleTable, rounded_once
from ..tensors import element_type

rule = RuleTable()

_PRIMITIVES = {
    "Abs": "abs",
    "Add": "add",
    "And": "and",
    "BitwiseAnd": "and",
    "BitwiseNot": "not",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "Ceil": "ceil",
    "Cos": "cos",
    "Div": "div",
    "Equal": "eq",
    "Exp": "exp",
    "Floor": "floor",
    "Less": "lt",
    "LessOrEqual": "le",
    "Log": "log",
    "Mul": "mul",
    "Neg": "neg",
    "Not": "not",
    "Or": "or",
    "Round": "round",
    "Sin": "sin",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tanh": "tanh",
    "Xor": "xor",
}


def _primitive(function: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(function, *others)


def _variadic(function: str) -> Callable[..., Tensor]:
    return lambda *inputs: reduce(_primitive(function), inputs)


for _name, _function in _PRIMITIVES.items():
    rule(_name)(_primitive(_function))
rule("Max")(_variadic("max"))
rule("Min")(_variadic("min"))
rule("Sum")(rounded_once(_variadic("add")))


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return condition.graph.where(condition, a, b)


rule("Where")(where)


@rule("Mean")
@rounded_once
def mean(*inputs: Tensor) -> Tensor:
    return reduce(Tensor.__add__, inputs) / len(inputs)


@rule("Greater")
def greater(a: Tensor, b: Tensor) -> Tensor:
    return a > b


@rule("GreaterOrEqual")
def greater_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return a >= b


@rule("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@rule("Erf")
def erf(x: Tensor) -> Tensor:
    return x.astype(x.dtype if is_float(x.dtype) else F64).apply("erf").astype(x.dtype)


@rule("Sign")
def sign(x: Tensor) -> Tensor:
    flat = x * 0  # It keeps a zero's sign and NaN, and has no slope.
    not_positive = flat if x.dtype.kind == "u" else where(x < 0, -1, flat)
    return where(x > 0, 1, not_positive)


@rule("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return ~x.apply("eq", x)


@rule("IsInf")
def is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    negative = x.apply("eq", -math.inf) & bool(detect_negative)
    return negative | (x.apply("eq", math.inf) & bool(detect_positive))


@rule("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    """The remainder has the sign of the divisor or, with ``fmod``, of the dividend."""
    remainder = a.apply("rem", b)
    if fmod or a.dtype.kind == "u":
        return remainder
    if is_integer(b.dtype) and (divisor := small_constant(b)) is not None and (divisor > 0).all():
        return where(remainder < 0, remainder + b, remainder)  # On extents, this needs no guard.
    result = where((remainder < 0) ^ (b < 0), remainder + b, remainder)
    return where(remainder.apply("eq", 0), sign(b) * 0, result)


@rule("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype == exponent.dtype and is_float(base.dtype):
        return base.apply("pow", exponent)
    constant = small_constant(exponent)
    if is_integer(base.dtype) and is_integer(exponent.dtype):
        return _integer_power(base, exponent, constant)
    wide = working_type(base.dtype)
    is_exact = np.can_cast(exponent.dtype, wide) or (
        constant is not None and (constant.astype(wide) == constant).all()
    )
    wide = wide if is_float(wide) and is_exact else F64
    return base.astype(wide).apply("pow", exponent.astype(wide)).astype(base.dtype)


def _integer_power(base: Tensor, exponent: Tensor, constant: np.ndarray | None) -> Tensor:
    """By squaring, since floating point would lose the bits above 2**53."""
    bits = exponent.dtype.itemsize * 8 - (exponent.dtype.kind == "i")
    if constant is not None:
        bits = min(
            bits, max((abs(n) for n in constant.reshape(-1).tolist()), default=0).bit_length()
        )
    shape = base.graph.broadcast_shapes(base.shape, exponent.shape)
    result, square = base.graph.full(shape, 1, base.dtype), base
    for bit in range(bits):
        result = where((exponent & (1 << bit)).apply("eq", 0), result, result * square)
        square = square * square
    return where((exponent < 0) & ~abs(base).apply("eq", 1), 0, result)


@rule("BitShift")
def bit_shift(x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    require_choice("direction", direction, ("LEFT", "RIGHT"))
    bits = x.dtype.itemsize * 8
    unsigned = np.dtype(f"uint{bits}")
    # A shift by the whole width or more has the factor 0, and dividing by that gives 0 too.
    factors = x.graph.constant(np.array([*(1 << n for n in range(bits)), 0], unsigned))
    factor = factors.gather(0, amount.astype(unsigned).apply("min", bits))
    if direction == "LEFT":
        return (x.astype(unsigned) * factor).astype(x.dtype)
    if x.dtype == unsigned:
        return x / factor
    signs = -(x < 0).astype(x.dtype)
    return ((x ^ signs).astype(unsigned) / factor).astype(x.dtype) ^ signs


@rule("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    for function, bound in (("max", min), ("min", max)):
        if bound is not None:
            x = x.apply(function, scalar(bound, "a bound") if isinstance(bound, Tensor) else bound)
    return x


# These attributes concern only floats of 8 bits or fewer.
@rule("Cast", since=6, ignores=("saturate", "round_mode"))
def cast(x: Tensor, *, to: int) -> Tensor:
    return x.astype(element_type(to))


@rule("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    require(dtype.itemsize == x.dtype.itemsize, f"{x.dtype} and {dtype} differ in width")
    if dtype != x.dtype and (is_float(dtype) or is_float(x.dtype)):
        return x.graph.emit(BitcastOp, [x], x.shape, dtype)
    return x.astype(dtype)


@rule("CastLike", ignores=("saturate", "round_mode"))
def cast_like(x: Tensor, like: Tensor) -> Tensor:
    return x.astype(like.dtype)
