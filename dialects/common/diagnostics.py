"""Verification, with errors that name the place."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import DiagnosticException

from ...core.limits import MAX_NESTING
from ...errors import InvalidModelError, UnsupportedError
from .syntax import node_name
from .xdsl_workarounds import verify_shallowly

_DEEPEST = 2 * MAX_NESTING
"""Lowering adds levels: a module, a function, a group, the loops of a kernel."""


def place_of(op: Operation) -> str:
    """The model's node, or the line of text, that ``op`` or what encloses it came from."""
    located: Operation | None = op
    while located is not None:
        if (name := node_name(located)) is not None:
            return f"node '{name}': {op.name}"
        if isinstance(at := located.location, FileLineColLoc):
            return f"{at.filename.data}:{at.line.data}:{at.column.data}: {op.name}"
        located = located.parent_op()
    return op.name


def verify(op: Operation) -> None:
    """xDSL's verification, and that every value and extent is defined before it is used."""
    _verify(op, set(), 0)


def verify_measures(function: FuncOp) -> None:
    from ..verification import misplaced_name  # The dialects that it knows import this module.

    for block in function.body.blocks:
        if fault := misplaced_name(block):
            raise InvalidModelError(f"{place_of(fault[0])}: {fault[1]}")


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
