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
from xdsl.ir import Operation

from ...core.dtypes import BOOL, F32, F64, I32, I64, DType, is_float
from ...core.index import Expr, Index, ceildiv, estimate, is_nonnegative
from ...core.shapes import concrete
from ...dialects import nn
from ...dialects.common.arrays import INLINE_ELEMENTS
from ...dialects.interpreter.core import Interpreter
from ...dialects.interpreter.known import evaluate
from ...dialects.interpreter.nn import RULES

_LARGE = 1 << 12
_EXACT_IN_FLOAT32 = 1 << 24
_MOVES = (nn.ReshapeOp, nn.BroadcastOp, nn.SliceOp, nn.ConcatOp)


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


class ShapeEvaluator:
    """An ``evaluate`` for ``KnownValues`` that adds what it assumes to the guards of ``graph``."""

    def __init__(self, graph: nn.Graph) -> None:
        self.graph = graph

    def __call__(
        self, op: Operation, operands: Sequence[np.ndarray]
    ) -> Sequence[np.ndarray | None]:
        if all(x.dtype != object for x in operands):
            return evaluate(op, operands)
        if not isinstance(op, nn.ValueOp) or max(x.size for x in operands) > INLINE_ELEMENTS:
            return [None] * len(op.results)
        if is_float(op.dtype) and isinstance(op, _MOVES):
            return Interpreter(RULES, {}).op(op, [x.astype(object) for x in operands])
        columns = [x.reshape(-1).tolist() for x in operands]
        is_real = is_float(op.dtype) or any(isinstance(x, _Ratio) for c in columns for x in c)
        if not is_real and (proven := evaluate(op, operands))[0] is not None:
            return proven
        if not isinstance(op, nn.ElementwiseOp):
            return [None]
        function = self._on_reals if is_real else self._on_integers
        results = [function(op.function_name, op.dtype, *row) for row in zip(*columns, strict=True)]
        if any(result is None for result in results):
            return [None]
        is_symbolic = any(isinstance(result, Expr | _Ratio) for result in results)
        return [np.array(results, object if is_symbolic else op.dtype).reshape(concrete(op.shape))]

    def _is_nonnegative(self, e: Index) -> bool:
        holds = estimate(e, _LARGE) >= 0
        self.graph.assume(e if holds else -e - 1)
        return holds

    def _is_zero(self, e: Index) -> bool:
        if estimate(e, _LARGE) == 0:
            return self.graph.unify(e, 0) is not None
        if not is_nonnegative(e - 1) and not is_nonnegative(-e - 1):
            self.graph.assume(e * e - 1)
        return False

    def _truncated(self, dividend: Index, divisor: Index) -> Index | None:
        if divisor == 0 or not self._is_nonnegative(divisor - 1):
            return None
        return dividend // divisor if self._is_nonnegative(dividend) else -(-dividend // divisor)

    def _on_integers(self, function: str, dtype: DType, a: Any, b: Any = 0, *_: Any) -> Any:
        match function:
            case "eq":
                return self._is_zero(a - b)
            case "lt" | "le":
                return self._is_nonnegative(b - a - (function == "lt"))
            case "cast" if dtype == BOOL:
                return not self._is_zero(a)
            case "div" | "rem" if (quotient := self._truncated(a, b)) is not None:
                return quotient if function == "div" else a - quotient * b
        return None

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
