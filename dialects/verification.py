"""Verification, with errors that name the place."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import DiagnosticException

from ..core.index import Index, free_names
from ..core.limits import MAX_NESTING
from ..errors import InvalidModelError, UnsupportedError
from . import nn, plan
from .common.diagnostics import place_of
from .common.syntax import property_indices
from .common.xdsl_workarounds import verify_shallowly

_DEEPEST = 2 * MAX_NESTING
"""Lowering adds levels: a module, a function, a group, the loops of a kernel."""


def verify(op: Operation) -> None:
    """xDSL's verification, and that every value and extent is defined before it is used."""
    _verify(op, set(), 0)


def _verify(op: Operation, defined: set[SSAValue], depth: int) -> None:
    if depth > _DEEPEST:
        raise UnsupportedError(f"{place_of(op)}: regions nest more than {_DEEPEST} deep")
    if not all(operand in defined for operand in op.operands):
        raise InvalidModelError(f"{place_of(op)}: an operand is not defined before this use")
    inside = set() if op.regions and op.has_trait(IsolatedFromAbove) else defined
    for block in (block for region in op.regions for block in region.blocks):
        inside.update(block.args)
        for child in block.ops:
            _verify(child, inside, depth + 1)
        inside.difference_update(block.args, *(child.results for child in block.ops))
    try:
        verify_shallowly(op)
    except DiagnosticException as error:
        reason = ": ".join(line.strip() for line in str(error).splitlines() if line.strip())
        raise InvalidModelError(f"{place_of(op)}: {reason.replace('::', ':')}") from None
    if isinstance(op, FuncOp):
        verify_measures(op)
    defined.update(op.results)


def verify_measures(function: FuncOp) -> None:
    """Checks that each data-dependent dimension is measured before anything mentions it."""
    for block in function.body.blocks:
        _verify_measures(block)


def _verify_measures(block: Block) -> None:
    pending = {name for op in block.ops if isinstance(op, nn.BindingOp) for name in op.bound}
    if not pending:
        return
    known = free_names(*(extent for x in block.args for extent in plan.layout_of(x)[0]))
    for op in block.ops:
        if isinstance(op, nn.BindingOp):
            if twice := known.intersection(op.bound):
                raise InvalidModelError(f"{place_of(op)}: '{min(twice)}' already has a value")
            known.update(op.bound)
        elif early := (free_names(*_indices(op)) & pending) - known:
            raise InvalidModelError(f"{place_of(op)}: '{min(early)}' is used before it is measured")


def _indices(op: Operation) -> Iterator[Index]:
    for inner in op.walk():
        for result in inner.results:
            if isinstance(result.type, TensorType | plan.BufferType):
                yield from plan.layout_of(result)[0]
        yield from property_indices(inner)
