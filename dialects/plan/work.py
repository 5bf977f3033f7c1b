"""The operations that read and write buffers."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import F32, F64
from ..common.array_syntax import DataAttr
from ..common.syntax import (
    IndexAttr,
    KeywordOp,
    find_symbol,
    parse_values,
    require,
    segment_sizes,
    to_attribute,
)
from ..common.types import describe_type
from ..te.ops import IN_PLACE
from .buffers import (
    BindOp,
    BufferType,
    StateOp,
    is_fixed,
    layout_of,
    memory_of,
    require_same_layout,
)
from .kernels import require_fit


class WorkOp(KeywordOp, ABC):
    """Reads and writes buffers. It follows the work before it, unless they share a step."""

    stream = opt_prop_def(IndexAttr)
    nanoseconds = opt_prop_def(IndexAttr)
    """How long it took when it was measured."""

    @property
    def reads(self) -> Sequence[SSAValue]:
        return self.operands[:-1]

    @property
    def writes(self) -> Sequence[SSAValue]:
        return self.operands[-1:]

    @property
    def is_in_place(self) -> bool:
        """Whether it may write what it reads."""
        return False

    def verify_(self) -> None:
        require(not self.stream or self.stream.int >= 0, "a stream's number cannot be negative")
        require(not self.nanoseconds or self.nanoseconds.int >= 0, "a time cannot be negative")
        for buffer in self.writes:
            owner = memory_of(buffer).owner
            require(not isinstance(owner, BindOp), "cannot write to an input or a constant")
            if isinstance(owner, StateOp) != isinstance(self, SetupOp):
                raise VerifyException("plan.setup writes plan.state, and nothing else does")
            is_apart = self.operands.count(buffer) == 1 or self.is_in_place
            require(is_apart, "what it writes must be no other operand")


@irdl_op_definition
class CopyOp(WorkOp):
    """Copies the first buffer to the second."""

    name = "plan.copy"
    source = operand_def(BufferType)
    destination = operand_def(BufferType)

    def verify_(self) -> None:
        super().verify_()
        require_same_layout(self.source, self.destination)


@irdl_op_definition
class FillOp(WorkOp):
    """Sets every element to one number."""

    name = "plan.fill"
    destination = operand_def(BufferType)
    value = prop_def(DataAttr)

    def verify_(self) -> None:
        super().verify_()
        dtype = layout_of(self.destination)[1]
        is_element = (self.value.data.shape, self.value.data.dtype) == ((), dtype)
        require(is_element, f"the value must be {describe_type((), dtype)}")


@irdl_op_definition
class AllReduceOp(WorkOp):
    """Replaces each element by its mean over all the ranks."""

    name = "plan.all_reduce"
    bucket = operand_def(BufferType)

    @property
    def reads(self) -> Sequence[SSAValue]:
        return self.operands

    def verify_(self) -> None:
        super().verify_()
        require(layout_of(self.bucket)[1] in (F32, F64), "the buffer must be f32 or f64")


class KernelWorkOp(WorkOp, ABC):
    """Runs a kernel: ``@kernel(%a, %b) into (%c)``."""

    callee = prop_def(SymbolRefAttr)
    covers = opt_prop_def(ArrayAttr[StringAttr])
    inputs = var_operand_def(BufferType)
    outputs = var_operand_def(BufferType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def on(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], **properties: Any) -> Self:
        given = {k: to_attribute(v) for k, v in properties.items() if v is not None}
        given[AttrSizedOperandSegments.attribute_name] = segment_sizes(len(inputs), len(outputs))
        return cls.create(operands=[*inputs, *outputs], properties=given)

    @property
    def reads(self) -> Sequence[SSAValue]:
        return self.inputs

    @property
    def writes(self) -> Sequence[SSAValue]:
        return self.outputs

    @property
    def is_in_place(self) -> bool:
        kernel = find_symbol(self, self.callee)
        return kernel is not None and IN_PLACE in kernel.attributes

    @property
    def nodes(self) -> list[str]:
        """The nodes of the model whose work it does."""
        return [name.data for name in self.covers or ()]

    def verify_(self) -> None:
        super().verify_()
        require_fit(self, self.callee, self.inputs, self.outputs)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.callee)
        for prefix, buffers in (("", self.inputs), (" into ", self.outputs)):
            printer.print_string(prefix)
            with printer.in_parens():
                printer.print_list(buffers, printer.print_operand)
        self.print_properties(printer, skip=["callee", AttrSizedOperandSegments.attribute_name])
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = SymbolRefAttr(parser.parse_symbol_name())
        inputs = parse_values(parser)
        parser.parse_keyword("into")
        op = cls.on(inputs, parse_values(parser), callee=callee, **cls.parse_properties(parser))
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes.update(attributes.data)
        return op


@irdl_op_definition
class LaunchOp(KernelWorkOp):
    """Runs a kernel in every call."""

    name = "plan.launch"


@irdl_op_definition
class SetupOp(KernelWorkOp):
    """Runs a kernel on constants and state once, when the model is loaded."""

    name = "plan.setup"

    def verify_(self) -> None:
        require(all(map(is_fixed, self.inputs)), "can read only constants and state")
        super().verify_()


@irdl_op_definition
class BarrierOp(KeywordOp):
    """Waits for every stream."""

    name = "plan.barrier"
