"""Loops and conditionals. Their regions are graphs of their own, which every pass also rewrites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self, TypeVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, Pure

from ...core.dtypes import BOOL
from ...core.index import Index, is_nonnegative
from ..common.syntax import (
    IndexAttr,
    KeywordOp,
    parse_expression,
    parse_value,
    require,
    segment_sizes,
)
from ..common.types import decode_type, describe, is_tensor, shape_of, tensor_type
from .regions import YieldOp, parse_bindings, print_bindings, require_yield, yielded

T = TypeVar("T")

_FLAG = tensor_type((), BOOL)
_OPERAND_KEYWORDS = ("carry", "scan", "read")
_FLAGS = ("backward", "conditional")


def row_type(value: SSAValue) -> Attribute:
    """The type of one step's part of a scanned or stacked tensor."""
    shape, dtype = decode_type(value.type)
    return tensor_type(shape[1:], dtype)


def _stack_type(value: SSAValue, count: Index) -> Attribute:
    shape, dtype = decode_type(value.type)
    return tensor_type((count, *shape), dtype)


def _require_arguments(block: Block, types: Sequence[Attribute]) -> None:
    listed = ", ".join(map(str, types))
    require(list(block.arg_types) == list(types), f"the region must take ({listed})")


@irdl_op_definition
class LoopOp(KeywordOp):
    """Runs its region ``count`` times.

        %last, %all = nn.loop count 9 carry (%h = %h0) scan (%x = %xs) read (%w = %weight) { ... }

    The region takes the carried states, one row of each scanned tensor, and the tensors that it
    only reads. It yields the next states and then any rows to stack. The results are the last
    states and then the stacks. A ``backward`` loop reads and writes rows from the last to the
    first. A ``conditional`` one starts a step only if its first state is true, stacks nothing,
    and needs no ``count``.
    """

    name = "nn.loop"
    initial = var_operand_def()
    scanned = var_operand_def()
    read = var_operand_def()
    count = opt_prop_def(IndexAttr)
    backward = opt_prop_def(UnitAttr)
    conditional = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    outputs = var_result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsolatedFromAbove(), Pure())

    @classmethod
    def around(
        cls,
        body: Block,
        operands: tuple[Sequence[SSAValue], Sequence[SSAValue], Sequence[SSAValue]],
        count: Index | None,
        *,
        backward: bool = False,
        conditional: bool = False,
    ) -> Self:
        """``operands`` are what it carries, scans and reads. ``body`` has its ``nn.yield``."""
        rows = yielded(body)[len(operands[0]) :]
        types = [x.type for x in operands[0]] + [_stack_type(row, count or 0) for row in rows]
        return cls.build(
            operands=operands,
            result_types=[types],
            regions=[Region(body)],
            properties={
                "count": None if count is None else IndexAttr(count),
                "backward": UnitAttr() if backward else None,
                "conditional": UnitAttr() if conditional else None,
            },
        )

    @property
    def stacks(self) -> Sequence[SSAValue]:
        return self.outputs[len(self.initial) :]

    def split(self, items: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """One item per operand, as those for what it carries, scans and reads."""
        carried, moving = len(self.initial), len(self.initial) + len(self.scanned)
        return items[:carried], items[carried:moving], items[moving:]

    def verify_(self) -> None:
        values = (*self.operands, *self.outputs)
        require(all(map(is_tensor, values)), "operands and results must be tensors")
        require(self.outputs, "it must have a result")
        states = [x.type for x in self.initial]
        require(list(self.result_types[: len(states)]) == states, "it must give each state first")
        if self.conditional:
            require(states[:1] == [_FLAG], f"its first state must be a {_FLAG}, the condition")
            require(not self.stacks, "it cannot stack, since the data decide how many steps run")
        self._verify_count()
        block, read = self.body.block, [x.type for x in self.read]
        _require_arguments(block, [*states, *map(row_type, self.scanned), *read])
        require_yield(block, YieldOp, [*states, *map(row_type, self.stacks)])

    def _verify_count(self) -> None:
        if self.count is None:
            is_endless = self.conditional and not self.scanned
            require(is_endless, "it needs a count, unless it is conditional and scans nothing")
            return
        count = self.count.data
        require(not is_nonnegative(-count - 1), f"the count cannot be negative, got {count}")
        for x in (*self.scanned, *self.stacks):
            require(shape_of(x)[:1] == (count,), f"{describe(x)} must have {count} rows")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" count {self.count.data}" if self.count else "")
        printer.print_string("".join(f" {flag}" for flag in _FLAGS if flag in self.properties))
        groups = (self.split(self.body.block.args), self.split(self.operands))
        for keyword, arguments, values in zip(_OPERAND_KEYWORDS, *groups, strict=True):
            if values:
                printer.print_string(f" {keyword} ")
                print_bindings(printer, arguments, values)
        self.print_body_and_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("count"):
            properties["count"] = IndexAttr(parse_expression(parser))
        properties |= {flag: UnitAttr() for flag in _FLAGS if parser.parse_optional_keyword(flag)}
        arguments, groups = [], []
        for keyword in _OPERAND_KEYWORDS:
            type_of = row_type if keyword == "scan" else None
            given = parser.parse_optional_keyword(keyword)
            names, values = parse_bindings(parser, type_of) if given else ([], [])
            arguments += names
            groups.append(values)
        properties[AttrSizedOperandSegments.attribute_name] = segment_sizes(*map(len, groups))
        operands = [x for group in groups for x in group]
        return cls.parse_tail(parser, operands, properties, [parser.parse_region(arguments)])


