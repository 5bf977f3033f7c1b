"""The elements of a shape of which only a part depends on data.

In ``concat(batch, longest + 1)`` the first is still ``batch``. Each unknown number is a
*placeholder*: a name that, unlike a symbol, may stand for a negative number.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...core.dtypes import BOOL, I32, I64
from ...core.index import Index, as_atom, free_names, product, substitute, symbol
from ...core.shapes import concrete
from ...dialects import nn
from ...dialects.common.arrays import INLINE_ELEMENTS
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.interpreter import KnownValues
from ...dialects.interpreter.core import Interpreter
from ...dialects.interpreter.known import MOVES, SYMBOLIC, names_used
from ...dialects.interpreter.nn import RULES

_MARK = "?"
_DEEPEST = 24
_FOR_ANY_SIGN = ("add", "sub", "mul", "neg", "cast")


def is_unknown(number: Index) -> bool:
    return any(name.startswith(_MARK) for name in free_names(number))


class PartialValues:
    def __init__(self, known: KnownValues) -> None:
        self._known = known
        self._arrays: dict[SSAValue, np.ndarray] = {}
        self._learnt: dict[str, Index] = {}
        self._numbers = count()

    def get(self, value: SSAValue) -> list[Index]:
        """The elements of an integer tensor with a fixed shape."""
        numbers = self._array(value, 0).reshape(-1).tolist()
        return [substitute(number, self._learnt) for number in numbers]

    def learn(self, number: Index, extent: Index) -> None:
        """Records that a number from ``get`` has been measured."""
        if atom := as_atom(number):
            self._learnt[atom.text] = extent

    def _array(self, value: SSAValue, depth: int) -> np.ndarray:
        if value not in self._arrays:
            known = self._known.get(value)
            numbers = self._compute(value, depth) if known is None else known.reshape(-1).tolist()
            shape = concrete(shape_of(value))
            self._arrays[value] = np.array(
                [self._placeholder() if x is None else x for x in numbers], object
            ).reshape(shape)
        return self._arrays[value]

    def _placeholder(self) -> Index:
        return symbol(f"{_MARK}{next(self._numbers)}")

    def _compute(self, value: SSAValue, depth: int) -> Sequence[Index | None]:
        op, nothing = value.owner, [None] * int(np.prod(concrete(shape_of(value))))
        if not isinstance(op, (*MOVES, nn.ElementwiseOp)) or depth == _DEEPEST:
            return nothing
        if not all(map(is_shape_like, op.operands)) or names_used(op):
            return nothing
        operands = [self._array(x, depth + 1) for x in op.operands]
        if isinstance(op, nn.ElementwiseOp):
            rows = zip(*(x.reshape(-1).tolist() for x in operands), strict=True)
            return [_apply(op, row) for row in rows]
        if isinstance(op, nn.GatherOp):
            if any(free_names(*x.reshape(-1).tolist()) for x in operands[1:]):
                return nothing
            operands[1:] = [x.astype(I64) for x in operands[1:]]
        return Interpreter(RULES, {}).op(op, operands)[0].reshape(-1).tolist()


def is_shape_like(value: SSAValue) -> bool:
    size = product(shape_of(value))
    return dtype_of(value) in (BOOL, I32, I64) and isinstance(size, int) and size <= INLINE_ELEMENTS


def _apply(op: nn.ElementwiseOp, row: Sequence[Any]) -> Index | None:
    function = op.function_name
    if function == "select":
        return None if free_names(row[0]) else row[1 if row[0] else 2]
    if function not in SYMBOLIC or (function == "cast" and op.dtype not in (I32, I64)):
        return None
    is_safe = function in _FOR_ANY_SIGN or not any(map(is_unknown, row))
    return SYMBOLIC[function](*row) if is_safe else None
