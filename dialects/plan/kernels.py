"""The kernels that are not expressions, and the check that operands suit a kernel."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import TypeGuard

from xdsl.dialects.builtin import MemRefType, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import IsolatedFromAbove, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from ...core.shapes import Shape
from .. import nn, te
from ..common.syntax import IndicesAttr, KeywordOp, NamedRegionOp, find_symbol, require
from ..common.types import describe_type
from ..nn.regions import yielded
from .buffers import layout_of

LOOP_KERNEL, SHAPE = "plan.kernel", "nn.shape"


def is_loop_kernel(op: Operation | None) -> TypeGuard[FuncOp]:
    """Whether it is a function of loops over memrefs, which takes its inputs and its outputs."""
    return isinstance(op, FuncOp) and LOOP_KERNEL in op.attributes


def argument_shape(kernel: FuncOp, number: int) -> Shape:
    """Of a loop kernel's argument, with the symbolic dimensions that its type leaves unnamed."""
    type = kernel.args[number].type
    assert isinstance(type, MemRefType)
    named = kernel.arg_attrs.data[number].data.get(SHAPE) if kernel.arg_attrs else None
    return named.data if isinstance(named, IndicesAttr) else type.get_shape()


class OutlinedOp(NamedRegionOp, ABC):
    """A kernel whose region holds the operation that it stands for."""

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def verify_(self) -> None:
        block = self.body.block
        require(isinstance(block.last_op, nn.YieldOp), "the region must end with nn.yield")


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


def require_fit(
    op: Operation, callee: SymbolRefAttr, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    kernel = find_symbol(op, callee)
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
