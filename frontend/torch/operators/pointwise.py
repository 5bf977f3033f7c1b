"""Functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ....dialects.nn import GeluOp, Tensor
from ....dialects.nn.builder import Operand
from ....dialects.syntax import require
from ....runtime.dtypes import BF16, BOOL, F16, F32, I32, I64, DType, is_float
from ..rules import Context, RuleTable, tensor_of

rule = RuleTable()


def _function(name: str) -> Callable[..., Tensor]:
    return lambda *xs: next(x for x in xs if isinstance(x, Tensor)).graph.apply(name, *xs)


for _name in ("abs", "neg", "sqrt", "exp", "log", "tanh", "erf", "sin", "cos"):
    rule.pointwise(_name)(_function(_name))
for _name in ("floor", "ceil", "round"):
    rule.pointwise(_name)(lambda x, name=_name: x.apply(name) if is_float(x.dtype) else x)
rule.pointwise("mul.Tensor", "mul.Scalar")(_function("mul"))
rule.pointwise("div.Tensor", "div.Scalar")(_function("div"))
rule.pointwise("maximum")(_function("max"))
rule.pointwise("minimum")(_function("min"))
for _name in ("and", "or", "xor"):
    rule.pointwise(f"bitwise_{_name}.Tensor", f"bitwise_{_name}.Scalar")(_function(_name))
rule("bitwise_not")(_function("not"))


def scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


@rule.pointwise("add.Tensor", "add.Scalar")
def add(a: Tensor, b: Operand, alpha: Operand) -> Tensor:
    return a + scaled(b, alpha)


@rule.pointwise("sub.Tensor", "sub.Scalar")
def sub(a: Tensor, b: Operand, alpha: Operand) -> Tensor:
    return a - scaled(b, alpha)


@rule.pointwise("reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@rule.pointwise("rsqrt")
def rsqrt(x: Tensor) -> Tensor:
    return 1 / x.apply("sqrt")


@rule.pointwise("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(x: Any, exponent: Any) -> Tensor:
    if exponent in (1, 2, 3):
        return math.prod([x] * (int(exponent) - 1), start=x)
    tensor = x if isinstance(x, Tensor) else exponent
    require(is_float(tensor.dtype), "a power of integers is not supported")
    if exponent in (0.5, -0.5):
        return x.apply("sqrt") if exponent > 0 else rsqrt(x)
    return tensor.graph.apply("pow", x, exponent)


@rule.pointwise("relu")
def relu(x: Tensor) -> Tensor:
    return x.apply("max", 0)


@rule.pointwise("threshold_backward")
def threshold_backward(g: Tensor, x: Tensor, threshold: Operand) -> Tensor:
    return (x <= threshold).select(0, g)


@rule.pointwise("sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + (-x).apply("exp"))


@rule.pointwise("silu")
def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


@rule.pointwise("gelu")
def gelu(x: Tensor, approximate: str) -> Tensor:
    return x.emit(GeluOp, x.shape, approximate=approximate)


@rule.pointwise("native_dropout_backward")
def masked_scale(x: Tensor, mask: Tensor, scale: Operand) -> Tensor:
    return x * (mask * scale)


@rule("where.self")
def where(condition: Tensor, a: Tensor, b: Tensor, *, node: Context) -> Tensor:
    return condition.astype(BOOL).select(a.astype(node.dtype), b.astype(node.dtype))


def _category(dtype: DType) -> int:
    return 2 if is_float(dtype) else int(dtype != BOOL)


def _common_type(a: Tensor, b: Any) -> DType:
    """A number, or a tensor of rank 0 beside a larger one, counts only by its category."""
    if not isinstance(b, Tensor):
        own = F32 if isinstance(b, float) else BOOL if isinstance(b, bool) else I64
        return own if _category(own) > _category(a.dtype) else a.dtype
    x, y = sorted((a, b), key=lambda t: (_category(t.dtype), t.rank > 0, t.dtype.itemsize))
    if _category(x.dtype) != _category(y.dtype) or (x.rank > 0) != (y.rank > 0):
        return y.dtype
    if {x.dtype, y.dtype} == {F16, BF16}:
        return F32
    return y.dtype if is_float(y.dtype) else (x.dtype.type(0) + y.dtype.type(0)).dtype


def _comparison(name: str, compare: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"{name}.Tensor", f"{name}.Scalar")
    def compared(a: Tensor, b: Any) -> Tensor:
        dtype = _common_type(a, b)
        return compare(*(tensor_of(a.graph, x, I32 if dtype == BOOL else dtype) for x in (a, b)))


_comparison("eq", lambda a, b: a.apply("eq", b))
_comparison("ne", lambda a, b: ~a.apply("eq", b))
_comparison("lt", lambda a, b: a < b)
_comparison("le", lambda a, b: a <= b)
_comparison("gt", lambda a, b: a > b)
_comparison("ge", lambda a, b: a >= b)
