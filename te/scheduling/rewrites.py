"""The operations that ``cache_read``, ``cache_write`` and ``rfactor`` add or replace.

A user's own operation never changes, since other schedules may hold it too.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

from ...core.dtypes import working_type
from ...core.index import var
from ...dialects.te import terms
from ...dialects.te.stage_graph import at_position, axis_name, axis_variables
from ...dialects.te.terms import Substitution, Term
from ..tensors import Operation, Tensor
from ..variables import Axis, unique
from .loops import Loop
from .reduction import over_loops


def _axis(name: str, like: Axis | Loop, *, is_reduction: bool) -> Axis:
    return Axis(unique(name), like.extent, is_reduction=is_reduction)


def _redefined(op: Operation, expressions: Sequence[Term], reduced: Sequence[Axis]) -> Operation:
    """It gives the same tensors."""
    new = copy.copy(op)
    new.expressions, new.reduce_axis = tuple(expressions), tuple(reduced)
    return new


def _beside(op: Operation, name: str, axes: Sequence[Axis], elements: Sequence[Term]) -> Operation:
    new = Operation(name, tuple(x.extent for x in axes), [x.dtype for x in elements], elements)
    new.axis, new.guards = tuple(axes), op.guards
    return new


def _same_axes(op: Operation) -> list[Axis]:
    return [_axis(f"{x.name}.c", x, is_reduction=False) for x in op.axis]


def copy_of(tensor: Tensor, scope: str) -> Operation:
    shape = tensor.node.shape
    element = terms.load(tensor.node, axis_variables(shape))
    return Operation(f"{tensor.name}.{scope}", shape, [tensor.dtype], [element])


def reading(op: Operation, old: Tensor, new: Tensor) -> Operation:
    moved = Substitution({}, lambda x, at, _: terms.load(new.node if x is old.node else x, at))
    return _redefined(op, list(map(moved, op.expressions)), op.reduce_axis)


def through_cache(op: Operation, scope: str) -> tuple[Operation, Operation]:
    """What computes the elements, and ``op`` as a copy of those."""
    cache = _beside(op, f"{op.name}.{scope}", _same_axes(op), op.expressions)
    cache.reduce_axis = op.reduce_axis
    copies = [terms.load(x.node, op.stage.variables) for x in cache.outputs]
    return cache, _redefined(op, copies, ())


def factored(
    op: Operation, total: terms.Reduce, loop: Loop, others: Sequence[Loop], place: int
) -> tuple[Operation, Operation]:
    """What reduces over the ``others`` in each turn of ``loop``, and ``op`` as the total."""
    axes = _same_axes(op)
    axes.insert(place, _axis(loop.name, loop, is_reduction=False))
    at = list(axis_variables(tuple(x.extent for x in axes)))
    turn, whole = at.pop(place), over_loops(total, [x.digits for x in (loop, *others)])
    body = terms.cast(whole.body, wide := working_type(total.dtype))
    share = terms.Reduce(wide, total.kind, whole.axes[1:], body) if others else body
    element = Substitution({**at_position(at), whole.axes[0][0]: turn})(share)
    parts = _beside(op, f"{op.name}.rf", axes, [element])
    parts.reduce_axis = tuple(_axis(x.name, x, is_reduction=True) for x in others)
    own = [var(axis_name(n), x.extent or 1) for n, x in enumerate(op.axis)]
    joined = terms.reduce(
        total.kind,
        [loop.extent],
        lambda k: terms.load(parts.outputs[0].node, [*own[:place], k, *own[place:]]),
    )
    expressions = terms.replaced(op.expressions, {total: terms.cast(joined, total.dtype)})
    return parts, _redefined(op, expressions, [_axis(f"{loop}.v", loop, is_reduction=True)])
