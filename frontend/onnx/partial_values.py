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

from ...core.dtypes import BOOL, I32, I64, DType
from ...core.index import Index, as_atom, free_names, product, substitute, symbol
from ...core.shapes import concrete
from ...dialects import nn
from ...dialects.common.arrays import INLINE_ELEMENTS
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.interpreter import KnownValues
from ...dialects.interpreter.known import names_used
from ...dialects.interpreter.shape_evaluator import MOVES, ShapeEvaluator, flat

_MARK = "?"
_DEEPEST = 24
_FOR_ANY_SIGN = ("add", "sub", "mul", "neg", "cast", "select")


def is_unknown(number: Index) -> bool:
    return any(name.startswith(_MARK) for name in free_names(number))


class _PlaceholderEvaluator(ShapeEvaluator):
    def apply(self, function: str, dtype: DType, *operands: Any) -> Any:
        is_safe = function in _FOR_ANY_SIGN or not any(map(is_unknown, operands))
        return super().apply(function, dtype, *operands) if is_safe else None


class PartialValues:
    def __init__(self, known: KnownValues) -> None:
        self._known = known
        self._arrays: dict[SSAValue, np.ndarray] = {}
        self._learnt: dict[str, Index] = {}
        self._numbers = count()

    def get(self, value: SSAValue) -> list[Index]:
        """The elements of an integer tensor with a fixed shape."""
        return [substitute(number, self._learnt) for number in flat(self._array(value, 0))]

    def learn(self, number: Index, extent: Index) -> None:
        """Records that a number from ``get`` has been measured."""
        if atom := as_atom(number):
            self._learnt[atom.text] = extent

    def _array(self, value: SSAValue, depth: int) -> np.ndarray:
        if value not in self._arrays:
            known = self._known.get(value)
            numbers = self._compute(value, depth) if known is None else flat(known)
            shape = concrete(shape_of(value))
            self._arrays[value] = np.array(
                [self._placeholder() if x is None else x for x in numbers], object
            ).reshape(shape)
        return self._arrays[value]

    def _placeholder(self) -> Index:
        return symbol(f"{_MARK}{next(self._numbers)}")

    def _compute(self, value: SSAValue, depth: int) -> Sequence[Index | None]:
        op, nothing = value.owner, [None] * int(np.prod(concrete(shape_of(value))))
        if not isinstance(op, MOVES | nn.ElementwiseOp) or depth == _DEEPEST:
            return nothing
        if not all(map(is_shape_like, op.operands)) or names_used(op):
            return nothing
        operands = [self._array(x, depth + 1) for x in op.operands]
        return _PlaceholderEvaluator().elements(op, operands)


def is_shape_like(value: SSAValue) -> bool:
    size = product(shape_of(value))
    return dtype_of(value) in (BOOL, I32, I64) and isinstance(size, int) and size <= INLINE_ELEMENTS
