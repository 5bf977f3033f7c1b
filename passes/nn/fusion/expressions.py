"""How a ``te.compute`` reads its operands."""

from __future__ import annotations

from dataclasses import dataclass

from ....dialects import te
from ....dialects.te.accesses import accesses
from ....dialects.te.stage_graph import axis_variables


@dataclass(frozen=True)
class Reading:
    places: dict[int, int]
    """For each axis of the result that runs straight through the operand, its axis there."""
    is_in_place: bool
    """Each element is read only for the element of the result at its own position."""
    is_picked: bool
    """Data gives an index into it."""


def reading(op: te.ComputeOp, number: int) -> Reading:
    operands, expression = op.read()
    at = axis_variables(op.shape)
    own = [x for x in accesses(expression) if x.load.tensor is operands[number]]
    pairs = [
        {(at.index(x), axis) for axis, x in enumerate(access.load.indices) if x != 0 and x in at}
        for access in own
    ]
    return Reading(
        dict(set.intersection(*pairs)) if pairs else {},
        all(x.load.indices == at and not x.reduced for x in own),
        any(x.load.parts for x in own),
    )


def reduces(op: te.ComputeOp) -> bool:
    return any(isinstance(inner, te.ReduceOp) for inner in op.walk())
