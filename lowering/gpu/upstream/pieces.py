"""The kernels that a loop kernel is cut into, and the buffers that carry values between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    MemRefType,
    UnitAttr,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from ....dialects import plan
from ....dialects.common.syntax import IndicesAttr
from ....dialects.common.types import element_dtype
from ....dialects.entry import SHAPE
from ....dialects.plan.kernels import LOOP_KERNEL
from ...upstream.builder import INDEX, Builder
from ...upstream.operations import is_memref, sizes_of, used_values
from .structure import Structure


@dataclass
class Values:
    """Where a piece finds the values of the whole kernel."""

    structure: Structure
    allocate: Callable[[plan.BufferType], SSAValue]
    buffers: dict[SSAValue, SSAValue]
    """For each argument."""
    cells: dict[SSAValue, SSAValue] = field(default_factory=dict)
    """The buffer that holds a scalar, or the number of a memref among its ``choices``."""
    choices: dict[SSAValue, list[SSAValue]] = field(default_factory=dict)
    ranges: dict[SSAValue, Sequence[SSAValue]] = field(default_factory=dict)
    """For a loop's variable, its first value and its end."""
    makers: dict[SSAValue, Piece] = field(default_factory=dict)

    def new_cell(self, type: Attribute) -> SSAValue:
        return self.allocate(plan.BufferType(((), element_dtype(_stored_type(type)))))

    def cell(self, value: SSAValue) -> SSAValue:
        """The piece that computes it stores it, once another asks."""
        if value not in self.cells:
            self.cells[value], maker = self.new_cell(value.type), self.makers[value]
            maker.store(maker[value], self.cells[value])
        return self.cells[value]


def _stored_type(type: Attribute) -> Attribute:
    return i64 if type == INDEX or isinstance(type, MemRefType) else type


class Piece:
    def __init__(self, values: Values) -> None:
        self.values, self.body = values, Block()
        self.b = Builder(self.body.add_op, values.structure.function.location)
        self.has_work = False
        """Whether it does more than every thread of a grid may repeat."""
        self._own: dict[SSAValue, SSAValue] = {}
        self._arguments: dict[tuple[SSAValue, Attribute], BlockArgument] = {}

    def __getitem__(self, value: SSAValue) -> SSAValue:
        self._provide([value])
        return self._own[value]

    def take(self, op: Operation) -> None:
        self._provide(used_values(op))
        self.body.add_op(op.clone(self._own))
        if not self.values.structure.is_repeatable(op):
            self.values.makers.update(dict.fromkeys(op.results, self))
            self.has_work = True

    def _provide(self, wanted: Iterable[SSAValue]) -> None:
        """Computes each again, or else loads it."""
        values, pending = self.values, list(wanted)
        while pending:
            value, op = pending[-1], pending[-1].owner
            op = op if isinstance(op, Operation) and values.structure.is_repeatable(op) else None
            sources = (
                op.operands if op else values.choices.get(value) or values.ranges.get(value, ())
            )
            if value in self._own:
                pending.pop()
            elif missing := [x for x in sources if x not in self._own]:
                pending += missing
            elif op:
                self.body.add_op(op.clone(self._own))
            elif value in values.buffers:
                self._own[value] = self._argument(
                    values.buffers[value], value.type, value.name_hint
                )
            else:
                self._own[value] = self._loaded(value)

    def _loaded(self, value: SSAValue) -> SSAValue:
        b, cell = self.b, self.values.cell(value)
        if ends := self.values.ranges.get(value):  # Its bounds may be those of a temporary.
            counter = b.value("arith.minsi", [self.load(cell, INDEX), self._own[ends[1]]], INDEX)
            counter = b.value("arith.maxsi", [counter, self._own[ends[0]]], INDEX)
            is_index = value.type == INDEX
            return counter if is_index else b.value("arith.index_cast", [counter], value.type)
        stored = self.load(cell, value.type)
        if not is_memref(value):
            return stored
        options = [(n, x) for n, x in enumerate(self.values.choices[value]) if x.type == value.type]
        chosen = self._own[options[0][1]]
        for number, option in options[1:]:
            operands = [b.compare(stored, "eq", number), self._own[option], chosen]
            chosen = b.value("arith.select", operands, value.type)
        return chosen

    def _argument(self, buffer: SSAValue, type: Attribute, name: str | None = None) -> SSAValue:
        if (key := (buffer, type)) not in self._arguments:
            self._arguments[key] = self.body.insert_arg(type, len(self.body.args))
            self._arguments[key].name_hint = name
        return self._arguments[key]

    def load(self, cell: SSAValue, type: Attribute) -> SSAValue:
        """A memref's number is an index."""
        value = self.b.load(self._argument(cell, MemRefType(_stored_type(type), [])), [])
        return value if value.type == type else self.b.value("arith.index_cast", [value], INDEX)

    def store(self, value: SSAValue, cell: SSAValue) -> None:
        if value.type == INDEX:
            value = self.b.value("arith.index_cast", [value], i64)
        self.b.store(value, self._argument(cell, MemRefType(value.type, [])), [])
        self.has_work = True

    def finish(self, inputs: Sequence[SSAValue]) -> tuple[FuncOp, list[SSAValue], list[SSAValue]]:
        """The kernel, and the buffers that it takes: those among ``inputs``, and the others."""
        pairs = sorted(self._arguments.items(), key=lambda pair: pair[0][0] not in inputs)
        for _, old in pairs:
            new = self.body.insert_arg(old.type, len(self.body.args))
            new.name_hint = old.name_hint
            old.replace_all_uses_with(new)
            self.body.erase_arg(old)
        self.b.op("func.return")
        kernel = FuncOp("", (self.body.arg_types, ()), Region(self.body), "private")
        kernel.attributes[LOOP_KERNEL], kernel.location = UnitAttr(), self.b.location
        buffers = [buffer for (buffer, _), _ in pairs]
        named = [
            {SHAPE: IndicesAttr(plan.layout_of(buffer)[0])}
            if DYNAMIC_INDEX in sizes_of(type)
            else {}
            for (buffer, type), _ in pairs
        ]
        kernel.arg_attrs = ArrayAttr(map(DictionaryAttr, named)) if any(named) else None
        return kernel, [x for x in buffers if x in inputs], [x for x in buffers if x not in inputs]
