"""Operators that combine the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ....dialects.nn import Tensor
from ....dialects.scalar import identity
from ....dialects.syntax import require
from ....runtime.dtypes import F64, is_float
from ..axes import along, flip, insert_axis, pad_axis, positions
from ..operands import Integers, axes_of, axis_of, integer
from ..rules import RuleTable, rounded_once
from .arithmetic import is_nan, where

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


def _scan(kind: str, x: Tensor, axis_input: Tensor, exclusive: int, reverse: int) -> Tensor:
    axis = axis_of(integer(axis_input, "axis"), x.rank)
    extent, neutral = x.shape[axis], identity(kind, x.dtype).item()

    def shifted(x: Tensor, by: int) -> Tensor:
        return pad_axis(x, axis, by, 0, neutral).narrow(axis, 0, extent)

    x = flip(x, axis) if reverse else x
    x = shifted(x, 1) if exclusive else x
    if isinstance(extent, int):
        for doubling in range(max(extent - 1, 0).bit_length()):
            x = x.apply(kind, shifted(x, 2**doubling))
    else:  # The number of doublings is open too, so each result is a masked reduction.
        square = (*x.shape[: axis + 1], *x.shape[axis:])
        steps = x.graph.iota(extent)
        is_earlier = along(steps, axis + 1, square) <= along(steps, axis, square)
        x = where(is_earlier, insert_axis(x, axis), neutral).reduce(kind, [axis + 1])
    return flip(x, axis) if reverse else x


@rule("CumSum")
@rounded_once
def cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return _scan("add", x, axis, exclusive, reverse)


@rule("CumProd")
@rounded_once
def cumulative_product(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return _scan("mul", x, axis, exclusive, reverse)
