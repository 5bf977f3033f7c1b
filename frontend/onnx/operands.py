"""Reads the operands that decide a shape, which must be known when the model is compiled."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...core.dtypes import I64, is_integer
from ...core.index import Index, free_names, is_nonnegative, product, substitute, symbol
from ...core.shapes import format_shape
from ...dialects.common.syntax import require
from ...dialects.nn import Graph, Tensor
from ...errors import InvalidModelError
from ..measures import UnknownError
from .graph import model_graph
from .partial_values import is_shape_like, is_unknown

Integers: TypeAlias = "Tensor | Sequence[int] | int"
"""An input, or the attribute that older opsets have in its place."""


def _required(x: Tensor, what: str, *, may_be_open: bool) -> np.ndarray:
    data = model_graph(x.graph).guarded.get(x.value)
    if data is not None and (data.dtype != object or may_be_open):
        return data
    cause = "input data" if _reads_inputs(x.value) else "symbolic dimensions: give them in params"
    raise UnknownError(f"{what} must be known at compile time, but depends on {cause}", [x.value])


def _reads_inputs(value: SSAValue) -> bool:
    pending, seen = [value], {value}
    while pending:
        if not isinstance(op := pending.pop().owner, Operation):
            return True
        pending += [operand for operand in op.operands if operand not in seen]
        seen.update(op.operands)
    return False


def elements(operand: Tensor | Sequence[Any] | float, what: str) -> list[Any]:
    """The numbers in an input or an attribute. Integers may be expressions."""
    if not isinstance(operand, Tensor):
        return list(operand) if isinstance(operand, Sequence) else [operand]
    return _required(operand, what, may_be_open=is_integer(operand.dtype)).reshape(-1).tolist()


def extents(operand: Integers, what: str) -> list[Index]:
    """Integers that may depend on symbolic dimensions."""
    if not isinstance(operand, Tensor):
        return elements(operand, what)
    graph, operand = model_graph(operand.graph), operand.astype(I64)
    if is_shape_like(operand.value):
        numbers = graph.partial.get(operand.value)  # It also knows what has been measured.
        if not any(map(is_unknown, numbers)):
            return numbers
    return elements(operand, what)


def extent(operand: Integers, what: str) -> Index:
    values = extents(operand, what)
    require(len(values) == 1, f"{what} must be one number, got {format_shape(values)}")
    return values[0]


def fixed(value: Index, what: str) -> int:
    if not isinstance(value, int):
        names = sorted(free_names(value))
        advice = f"give {', '.join(names)} in params"
        raise UnknownError(f"{what} must be fixed, got {value}: {advice}", names=names)
    return value


def integers(operand: Integers, what: str) -> list[int]:
    return [fixed(value, what) for value in extents(operand, what)]


def integer(operand: Integers, what: str) -> int:
    return fixed(extent(operand, what), what)


def axis_of(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(operand: Integers, rank: int) -> list[int]:
    axes = [axis_of(axis, rank) for axis in integers(operand, "axes")]
    require(len(set(axes)) == len(axes), f"axes must differ, got {format_shape(axes)}")
    return axes


def scalar(x: Tensor, what: str) -> Tensor:
    is_one = x.graph.unify(product(x.shape), 1) is not None
    require(is_one, f"{what} must be one number, got shape {format_shape(x.shape)}")
    return x.reshape(())


def require_rank(x: Tensor, what: str, rank: int, *, or_more: bool = False) -> None:
    if x.rank < rank or (x.rank > rank and not or_more):
        raise InvalidModelError(
            f"{what} must have rank {rank}{' or more' * or_more}, got {format_shape(x.shape)}"
        )


def require_choice(what: str, value: Any, choices: Collection[Any]) -> None:
    listed = ", ".join(map(repr, choices))
    require(value in choices, f"{what} must be one of {listed}, got {value!r}")


def holds_unless_empty(graph: Graph, nonnegative: Index) -> bool:
    """Whether ``nonnegative >= 0`` when no symbolic dimension is 0. If so, it becomes a guard.

    This gives ``x[:1]`` the extent 1, which broadcasts, where ``min(n, 1)`` would not.
    """
    positive = {name: symbol(name) + 1 for name in free_names(nonnegative)}
    if holds := is_nonnegative(nonnegative) or is_nonnegative(substitute(nonnegative, positive)):
        graph.assume(nonnegative)
    return holds
