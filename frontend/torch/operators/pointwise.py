"""Functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ....core.dtypes import F64, is_float
from ....dialects.common.gamma import digamma
from ....dialects.nn import ConstantOp, Tensor
from ....dialects.nn.builder import Operand
from ....dialects.nn.helpers import transcendental
from ....dialects.nn.helpers.functions import (
    clamp,
    gelu,
    integer_power,
    is_nan,
    relu,
    scaled,
    truncated,
)
from ....dialects.nn.helpers.indexing import checked
from ....dialects.nn.helpers.transcendental import sigmoid
from ..rules import RuleTable, tensor_of

rule = RuleTable()


def _function(name: str) -> Callable[..., Tensor]:
    return lambda *xs: next(x for x in xs if isinstance(x, Tensor)).graph.apply(name, *xs)


def _with_prim(name: str, formula: Callable[..., Tensor]) -> None:
    """PyTorch's decompositions leave a prim of the same name."""
    rule.pointwise(name, f"prims::{name}")(formula)


for _name in ("abs", "neg", "sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "lgamma"):
    _with_prim(_name, _function(_name))
for _name in ("floor", "ceil", "round"):
    _with_prim(_name, lambda x, name=_name: x.apply(name) if is_float(x.dtype) else x)
for _formula in transcendental.ELEMENTARY:
    _with_prim(_formula.__name__, _formula)
_with_prim("maximum", _function("max"))
_with_prim("minimum", _function("min"))
_with_prim("exp2", lambda x: x.graph.apply("pow", 2, x))
_with_prim("digamma", digamma)
_with_prim("reciprocal", lambda x: 1 / x)
_with_prim("trunc", truncated)
rule.pointwise("prims::add")(_function("add"))
rule.pointwise("prims::sub")(_function("sub"))
rule.pointwise("mul.Tensor", "mul.Scalar", "prims::mul")(_function("mul"))
rule.pointwise("div.Tensor", "div.Scalar")(_function("div"))
rule.pointwise("sigmoid")(sigmoid)
rule.pointwise("relu")(relu)
rule.pointwise("gelu")(gelu)
rule.pointwise("clamp", "clamp.Tensor", "clamp_min", "clamp_min.Tensor")(clamp)
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    rule.pointwise(f"{_name}.Tensor", f"{_name}.Scalar", f"prims::{_name}")(_function(_name[8:]))
rule("bitwise_not", "prims::bitwise_not")(_function("not"))


def _binary(*operators: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """As ``rule.pointwise``, but the first two operands are tensors even if numbers were given."""

    def add(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @rule.pointwise(*operators)
        def on_tensors(a: Operand, b: Operand, *rest: Any) -> Tensor:
            like = next(x for x in (a, b) if isinstance(x, Tensor))
            return formula(*(tensor_of(like.graph, x, like.dtype) for x in (a, b)), *rest)

        return formula

    return add


_binary("atan2", "prims::atan2")(transcendental.atan2)
_binary("hypot", "prims::hypot")(transcendental.hypot)
_binary("prims::shift_left", "__lshift__.Tensor", "__lshift__.Scalar")(_function("shl"))
_binary("prims::shift_right_arithmetic", "__rshift__.Tensor", "__rshift__.Scalar")(_function("shr"))


def _divisor(b: Tensor) -> Tensor:
    """An integer 0 fails the call, where ``nn.div`` would give 0."""
    if is_float(b.dtype):
        return b
    if isinstance(op := b.value.owner, ConstantOp) and op.value.data.read().all():
        return b
    return b + checked(b.apply("eq", 0), 1).astype(b.dtype)


@_binary("prims::div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / _divisor(b)


@_binary("fmod.Tensor", "fmod.Scalar", "prims::fmod")
def fmod(a: Tensor, b: Tensor) -> Tensor:
    return a.apply("rem", _divisor(b))


def _is_against(rest: Tensor, b: Tensor) -> Tensor:
    return ~rest.apply("eq", 0) & ((rest < 0) ^ (b < 0))


@_binary("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor", "prims::remainder")
def remainder(a: Tensor, b: Tensor) -> Tensor:
    """It has the sign of the divisor, but a zero has the dividend's."""
    rest = fmod(a, b)
    return _is_against(rest, b).select(rest + b, rest)


@_binary("floor_divide", "floor_divide.Scalar")
def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """As in Python, where ``1 // 0.1`` is 9 although ``1 / 0.1`` rounds to 10."""
    rest = fmod(a, b)
    quotient = (a - rest) / b - _is_against(rest, b).astype(a.dtype)
    if not is_float(a.dtype):
        return quotient
    whole = quotient.apply("floor")
    whole = (quotient - whole > 0.5).select(whole + 1, whole)
    return b.apply("eq", 0).select(a / b, quotient.apply("eq", 0).select(a / b * 0, whole))


@_binary("div.Tensor_mode", "div.Scalar_mode")
def divide_and_round(a: Tensor, b: Tensor, mode: str | None) -> Tensor:
    if mode == "floor":
        return floor_divide(a, b)
    return truncated(divide(a, b)) if mode else a / b


@_binary("fmax", "prims::fmax")
def fmax(a: Tensor, b: Tensor) -> Tensor:
    return (is_nan(b) | (a > b)).select(a, b)


@_binary("fmin", "prims::fmin")
def fmin(a: Tensor, b: Tensor) -> Tensor:
    return (is_nan(b) | (a < b)).select(a, b)


def _logarithm(base: int, x: Tensor) -> Tensor:
    """A power of the base gives a whole number, since programs round it."""
    y = x.astype(F64).apply("log") / math.log(base)
    if x.dtype != F64:
        return y
    whole = y.apply("round")
    is_exact = x.graph.apply("pow", base, whole).apply("eq", x) & (abs(y - whole) < 1e-9)
    return is_exact.select(whole, y)


_with_prim("log2", partial(_logarithm, 2))
_with_prim("log10", partial(_logarithm, 10))


@rule.pointwise("sign", "prims::sign")
def sign(x: Tensor) -> Tensor:
    """NaN gives 0."""
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


@rule.pointwise("angle")
def angle(x: Tensor) -> Tensor:
    return is_nan(x).select(x, (x < 0).astype(x.dtype) * math.pi)


@rule.pointwise("hardshrink_backward", "softshrink_backward")
def shrink_backward(g: Tensor, x: Tensor, threshold: Operand) -> Tensor:
    return (abs(x) <= threshold).select(0, g)


@rule.pointwise("add.Tensor", "add.Scalar")
def add(a: Tensor, b: Operand, alpha: Operand) -> Tensor:
    return a + scaled(b, alpha)


@rule.pointwise("sub.Tensor", "sub.Scalar")
def sub(a: Tensor, b: Operand, alpha: Operand) -> Tensor:
    return a - scaled(b, alpha)


@rule.pointwise("rsqrt", "prims::rsqrt")
def rsqrt(x: Tensor) -> Tensor:
    return 1 / x.apply("sqrt")


@rule.pointwise("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar", "prims::pow")
def power(x: Any, exponent: Any) -> Tensor:
    tensor: Tensor = x if isinstance(x, Tensor) else exponent
    if exponent in (1, 2, 3):
        return math.prod([tensor] * (int(exponent) - 1), start=tensor)
    if not is_float(tensor.dtype):
        return integer_power(*(tensor_of(tensor.graph, y, tensor.dtype) for y in (x, exponent)))
    if exponent in (0.5, -0.5):
        return x.apply("sqrt") if exponent > 0 else rsqrt(x)
    return tensor.graph.apply("pow", x, exponent)


@rule.pointwise("threshold_backward")
def threshold_backward(g: Tensor, x: Tensor, threshold: Operand) -> Tensor:
    return (x <= threshold).select(0, g)


@rule.pointwise("silu")
def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


@rule.pointwise("native_dropout_backward")
def masked_scale(x: Tensor, mask: Tensor, scale: Operand) -> Tensor:
    return x * (mask * scale)
