"""What is known about a value before the model runs: its data, or expressions for its integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...core.index import free_names
from .. import nn, te
from ..common.syntax import property_indices
from ..common.types import shape_of
from ..nn.decomposition import is_decomposable
from .shape_evaluator import evaluate

Evaluator = Callable[[Operation, Sequence[np.ndarray]], Sequence[np.ndarray | None]]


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

    def assume(self, value: SSAValue, data: np.ndarray) -> None:
        self._known[value] = data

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
