"""Buffers, and where their memory comes from."""

from __future__ import annotations

from abc import ABC

from xdsl.dialects.builtin import IndexType, StringAttr, UnitAttr
from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from ...core import dtypes
from ...core.dtypes import DType
from ...core.index import Index, is_nonnegative, mod
from ...core.shapes import Shape, is_static
from .. import nn
from ..common.array_syntax import DataAttr, parse_short_type
from ..common.syntax import IndexAttr, IndicesAttr, KeywordOp, require
from ..common.types import decode_type, describe_type, is_tensor
from ..state import why_unfit


@irdl_attr_definition
class BufferType(Data[tuple[Shape, DType]], TypeAttribute):
    """Row-major memory: ``!plan.buffer<f32[batch, 768]>``."""

    name = "plan.buffer"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Shape, DType]:
        with parser.in_angle_brackets():
            return parse_short_type(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(describe_type(*self.data))


def layout_of(value: SSAValue) -> tuple[Shape, DType]:
    """The shape and dtype of a buffer or a tensor."""
    return value.type.data if isinstance(value.type, BufferType) else decode_type(value.type)


def buffer_like(value: SSAValue) -> BufferType:
    return BufferType(layout_of(value))


def bytes_of(value: SSAValue) -> Index:
    return dtypes.bytes_of(*layout_of(value))


def memory_of(buffer: SSAValue) -> SSAValue:
    """The buffer that owns the memory."""
    while isinstance(part := buffer.owner, ViewOp | SlotOp):
        buffer = part.source
    return buffer


def require_same_layout(a: SSAValue, b: SSAValue) -> None:
    if layout_of(a) != layout_of(b):
        raise VerifyException(
            f"the types must match, got {describe_type(*layout_of(a))} "
            f"and {describe_type(*layout_of(b))}"
        )


@irdl_op_definition
class BindOp(KeywordOp):
    """The memory of an input or a constant. It cannot be written."""

    name = "plan.bind"
    tensor = operand_def()
    buffer = result_def(BufferType)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(is_tensor(self.tensor), "the operand must be a tensor")
        require_same_layout(self.tensor, self.buffer)


class _NewBufferOp(KeywordOp, ABC):
    buffer = result_def(BufferType)
    traits = traits_def(MemoryAllocEffect())


@irdl_op_definition
class AllocOp(_NewBufferOp):
    """Memory that lasts for one call."""

    name = "plan.alloc"


@irdl_op_definition
class StateOp(_NewBufferOp):
    """Memory that ``plan.setup`` writes, and that lasts as long as the model."""

    name = "plan.state"

    def verify_(self) -> None:
        require(is_static(layout_of(self.buffer)[0]), "state cannot have a symbolic dimension")


@irdl_op_definition
class VariableOp(_NewBufferOp):
    """Memory that launches read and write, and that keeps its content from call to call.

    It starts as ``initial``, transposed by ``axes``. A single number fills any shape.
    """

    name = "plan.variable"
    called = prop_def(StringAttr)
    initial = prop_def(DataAttr)
    axes = opt_prop_def(IndicesAttr)
    appended = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        reason = why_unfit(self.initial.data, self.axes, *layout_of(self.buffer))
        require(reason is None, f"{reason}, which does not fit {self.buffer.type}")


@irdl_op_definition
class OutputOp(_NewBufferOp):
    """Memory that the caller will own."""

    name = "plan.output"


@irdl_op_definition
class ResultOp(KeywordOp):
    """A ``plan.output`` that has been written, as a tensor to return."""

    name = "plan.result"
    buffer = operand_def(BufferType)
    tensor = result_def()

    def verify_(self) -> None:
        require(isinstance(self.buffer.owner, OutputOp), "the operand must be a plan.output")
        require(is_tensor(self.tensor), "the result must be a tensor")
        require_same_layout(self.buffer, self.tensor)


@irdl_op_definition
class ViewOp(KeywordOp):
    """Part of a buffer's memory, from a byte ``offset``, with a shape and type of its own."""

    name = "plan.view"
    source = operand_def(BufferType)
    offset = opt_prop_def(IndexAttr)
    buffer = result_def(BufferType)
    traits = traits_def(Pure())

    @property
    def start(self) -> Index:
        return self.offset.data if self.offset else 0

    def verify_(self) -> None:
        end, size = self.start + bytes_of(self.buffer), bytes_of(self.source)
        if is_nonnegative(-self.start - 1) or is_nonnegative(end - size - 1):
            raise VerifyException(f"bytes {self.start} to {end} are outside a buffer of {size}")
        if mod(self.start, itemsize := layout_of(self.buffer)[1].itemsize) != 0:
            raise VerifyException(f"the offset must be a multiple of {itemsize}, got {self.start}")


@irdl_op_definition
class SlotOp(KeywordOp):
    """Row ``start + stride * counter`` of a buffer, modulo its number of rows.

    The counter is the argument or the result of a ``plan.loop``. ``start`` is 0 and ``stride`` 1
    unless given.
    """

    name = "plan.slot"
    source = operand_def(BufferType)
    counter = operand_def(IndexType)
    start = opt_prop_def(IndexAttr)
    stride = opt_prop_def(IndexAttr)
    buffer = result_def(BufferType)
    traits = traits_def(Pure())

    @property
    def first(self) -> Index:
        return self.start.data if self.start else 0

    @property
    def step(self) -> int:
        return self.stride.int if self.stride else 1

    def verify_(self) -> None:
        shape, dtype = layout_of(self.source)
        require(shape, "the source must have rows")
        require(self.step in (1, -1), f"the stride must be 1 or -1, got {self.step}")
        row = shape[1:], dtype
        require(layout_of(self.buffer) == row, f"the result must be {describe_type(*row)}")


def is_fixed(buffer: SSAValue) -> bool:
    """Whether it holds the same data in every call, and at every step of a loop."""
    while isinstance(owner := buffer.owner, ViewOp):
        buffer = owner.source
    if isinstance(owner, BindOp):
        return isinstance(owner.tensor.owner, nn.ConstantOp | nn.InitOp)
    return isinstance(owner, StateOp)
