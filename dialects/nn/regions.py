"""Operations that hold a piece of the graph."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Sequence
from typing import Self

from xdsl.ir import Attribute, Block, Operation, SSAValue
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

from ..common.syntax import KeywordOp, parse_value, require


@irdl_op_definition
class YieldOp(KeywordOp):
    """Ends a region with its results."""

    name = "nn.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())


def yielded(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    return block.last_op.operands


def free_values(block: Block) -> list[SSAValue]:
    """What a block uses and does not define."""
    inside: set[SSAValue] = set(block.args)
    free: dict[SSAValue, None] = {}
    for op in block.ops:
        free.update((x, None) for x in (*op.operands, *captured(op)) if x not in inside)
        inside.update(op.results)
    return list(free)


def captured(op: Operation) -> list[SSAValue]:
    """What the regions of ``op`` use from outside."""
    if not op.regions or op.has_trait(IsolatedFromAbove):
        return []
    used = (x for region in op.regions for block in region.blocks for x in free_values(block))
    # One block of a region may use the values of another.
    return [x for x in used if not op.is_ancestor(x.owner)]


def copy_body(
    block: Block, insert: Callable[[Operation], object], arguments: Sequence[SSAValue] = ()
) -> list[SSAValue]:
    """Hands ``insert`` a copy of each operation but the last, and gives what the copies yield."""
    copies: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
    for op in list(block.ops)[:-1]:
        insert(op.clone(copies))
    return [copies[x] for x in yielded(block)]


def require_yield(block: Block, terminator: type[KeywordOp], types: Sequence[Attribute]) -> None:
    require(isinstance(block.last_op, terminator), f"the region must end with {terminator.name}")
    if [value.type for value in yielded(block)] != list(types):
        raise VerifyException(f"the region must yield {', '.join(map(str, types))}")


def require_combiner(block: Block, terminator: type[KeywordOp], types: Sequence[Attribute]) -> None:
    takes = tuple(block.arg_types) == (*types, *types)
    require(types and takes, "the combiner takes the earlier values, and then the later ones")
    require_yield(block, terminator, types)


def print_bindings(
    printer: Printer, arguments: Sequence[SSAValue], values: Sequence[SSAValue]
) -> None:
    """``(%argument = %value, ...)``."""

    def print_binding(pair: tuple[SSAValue, SSAValue]) -> None:
        printer.print_operand(pair[0])
        printer.print_string(" = ")
        printer.print_operand(pair[1])

    with printer.in_parens():
        printer.print_list(zip(arguments, values, strict=True), print_binding)


def parse_bindings(
    parser: Parser, type_of: Callable[[SSAValue], Attribute] | None = None
) -> tuple[list[Parser.Argument], list[SSAValue]]:
    """The arguments and the values. An argument has its value's type, or else ``type_of`` it."""

    def parse_binding() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        value = parse_value(parser)
        return argument.resolve(type_of(value) if type_of else value.type), value

    bindings = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_binding)
    return [argument for argument, _ in bindings], [value for _, value in bindings]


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


class WrappingOp(KeywordOp, ABC):
    """Its region has an argument for each operand: ``name (%a = %x) { ... } : types``."""

    inputs = var_operand_def()
    body = region_def("single_block")

    def require_arguments(self) -> None:
        same_types = tuple(self.body.block.arg_types) == tuple(self.operand_types)
        require(same_types, "the region's arguments must match the operands")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_bindings(printer, self.body.block.args, self.inputs)
        self.print_body_and_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments, inputs = parse_bindings(parser)
        return cls.parse_tail(parser, inputs, {}, [parser.parse_region(arguments)])


@irdl_op_definition
class GroupOp(WrappingOp):
    """Operations that become one kernel: ``nn.group (%a = %x) { ... } : types``."""

    name = "nn.group"
    outputs = var_result_def()
    traits = traits_def(IsolatedFromAbove(), Pure())

    def verify_(self) -> None:
        self.require_arguments()
        require_yield(self.body.block, YieldOp, self.result_types)
