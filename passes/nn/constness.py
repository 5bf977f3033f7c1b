"""Which values depend on weights alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...dialects import nn
from ...dialects.interpreter.known import is_closed
from ...dialects.nn.regions import copy_body


def constant_values(block: Block) -> set[SSAValue]:
    """The values that depend on no input and no symbolic dimension."""
    constants: set[SSAValue] = set()
    for op in block.ops:
        if op.results and constants.issuperset(op.operands) and is_closed(op):
            constants.update(op.results)
    return constants


def ancestors(
    values: Iterable[SSAValue], include: Callable[[Operation], bool] = lambda op: True
) -> list[Operation]:
    """The operations that ``values`` come from, producers first, as far as ``include`` allows."""
    ordered: dict[Operation, None] = {}
    pending = [(value, False) for value in values][::-1]
    while pending:
        value, expanded = pending.pop()
        if not isinstance(value, OpResult) or value.op in ordered or not include(value.op):
            continue
        if expanded:
            ordered[value.op] = None
        else:
            pending += [(value, True), *((operand, False) for operand in value.op.operands[::-1])]
    return list(ordered)


def initialiser(value: SSAValue) -> nn.InitOp:
    """What computes a constant when linking. It is in no block yet."""
    body, copies = Block(), dict[SSAValue, SSAValue]()
    sources = ancestors([value])
    for op in sources:
        if isinstance(op, nn.InitOp):
            (copies[op.result],) = copy_body(op.body.block, body.add_op)
        else:
            body.add_op(op.clone(copies))
    body.add_op(nn.YieldOp.of([copies[value]]))
    init = nn.InitOp.of([], value.type, body=body)
    init.location = sources[-1].location
    return init
