"""Cuts the bodies of loops into statements: each a store, with all that computes its value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.nn.regions import captured
from ..affine.loops import (
    LOADS,
    STORES,
    ancestors,
    body_of,
    make_load,
    make_store,
    may_alias,
    memref_of,
)
from ..affine.work import latency
from .regions import STATEMENT, blocks_of, wrap
from .scalars import new_buffer, put

_CHEAP_CYCLES = 24
"""Up to this much is computed again by each statement that needs it."""


def _memrefs(op: Operation, kinds: Sequence[str]) -> list[SSAValue]:
    return [memref_of(x) for x in op.walk() if x.name in kinds]


def _has_effect(op: Operation) -> bool:
    return any(x.name in (*STORES, "cf.assert") for x in op.walk())


class Statements:
    """``is_control`` tells the loops and conditionals that the schedule is to describe."""

    def __init__(self, scop: Operation, is_control: Callable[[Operation], bool]) -> None:
        self.scop, self.is_control = scop, is_control
        self._index()

    def _index(self) -> None:
        self.segments = list(self._segments(body_of(self.scop)))
        """The runs of operations between the control operations."""
        self.segment_of = {op: n for n, segment in enumerate(self.segments) for op in segment}
        self.places = {op: n for n, op in enumerate(self.segment_of)}
        self.stored = {op: x for op in self.places if (x := _memrefs(op, STORES))}

    def _segments(self, block: Block) -> Iterator[list[Operation]]:
        for is_control, ops in groupby(list(block.ops)[:-1], self.is_control):
            if not is_control:
                yield list(ops)
                continue
            for inner in (x for op in ops for x in blocks_of(op)):
                yield from self._segments(inner)

    def inputs(self, op: Operation) -> list[OpResult]:
        used = dict.fromkeys((*op.operands, *captured(op)))
        return [x for x in used if isinstance(x, OpResult) and x.op in self.places]

    def slice(self, *ops: Operation) -> list[Operation]:
        """They, and all that they use."""
        found, pending = set(ops), list(ops)
        while pending:
            new = {x.op for x in self.inputs(pending.pop())} - found
            found |= new
            pending += new
        return sorted(found, key=self.places.__getitem__)

    def clobbering(self, load: Operation, user: Operation) -> list[Operation]:
        """What may overwrite the memory of ``load`` before ``user`` has run for the last time."""
        if not (read := _memrefs(load, LOADS)):
            return []
        deeper = [x for x in ancestors(user) if not x.is_ancestor(load)][-1:]
        return [
            op
            for op, written in self.stored.items()
            if self.places[load] < self.places[op] < self.places[user]
            or any(x.is_ancestor(op) for x in deeper)
            if any(may_alias(a, b) for a in read for b in written)
        ]

    @staticmethod
    def is_cheap(ops: Sequence[Operation]) -> bool:
        is_simple = not any(op.regions or latency(op) > 4 for op in ops)
        return is_simple and sum(map(latency, ops)) <= _CHEAP_CYCLES

    def demote(self) -> None:
        """A value that a later segment cannot compute again for itself goes through memory."""
        buffers: dict[SSAValue, SSAValue] = {}
        for user in list(self.places):
            for value in self.inputs(user):
                source = value.op
                if self.segment_of[source] == self.segment_of[user]:
                    continue
                ops = self.slice(source)
                if self.is_cheap(ops) and not any(self.clobbering(x, user) for x in ops):
                    continue
                if value not in buffers:
                    buffers[value] = new_buffer(value.type, self.scop)
                    put(make_store(value, buffers[value]), InsertPoint.after(source), source)
                load = put(make_load(buffers[value]), InsertPoint.before(user), source)
                for use in [x for x in value.uses if user.is_ancestor(x.operation)]:
                    use.operation.operands[use.index] = load.results[0]
                self._index()

    def groups(self, segment: Sequence[Operation]) -> list[list[Operation]]:
        """Stores stay together if one overwrites what the other has read, or they share much."""
        groups: list[list[Operation]] = []
        needed = set(self.slice(*filter(_has_effect, self.places)))
        # A load that nothing uses still fails if it is out of bounds.
        for op in (
            x for x in segment if _has_effect(x) or (x not in needed and _memrefs(x, LOADS))
        ):
            own, first = self.slice(op), len(groups)
            writers = {x for load in own for x in self.clobbering(load, op)}
            for number, group in enumerate(groups):
                shared = [x for x in self.slice(*group) if x in own]
                if writers.intersection(group) or not self.is_cheap(shared):
                    first = min(first, number)
            groups[first:] = [[*(x for group in groups[first:] for x in group), op]]
        return groups

    def form(self) -> None:
        self._index()
        count = 0
        for segment in self.segments:
            for group in self.groups(segment):
                copies: dict[SSAValue, SSAValue] = {}
                ops = [op.clone(copies) for op in self.slice(*group)]
                put(wrap(ops, STATEMENT, f"S{count}"), InsertPoint.before(segment[0]), group[-1])
                count += 1
        for op in reversed(self.places):
            Rewriter.erase_op(op)
