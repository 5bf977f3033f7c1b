"""Operators that combine the elements along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ....core.dtypes import F64, is_float
from ....core.index import product
from ....dialects.common.scalar import identity
from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import flip, pad_axis
from ....dialects.nn.helpers.functions import rounded_once
from ....dialects.nn.helpers.indexing import arg_extreme
from ....dialects.nn.helpers.transcendental import cumulative_log_sum_exp, log_sum_exp
from ..operands import Integers, axes_of, axis_of, integer
from ..rules import RuleTable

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


_reduction("ReduceSum")(lambda x, axes: x.reduce("add", axes))
_reduction("ReduceProd")(lambda x, axes: x.reduce("mul", axes))
_reduction("ReduceMax")(lambda x, axes: x.reduce("max", axes))
_reduction("ReduceMin")(lambda x, axes: x.reduce("min", axes))


def _real(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) else x.astype(F64)


@_reduction("ReduceMean")
@rounded_once
def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Of integers, it is an integer."""
    return x.reduce("add", axes) / product(x.shape[axis] for axis in axes) if axes else x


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
def log_sum_of_exponentials(x: Tensor, axes: Sequence[int]) -> Tensor:
    return log_sum_exp(_real(x), axes).astype(x.dtype)


def _arg_extreme(
    kind: str, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Tensor:
    return arg_extreme(kind, x, axis_of(axis, x.rank), keepdims=keepdims, last=select_last_index)


@rounded_once
def _cumulative(x: Tensor, axis: Tensor, *, kind: str, exclusive: int, reverse: int) -> Tensor:
    number, neutral = axis_of(integer(axis, "axis"), x.rank), identity(kind, x.dtype).item()
    x = flip(x, number) if reverse else x
    if exclusive:
        x = pad_axis(x, number, 1, 0, neutral).narrow(number, 0, x.shape[number])
    x = x.emit(ScanOp, x.shape, kind=kind, axis=number)
    return flip(x, number) if reverse else x


rule("ArgMax")(partial(_arg_extreme, "max"))
rule("ArgMin")(partial(_arg_extreme, "min"))
rule("CumSum")(partial(_cumulative, kind="add"))
rule("CumProd")(partial(_cumulative, kind="mul"))


@rule("LogCumSumExp")
def log_cumulative_sum_exp(x: Tensor, *, axis: int) -> Tensor:
    return cumulative_log_sum_exp(x, axis_of(axis, x.rank))
