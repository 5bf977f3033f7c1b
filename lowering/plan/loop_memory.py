"""Finds memory for the states, rows and stacks of a loop, so that no step copies them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from ...core.dtypes import bytes_of
from ...core.index import Index
from ...dialects import nn, plan


@dataclass(frozen=True)
class Rows:
    """A buffer that a loop goes through, from row ``start`` and by ``stride``."""

    buffer: SSAValue
    start: Index = 0
    stride: int = 1

    def slot(self, counter: SSAValue, ahead: int = 0) -> plan.SlotOp:
        shape, dtype = plan.layout_of(self.buffer)
        return plan.SlotOp.of(
            [self.buffer, counter],
            plan.BufferType((shape[1:], dtype)),
            start=self.start + self.stride * ahead or None,
            stride=None if self.stride == 1 else self.stride,
        )


class LoopMemory:
    """Builds the ``plan.loop`` for an ``nn.loop``, all but its launches.

    A state takes turns between two rows. If it is stacked as well, it has a row for every step,
    and the stack is a view of those.
    """

    def __init__(self, op: nn.LoopOp, emit: Callable[[Operation], Operation]) -> None:
        self.source, self.emit = op, emit
        self.count: Index = op.count.data if op.count else 0
        self.body = Block(arg_types=[IndexType()])
        self.loop = plan.LoopOp.of([], IndexType(), body=self.body, count=op.count)

    def rows(self, buffer: SSAValue) -> Rows:
        """Each row of a scanned or stacked buffer, in the loop's order."""
        if self.source.backward:
            return Rows(buffer, plan.layout_of(buffer)[0][0] - 1, -1)
        return Rows(buffer)

    def state(self, initial: SSAValue, *, is_stacked: bool) -> Rows:
        shape, dtype = plan.layout_of(initial)
        layout = (self.count + 1 if is_stacked else 2, *shape), dtype
        buffer = self.emit(plan.AllocOp.of([], plan.BufferType(layout))).results[0]
        rows = self.rows(buffer) if is_stacked else Rows(buffer)
        self.emit(plan.CopyOp.of([initial, self._view(buffer, rows.start, initial)]))
        return rows

    def stack(self, state: Rows, like: SSAValue) -> SSAValue:
        """All the rows of a stacked state but the initial one."""
        return self._view(state.buffer, 0 if self.source.backward else 1, like)

    def at_each_step(self, all_rows: Sequence[Rows], ahead: int = 0) -> list[SSAValue]:
        slots = [rows.slot(self.body.args[0], ahead) for rows in all_rows]
        self.body.add_ops(slots)
        return [slot.buffer for slot in slots]

    def last(self, state: Rows) -> SSAValue:
        return self.emit(state.slot(self.loop.done)).results[0]

    def _view(self, buffer: SSAValue, row: Index, like: SSAValue) -> SSAValue:
        shape, dtype = plan.layout_of(buffer)
        offset = row * bytes_of(shape[1:], dtype)
        view = plan.ViewOp.of([buffer], plan.buffer_like(like), offset=offset or None)
        return self.emit(view).results[0]
