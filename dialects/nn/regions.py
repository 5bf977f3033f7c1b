"""Operations that hold a piece of the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from ..syntax import KeywordOp, parse_value, require


@irdl_op_definition
class YieldOp(KeywordOp):
    """Ends a region with its results."""

    name = "nn.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())


def yielded(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    return block.last_op.operands


def require_yield(block: Block, terminator: type[KeywordOp], types: Sequence[Attribute]) -> None:
    require(isinstance(block.last_op, terminator), f"the region must end with {terminator.name}")
    if [value.type for value in yielded(block)] != list(types):
        raise VerifyException(f"the region must yield {', '.join(map(str, types))}")


@irdl_op_definition
class InitOp(KeywordOp):
    """A tensor that is computed from constants once, when the model is linked."""

    name = "nn.init"
    body = region_def("single_block")
    result = result_def()
    traits = traits_def(IsolatedFromAbove(), Pure())

    def verify_(self) -> None:
        require(not self.body.block.args, "the region takes no arguments")
        require_yield(self.body.block, YieldOp, self.result_types)


@irdl_op_definition
class GroupOp(KeywordOp):
    """Operations that become one kernel: ``nn.group (%a = %x) { ... } : types``."""

    name = "nn.group"
    inputs = var_operand_def()
    body = region_def("single_block")
    outputs = var_result_def()
    traits = traits_def(IsolatedFromAbove(), Pure())

    def verify_(self) -> None:
        same_types = tuple(self.body.block.arg_types) == tuple(self.operand_types)
        require(same_types, "the region's arguments must match the operands")
        require_yield(self.body.block, YieldOp, self.result_types)

    def print(self, printer: Printer) -> None:
        def print_binding(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_operand(pair[0])
            printer.print_string(" = ")
            printer.print_operand(pair[1])

        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(zip(self.body.block.args, self.inputs, strict=True), print_binding)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_binding() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            value = parse_value(parser)
            return argument.resolve(value.type), value

        bindings = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_binding)
        body = parser.parse_region([argument for argument, _ in bindings])
        return cls.parse_tail(parser, [value for _, value in bindings], {}, [body])
