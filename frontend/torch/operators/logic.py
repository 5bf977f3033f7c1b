"""Comparisons, truth values, and the operators that choose by them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.dtypes import BOOL, F32, I32, I64, DType, is_float, is_narrow_float
from ....dialects.nn import BitcastOp, Tensor
from ....dialects.nn.builder import Operand
from ....dialects.nn.helpers.functions import is_nan
from ..rules import Context, RuleTable, tensor_of

rule = RuleTable()


def _category(dtype: DType) -> int:
    return 2 if is_float(dtype) else int(dtype != BOOL)


def common_type(a: Tensor, b: Any) -> DType:
    """A number, or a tensor of rank 0 beside a larger one, counts only by its category."""
    if not isinstance(b, Tensor):
        own = F32 if isinstance(b, float) else BOOL if isinstance(b, bool) else I64
        return own if _category(own) > _category(a.dtype) else a.dtype
    x, y = sorted((a, b), key=lambda t: (_category(t.dtype), t.rank > 0, t.dtype.itemsize))
    if _category(x.dtype) != _category(y.dtype) or (x.rank > 0) != (y.rank > 0):
        return y.dtype
    if x.dtype != y.dtype and is_narrow_float(y.dtype):
        return F32
    return y.dtype if is_float(y.dtype) else (x.dtype.type(0) + y.dtype.type(0)).dtype


def _comparison(name: str, compare: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"{name}.Tensor", f"{name}.Scalar", f"prims::{name}")
    def compared(a: Any, b: Any, *, node: Context) -> Tensor:
        dtype = common_type(a, b) if isinstance(a, Tensor) else common_type(b, a)
        return compare(*(tensor_of(node.graph, x, I32 if dtype == BOOL else dtype) for x in (a, b)))


_comparison("eq", lambda a, b: a.apply("eq", b))
_comparison("ne", lambda a, b: ~a.apply("eq", b))
_comparison("lt", lambda a, b: a < b)
_comparison("le", lambda a, b: a <= b)
_comparison("gt", lambda a, b: a > b)
_comparison("ge", lambda a, b: a >= b)

rule("isnan")(is_nan)
rule("logical_not")(lambda x: ~x.astype(BOOL))
for _name in ("and", "or", "xor"):
    rule(f"logical_{_name}")(lambda a, b, name=_name: a.astype(BOOL).apply(name, b.astype(BOOL)))


@rule("prims::isfinite")
def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


@rule("signbit", "prims::signbit")
def sign_bit(x: Tensor) -> Tensor:
    """Only the bits tell the sign of a NaN."""
    if not is_float(x.dtype):
        return x.astype(I32 if x.dtype == BOOL else x.dtype) < 0
    return x.graph.emit(BitcastOp, [x], x.shape, np.dtype(f"i{x.dtype.itemsize}")) < 0


@rule("where.self", "prims::where")
def where(condition: Tensor, a: Operand, b: Operand, *, node: Context) -> Tensor:
    return condition.astype(BOOL).select(*(tensor_of(node.graph, x, node.dtype) for x in (a, b)))


@rule("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(x: Tensor, mask: Tensor, value: Operand, *, node: Context) -> Tensor:
    return where(mask, value, x, node=node)