TAKEN = "nn.taken"
"""An attribute of ``nn.if``: an index that is 1 where the condition holds, and otherwise 0."""


@irdl_op_definition
class IfOp(KeywordOp):
    """Runs one of two regions: ``nn.if %c then (%a = %x) { ... } else (%b = %y) { ... }``."""

    name = "nn.if"
    condition = operand_def()
    then_inputs = var_operand_def()
    else_inputs = var_operand_def()
    then_body = region_def("single_block")
    else_body = region_def("single_block")
    outputs = var_result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsolatedFromAbove(), Pure())

    @classmethod
    def between(
        cls, condition: SSAValue, branches: Sequence[tuple[Block, Sequence[SSAValue]]]
    ) -> Self:
        """Each of the two branches is a block with its ``nn.yield``, and what it reads."""
        return cls.build(
            operands=[condition, *(inputs for _, inputs in branches)],
            result_types=[[x.type for x in yielded(branches[0][0])]],
            regions=[Region(block) for block, _ in branches],
        )

    @property
    def branches(self) -> list[tuple[Block, Sequence[SSAValue]]]:
        return [(self.then_body.block, self.then_inputs), (self.else_body.block, self.else_inputs)]

    def verify_(self) -> None:
        values = (*self.operands, *self.outputs)
        require(all(map(is_tensor, values)), "operands and results must be tensors")
        require(self.outputs, "it must have a result")
        require(self.condition.type == _FLAG, f"the condition must be a {_FLAG}")
        for block, inputs in self.branches:
            _require_arguments(block, [x.type for x in inputs])
            require_yield(block, YieldOp, self.result_types)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        sides = zip(("then", "else"), self.regions, self.branches, strict=True)
        for keyword, region, (block, inputs) in sides:
            printer.print_string(f" {keyword} ")
            print_bindings(printer, block.args, inputs)
            printer.print_string(" ")
            printer.print_region(region, print_entry_block_args=False)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        groups, regions = [[parse_value(parser)]], []
        for keyword in ("then", "else"):
            parser.parse_keyword(keyword)
            arguments, inputs = parse_bindings(parser)
            groups.append(inputs)
            regions.append(parser.parse_region(arguments))
        sizes = segment_sizes(*map(len, groups))
        operands = [x for group in groups for x in group]
        properties: dict[str, Attribute] = {AttrSizedOperandSegments.attribute_name: sizes}
        return cls.parse_tail(parser, operands, properties, regions)


ControlOp = LoopOp | IfOp
