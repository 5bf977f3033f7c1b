"""Operations that make a tensor from nothing."""

from __future__ import annotations

from typing import ClassVar, Self

from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ...core.dtypes import I64
from ...core.index import product
from ..common.array_syntax import DataAttr, parse_elements, print_elements
from ..common.syntax import IndicesAttr, require
from .base import TensorOp, ValueOp
from .fusion import FusionKind


@irdl_op_definition
class ConstantOp(ValueOp):
    """Constant data. A single number fills a result of any shape."""

    name = "nn.constant"
    value = prop_def(DataAttr)

    @property
    def is_splat(self) -> bool:
        return not self.value.data.shape

    @property
    def fusion_kind(self) -> FusionKind:
        return FusionKind.OPERAND_FORM if self.is_splat else FusionKind.OPAQUE

    def verify_(self) -> None:
        array = self.value.data
        self.require_result(self.shape if self.is_splat else array.shape, array.dtype)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_elements(printer, self.value.data)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        make_array = parse_elements(parser)
        op = cls.parse_tail(parser, [], {})
        op.properties["value"] = DataAttr(make_array(op.shape, op.dtype))
        return op


@irdl_op_definition
class ExtentsOp(TensorOp):
    """The values of expressions in the symbolic dimensions, in row-major order."""

    name = "nn.extents"
    FUSION: ClassVar[FusionKind] = FusionKind.VIEW
    values = prop_def(IndicesAttr)

    def verify_shapes(self) -> None:
        self.require_result(self.shape, I64)
        require(product(self.shape) == len(self.values.data), "each element needs one value")


@irdl_op_definition
class IotaOp(TensorOp):
    """The vector 0, 1, 2, ..."""

    name = "nn.iota"
    FUSION: ClassVar[FusionKind] = FusionKind.VIEW

    def verify_shapes(self) -> None:
        self.require_result([product(self.shape)], I64)
