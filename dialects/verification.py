"""Verification, with errors that name the place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import TensorType, UnregisteredOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import DiagnosticException

from ..core.index import Index, free_names
from ..core.limits import MAX_NESTING
from ..errors import InvalidModelError, UnsupportedError
from . import nn, plan
from .common.diagnostics import note, place_of
from .common.dominance import dominator_tree
from .common.syntax import property_indices
from .common.xdsl_workarounds import raised_by_xdsl, reason_of, verify_shallowly

_DEEPEST = 2 * MAX_NESTING
"""Lowering adds levels: a module, a function, a group, the loops of a kernel."""

_GRAPHS = ("builtin.module", "equivalence.graph", "hw.module")
"""The operations in whose regions a use may come before its definition."""


def verify(op: Operation) -> None:
    """xDSL's verification, and that the definition of every value and extent dominates its uses."""
    _verify(op, set(), 0)


def _verify(op: Operation, defined: set[SSAValue], depth: int) -> None:
    if depth > _DEEPEST:
        raise UnsupportedError(f"{place_of(op)}: regions nest more than {_DEEPEST} deep")
    if not all(operand in defined for operand in op.operands):
        owner = next(operand.owner for operand in op.operands if operand not in defined)
        where = note(owner, "the operand is defined here") if isinstance(owner, Operation) else ""
        raise InvalidModelError(f"{place_of(op)}: an operand is not defined before this use{where}")
    for region in op.regions:
        is_isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
        _verify_region(op, region, set() if is_isolated else defined, depth + 1)
    try:
        verify_shallowly(op)
    except Exception as error:
        if not isinstance(error, DiagnosticException) and not raised_by_xdsl(error):
            raise
        raise InvalidModelError(f"{place_of(op)}: {reason_of(error)}") from None
    if isinstance(op, FuncOp):
        verify_measures(op)


def _verify_region(op: Operation, region: Region, defined: set[SSAValue], depth: int) -> None:
    """Walks the dominator tree, so that ``defined`` holds the values that dominate each use."""
    unordered = list(region.blocks)
    if len(unordered) > 1 or (unordered and not _is_graph(op, unordered[0])):
        entry = unordered[0]
        children = dominator_tree(entry)
        pending = [(entry, True)]
        while pending:
            block, is_entering = pending.pop()
            if not is_entering:
                defined.difference_update(*_values(block))
                continue
            defined.update(block.args)
            for child in block.ops:
                _verify(child, defined, depth)
                defined.update(child.results)
            if block.last_op is not None and entry in block.last_op.successors:
                raise InvalidModelError(
                    f"{place_of(block.last_op)}: it branches to the entry block"
                )
            pending += [(block, False), *((child, True) for child in reversed(children[block]))]
        unordered = [block for block in unordered if block not in children]
    if unordered:  # A graph has no order, and neither have blocks that never run.
        values = [group for block in region.blocks for group in _values(block)]
        defined.update(*values)
        for child in (child for block in unordered for child in block.ops):
            _verify(child, defined, depth)
        defined.difference_update(*values)


def _is_graph(op: Operation, block: Block) -> bool:
    """Equality saturation makes any block an e-graph, which may have cycles."""
    if op.name in _GRAPHS or isinstance(op, UnregisteredOp):
        return True
    return isinstance(op, FuncOp) and any(x.name == "equivalence.class" for x in block.ops)


def _values(block: Block) -> list[Sequence[SSAValue]]:
    return [block.args, *(op.results for op in block.ops)]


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
