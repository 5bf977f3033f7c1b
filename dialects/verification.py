"""The rule that an extent is measured before anything mentions it."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation

from ..core.index import Index, free_names
from . import nn, plan
from .common.syntax import property_indices


def misplaced_name(block: Block) -> tuple[Operation, str] | None:
    """The first operation of a function that breaks the rule, and why."""
    pending = {name for op in block.ops if isinstance(op, nn.BindingOp) for name in op.bound}
    if not pending:
        return None
    known = free_names(*(extent for x in block.args for extent in plan.layout_of(x)[0]))
    for op in block.ops:
        if isinstance(op, nn.BindingOp):
            if twice := known.intersection(op.bound):
                return op, f"'{min(twice)}' already has a value"
            known.update(op.bound)
        elif early := (free_names(*_indices(op)) & pending) - known:
            return op, f"'{min(early)}' is used before it is measured"
    return None


def _indices(op: Operation) -> Iterator[Index]:
    for inner in op.walk():
        for result in inner.results:
            if isinstance(result.type, TensorType | plan.BufferType):
                yield from plan.layout_of(result)[0]
        yield from property_indices(inner)
