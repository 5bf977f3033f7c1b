"""Evaluates the shape arithmetic that cannot be proven for every value of the symbolic dimensions.

Exporters compare extents, and scale them in floating point. The result here is the one for large
extents, under guards that send any other call to a specialisation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.dtypes import BOOL, F32, F64, I32, I64, DType, is_float
from ...core.index import Index, ceildiv, estimate
from ...dialects import nn
from ...dialects.common.types import dtype_of
from ...dialects.interpreter.shape_evaluator import ShapeEvaluator, evaluate

_LARGE = 1 << 12
_EXACT_IN_FLOAT32 = 1 << 24


@dataclass(frozen=True)
class _Ratio:
    """A float that depends on symbolic dimensions."""

    numerator: Index
    denominator: int

    @staticmethod
    def of(number: _Ratio | Index | float) -> _Ratio | None:
        if isinstance(number, float):
            return _Ratio(*number.as_integer_ratio()) if math.isfinite(number) else None
        return number if isinstance(number, _Ratio) else _Ratio(number, 1)

    @property
    def is_exact(self) -> bool:
        """Whether floating point holds it exactly, with bits to spare."""
        return 256 % self.denominator == 0


class GuardedEvaluator(ShapeEvaluator):
    """Adds what it assumes to the guards of ``graph``."""

    def __init__(self, graph: nn.Graph) -> None:
        self.graph = graph

    def holds_symbols(self, dtype: DType) -> bool:
        return is_float(dtype) or super().holds_symbols(dtype)

    def elements(self, op: nn.ValueOp, operands: Sequence[np.ndarray]) -> list[Any]:
        if not any(is_float(dtype_of(x)) for x in (op.result, *op.operands)):
            proven = evaluate.elements(op, operands)
            if all(x is not None for x in proven):
                return proven
        return super().elements(op, operands)

    def apply(self, function: str, dtype: DType, *operands: Any) -> Any:
        if is_float(dtype) or any(isinstance(x, _Ratio | float) for x in operands):
            return self._on_reals(function, dtype, *operands)
        match function, operands:
            case "cast", (a,) if dtype == BOOL:
                return not self.is_zero(a)
            case "div" | "rem", (a, b):
                quotient = self._truncated(a, b)
                return quotient if function == "div" or quotient is None else a - quotient * b
        return super().apply(function, dtype, *operands)

    def is_nonnegative(self, e: Index) -> bool:
        holds = estimate(e, _LARGE) >= 0
        self.graph.assume(e if holds else -e - 1)
        return holds

    def is_zero(self, e: Index) -> bool:
        if estimate(e, _LARGE) == 0:
            return self.graph.unify(e, 0) is not None
        if super().is_zero(e) is None:
            self.graph.assume(e * e - 1)
        return False

    def _truncated(self, dividend: Index, divisor: Index) -> Index | None:
        if divisor == 0 or not self.is_nonnegative(divisor - 1):
            return None
        return dividend // divisor if self.is_nonnegative(dividend) else -(-dividend // divisor)

    def _on_reals(self, function: str, dtype: DType, *operands: Any) -> Any:
        if dtype not in (F32, F64, I32, I64):
            return None
        if len(operands) == 1:
            x = _Ratio.of(operands[0])
            return x and self._convert(function, dtype, x)
        a, b = map(_Ratio.of, operands[:2])
        return self._combine(function, a, b) if a and b and a.is_exact and b.is_exact else None

    def _convert(self, function: str, dtype: DType, x: _Ratio) -> _Ratio | Index | None:
        """These suit an inexact quotient too, as its rounding never crosses an integer."""
        match function:
            case "floor":
                return _Ratio(x.numerator // x.denominator, 1)
            case "ceil":
                return _Ratio(ceildiv(x.numerator, x.denominator), 1)
            case "cast" if is_float(dtype):
                return self._in_range(x)
            case "cast":
                return self._truncated(x.numerator, x.denominator)
        return None

    def _combine(self, function: str, a: _Ratio, b: _Ratio) -> _Ratio | None:
        left, right = a.numerator * b.denominator, b.numerator * a.denominator
        match function:
            case "add" | "sub":
                total = left + right if function == "add" else left - right
                return self._in_range(_Ratio(total, a.denominator * b.denominator))
            case "mul":
                return self._in_range(
                    _Ratio(a.numerator * b.numerator, a.denominator * b.denominator)
                )
            case "div" if isinstance(right, int) and right > 0:
                return self._in_range(_Ratio(left, right))
        return None

    def _in_range(self, ratio: _Ratio) -> _Ratio | None:
        if abs(estimate(ratio.numerator, 1)) > _EXACT_IN_FLOAT32:
            return None
        self.graph.assume(_EXACT_IN_FLOAT32 - ratio.numerator)
        self.graph.assume(_EXACT_IN_FLOAT32 + ratio.numerator)
        return ratio
