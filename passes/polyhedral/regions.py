"""How a SCoP and its statements stand in the IR: each is an ``scf.execute_region`` with a mark."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region

from ...dialects import upstream
from ..affine.functions import loop_functions

SCHEDULE = "polyhedral.schedule"
"""On a SCoP: isl's text of its schedule tree. Empty is the order in which the loops are written."""
STATEMENT = "polyhedral.statement"
"""On a statement: its name in the schedule."""


def wrap(ops: Sequence[Operation], mark: str = "", text: str = "") -> Operation:
    block = Block([*ops, upstream.create("scf.yield")])
    op = upstream.create("scf.execute_region", regions=[Region(block)])
    op.location = ops[-1 if mark == STATEMENT else 0].location
    if mark:
        op.attributes[mark] = StringAttr(text)
    return op


def contents(op: Operation) -> list[Operation]:
    """Of its first region, without the terminator."""
    return list(op.regions[0].block.ops)[:-1]


def scops_in(module: ModuleOp) -> list[Operation]:
    """Those inside a statement of another come first."""
    ops = (op for function in loop_functions(module) for op in function.walk(region_first=True))
    return [op for op in ops if SCHEDULE in op.attributes]


def blocks_of(op: Operation) -> Iterator[Block]:
    return (block for region in op.regions for block in region.blocks)
