"""Loops and conditionals over buffers."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterator
from typing import Self

from xdsl.dialects.builtin import IndexType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, NoTerminator

from ...core.dtypes import BOOL
from ..common.syntax import IndexAttr, KeywordOp, parse_value, require
from ..common.types import describe_type
from ..nn import BindingOp
from .buffers import BufferType, VariableOp, layout_of, memory_of
from .work import WorkOp


class ControlOp(KeywordOp, ABC):
    """Decides what work runs next, once all the work before it is over."""


def _require_flag(buffer: SSAValue) -> None:
    layout = layout_of(buffer)
    require(layout == ((), BOOL), f"the condition must be i1[], got {describe_type(*layout)}")


@irdl_op_definition
class LoopOp(ControlOp):
    """Runs its region ``count`` times, or until a break: ``plan.loop %step count 9 { ... }``.

    The region's argument counts from 0, and the result is the number of whole steps that ran.
    """

    name = "plan.loop"
    count = opt_prop_def(IndexAttr)
    body = region_def("single_block")
    done = result_def(IndexType)
    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        block = self.body.block
        require(list(block.arg_types) == [IndexType()], "the region must take one index")
        can_break = any(isinstance(op, BreakUnlessOp) for op in block.ops)
        require(self.count or can_break, "it needs a count or a plan.break_unless")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.body.block.args[0])
        self.print_properties(printer)
        self.print_body_and_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(IndexType())
        properties = cls.parse_properties(parser)
        return cls.parse_tail(parser, [], properties, [parser.parse_region([counter])])


@irdl_op_definition
class BreakUnlessOp(ControlOp):
    """Leaves the loop if the buffer holds false."""

    name = "plan.break_unless"
    condition = operand_def(BufferType)
    traits = traits_def(HasParent(LoopOp))

    def verify_(self) -> None:
        _require_flag(self.condition)


@irdl_op_definition
class MeasureOp(ControlOp, BindingOp):
    """Reads extents from a buffer: ``plan.measure %sizes names [n, m]``."""

    name = "plan.measure"
    sizes = operand_def(BufferType)
    traits = traits_def(HasParent(FuncOp))

    def verify_(self) -> None:
        self.verify_sizes(*layout_of(self.sizes))


@irdl_op_definition
class CommitOp(ControlOp):
    """Ends the work that can fail or be interrupted. Variables are written only after it.

    An ``appended`` variable is the exception, since what a failed call leaves there means nothing.
    """

    name = "plan.commit"
    traits = traits_def(HasParent(FuncOp))

    def verify_(self) -> None:
        earlier = (inner for op in _preceding(self) for inner in op.walk())
        written = (memory_of(x) for op in earlier if isinstance(op, WorkOp) for x in op.writes)
        is_early = any(isinstance(x.owner, VariableOp) and not x.owner.appended for x in written)
        require(not is_early, "a variable is written before it")


def _preceding(op: Operation) -> Iterator[Operation]:
    while op.prev_op is not None:
        yield (op := op.prev_op)


@irdl_op_definition
class IfOp(ControlOp):
    """Runs one of two regions: ``plan.if %c { ... } else { ... }``."""

    name = "plan.if"
    condition = operand_def(BufferType)
    then_body = region_def("single_block")
    else_body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        _require_flag(self.condition)
        takes_any = any(region.block.args for region in self.regions)
        require(not takes_any, "the regions take no arguments")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        for separator, region in zip((" ", " else "), self.regions, strict=True):
            printer.print_string(separator)
            printer.print_region(region, print_empty_block=False)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, regions = parse_value(parser), [parser.parse_region()]
        parser.parse_keyword("else")
        regions.append(parser.parse_region())
        for region in regions:
            if not region.blocks:
                region.add_block(Block())
        return cls.parse_tail(parser, [condition], {}, regions)
