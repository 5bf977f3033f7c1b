"""The kernels that are not formulas, and the check that operands suit a kernel."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from .. import nn, te
from ..nn.regions import yielded
from ..syntax import (
    KeywordOp,
    parse_arguments,
    print_arguments,
    require,
)
from ..types import describe_type
from .buffers import layout_of


class OutlinedOp(KeywordOp, ABC):
    """A kernel whose region holds the operation that it stands for."""

    sym_name = prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def verify_(self) -> None:
        block = self.body.block
        require(isinstance(block.last_op, nn.YieldOp), "the region must end with nn.yield")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        print_arguments(printer, self.body.block)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        body = parser.parse_region(parse_arguments(parser))
        return cls.parse_tail(parser, [], {"sym_name": name}, [body])


@irdl_op_definition
class HandWrittenOp(OutlinedOp):
    """A kernel from ``register_kernel``."""

    name = "plan.hand_written"


@irdl_op_definition
class RoutineOp(OutlinedOp):
    """A sequential operation, whose loops the compiler generates."""

    name = "plan.routine"

    @property
    def operation(self) -> nn.SequentialOp:
        op = self.body.block.first_op
        require(isinstance(op, nn.SequentialOp), "it must hold a scan, an argsort or a scatter")
        assert isinstance(op, nn.SequentialOp)
        return op

    def verify_(self) -> None:
        super().verify_()
        op, block = self.operation, self.body.block
        is_whole = tuple(op.operands) == block.args and tuple(yielded(block)) == (op.result,)
        require(is_whole, "its operation must take its arguments and give its result")


@irdl_op_definition
class CallOp(KeywordOp):
    """Runs an outlined kernel on tensors, until ``plan-build`` makes it a launch."""

    name = "plan.call"
    sources = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    outputs = var_result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_fit(self, self.callee, self.sources, self.outputs)


def find_kernel(op: Operation, callee: SymbolRefAttr) -> Operation | None:
    module = op.get_toplevel_object()
    assert isinstance(module, Operation)
    siblings = (sibling for region in module.regions for sibling in region.block.ops)
    return next(
        (k for k in siblings if k.properties.get("sym_name") == callee.root_reference), None
    )


def require_fit(
    op: Operation, callee: SymbolRefAttr, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    kernel = find_kernel(op, callee)
    require(kernel is not None, f"there is no kernel {callee}")
    if isinstance(kernel, te.KernelOp | OutlinedOp):
        block = kernel.body.block
        for role, given, wanted in (
            ("takes", inputs, block.args),
            ("gives", outputs, yielded(block)),
        ):
            if list(map(layout_of, given)) != list(map(layout_of, wanted)):
                raise VerifyException(
                    f"{callee} {role} {_describe(wanted)}, got {_describe(given)}"
                )


def _describe(values: Sequence[SSAValue]) -> str:
    return f"({', '.join(describe_type(*layout_of(value)) for value in values)})"
