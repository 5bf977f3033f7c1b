"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
from functools import partial, reduce

import numpy as np

from ....core.dtypes import F64, DType, is_float, is_float8, is_integer, working_type
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.builder import small_constant
from ....dialects.nn.helpers import transcendental
from ....dialects.nn.helpers.functions import (
    clamp,
    floor_mod,
    integer_power,
    is_nan,
    rounded_once,
    saturating_cast,
    sign,
    where,
)
from ..operands import require_choice, scalar
from ..rules import RuleTable
from ..tensors import element_type

rule = RuleTable()

_PRIMITIVES = {
    "BitwiseAnd": "and",
    "BitwiseNot": "not",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
}
"""Those that have another name in ``nn``."""


def _primitive(function: str, x: Tensor, *others: Tensor) -> Tensor:
    return x.apply(function, *others)


def _variadic(function: str, *inputs: Tensor) -> Tensor:
    return reduce(partial(_primitive, function), inputs)


for _name, _function in _PRIMITIVES.items():
    rule(_name)(partial(_primitive, _function))
for _name in ("Add", "Sub", "Mul", "Div", "Neg", "Abs", "And", "Or", "Xor", "Not"):
    rule(_name)(partial(_primitive, _name.lower()))
for _name in ("Ceil", "Floor", "Round", "Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh"):
    rule(_name)(partial(_primitive, _name.lower()))
for _formula in transcendental.ELEMENTARY:
    rule(_formula.__name__.capitalize())(_formula)
rule("Max")(partial(_variadic, "max"))
rule("Min")(partial(_variadic, "min"))
rule("Sum")(rounded_once(partial(_variadic, "add")))
rule("Greater")(Tensor.__gt__)
rule("GreaterOrEqual")(Tensor.__ge__)
rule("Reciprocal")(lambda x: 1 / x)
rule("Where")(where)


@rule("Mean")
@rounded_once
def mean(*inputs: Tensor) -> Tensor:
    return reduce(Tensor.__add__, inputs) / len(inputs)


@rule("Erf")
def erf(x: Tensor) -> Tensor:
    return x.astype(x.dtype if is_float(x.dtype) else F64).apply("erf").astype(x.dtype)


rule("Sign")(sign)


rule("IsNaN")(is_nan)


@rule("IsInf")
def is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    negative = x.apply("eq", -math.inf) & bool(detect_negative)
    return negative | (x.apply("eq", math.inf) & bool(detect_positive))


@rule("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    """The remainder has the sign of the divisor or, with ``fmod``, of the dividend."""
    return a.apply("rem", b) if fmod else floor_mod(a, b)


@rule("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype == exponent.dtype and is_float(base.dtype):
        return base.apply("pow", exponent)
    if is_integer(base.dtype) and is_integer(exponent.dtype):
        return integer_power(base, exponent)
    wide, constant = working_type(base.dtype), small_constant(exponent)
    is_exact = np.can_cast(exponent.dtype, wide) or (
        constant is not None and (constant.astype(wide) == constant).all()
    )
    wide = wide if is_float(wide) and is_exact else F64
    return base.astype(wide).apply("pow", exponent.astype(wide)).astype(base.dtype)


@rule("BitShift")
def bit_shift(x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    require_choice("direction", direction, ("LEFT", "RIGHT"))
    return x.apply("shl" if direction == "LEFT" else "shr", amount)


@rule("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    return clamp(x, *(scalar(n, "a bound") if isinstance(n, Tensor) else n for n in (min, max)))


def converted(x: Tensor, dtype: DType, saturate: int) -> Tensor:
    return saturating_cast(x, dtype) if saturate and is_float8(dtype) else x.astype(dtype)


# That attribute concerns only float8e8m0.
@rule("Cast", since=6, ignores=("round_mode",))
def cast(x: Tensor, *, to: int, saturate: int = 1) -> Tensor:
    return converted(x, element_type(to), saturate)


@rule("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    require(dtype.itemsize == x.dtype.itemsize, f"{x.dtype} and {dtype} differ in width")
    return x.view(dtype)


@rule("CastLike", ignores=("round_mode",))
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1) -> Tensor:
    return converted(x, like.dtype, saturate)
