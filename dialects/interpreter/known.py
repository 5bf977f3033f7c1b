"""What is known about a value before the model runs: its data, or expressions for its integers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...core.dtypes import BOOL, I32, I64
from ...core.index import Expr, Index, floordiv, free_names, is_nonnegative, maximum, minimum, mod
from ...core.shapes import concrete, is_static
from .. import nn, te
from ..common.arrays import INLINE_ELEMENTS
from ..common.syntax import property_indices
from ..common.types import dtype_of, shape_of
from ..nn.decomposition import is_decomposable
from .core import Interpreter
from .nn import RULES
from .te import RULES as EXPRESSION_RULES

Evaluator = Callable[[Operation, Sequence[np.ndarray]], Sequence[np.ndarray | None]]

_CONSTANTS = Interpreter(RULES | EXPRESSION_RULES, {})
MOVES = (nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp, nn.ConcatOp, nn.GatherOp)


def names_used(op: Operation) -> set[str]:
    """The symbolic dimensions in its types, its properties and its expression."""
    indices = [extent for value in (*op.operands, *op.results) for extent in shape_of(value)]
    indices += property_indices(op)
    return free_names(*indices) | (
        op.symbolic_dimensions if isinstance(op, te.ComputeOp) else set()
    )


def is_closed(op: Operation) -> bool:
    """Whether the interpreter can run ``op`` without knowing any symbolic dimension."""
    return (isinstance(op, nn.ValueOp | nn.InitOp) or is_decomposable(op)) and not names_used(op)


def constant_value(value: SSAValue) -> np.ndarray | None:
    """The data of ``value``, read-only, if it depends on constants alone."""
    known = KnownValues().get(value)
    return None if known is None or known.dtype == object else known


def splat_value(value: SSAValue) -> Any | None:
    """The number that fills ``value``, if it is a constant written as one number."""
    op = value.owner
    return op.value.data.read()[()] if isinstance(op, nn.ConstantOp) and op.is_splat else None


class KnownValues:
    """Evaluates values on demand, and remembers them.

    An integer tensor that depends on symbolic dimensions is an object array of ``Index``.
    """

    def __init__(self, evaluator: Evaluator | None = None) -> None:
        self._evaluate = evaluator or evaluate
        self._known: dict[SSAValue, np.ndarray | None] = {}

    def get(self, value: SSAValue) -> np.ndarray | None:
        pending = [value]
        while pending:
            op = pending[-1].owner
            if pending[-1] in self._known:
                pending.pop()
            elif (
                not isinstance(op, Operation)
                or not _may_be_known(op)
                or any(self._known.get(x, True) is None for x in op.operands)
            ):
                self._known[pending.pop()] = None
            elif missing := [x for x in op.operands if x not in self._known]:
                # Weights last, so that one is never read for an operation that has a variable.
                pending.append(min(missing, key=lambda x: isinstance(x.owner, nn.ConstantOp)))
            else:
                operands = [x for x in map(self._known.get, op.operands) if x is not None]
                self._known.update(zip(op.results, self._evaluate(op, operands), strict=True))
        return self._known[value]


def _may_be_known(op: Operation) -> bool:
    return isinstance(op, nn.ExtentsOp) or is_closed(op)


def evaluate(op: Operation, operands: Sequence[np.ndarray]) -> Sequence[np.ndarray | None]:
    """The results of ``op`` on known operands, which may be symbolic."""
    if isinstance(op, nn.ExtentsOp):
        return [_from_objects(op.values.data, op.result)]
    if all(x.dtype != object for x in operands):
        return _CONSTANTS.op(op, operands)
    result = op.results[0]
    if len(op.results) > 1 or dtype_of(result) not in (BOOL, I32, I64):
        return [None] * len(op.results)
    assert is_static(shape_of(result))
    if max(np.prod(concrete(shape_of(result))), *(x.size for x in operands)) > INLINE_ELEMENTS:
        return [None]
    if isinstance(op, MOVES):
        if isinstance(op, nn.GatherOp) and any(x.dtype == object for x in operands[1:]):
            return [None]
        return [_from_objects(_CONSTANTS.op(op, operands)[0].reshape(-1).tolist(), result)]
    if isinstance(op, nn.ReduceOp):
        ufunc = np.frompyfunc(SYMBOLIC[op.kind.data], 2, 1)
        reduced = operands[0]
        for axis in reversed(op.axes.ints):
            reduced = np.asarray(ufunc.reduce(reduced, axis), object)
        return [_from_objects(reduced.reshape(-1).tolist(), result)]
    if isinstance(op, nn.ElementwiseOp) and op.function_name in SYMBOLIC:
        if isinstance(op, nn.CastOp) and op.dtype == BOOL:
            return [None]
        columns = (x.reshape(-1).tolist() for x in operands)
        return [_from_objects(list(map(SYMBOLIC[op.function_name], *columns)), result)]
    return [None]


def _from_objects(elements: Sequence[Any], like: SSAValue) -> np.ndarray | None:
    if any(element is None for element in elements):
        return None
    symbolic = any(isinstance(element, Expr) for element in elements)
    array = np.array(elements, object)
    if not symbolic:
        array = np.array([element % 2**64 for element in elements], np.uint64).astype(
            dtype_of(like)
        )
    return array.reshape(concrete(shape_of(like)))


def _less_equal(a: Index, b: Index) -> bool | None:
    return True if is_nonnegative(b - a) else False if is_nonnegative(a - b - 1) else None


def _equal(a: Index, b: Index) -> bool | None:
    return True if a == b else False if False in (_less_equal(a, b), _less_equal(b, a)) else None


def _if_nonnegative(function: Callable[[Index, Index], Index]) -> Callable[..., Index | None]:
    """Truncating division is floor division only where neither operand is negative."""
    return lambda a, b: (
        function(a, b) if b != 0 and is_nonnegative(a) and is_nonnegative(b) else None
    )


SYMBOLIC: dict[str, Callable[..., Any]] = {
    "cast": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
    "neg": operator.neg,
    "abs": lambda a: maximum(a, -a),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _if_nonnegative(floordiv),
    "rem": _if_nonnegative(mod),
    "max": maximum,
    "min": minimum,
    "eq": _equal,
    "le": _less_equal,
    "lt": lambda a, b: _less_equal(a + 1, b),
}
