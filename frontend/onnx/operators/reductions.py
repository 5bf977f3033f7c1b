"""Operators that combine the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import flip, pad_axis, positions
from ....dialects.nn.sequential import prefixes
from ....dialects.scalar import identity
from ....dialects.syntax import require
from ....runtime.dtypes import F64, is_float
from ..operands import Integers, axes_of, axis_of, integer
from ..rules import RuleTable, rounded_once
from .arithmetic import is_nan, where
from .transcendental import log1p

rule = RuleTable()

Formula = Callable[[Tensor, Sequence[int]], Tensor]
"""Reduces a tensor over axes, and drops them."""


def _reduction(name: str) -> Callable[[Formula], Formula]:
    """Makes a rule of a formula, with the inputs and attributes that all reductions have."""

    def add(formula: Formula) -> Formula:
        @rule(name)
        def reduce(
            x: Tensor, axes: Integers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
        ) -> Tensor:
            reduced = [] if axes is None else axes_of(axes, x.rank)
            reduced = reduced if reduced or noop_with_empty_axes else range(x.rank)
            result = formula(x, reduced)
            with_ones = [1 if axis in reduced else extent for axis, extent in enumerate(x.shape)]
            return result.reshape(with_ones) if keepdims else result

        return formula

    return add


def _plain(kind: str) -> Formula:
    return lambda x, axes: x.reduce(kind, axes)


_reduction("ReduceSum")(_plain("add"))
_reduction("ReduceProd")(_plain("mul"))
_reduction("ReduceMax")(_plain("max"))
_reduction("ReduceMin")(_plain("min"))


def _real(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) else x.astype(F64)


@_reduction("ReduceMean")
@rounded_once
def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.mean(axes) if axes else x


@_reduction("ReduceL1")
def l1_norm(x: Tensor, axes: Sequence[int]) -> Tensor:
    return abs(x).reduce("add", axes)


@_reduction("ReduceSumSquare")
@rounded_once
def sum_of_squares(x: Tensor, axes: Sequence[int]) -> Tensor:
    return (x * x).reduce("add", axes)


@_reduction("ReduceL2")
@rounded_once
def l2_norm(x: Tensor, axes: Sequence[int]) -> Tensor:
    return sum_of_squares(_real(x), axes).apply("sqrt")


@_reduction("ReduceLogSum")
@rounded_once
def log_sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _real(x).reduce("add", axes).apply("log")


@_reduction("ReduceLogSumExp")
@rounded_once
def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = _real(x).reduce("max", axes, keepdims=True)
    shift = where(abs(peak) < math.inf, peak, 0)  # Taking inf from itself would give NaN.
    total = log_sum((_real(x) - shift).apply("exp"), axes)
    return total + shift.reshape(total.shape)


def _arg_extreme(kind: str, x: Tensor, axis: int, keepdims: int, last: int) -> Tensor:
    """As in NumPy, a NaN wins."""
    axis = axis_of(axis, x.rank)
    require(x.shape[axis] != 0, f"axis {axis} is empty")
    wins = x.apply("eq", x.reduce(kind, [axis], keepdims=True))
    wins = wins | is_nan(x) if is_float(x.dtype) else wins
    candidates = where(wins, positions(x.graph, x.shape, axis), 0 if last else x.shape[axis])
    return candidates.reduce("max" if last else "min", [axis], keepdims=bool(keepdims))


@rule("ArgMax")
def arg_max(x: Tensor, *, axis: int, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _arg_extreme("max", x, axis, keepdims, select_last_index)


@rule("ArgMin")
def arg_min(x: Tensor, *, axis: int, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _arg_extreme("min", x, axis, keepdims, select_last_index)


def _cumulative(kind: str) -> Callable[..., Tensor]:
    @rounded_once
    def accumulate(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
        number, neutral = axis_of(integer(axis, "axis"), x.rank), identity(kind, x.dtype).item()
        x = flip(x, number) if reverse else x
        if exclusive:
            x = pad_axis(x, number, 1, 0, neutral).narrow(number, 0, x.shape[number])
        x = x.emit(ScanOp, x.shape, kind=kind, axis=number)
        return flip(x, number) if reverse else x

    return accumulate


rule("CumSum")(_cumulative("add"))
rule("CumProd")(_cumulative("mul"))


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    larger = a.apply("max", b)
    return where(abs(larger) < math.inf, larger + log1p((-abs(a - b)).apply("exp")), larger)


@rule("LogCumSumExp")
@rounded_once
def log_cumulative_sum_exp(x: Tensor, *, axis: int) -> Tensor:
    return prefixes(x, axis_of(axis, x.rank), -math.inf, _log_add_exp, log_sum_exp)
