"""The order in which a plan's operations run."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, Operation

from ..common.syntax import IndexAttr
from .buffers import SlotOp
from .control import ControlOp
from .work import BarrierOp, SetupOp, WorkOp


def walk(block: Block) -> Iterator[Operation]:
    """The operations of a plan, with those in its loops and conditionals."""
    for op in block.ops:
        yield op
        if isinstance(op, ControlOp):
            for region in op.regions:
                yield from walk(region.block)


def commands(block: Block) -> Iterator[list[WorkOp] | SlotOp | ControlOp]:
    """What a call does in this block. A list is a step: work that runs at once.

    Neighbours on different streams share a step. A barrier, a loop or a conditional ends it, as
    does a second operation on one stream. Work that names no stream runs alone.
    """
    step: dict[IndexAttr | None, WorkOp] = {}
    for op in block.ops:
        is_work = isinstance(op, WorkOp) and not isinstance(op, SetupOp)
        stream = op.stream if isinstance(op, WorkOp) else None
        joins = stream is not None and stream not in step and None not in step
        if step and (isinstance(op, BarrierOp | ControlOp) or (is_work and not joins)):
            yield list(step.values())
            step = {}
        if isinstance(op, SlotOp | ControlOp):
            yield op
        elif is_work and isinstance(op, WorkOp):
            step[stream] = op
    if step:
        yield list(step.values())
