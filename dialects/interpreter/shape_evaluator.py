"""Evaluates shape arithmetic: operations on small object arrays of index expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ...core.dtypes import BOOL, I32, I64, DType, is_float
from ...core.index import Index, floordiv, free_names, is_nonnegative, maximum, minimum, mod
from ...core.shapes import concrete, estimated_size
from .. import nn
from ..common.arrays import INLINE_ELEMENTS
from .core import Interpreter
from .nn import RULES
from .te import RULES as EXPRESSION_RULES

_CONSTANTS = Interpreter(RULES | EXPRESSION_RULES, {})
MOVES = nn.ReshapeOp | nn.TransposeOp | nn.BroadcastOp | nn.SliceOp | nn.ConcatOp | nn.GatherOp

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "select": lambda condition, a, b: None if free_names(condition) else a if condition else b,
    "neg": operator.neg,
    "abs": lambda a: maximum(a, -a),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": maximum,
    "min": minimum,
}


class ShapeEvaluator:
    """Gives what holds for every value of the symbolic dimensions, and None for the rest.

    A subclass may decide more comparisons, or allow other elements.
    """

    def __call__(
        self, op: Operation, operands: Sequence[np.ndarray]
    ) -> Sequence[np.ndarray | None]:
        """The results of ``op`` on known operands. One without symbols has its own dtype."""
        if isinstance(op, nn.ExtentsOp):
            return [_as_result(op, op.values.data)]
        if all(x.dtype != object for x in operands):
            return _CONSTANTS.op(op, operands)
        if not (isinstance(op, nn.ValueOp) and self.holds_symbols(op.dtype)):
            return [None] * len(op.results)
        if max(estimated_size(op.shape), *(x.size for x in operands)) > INLINE_ELEMENTS:
            return [None]
        return [_as_result(op, self.elements(op, operands))]

    def elements(self, op: nn.ValueOp, operands: Sequence[np.ndarray]) -> list[Any]:
        """Those of the result in row-major order, with None for each that is not known."""
        if isinstance(op, nn.ElementwiseOp):
            rows = zip(*map(flat, operands), strict=True)
            return [self.apply(op.function_name, op.dtype, *row) for row in rows]
        if isinstance(op, nn.ReduceOp) and not is_float(op.dtype):
            combine = np.frompyfunc(partial(self.apply, op.kind.data, op.dtype), 2, 1)
            reduced = operands[0]
            for axis in reversed(op.axes.ints):
                reduced = np.asarray(combine.reduce(reduced, axis), object)
            return flat(reduced)
        indices = operands[1:] if isinstance(op, nn.GatherOp) else []
        if isinstance(op, MOVES) and not any(free_names(*flat(x)) for x in indices):
            data = [x.astype(object) for x in operands[: len(operands) - len(indices)]]
            return flat(_CONSTANTS.op(op, [*data, *(x.astype(I64) for x in indices)])[0])
        return [None] * estimated_size(op.shape)

    def apply(self, function: str, dtype: DType, *operands: Any) -> Any:
        """One element of an elementwise operation whose result has ``dtype``."""
        match function, operands:
            case "cast", (a,):
                return a if dtype in (I32, I64) else None
            case "eq", (a, b):
                return self.is_zero(a - b)
            case "lt" | "le", (a, b):
                return self.is_nonnegative(b - a - (function == "lt"))
            case "div" | "rem", (a, b) if b != 0 and is_nonnegative(a) and is_nonnegative(b):
                # Only then does truncation agree with rounding down.
                return floordiv(a, b) if function == "div" else mod(a, b)
        return _ARITHMETIC[function](*operands) if function in _ARITHMETIC else None

    def holds_symbols(self, dtype: DType) -> bool:
        return dtype in (BOOL, I32, I64)

    def is_nonnegative(self, e: Index) -> bool | None:
        return True if is_nonnegative(e) else False if is_nonnegative(-e - 1) else None

    def is_zero(self, e: Index) -> bool | None:
        is_other = is_nonnegative(e - 1) or is_nonnegative(-e - 1)
        return True if e == 0 else False if is_other else None


evaluate = ShapeEvaluator()


def flat(array: np.ndarray) -> list[Any]:
    return array.reshape(-1).tolist()


def _as_result(op: nn.ValueOp, elements: Sequence[Any]) -> np.ndarray | None:
    if any(element is None for element in elements):
        return None
    if not all(isinstance(element, int | float) for element in elements):
        array = np.array(elements, object)
    elif is_float(op.dtype):
        array = np.array(elements, op.dtype)
    else:
        array = np.array([element % 2**64 for element in elements], np.uint64).astype(op.dtype)
    return array.reshape(concrete(op.shape))
